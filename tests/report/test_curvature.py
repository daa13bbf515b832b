import json
import re

import networkx as nx
import pytest

from geomoe import InputError
from geomoe.curvature import forman_ricci, ollivier_ricci, ricci_communities
from geomoe.report import curvature, layout
from geomoe.report.curvature import draw_curvature

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def without_vega(monkeypatch):
    """Bundling it takes seconds, and a page that is not opened needs none."""
    monkeypatch.setattr(curvature.vl_convert, "javascript_bundle", lambda _: "")


def test_the_page_draws_every_edge_and_keeps_text_as_text(tmp_path, render):
    graph = nx.relabel_nodes(nx.barbell_graph(5, 0), {4: HOSTILE})
    page = render(draw_curvature(ricci_communities(graph), tmp_path / "g.html", HOSTILE))
    assert page.count("<svg") == 3
    assert "<img" not in page.replace(f": {HOSTILE}", "")  # Labels for screen readers may quote it.
    assert page.count('aria-roledescription="rule mark"') == 2 * len(graph.edges) + 1
    assert re.search(r"<td>1</td><td>&lt;/script.*?</td><td>5</td><td>-0.600</td>", page)


def test_a_large_graph_gets_a_stated_sample_that_holds_the_bridges(
    tmp_path, monkeypatch, without_vega
):
    monkeypatch.setattr(layout, "MAX_NODES", 60)
    monkeypatch.setattr(curvature, "_MAX_EDGES", 50)
    result = ollivier_ricci(nx.powerlaw_cluster_graph(300, 3, 0.5, seed=0))
    page = draw_curvature(result, tmp_path / "g.html").read_text("utf-8")
    assert "a sample of 60 of the 300 nodes" in page
    assert "a random 50 are drawn" in page
    edges, bars = (
        json.loads(spec)["datasets"].values()
        for spec in re.findall(r'<script type="application/json">(.*?)</script>', page)
    )
    drawn = max((rows for rows in edges if rows and "rank" in rows[0]), key=len)
    lowest = sorted(row["curvature"] for row in drawn)[:10]
    assert (len(drawn), lowest) == (50, pytest.approx(sorted(result.edge_values)[:10], abs=1e-4))
    assert sum(row["edges"] for row in next(iter(bars))) == len(result.edges)


def test_graphs_with_no_bridge_or_no_edge(tmp_path, without_vega):
    page = draw_curvature(forman_ricci(nx.cycle_graph(5)), tmp_path / "g.html").read_text("utf-8")
    assert "No edge has negative curvature." in page
    with pytest.raises(InputError, match="no edges to draw"):
        draw_curvature(ollivier_ricci(nx.empty_graph(2)), tmp_path / "g.png")
