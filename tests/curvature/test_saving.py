"""The user's other columns, and files for Gephi."""

import networkx as nx
import pandas as pd
import pytest

from geomoe import InputError
from geomoe.curvature import ollivier_ricci, ricci_communities, ricci_flow

EDGES = """from,to,calls,zip,price,type,curvature
a,b,0,001,1.50,none,x
<b>&,a,2,002,2.50,=1+1,y
a,a,9,003,3.50,loop,z
a,<b>&,3,004,4.50,again,w
b,<b>&,1,005,,last,v
"""


@pytest.fixture
def result(tmp_path):
    (tmp_path / "edges.csv").write_text(EDGES)
    return ollivier_ricci(tmp_path / "edges.csv", weight="calls")


def test_a_table_keeps_each_edges_first_row_and_its_whole_weight(result, capsys):
    result.write(None)
    header, *rows = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert header == [
        "source",
        "target",
        "curvature",
        "calls",
        "zip",
        "price",
        "type",
        "input_curvature",
    ]
    assert [row[3:] for row in rows] == [
        ["5", "002", "2.50", "'=1+1", "y"],
        ["1", "005", "", "last", "v"],
    ]


def test_typed_tables_have_numbers_and_keep_codes(result, tmp_path):
    result.write(tmp_path / "out.parquet")
    for frame in (result.to_frame(), pd.read_parquet(tmp_path / "out.parquet")):
        assert frame.iloc[0, 3:].tolist() == [5, "002", 2.5, "=1+1", "y"]


@pytest.mark.parametrize(
    ("name", "read", "kind"),
    [("g.graphml", nx.read_graphml, "type"), ("g.GEXF", nx.read_gexf, "input_type")],
)
def test_a_graph_file_has_both_levels(result, tmp_path, name, read, kind):
    result.write(tmp_path / name)
    graph = read(tmp_path / name)
    assert dict(graph.nodes(data="curvature")) == dict(
        zip(result.nodes, result.node_values, strict=True)
    )
    first, last = graph.edges["a", "<b>&"], graph.edges["b", "<b>&"]
    assert (first["curvature"], first["calls"], first["price"], first[kind]) == (
        result.edge_values[0],
        5,
        2.5,
        "=1+1",
    )
    assert "price" not in last
    assert ollivier_ricci(tmp_path / name, weight="calls").node_values == pytest.approx(
        result.node_values
    )


def test_a_graph_files_own_attributes_and_directions_pass_through(tmp_path):
    graph = nx.DiGraph([("a", "b", {"line": "red"}), ("b", "a", {"line": "blue"})])
    graph.add_node("a", town="Ayr", viz={"size": 3.0})
    nx.write_gexf(graph, tmp_path / "in.gexf")
    result = ollivier_ricci(tmp_path / "in.gexf", directed=True)
    assert result.to_frame("node")["town"][0] == "Ayr"
    result.write(tmp_path / "out.gexf")
    back = nx.read_gexf(tmp_path / "out.gexf")
    assert list(back.edges(data="line")) == [("a", "b", "red"), ("b", "a", "blue")]
    assert back.nodes["a"]["viz"] == {"size": 3.0}


def test_columns_without_a_header_of_dates_and_of_some_edges(tmp_path, capsys):
    (tmp_path / "e.txt").write_text("1 2 5 7\n2 3 6 8\n")
    assert ollivier_ricci(tmp_path / "e.txt", lengths="3", edges=[("3", "2")]).to_frame().iloc[
        0, 3:
    ].to_dict() == {"column_3": 6, "column_4": 8}
    pd.DataFrame(
        {"source": [1], "target": [2], "at": pd.to_datetime(["2024-05-06"]).as_unit("ns")}
    ).to_parquet(tmp_path / "e.parquet")
    ollivier_ricci(tmp_path / "e.parquet").write(None)
    assert "1,2,1.0,2024-05-06" in capsys.readouterr().out


def test_flows_and_communities_are_written_too(tmp_path):
    flow = ricci_flow(nx.barbell_graph(3, 0))
    flow.write(tmp_path / "flow.graphml")
    assert (
        nx.read_graphml(tmp_path / "flow.graphml").edges["2", "3"]["length"] == flow.lengths.max()
    )
    ricci_communities(flow).write(tmp_path / "found.gexf")
    graph = nx.read_gexf(tmp_path / "found.gexf")
    assert [label for _, label in graph.nodes(data="community")] == [0, 0, 0, 1, 1, 1]
    assert [(u, v) for u, v, between in graph.edges(data="between") if between] == [("2", "3")]


@pytest.mark.parametrize(
    ("edges", "name", "message"),
    [
        ([("a\x07", "b")], "g.graphml", "control character"),
        ([(1, "1")], "g.gexf", "differ only in type"),
        ([(0, 1)], "g.dot", "format"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, edges, name, message):
    with pytest.raises(InputError, match=message):
        ollivier_ricci(edges).write(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_codes_and_declared_text_stay_text(tmp_path):
    (tmp_path / "e.csv").write_text(
        "source,target,version,phone,part,dose\na,b,1.10,+4912,1E5,1e-05\nb,c,1.1,+4913,2E5,0.5\n"
    )
    assert ollivier_ricci(tmp_path / "e.csv").to_frame().iloc[0, 3:].tolist() == [
        "1.10",
        "+4912",
        "1E5",
        1e-5,
    ]
    frame = pd.DataFrame({"source": ["a"], "target": ["b"], "zip": ["10115"], "key": [2**60 + 1]})
    grown = ollivier_ricci(frame).update(add=[("b", "c")]).to_frame()
    assert (grown["zip"][0], grown["key"][0]) == ("10115", 2**60 + 1)


def test_a_repeated_name_and_a_carriage_return_lose_no_cell(tmp_path):
    (tmp_path / "e.csv").write_bytes(b'source,target,w,w,note\na,b,1,7,"x\ry"\nb,c,2,8,z\n')
    ollivier_ricci(tmp_path / "e.csv", weight=4).write(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").iloc[:, 3:].to_numpy().tolist() == [
        [1, 7, "x\ry"],
        [2, 8, "z"],
    ]


def test_a_graph_files_edge_of_weight_zero_gives_no_cells(tmp_path):
    rows = [("a", "b", {"w": 0, "note": "none"}), ("a", "b", {"w": 3, "note": "three"})]
    nx.write_graphml(nx.MultiGraph(rows), tmp_path / "g.graphml")
    assert ollivier_ricci(tmp_path / "g.graphml", weight="w").to_frame()["note"].tolist() == [
        "three"
    ]
