"""Files as the field saves them. Most hold one graph, which networkx reads from nx.graphml."""

from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from geomoe._util.errors import InputError
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.options import ReadOptions
from geomoe.io.user_columns import read_graph_with_columns

FIELD = Path(__file__).parents[1] / "fixtures" / "field"


def is_the_graph(graph):
    expected = nx.read_graphml(FIELD / "nx.graphml")
    return graph.num_nodes == 30 and nx.is_isomorphic(nx.Graph(graph.edges.tolist()), expected)


@pytest.mark.parametrize(
    "name",
    [
        "count-first-line.txt",
        "neo4j-apoc-all.csv",
        "neo4j-rel-id-first.csv",
        "netrepo-comma.edges",
        "netrepo-nospace-comment.edges",
        "node-link.json",
        "nx-weight-dict.edgelist",
        "nx.adjlist",
        "nx.gexf",
        "nx.gml",
        "nx.graphml",
        "nx.net",
        "out.konect_toy",
        "pandas-float-target.csv",
        "pandas-index-headerless.csv",
        "pattern.mtx",
        "r-write-table.txt",
        "tab-names-with-spaces.edgelist",
        "triples.tsv",
    ],
)
def test_what_is_read(name):
    assert is_the_graph(read_graph_and_nodes(FIELD / name).graph)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("adjacency-matrix.csv", "an adjacency matrix"),
        ("adjlist-cell.csv", "lists of neighbours"),
        ("adjlist-no-leaves.txt", "an adjacency list"),
        ("adjlist.csv", "an adjacency list"),
        ("edge-index-2-rows.csv", "an edge_index"),
        ("excel-utf16.txt", '`encoding="utf-16"`'),
        ("long-ids-one-float-column.csv", "saved as floating-point numbers"),
        ("time-first.txt", "`source=2` and `target=3`"),
        ("mtx-rect.edgelist", "40 rows by 35 columns"),
        ("nx-two-attrs-space.csv", "unclosed brackets"),
        ("targets-in-one-cell.csv", "lists of neighbours"),
    ],
)
def test_what_is_named(name, message):
    with pytest.raises(InputError, match=message):
        read_graph_and_nodes(FIELD / name)


@pytest.mark.parametrize(
    ("name", "extension"),
    [
        ("adjlist.csv", ".adjlist"),
        ("adjlist-no-leaves.txt", ".adjlist"),
        ("nx-two-attrs-space.csv", ".edgelist"),
    ],
)
def test_the_advice_to_rename_works(tmp_path, name, extension):
    (renamed := tmp_path / f"edges{extension}").write_bytes((FIELD / name).read_bytes())
    assert is_the_graph(read_graph_and_nodes(renamed).graph)


def test_options_overrule():
    utf16 = ReadOptions(encoding="utf-16")
    assert is_the_graph(read_graph_and_nodes(FIELD / "excel-utf16.txt", None, utf16).graph)
    graph = read_graph_and_nodes(FIELD / "adjacency-matrix.csv", None, ReadOptions(1, 2)).graph
    assert graph.num_nodes == 2


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("pandas-0-1-header.csv", "read the first row, '0', '1', as an edge"),
        ("bipartite-user-item.csv", "`bipartite=True`"),
        ("zero-weight-rows.csv", "even where 'weight' is 0"),
    ],
)
def test_what_gets_a_notice(caplog, name, notice):
    read_graph_and_nodes(FIELD / name)
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("name", "bipartite", "sides", "edges"),
    [
        ("konect-bipartite.edgelist", False, [20, 15], 78),
        ("bipartite-user-item.csv", True, [20, 15], 78),
        ("bipartite-distinct.csv", False, [100, 30], 462),
        ("mtx-rect.edgelist", True, [40, 35], 60),
    ],
)
def test_two_sides(name, bipartite, sides, edges):
    graph = read_graph_and_nodes(FIELD / name, None, ReadOptions(bipartite=bipartite)).graph
    assert [graph.sides.node_sides.tolist().count(side) for side in (0, 1)] == sides
    assert graph.sides.node_sides[graph.edges].tolist() == [[0, 1]] * edges
    assert len(set(graph.ids)) == sum(sides)


@pytest.mark.parametrize("name", ["plain.csv", "float-ids.csv", "float-ids-with-row-number.csv"])
def test_labels_go_to_their_own_nodes(name):
    graph, nodes = read_graph_and_nodes(FIELD / "e120.csv", FIELD / name, label="y")
    frame = pd.read_csv(FIELD / name, dtype={"y": str})
    expected = {str(int(id)): y for id, y in zip(frame["id"], frame["y"], strict=True)}
    assert dict(zip(graph.ids, nodes.table.column(-1), strict=True)) == expected
    assert graph.ids[graph.edges[0]].tolist() == ["0", "118"]


@pytest.mark.parametrize(
    ("name", "message"), [("no-id.csv", "no id column"), ("linqs.content", "no header")]
)
def test_node_files_that_are_named(name, message):
    with pytest.raises(InputError, match=message):
        read_graph_and_nodes(FIELD / "e120.csv", FIELD / name, label="y").nodes.table.find("y")


def test_openflights(shared):
    routes, airports = (shared / f"tables/openflights-{n}.dat.gz" for n in ("routes", "airports"))
    frame = pd.read_csv(routes, header=None, dtype=str, na_values="\\N")[[3, 5]].dropna()
    expected = {frozenset(pair) for pair in frame.to_numpy().tolist() if pair[0] != pair[1]}
    for nodes in (None, airports):
        graph, table = read_graph_and_nodes(routes, nodes, ReadOptions(4, 6), label="4")
        assert set(map(frozenset, graph.ids[graph.edges].tolist())) == expected
    assert table.table.column(table.table.find("4"))[0] == "Papua New Guinea"
    assert len(table.table) == graph.num_nodes


@pytest.mark.parametrize(("name", "nodes", "edges"), [("football", 115, 613), ("karate", 34, 78)])
def test_communities(shared, name, nodes, edges):
    graph, table = read_graph_and_nodes(shared / "communities" / f"{name}.gml")
    assert (graph.num_nodes, graph.num_edges, table.table.names) == (nodes, edges, ["gt"])


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("biogrid-baits.txt", 18, 15),
        ("gephi-export.json", 3, 2),
        ("gexf-www-1.3.gexf", 4, 3),
        ("gml-inf.gml", 2, 1),
        ("graphml-mixed.graphml", 4, 3),
        ("graphml-nested.graphml", 6, 4),
        ("graphml-padded-boolean.graphml", 2, 1),
        ("pajek-same-label.net", 3, 2),
        ("pajek-two-matrices.net", 3, 2),
        ("sif-lone-first.sif", 9, 8),
        ("sif-lone-middle.sif", 9, 8),
        ("sif-many-targets.sif", 8, 11),
    ],
)
def test_what_other_programs_write(name, nodes, edges):
    graph = read_graph_and_nodes(FIELD / name).graph
    assert (graph.num_nodes, graph.num_edges) == (nodes, edges)


@pytest.mark.parametrize(
    ("name", "weights"),
    [("gml-small-weights.gml", [1e-05, 0.5, 3e-08]), ("gexf-weight-1-omitted.gexf", [3, 1, 2])],
)
def test_weights_as_other_programs_write_them(name, weights):
    graph = read_graph_and_nodes(FIELD / name, None, ReadOptions(weight="weight")).graph
    assert graph.weights.tolist() == weights


def test_parallel_edges_with_one_id_both_count():
    graph = read_graph_and_nodes(FIELD / "graphml-same-edge-id.graphml", lengths="length").graph
    assert graph.lengths.tolist() == [10, 20, 20]


def test_a_two_mode_matrix_has_two_sides():
    graph = read_graph_and_nodes(FIELD / "pajek-two-mode-matrix.net").graph
    assert list(map("".join, graph.ids[graph.edges])) == ["px", "qx", "qy", "ry"]
    assert graph.sides.node_sides.tolist() == [0, 0, 0, 1, 1]


def test_among_arcs_an_edge_goes_both_ways():
    graph = read_graph_with_columns(
        FIELD / "pajek-arcs-and-edges.net", None, ReadOptions(), True
    ).graph
    assert sorted(map("".join, graph.ids[graph.edges])) == ["ab", "bc", "cb", "cd", "dc"]


def test_biogrid_ends_are_the_entrez_columns():
    graph = read_graph_and_nodes(FIELD / "biogrid-baits.txt").graph
    assert graph.ids[graph.edges[0]].tolist() == ["500", "510"]


def test_a_range_index_in_parquet_is_the_id():
    graph, nodes = read_graph_and_nodes(FIELD / "e120.csv", FIELD / "range-index.parquet")
    labels = dict(zip(graph.ids, nodes.table.column(nodes.table.find("y")), strict=True))
    assert nodes.id_name == "id"
    assert labels == pd.read_parquet(FIELD / "range-index.parquet")["y"].to_dict()


def test_two_sides_that_are_listed_both_ways_are_not_copied():
    options = ReadOptions(bipartite=True)
    graph = read_graph_and_nodes(FIELD / "two-sides-both-ways.csv", None, options).graph
    assert graph.num_nodes == 100
    assert graph.sides.node_sides.tolist() == [int(id.startswith("i")) for id in graph.ids]
