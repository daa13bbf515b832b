"""``--out`` replaces an earlier result of the same command, and nothing else unasked."""

import gzip

import networkx as nx
import pandas as pd
import pytest

from geomoe import GraphEmbedder, LinkPredictor, MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.curvature import ollivier_ricci
from tests import samples

FILES = "edges.csv --nodes nodes.csv"
RESULTS = {
    "curvature": ["edges.csv", "edges.csv --level node", "edges.csv --level graph"],
    "communities": ["edges.csv", "edges.csv --level edge", "edges.csv --level graph"],
    "predict": [
        f"classes {FILES} --probabilities --embeddings",
        f"numbers {FILES}",
        f"lists {FILES}",
        f"links {FILES}",
        f"links {FILES} --pairs pairs.csv",
        f"links {FILES} --embeddings",
        "map",
        "map --pairs pairs.csv",
        "map --top 2",
    ],
    "explain": [
        f"numbers {FILES} --repeats 2",
        f"classes {FILES} --node n9",
        f"numbers {FILES} --node n9",
        f"links {FILES} --pairs pairs.csv",
    ],
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overwriting")
    paths, brief = samples.write_tables(folder), {"max_epochs": 2}
    (folder / "pairs.csv").write_text("source,target\nn9,n80\n")
    model = NodeClassifier(settings=brief | {"preset": "plain"})
    model.fit(*paths, label="kind", out=folder / "classes")
    NodeRegressor("gcn", settings=brief).fit(*paths, label="size", out=folder / "numbers")
    MultilabelClassifier("gcn", settings=brief).fit(*paths, label="kind", out=folder / "lists")
    LinkPredictor(settings=brief).fit(*paths, out=folder / "links")
    GraphEmbedder(3, space="euclidean+height").fit(paths[0], out=folder / "map")
    return folder


@pytest.mark.parametrize("command", RESULTS)
def test_any_result_of_a_command_can_be_replaced_by_its_next(command, geomoe, tmp_path):
    for arguments in [*RESULTS[command], RESULTS[command][0]]:
        geomoe(f"{command} {arguments} --out {tmp_path / 'result.csv'}")
    assert len(pd.read_csv(tmp_path / "result.csv"))


@pytest.mark.parametrize("command", RESULTS)
def test_a_users_table_is_replaced_only_when_asked(command, geomoe, tmp_path):
    (out := tmp_path / "mine.csv").write_text(mine := "id,kind,curvature\na,farm,3\n")
    line = f"{command} {RESULTS[command][0]} --out {out}"
    assert "--overwrite" in geomoe(line, 2).err
    assert out.read_text() == mine
    geomoe(f"{line} --overwrite")
    assert out.read_text() != mine


@pytest.mark.parametrize(
    ("line", "header"),
    [
        ("curvature edges.csv --level node", "id,curvature,label"),
        (f"predict classes {FILES}", "source,target,distance"),
        (f"predict classes {FILES}", "id,prediction,confidence,curvature,my_notes"),
    ],
)
def test_a_users_table_that_resembles_a_result_is_kept(line, header, geomoe, tmp_path):
    (out := tmp_path / "mine.csv").write_text(f"{header}\n")
    assert "--overwrite" in geomoe(f"{line} --out {out}", 2).err


@pytest.mark.parametrize("suffix", ["tsv", "csv.gz", "parquet", "graphml", "gexf"])
def test_every_format_is_told_from_a_users_file(suffix, geomoe, tmp_path):
    out, nodes = tmp_path / f"out.{suffix}", samples.tables()[1]
    write = {
        "tsv": lambda: nodes.to_csv(out, sep="\t"),
        "csv.gz": lambda: nodes.to_csv(out),
        "parquet": lambda: nodes.to_parquet(out),
        "graphml": lambda: nx.write_graphml(nx.path_graph(3), out),
        "gexf": lambda: nx.write_gexf(nx.path_graph(3), out),
    }
    for _ in range(2):
        geomoe(f"curvature edges.csv --out {out}")
    for spoil in (write[suffix], lambda: out.write_bytes(b"\xff\xfe not what its name says")):
        spoil()
        before = out.read_bytes()
        geomoe(f"curvature edges.csv --out {out}", 2)
        assert out.read_bytes() == before


def test_an_empty_file_is_replaced_and_an_input_never_is(geomoe, tmp_path):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "empty.csv.gz").write_bytes(gzip.compress(b"\n"))
    for name in ("empty.csv", "empty.csv.gz"):
        geomoe(f"curvature edges.csv --out {tmp_path / name}")
    assert "is an input" in geomoe("curvature edges.csv --out edges.csv --overwrite", 2).err


def test_periods_are_a_result_too(geomoe, tmp_path):
    (edges := tmp_path / "dated.csv").write_text("a,b,year\nx,y,2020\ny,z,2021\n")
    line = f"curvature {edges} --source a --target b --time year --out"
    for level in ("edge", "graph", "node", "edge"):
        geomoe(f"{line} {tmp_path / 'periods.csv'} --level {level}")
    geomoe(f"{line} nodes.csv", 2)


def test_python_replaces_any_file(tmp_path):
    (out := tmp_path / "mine.csv").write_text("id,kind\na,farm\n")
    ollivier_ricci([("a", "b")]).write(out, "node")
    assert out.read_text() == "id,curvature\na,1.0\nb,1.0\n"
