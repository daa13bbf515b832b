import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from geomoe._util.errors import InputError
from geomoe.graph.bipartite import two_colouring
from geomoe.io.graph_reader import read_graph_and_nodes, read_listed_graph
from geomoe.io.ids import unify_numbers
from geomoe.io.options import ReadOptions
from geomoe.io.pairs import find_pairs
from geomoe.io.writing import write_table

RATINGS = pd.DataFrame({"user": [1, 1, 2], "film": [1, 2, 1]})
APART = ReadOptions(bipartite=True)
RATED = [["user:1", "film:1"], ["user:1", "film:2"], ["user:2", "film:1"]]


@pytest.mark.parametrize(
    ("cells", "unified"),
    [
        (["1", "1.0", None, "1e+05", "-0.0"], ["1", "1", None, "100000", "0"]),
        (["12345678901234567891.0"], ["12345678901234567891"]),
        (["007", "7.0"], ["007", "7.0"]),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        (["1e5", "NA"], ["1e5", "NA"]),
    ],
)
def test_whole_numbers_have_one_spelling(cells, unified):
    assert unify_numbers(np.array(cells, object)).tolist() == unified


def test_an_unnamed_index_is_not_joined_on_beside_an_id():
    nodes = pd.DataFrame({"Unnamed: 0": [0, 1, 2], "id": ["a", "b", "c"]})
    with pytest.raises(InputError, match=r"column 'id': no row .*`id=1`"):
        read_graph_and_nodes([(0, 1), (1, 2)], nodes)
    assert read_graph_and_nodes([(0, 1), (1, 2)], nodes, id="1").nodes.id_index == 0


def test_a_node_table_of_one_side():
    graph, nodes = read_graph_and_nodes(
        RATINGS, pd.DataFrame({"film": [2, 1, 9], "y": list("abc")}), APART
    )
    assert graph.ids[graph.edges].tolist() == RATED
    labels = dict(zip(graph.ids, nodes.table.column(1), strict=True))
    assert labels == {"film:2": "a", "film:1": "b", "film:9": "c", "user:1": None, "user:2": None}
    assert graph.sides.node_sides.tolist() == [1, 1, 1, 0, 0]


def test_a_node_table_of_both_sides():
    nodes = pd.DataFrame({"id": ["film:1", "film:2", "user:2", "user:1"]})
    graph = read_graph_and_nodes(RATINGS, nodes, APART).graph
    assert graph.ids[graph.edges].tolist() == RATED
    with pytest.raises(InputError, match="name its id column 'user' or 'film'"):
        read_graph_and_nodes(RATINGS, pd.DataFrame({"id": [1, 2]}), APART)


def test_pairs_cross_sides_with_or_without_prefixes():
    graph = read_graph_and_nodes(RATINGS, None, APART).graph
    for pairs in (RATINGS, RATED, RATINGS.to_numpy()):
        assert graph.ids[find_pairs(graph, pairs)].tolist() == RATED


def test_the_sides_of_a_networkx_graph():
    graph = read_graph_and_nodes(nx.complete_bipartite_graph(2, 3)).graph
    assert graph.sides.node_sides.tolist() == [0, 0, 1, 1, 1]
    assert read_graph_and_nodes(nx.path_graph(3), None, APART).graph.sides.node_sides.tolist() == [
        0,
        1,
        0,
    ]


def test_our_own_output_is_read_back(tmp_path):
    edges = [["@u436", "-x"], ["-x", "'plain"]]
    source, target = np.array(edges, object).T
    write_table({"source": source, "target": target}, path := tmp_path / "top.csv")
    graph = read_graph_and_nodes(edges).graph
    assert graph.ids[find_pairs(graph, path)].tolist() == edges
    again = read_graph_and_nodes(path, pd.DataFrame({"id": graph.ids})).graph
    assert again.ids[again.edges].tolist() == edges


@pytest.mark.parametrize(
    ("options", "message"), [({"source": "a"}, "both"), ({"encoding": "utf-99"}, "utf-99")]
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        ReadOptions(**options)


@pytest.mark.parametrize("counter", ["index", "level_0", "X", "row"])
def test_a_row_number_with_a_name_is_no_better_an_id(counter, caplog):
    edges, nodes = [(0, 1), (1, 2)], pd.DataFrame({counter: [0, 1, 2], "user_id": [2, 0, 1]})
    assert read_graph_and_nodes(edges, nodes).nodes.id_name == "user_id"
    assert read_graph_and_nodes(edges, nodes.assign(user_id=list("cab"))).nodes.id_name == counter
    assert "may only number the rows, as 'user_id' does not" in caplog.text


def test_an_id_that_only_looks_the_same_is_spelled_out():
    with pytest.raises(InputError, match=r"spells 'Zo\\xeb' as 'Zoe\\u0308'"):
        read_graph_and_nodes([("Zo\xeb", "Al")], pd.DataFrame({"id": ["Zoe\u0308", "Al"]}))


def test_the_ends_may_differ_in_type():
    graph = read_graph_and_nodes(pd.DataFrame({"source": [1, 2], "target": ["a", "\\N"]})).graph
    assert graph.ids.tolist() == ["1", "a"]


def test_two_sides_at_both_ends_of_a_table_or_a_matrix_are_not_copied():
    network = nx.complete_bipartite_graph(6, 7)
    shuffled = [edge[:: (-1) ** row] for row, edge in enumerate(network.edges)]
    for edges in (nx.to_scipy_sparse_array(network), pd.DataFrame(shuffled)):
        graph = read_graph_and_nodes(edges, None, APART).graph
        assert graph.sides.node_sides.tolist() == [int(id >= 6) for id in graph.ids]
        assert (graph.num_nodes, graph.num_edges) == (13, 42)


def test_a_few_ratings_that_are_bipartite_by_chance_still_get_two_sets_of_ids():
    ratings = pd.DataFrame({"user": [1, 2, 3], "film": [2, 3, 4]})
    assert read_graph_and_nodes(ratings, None, APART).graph.num_nodes == 6


@pytest.mark.parametrize("seed", range(20))
def test_two_colouring_agrees_with_networkx(seed):
    network = nx.gnm_random_graph(20, 14, seed=seed)
    edges = np.array(network.edges)
    colours = two_colouring(edges, 20)
    assert (colours is not None) == nx.is_bipartite(network)
    if colours is not None:
        assert (colours[edges].sum(axis=1) == 1).all()
        assert np.flatnonzero(colours < 0).tolist() == list(nx.isolates(network))


@pytest.mark.parametrize("nodes", [None, pd.DataFrame({"id": [*"dcba"]})])
def test_edges_are_also_given_as_they_were_listed(nodes):
    edges = pd.DataFrame({"from": [*"cbbaa"], "to": [*"bcaab"], "w": range(1, 6), "t": range(5)})
    graph, _, listed = read_listed_graph(edges, nodes, ReadOptions(weight="w", time="t"))
    assert graph.ids[listed.pairs].tolist() == edges[["from", "to"]].to_numpy().tolist()
    assert (listed.weights.tolist(), listed.times.tolist()) == ([1, 2, 3, 4, 5], [0, 1, 2, 3, 4])
    assert (listed.columns.names, listed.is_link) == (["w", "t"], None)
    graph, _, listed = read_listed_graph(edges[::2][:2], nodes)
    assert listed.pairs is graph.edges
    assert graph.ids[listed.pairs].tolist() == [["c", "b"], ["b", "a"]]


@pytest.mark.parametrize("nodes", [None, pd.DataFrame({"id": [7, 5, 3]})])
@pytest.mark.parametrize("convert", [list, np.array])
def test_pairs_are_listed_with_their_repeats(convert, nodes):
    pairs = [[5, 3], [7, 3], [3, 5], [5, 3]]
    graph, _, listed = read_listed_graph(convert(pairs), nodes)
    assert (graph.ids[listed.pairs].tolist(), graph.num_edges) == (pairs, 2)


def test_a_data_object_is_listed_as_its_edge_index():
    pairs, weights = [[0, 1], [1, 0], [1, 2], [1, 2]], [2.0, 2.0, 1.0, 3.0]
    data = Data(edge_index=torch.tensor(pairs).T, edge_weight=torch.tensor(weights), num_nodes=3)
    _, _, listed = read_listed_graph(data)
    assert (listed.pairs.tolist(), listed.weights.tolist()) == (pairs, weights)
