import pandas as pd
import pytest

from geomoe import GraphEmbedder, LinkPredictor, NodeClassifier
from tests import samples

FILES = "edges.csv --nodes nodes.csv"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    paths = samples.write_tables(folder)
    settings = {"preset": "positional", "max_epochs": 20}
    NodeClassifier(settings=settings).fit(*paths, label="kind", out=folder / "run")
    LinkPredictor(settings={"max_epochs": 10}).fit(*paths, out=folder / "links")
    GraphEmbedder(2, space="euclidean").fit(paths[0], out=folder / "map")
    edges, nodes = samples.tables()
    ("x" + edges).to_csv(folder / "other-edges.csv", index=False)
    nodes.assign(id="x" + nodes["id"]).to_csv(folder / "other.csv", index=False)
    nodes.assign(id="x" + nodes["id"]).drop(columns="kind").to_csv(folder / "bare.csv", index=False)
    (folder / "pairs.csv").write_text("source,target\nn5,n80\n")
    return folder


def test_overall_prints_and_writes_what_python_gives(geomoe, files):
    printed = geomoe(f"explain run {FILES} --repeats 2 --out overall.csv").out
    expected = NodeClassifier.load(files / "run").importance("edges.csv", "nodes.csv", repeats=2)
    pd.testing.assert_frame_equal(pd.read_csv("overall.csv"), expected)
    assert "on 30 held-out nodes" in printed
    places = [printed.index(f"\n{name} ") for name in expected["name"]]
    assert places == sorted(places)


def test_some_nodes(geomoe):
    printed = geomoe(f"explain run {FILES} --node =1+1 --node 007 --for-class PORT --out why.csv")
    assert printed.out.startswith("=1+1: port, with probability")
    assert "\n007: port" in printed.out
    table = pd.read_csv("why.csv", dtype=str, keep_default_na=False)
    assert table["id"].unique().tolist() == ["'=1+1", "007"]


def test_a_links_best_suggestion_or_a_pair(geomoe):
    best = geomoe(f"predict links {FILES} --only n5 --top 1").out.splitlines()[1].split(",")[1]
    assert geomoe(f"explain links {FILES} --node n5").out.startswith(f"n5 and {best}: a link")
    assert geomoe(f"explain links {FILES} --pairs pairs.csv").out.startswith("n5 and n80")


def test_another_graph_is_measured_on_its_own_labels(geomoe):
    printed = geomoe("explain run other-edges.csv --nodes other.csv --repeats 1")
    assert "on 75 held-out nodes" in printed.out


def test_predicting_for_some_nodes(geomoe):
    rows = geomoe(f"predict run {FILES}").out.splitlines()
    selected = geomoe(f"predict run {FILES} --only n9 --only 7").out.splitlines()
    assert selected == [rows[0], rows[10], rows[2]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"run {FILES} --node n900", "--node names 1 node that the graph lacks: 'n900'"),
        (f"run {FILES} --node n5 --for-class inn", "no class 'inn'"),
        (f"run {FILES} --for-class farm", "add --node"),
        (f"run {FILES} --pairs pairs.csv", "Only a link run takes --pairs"),
        (f"run {FILES} --top 0", "--top must be a whole number"),
        (f"run {FILES} --out nodes.csv", "is an input"),
        ("run other-edges.csv --nodes bare.csv", "this graph has none"),
        (f"links {FILES} --node n5 --for-class farm", "does not apply to a link run"),
        ("map edges.csv", "holds an embedding"),
    ],
)
def test_bad_input(geomoe, command, message):
    assert message in geomoe(f"explain {command}", 2).err
