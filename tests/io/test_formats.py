import gzip
import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from geomoe._util.errors import InputError
from geomoe.features.columns import plan_columns
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.options import ReadOptions
from geomoe.io.reading import read_matrix, read_table

KARATE = nx.relabel_nodes(nx.karate_club_graph(), lambda n: f"n{n}")
WEIGHTS = {frozenset(ends): weight for *ends, weight in KARATE.edges(data="weight")}


def weights(graph):
    return dict(zip(map(frozenset, graph.ids[graph.edges].tolist()), graph.lengths, strict=True))


def write_json(graph, path):
    path.write_text(json.dumps(nx.node_link_data(graph, edges="links")))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("g.graphml", nx.write_graphml),
        ("g.graphml.gz", nx.write_graphml),
        ("g.gexf", nx.write_gexf),
        ("g.gml", nx.write_gml),
        ("g.net", nx.write_pajek),
        ("g.json", write_json),
    ],
)
def test_graph_files_bring_their_attributes(tmp_path, name, write):
    write(KARATE, tmp_path / name)
    graph, nodes = read_graph_and_nodes(tmp_path / name, lengths="weight")
    assert weights(graph) == WEIGHTS
    clubs = nodes.table.column(nodes.table.find("club"))
    assert dict(zip(graph.ids, clubs, strict=True)) == dict(KARATE.nodes(data="club"))


@pytest.mark.parametrize(
    ("name", "delimiter"), [("g.edgelist", " "), ("g.txt", " "), ("g.tsv", "\t"), ("g.csv", ",")]
)
def test_lengths_in_networkx_dictionaries(tmp_path, name, delimiter):
    graph = nx.Graph((*ends, {"kind": "a b", "km": np.float64(w)}) for ends, w in WEIGHTS.items())
    nx.write_edgelist(graph, tmp_path / name, delimiter=delimiter)
    assert weights(read_graph_and_nodes(tmp_path / name, lengths="km").graph) == WEIGHTS


@pytest.mark.parametrize(
    ("name", "content", "edges"),
    [
        ("bare.net", "% x\n*Vertices 3\n*Arcs\n*Edges\n1 2\n2 3\n", [["1", "2"], ["2", "3"]]),
        (
            "twice.gml",
            "graph [ node [ id 1 ] node [ id 2 ]" + " edge [ source 1 target 2 ]" * 2 + " ]",
            [[1, 2]],
        ),
        (
            "d3.json",
            '{"nodes":[{"name":"a"},{"name":"b"}],"links":[{"source":0,"target":1}]}',
            [[0, 1]],
        ),
        ("rows.json", '[{"from": 1, "to": 2}]', [[1, 2]]),
        (
            "neo4j.json",
            '{"id":"1"}\n{"id":"2"}\n{"id":"1","start":{"id":"1"},"end":{"id":"2"}}',
            [["1", "2"]],
        ),
        (
            "repository.mtx",
            "%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1",
            [[2, 1]],
        ),
        (
            "grid.edgelist",
            "(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n",
            [["(0, 0)", "(0, 1)"], ["(0, 1)", "(1, 1)"]],
        ),
        ("bars.csv", "Lee, A|Ray, B\nRay, B|Lee, A\n", [["Lee, A", "Ray, B"]]),
        ("quoted.csv", '"a;x","b;x"\n"b;x","a;x"\n', [["a;x", "b;x"]]),
        ("both.edgelist", "1 2\t0.5\n2 3\t0.5\n", [["1", "2"], ["2", "3"]]),
        ("r.csv", "from,to\n1e+05,17.0\n100000,-3\n", [["100000", "17"], ["100000", "-3"]]),
    ],
)
def test_dialects(tmp_path, name, content, edges):
    (tmp_path / name).write_text(content)
    graph = read_graph_and_nodes(tmp_path / name).graph
    assert graph.ids[graph.edges].tolist() == edges


@pytest.mark.parametrize(
    "name", ["a.graphml", "a.gexf", "a.gml", "a.net", "a.json", "a.mtx", "a.xlsx", "a.parquet"]
)
def test_a_file_that_is_not_what_it_says(tmp_path, name):
    (tmp_path / name).write_text("source,target\n1,2\n")
    with pytest.raises(InputError, match=f"Cannot read .*{name} as"):
        read_graph_and_nodes(tmp_path / name)


@pytest.mark.parametrize("damage", [lambda b: b[:-8] + b"\0\0\0\0" + b[-4:], lambda b: b[:-12]])
def test_a_damaged_gzip_file_is_refused(tmp_path, damage):
    (tmp_path / "e.csv.gz").write_bytes(damage(gzip.compress(b"1,2\n2,3\n" * 10_000)))
    with pytest.raises(InputError, match="not a whole gzip file"):
        read_graph_and_nodes(tmp_path / "e.csv.gz")


def test_matrix_market_values_as_lengths(tmp_path):
    io.mmwrite(tmp_path / "g.mtx", nx.to_scipy_sparse_array(KARATE))
    result = weights(read_graph_and_nodes(tmp_path / "g.mtx", lengths="weight").graph)
    assert {frozenset(f"n{n - 1}" for n in ends): w for ends, w in result.items()} == WEIGHTS


def test_a_workbook_with_both_tables(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        nodes = pd.DataFrame({"id": [3, 1, 2], "size": [0.5, None, 2]})
        nodes.to_excel(book, sheet_name="Nodes", index=False, startrow=2, startcol=1)
        pd.DataFrame({"from": [1, 2], "to": [2, 3]}).to_excel(book, sheet_name="Edges")
    graph, nodes = read_graph_and_nodes(path, path)
    assert graph.ids[graph.edges].tolist() == [["1", "2"], ["2", "3"]]
    assert nodes.table.column(1).tolist() == ["0.5", None, "2"]


def test_in_parquet_a_timestamp_is_a_date_and_bytes_are_left_out(tmp_path):
    seen = pd.to_datetime(["2020-01-01", None, "2021-01-01"])
    frame = pd.DataFrame({"seen": seen, "raw": [b"\xff", b"\xfe", b"\xfd"], "n": [1, 2, 4]})
    frame.to_parquet(tmp_path / "n.parquet")
    assert [c.kind for c in plan_columns(read_table(tmp_path / "n.parquet"), ()).encodings] == [
        "date",
        "number",
    ]


def test_columns_keep_their_numbers_past_an_empty_one(tmp_path):
    (tmp_path / "e.csv").write_text("x,,1,2\ny,,2,3\n")
    graph = read_graph_and_nodes(tmp_path / "e.csv", None, ReadOptions(3, 4)).graph
    assert graph.ids[graph.edges].tolist() == [["1", "2"], ["2", "3"]]


def test_matrices_of_features(tmp_path):
    values = np.eye(3, 4)
    np.save(tmp_path / "x.npy", values)
    sparse.save_npz(tmp_path / "x.npz", sparse.coo_matrix(values))
    assert isinstance(read_matrix(tmp_path / "x.npy", 3), np.memmap)
    np.testing.assert_array_equal(read_matrix(tmp_path / "x.npz", 3).toarray(), values)
    np.save(tmp_path / "pickle.npy", values.astype(object))
    np.savez(tmp_path / "dense.npz", values)
    for name, rows in [("pickle.npy", 3), ("dense.npz", 3), ("x.npz", 4)]:
        with pytest.raises(InputError, match=name):
            read_matrix(tmp_path / name, rows)


def test_a_text_file_loads_no_large_library(tmp_path):
    (tmp_path / "e.csv").write_text("1,2\n2,3\n")
    code = (
        "import sys; from geomoe.io.graph_reader import read_graph_and_nodes; "
        "read_graph_and_nodes(sys.argv[1]);"
        "assert not {'torch', 'pandas', 'networkx', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "e.csv"], check=True)
