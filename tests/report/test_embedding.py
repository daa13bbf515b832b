import re
from html import unescape

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from geomoe import GraphEmbedder
from geomoe.embedding.points import Points
from geomoe.embedding.spaces import Space
from geomoe.report import write_report
from geomoe.report.embedding import embedding_contents, project_to_plane
from tests.report.test_page import MARKUP, drawn


def test_a_tree_is_drawn_in_the_disk_and_markup_stays_text(render, tmp_path):
    tree = nx.relabel_nodes(nx.balanced_tree(2, 4), lambda node: f"{MARKUP}{node}")
    nx.set_node_attributes(tree, dict(zip(tree, ["{{7*7}}", MARKUP] * 15, strict=False)), MARKUP)
    model = GraphEmbedder(2).fit(tree, colour=MARKUP)
    model.place([("new", f"{MARKUP}3")]).save(tmp_path / "run")
    dom = render(write_report(tmp_path / "run"))
    assert drawn(dom) == {"map", "distances", "trials"}
    assert "<h3>The Poincaré disk</h3>" in dom
    assert "<img" not in re.sub(r'="[^"]*"', "", dom)
    assert f"<td>{MARKUP}" in unescape(dom)
    assert ">{{7*7}}</text>" in dom
    assert ">(blank)</text>" in dom


def test_the_worst_nodes_and_a_scale_of_numbers(render, tmp_path):
    graph = nx.karate_club_graph()
    nodes = pd.DataFrame({"id": graph, "height": ["", *(f"{node},5" for node in range(33))]})
    model = GraphEmbedder(2, space="euclidean")
    model.fit(list(graph.edges), nodes, colour="Height", out=tmp_path / "run")
    true = nx.floyd_warshall_numpy(graph, weight=None)
    embedded = model.distance(np.indices(true.shape).reshape(2, -1).T).reshape(true.shape)
    errors = (np.abs(embedded - true) / np.maximum(true, 1)).sum(1) / 33
    worst = embedding_contents(tmp_path / "run")["worst"]
    assert [int(row[0]) for row in worst[1:]] == np.argsort(-errors)[:10].tolist()
    assert worst[1][1] == f"{errors.max():.2%}"
    dom = render(write_report(tmp_path / "run"))
    assert "Gradient legend" in dom
    assert dom.count('aria-roledescription="circle"') > 34


@pytest.mark.parametrize("kind", ["euclidean", "hyperbolic"])
def test_two_dimensions_are_drawn_without_distortion(kind):
    table = np.random.default_rng(0).uniform(0, 0.65, (30, 2))
    points = Points(Space(((kind, 2),)), table, np.ones(1), 1.0)
    plane, is_disk = project_to_plane(points)
    pairs = np.triu_indices(30, 1)
    shown = (
        Points(points.space, plane, np.ones(1), 1.0).distance(*pairs) if is_disk else pdist(plane)
    )
    ratios = shown / points.distance(*pairs)
    assert ratios == pytest.approx(np.full(435, 1 if is_disk else ratios[0]), rel=1e-3)
    assert is_disk == (kind == "hyperbolic")
