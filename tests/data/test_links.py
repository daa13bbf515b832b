import tracemalloc
from itertools import count as count_from

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from geomoe._util.errors import InputError
from geomoe.curvature.ollivier.overlap import common_neighbours
from geomoe.data.links.sides import with_detected_sides
from geomoe.data.links.split import split_links
from geomoe.data.reading import read_dataset
from geomoe.graph import as_graph
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.tasks.pair.training_sets import VisibleEdges


def unordered(pairs):
    return {frozenset(pair) for pair in pairs.tolist()}


@pytest.mark.parametrize("seed", range(3))
def test_no_pair_is_in_two_splits_in_either_direction(seed):
    graph = as_graph(nx.gnm_random_graph(30, 200, seed=seed).to_directed())
    split = split_links(graph, seed)
    (val, no_val), (test, no_test) = split.val, split.test
    drawn, usable = VisibleEdges(None, split, "cpu").draw_negatives(split.train.num_edges)
    parts = [unordered(p) for p in (split.train.edges, val, test, no_val, no_test, drawn.T[usable])]
    assert list(map(len, parts[:5])) == [170, 10, 20, 10, 20]
    assert parts[5]
    assert len(set.union(*parts)) == sum(map(len, parts))
    assert set.union(*parts[:3]) == unordered(graph.edges)
    assert all(len(pair) == 2 for pair in set.union(*parts))


def test_memory_is_linear_in_the_edges():
    nodes = np.arange(100_000)
    graph = as_graph(np.stack([nodes, np.roll(nodes, 1)], axis=1))
    tracemalloc.start()
    split_links(graph, 0).excluded_keys()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * graph.num_edges


def test_common_neighbours_match_networkx():
    graph = nx.gnp_random_graph(40, 0.06, seed=0)
    pairs = np.array(list(nx.non_edges(graph)))
    expected = [len(nx.common_neighbors(graph, *pair)) for pair in pairs]
    assert common_neighbours(as_graph(graph), pairs).tolist() == expected


@pytest.mark.parametrize("graph", [nx.path_graph(5), nx.complete_graph(12)])
def test_graphs_with_nothing_to_hold_out(graph):
    with pytest.raises(InputError, match=r"20 edges|every pair"):
        split_links(as_graph(graph), 0)


def test_training_edges_keep_their_weights_and_the_split_ignores_them():
    network = nx.gnm_random_graph(30, 200, seed=0)
    for (source, target), edge in network.edges.items():
        edge["weight"] = source * target + 1
    train = split_links(as_graph(network, weight="weight"), 0).train
    np.testing.assert_array_equal(train.weights, train.edges.prod(1) + 1)
    np.testing.assert_array_equal(train.edges, split_links(as_graph(network), 0).train.edges)


def test_a_dense_bipartite_graph_is_scored_across_its_sides_too():
    graph = read_graph_and_nodes(nx.bipartite.gnmk_random_graph(30, 30, 850, seed=0)).graph
    apart = split_links(graph, 0).test.negatives
    assert (graph.sides.node_sides[apart].sum(1) == 1).all()
    assert not unordered(apart) & unordered(graph.edges)


def test_held_out_non_edges_cross_the_sides():
    graph = read_graph_and_nodes(nx.bipartite.gnmk_random_graph(30, 20, 100, seed=0)).graph
    split = split_links(graph, 0)
    pairs = np.concatenate([*split.val, *split.test])
    assert len(unordered(pairs)) == 30
    assert (graph.sides.node_sides[pairs].sum(1) == 1).all()


def shuffled_edges(graph, prefix=""):
    """Return the edges under random ids and in random directions, and each node's new id."""
    rng = np.random.default_rng(0)
    ids = {node: f"{prefix}{n}" for node, n in zip(graph, rng.permutation(len(graph)), strict=True)}
    ends = rng.permuted([[ids[u], ids[v]] for u, v in graph.edges], axis=1)
    return pd.DataFrame(ends, columns=["source", "target"]), ids


def three_items_each():
    rng = np.random.default_rng(0)
    picks = (rng.choice(500, 3, replace=False) for _ in range(4000))
    return nx.Graph((user, -1 - item) for user, items in enumerate(picks) for item in items)


RANDOM_GRAPHS = {
    "sparse": lambda: nx.gnm_random_graph(14_000, 10_000, seed=0),
    "dense": lambda: nx.gnm_random_graph(200, 10_000, seed=0),
    "regular": lambda: nx.random_regular_graph(4, 5000, seed=0),
    "two sides": lambda: nx.bipartite.gnmk_random_graph(6000, 600, 10_000, seed=0),
    "three items each": three_items_each,
}


@pytest.mark.parametrize("input_form", ["edges", "node table", "time", "split"])
@pytest.mark.parametrize("kind", RANDOM_GRAPHS)
def test_degrees_do_not_tell_a_random_graphs_edges_from_its_negatives(kind, input_form):
    edges, ids = shuffled_edges(RANDOM_GRAPHS[kind]())
    nodes, reading, order = None, {}, np.random.default_rng(1).random(len(edges))
    if input_form == "node table":
        nodes = pd.DataFrame({"id": map(str, range(2 * len(ids)))})
    elif input_form == "time":
        edges["when"], reading = order, {"time": "when"}
    elif input_form == "split":
        edges["part"], reading = np.where(order < 0.9, "train", "test"), {"edge_split": "part"}
    split = split_links(read_dataset(edges, nodes, **reading).graph, 0)
    pairs, truth = (
        np.concatenate([getattr(part, name) for part in (split.val, split.test)])
        for name in ("pairs", "truth")
    )
    degrees = split.train.degrees[pairs]
    for evidence in (degrees.min(axis=1), degrees.max(axis=1), (degrees == 0).sum(axis=1)):
        assert roc_auc_score(truth, evidence) == pytest.approx(0.5, abs=0.04)
    assert not unordered(pairs[~truth]) & unordered(split.train.edges)
    assert not unordered(split.test.negatives) & unordered(pairs[truth])


def test_popularity_stays_evidence():
    split = split_links(as_graph(nx.barabasi_albert_graph(1000, 8, seed=0)), 0)
    np.testing.assert_array_equal(split.test.negatives, split.uniform_test.negatives)
    assert roc_auc_score(split.test.truth, split.train.degrees[split.test.pairs].prod(axis=1)) > 0.6


@pytest.mark.parametrize(
    "shape",
    [(50, 50, 600), (30, 30, 850), (1500, 200, 2000), (40, 4, 100), (10_000, 200, 1500)],
)
def test_two_sides_are_recognised_whatever_the_ids_and_directions(shape):
    network = nx.bipartite.gnmk_random_graph(*shape, seed=0)
    edges, ids = shuffled_edges(network)
    graph = with_detected_sides(read_dataset(edges).graph)
    assert (graph.node_sides[graph.edges].sum(axis=1) == 1).all()
    side_of = dict(zip(graph.ids, graph.node_sides, strict=True))
    agree = np.mean([side_of[ids[n]] == (n < shape[0]) for n in network if network.degree(n)])
    assert max(agree, 1 - agree) > 0.99  # A small component's sides are a guess.


def sides_as_sets(edges):
    graph = with_detected_sides(read_dataset(edges).graph)
    return {frozenset(graph.ids[graph.node_sides == side]) for side in (0, 1)}


def test_customers_with_one_shop_each_are_a_side_whatever_the_ids_and_directions():
    shops = np.random.default_rng(0).integers(2000, 2100, 2000).tolist()
    edges, ids = shuffled_edges(nx.Graph(enumerate(shops)))
    assert sides_as_sets(edges) == {frozenset(map(ids.get, side)) for side in (range(2000), shops)}


@pytest.mark.parametrize("shape", [(10_000, 1000, 1500), (3000, 600, 1200)])
def test_a_forest_whose_hubs_are_on_one_side_has_sides(shape):
    edges, _ = shuffled_edges(nx.bipartite.gnmk_random_graph(*shape, seed=0))
    graph = with_detected_sides(read_dataset(edges).graph)
    assert (graph.node_sides[graph.edges].sum(axis=1) == 1).all()


def test_disjoint_columns_give_the_sides_even_where_the_degrees_are_alike():
    one_way = np.array(nx.bipartite.gnmk_random_graph(500, 500, 300, seed=0).edges)
    ends = np.random.default_rng(0).permutation(1000)[one_way]
    assert sides_as_sets(ends) == set(map(frozenset, ends.T))


@pytest.mark.parametrize("count", [1, 8])
def test_a_few_edges_within_a_side_stay_in_a_two_sided_graph(count):
    network = nx.bipartite.gnmk_random_graph(300, 200, 2000, seed=0)
    strays = [(0, user) for user in range(1, count + 1)]  # The search starts at node 0.
    edges = np.array([*strays, *network.edges])
    ids = np.random.default_rng(0).permutation(500)
    sides = {frozenset(ids[side][np.isin(side, edges)]) for side in np.split(np.arange(500), [300])}
    assert sides_as_sets(ids[edges]) == sides
    split = split_links(read_dataset(ids[edges]).graph, 0)
    assert split.train.num_edges + len(split.val.positives) + len(split.test.positives) == len(
        edges
    )
    assert (split.train.node_sides[split.uniform_test.negatives].sum(axis=1) == 1).all()


def hierarchy(*branching):
    network, level = nx.empty_graph(1), [0]
    for children in branching:
        first = len(network)
        network.add_edges_from(zip(np.repeat(level, children).tolist(), count_from(first)))
        level = range(first, len(network))
    return network


@pytest.mark.parametrize("names", ["u{} i{}", "{} 100{:03}"])
def test_ids_in_two_ranges_give_the_sides_even_of_a_forest(names):
    rows = [names.format(user, user % 7).split() for user in range(40)]
    edges = pd.DataFrame([*rows, *(row[::-1] for row in rows)], columns=["source", "target"])
    assert sides_as_sets(edges) == set(map(frozenset, zip(*rows, strict=True)))


@pytest.mark.parametrize(
    "network",
    [
        nx.path_graph(200),
        nx.cycle_graph(200),
        nx.star_graph(100),
        nx.balanced_tree(3, 5),
        nx.disjoint_union_all(nx.balanced_tree(2, 3) for _ in range(30)),
        hierarchy(20, 50),
        hierarchy(3, 4, 60),
        nx.disjoint_union_all(hierarchy(5, 30) for _ in range(10)),
        nx.random_labeled_tree(1500, seed=0),
        nx.barabasi_albert_graph(1500, 1, seed=0),
        nx.disjoint_union_all(nx.random_labeled_tree(5, seed=seed) for seed in range(300)),
        nx.disjoint_union_all(nx.path_graph(2) for _ in range(50)),
        nx.gnm_random_graph(2000, 1300, seed=0),
        nx.ladder_graph(60),
        nx.grid_2d_graph(6, 6),
        nx.grid_2d_graph(40, 25),
        nx.grid_graph([5, 5, 5]),
        nx.hexagonal_lattice_graph(8, 8),
        nx.gnm_random_graph(2000, 900, seed=0),
        nx.gnm_random_graph(100, 500, seed=0),
    ],
)
def test_trees_lattices_and_graphs_with_odd_cycles_have_no_sides(network):
    in_order = as_graph(nx.convert_node_labels_to_integers(network))
    for graph in (in_order, read_dataset(shuffled_edges(network)[0]).graph):
        assert with_detected_sides(graph).sides is None


def ratings():
    """Return rows in which both ends rate each edge, mostly well."""
    edges = np.array(nx.gnm_random_graph(300, 900, seed=0).edges)
    rows = pd.DataFrame([*edges, *edges[:, ::-1]], columns=["source", "target"])
    rng = np.random.default_rng(0)
    return rows.assign(positive=rng.random(1800) < 0.9, when=rng.random(1800))


@pytest.mark.parametrize("time", [None, "when"])
def test_the_sign_of_ratings_is_refused_as_a_label(time):
    graph = read_dataset(ratings(), edge_label="positive", time=time).graph
    with pytest.raises(InputError, match=r"never the sign.*with a 0 also have a 1"):
        split_links(graph, 0)


def test_a_label_that_may_be_a_sign_is_explained(caplog):
    split_links(read_dataset(ratings()[:900], edge_label="positive").graph, 0)
    assert [r.levelname for r in caplog.records if "never the sign" in r.message] == ["WARNING"]


def test_a_pair_may_be_no_link_and_become_one_later():
    rows = ratings().assign(positive=np.arange(1800) >= 900)
    rows["when"] += rows["positive"]
    split = split_links(read_dataset(rows, edge_label="positive", time="when").graph, 0)
    assert split.train.num_edges == 765
