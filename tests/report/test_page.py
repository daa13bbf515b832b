"""A model's report, as a browser draws it."""

import re
from html import unescape

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from geomoe import LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.report import layout, write_report
from geomoe.report.summaries import Summaries
from geomoe.report.task_sections import SECTIONS
from geomoe.store.folder import open_run
from geomoe.store.outcome import Outcome
from geomoe.tasks import TASKS
from tests import samples

MARKUP = "</script><img src=x onerror=\"document.title='taken'\"><!--"
ALWAYS = {"rivals", "columns", "sources", "graph", "curvature", "embedding", "loss", "score"}
FOR_PROBABILITIES = {"curves", "calibration"}
ORDER = ["Is it any good?", "Where is it wrong?", "Why?", "What next?", "The geometry"]
BRIEF = {"preset": "positional", "max_epochs": 20}
# Chromium's windows are never this narrow, so the page is put in a frame.
ON_A_PHONE = """<iframe src="report.html" width="360" height="700" onload="setTimeout(() => {
  const page = this.contentDocument, overflows = e => e.scrollWidth > e.clientWidth + 1;
  const wide = [page.documentElement, ...page.querySelectorAll('figure:not(#scores)')];
  document.title = wide.length + ' parts, too wide: ' + wide.filter(overflows).length;
  document.body.append(page.querySelector('main'));
}, 3000)"></iframe>"""


def drawn(dom):
    """Return the ids of the charts that the browser has drawn."""
    return set(re.findall(r'class="chart[^>]*id="(\w+)"[^>]*><svg', dom))


def rows(page, name):
    """Return the cells of the table in the figure with that id, without its header."""
    part = re.search(rf'<figure id="{name}".*?</figure>', page, re.DOTALL)[0]
    return [re.findall("<td>(.*?)</td>", unescape(row)) for row in part.split("<tr>")[2:]]


@pytest.fixture
def on_a_phone(render):
    """A function that renders a model's report in a narrow frame, and checks that it fits."""

    def render_narrow(model, folder):
        write_report(model, folder / "report.html")
        (folder / "phone.html").write_text(ON_A_PHONE)
        dom = render(folder / "phone.html", "--allow-file-access-from-files")
        assert re.search(r"<title>\d\d parts, too wide: 0</title>", dom)
        assert re.findall("<h2>(.*?)</h2>", dom)[:5] == ORDER
        return dom

    return render_narrow


def test_every_task_has_its_sections():
    assert SECTIONS.keys() == TASKS.keys()


def test_markup_in_ids_labels_and_columns_stays_text(render, tmp_path):
    edges, nodes = samples.tables()
    nodes["id"], edges = MARKUP + nodes["id"], MARKUP + edges
    nodes[MARKUP] = nodes.pop("kind").replace(
        {"farm": MARKUP, "mill": "constructor", "port": "{{7*7}}"}
    )
    nodes["<i>.[0]"], nodes["<u>"] = nodes.pop("size"), nodes[MARKUP].map(MARKUP.__eq__)
    NodeClassifier(settings=samples.QUICK).fit(edges, nodes, label=MARKUP, out=tmp_path / "run")
    dom = render(write_report(tmp_path / "run"))
    assert drawn(dom) == ALWAYS | FOR_PROBABILITIES | {"gate", "confusion", "regions"}
    assert not re.search("<img|<i>|<u>", re.sub(r'="[^"]*"', "", dom))
    assert "<title>graph: GeoMoE report</title>" in dom
    assert f"<td>{MARKUP}n" in unescape(dom)
    for text in ("constructor", "{{7*7}}", "&lt;i&gt;.[0]"):
        assert f">{text}</text>" in dom


def test_classes(on_a_phone, tmp_path):
    edges, nodes = samples.tables()
    nodes["a_column_with_a_long_name_and_one_value"] = 1
    model = NodeClassifier(settings=BRIEF).fit(edges, nodes, label="kind")
    dom = on_a_phone(model, tmp_path)
    assert "Yes: it beats guessing the majority class" in dom
    assert rows(dom, "uses")[-1] == [nodes.columns[-1], "left out, as the same in every row"]
    listed = [row[0] for row in rows(dom, "unlabelled")]
    assert len(set(listed)) == 10
    assert set(listed) <= set(nodes["id"][nodes["kind"].isna()])
    settings = dict(rows(dom, "settings"))
    assert settings["max_epochs"] == "20"
    assert not settings.keys() & {"heads", "link_decoder", "interval_coverage", "edge_weights"}


def test_numbers(on_a_phone, tmp_path):
    model = NodeRegressor(settings=BRIEF).fit(*samples.tables(), label="size")
    dom = on_a_phone(model, tmp_path)
    assert drawn(dom) == ALWAYS | {"gate", "fit", "residuals"}
    assert len(rows(dom, "unlabelled")) == 8


def test_several_labels(on_a_phone, tmp_path):
    data = samples.data()
    data.y = (data.x[:, :3] > 0.5).long()
    dom = on_a_phone(MultilabelClassifier(settings=BRIEF).fit(data), tmp_path)
    assert drawn(dom) == ALWAYS | FOR_PROBABILITIES | {"gate"}
    assert {row[0] for row in rows(dom, "classes")} == {"0", "1", "2"}
    assert "Every node has a label." in dom


def test_links_without_experts(on_a_phone, tmp_path):
    dom = on_a_phone(LinkPredictor("gcn", settings=samples.QUICK).fit(samples.data()), tmp_path)
    assert drawn(dom) == ALWAYS | FOR_PROBABILITIES | {"ranking"}
    assert len(rows(dom, "suggested")) == 12
    assert not any(
        samples.villages().has_edge(int(u), int(v)) for u, v, _ in rows(dom, "likeliest")
    )


def test_a_useless_model_is_called_that_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph, label = nx.cycle_graph(100), np.random.default_rng(0).random(100) < 0.25
    page = write_report(NodeClassifier("gcn").fit(graph, label)).read_text("utf-8")
    top = page[: page.index("<h2>Where is it wrong?")]
    assert "<h3>No: it gives every node the same answer.</h3>" in top
    assert "no better than the majority class" in top
    assert "agreement" not in top


def test_the_pictures_agree_with_the_scores(tmp_path):
    model = NodeClassifier(settings={"max_epochs": 2}).fit(samples.data(), out=tmp_path)
    outcome = Outcome.from_tensors(open_run(tmp_path)[1]["outcome"])
    summaries = Summaries(model.run_, outcome)
    cells = summaries.confusion(10)
    right = cells["nodes"][cells["actual"] == cells["predicted"]].sum()
    assert right / cells["nodes"].sum() == model.scores_["test"]["accuracy"]
    assert summaries.confusion(2)["actual"].unique().tolist() == ["0", "(2 others)"]
    assert summaries.curvature_histogram()["nodes"].sum() == 90
    np.testing.assert_allclose(
        summaries.gate_weights().groupby("curvature")["weight"].sum(), 1, atol=1e-5
    )


def test_a_large_graph_is_drawn_as_a_connected_sample(monkeypatch):
    monkeypatch.setattr(layout, "MAX_NODES", 60)
    monkeypatch.setattr(layout, "_MAX_EDGES", 70)
    graph = nx.powerlaw_cluster_graph(2000, 8, 0.8, seed=0)
    drawing = layout.force_layout(np.array(graph.edges), 2000)
    sample = nx.Graph(drawing.nodes[drawing.edges].tolist())
    assert (len(sample), len(sample.edges)) == (60, 70)
    assert nx.is_connected(sample)
    assert all(graph.has_edge(*edge) for edge in sample.edges)


def test_a_grid_is_drawn_unfolded():
    grid = nx.grid_2d_graph(9, 9)
    drawing = layout.force_layout(np.array(nx.convert_node_labels_to_integers(grid).edges), 81)
    assert np.corrcoef(pdist(drawing.positions), pdist(list(grid)))[0, 1] > 0.97


@pytest.mark.parametrize("nodes", [2, 7])
def test_nodes_without_edges_get_places(nodes):
    positions = layout.force_layout(np.empty((0, 2), int), nodes).positions
    assert len(np.unique(positions, axis=0)) == nodes
