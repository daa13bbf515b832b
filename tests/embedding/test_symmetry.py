"""Graphs with symmetries: tied eigenvalues, copies of a component, and many leaves on one node."""

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

from geomoe import GraphEmbedder
from geomoe.embedding import initialisation, selection
from geomoe.embedding.components import Components
from geomoe.embedding.landmarks import MAX_LANDMARKS, Landmarks, sample_size
from geomoe.embedding.runner import Runner
from geomoe.graph import as_graph
from tests.embedding.test_embedder import distortion, precision, with_lengths

SYMMETRIC = {
    "star": nx.star_graph(40),
    "star beyond the landmarks": nx.star_graph(300),
    "cycle": nx.cycle_graph(30),
    "grid": nx.grid_2d_graph(7, 7),
    "tree": nx.balanced_tree(3, 3),
    "no ties": nx.path_graph(20),
}


def components_of(graph, lengths=None):
    return Components.from_graph(as_graph(graph, lengths), np.random.default_rng(0))


def start(graph, dimensions, seed=0):
    return Landmarks(components_of(graph), dimensions, Runner(seed, 1, False))._mds


def eigh_in_another_basis(matrix, eigh=np.linalg.eigh):
    """Return an equally valid result, with each eigenspace rotated and each sign flipped."""
    values, vectors = eigh(matrix)
    for tied in np.split(np.arange(len(values)), 1 + np.flatnonzero(np.diff(values) > 1e-10)):
        vectors[:, tied] = -vectors[:, tied]
        if len(tied) > 1:
            vectors[:, tied] = vectors[:, tied] @ ortho_group.rvs(len(tied), random_state=0)
    np.testing.assert_allclose(matrix @ vectors, vectors * values, atol=1e-8)
    return values, vectors


@pytest.mark.parametrize("dimensions", [0, 2, 10])  # The start has one more axis than this.
@pytest.mark.parametrize("name", SYMMETRIC)
def test_the_start_does_not_depend_on_the_eigensolvers_basis(name, dimensions, monkeypatch):
    usual = start(SYMMETRIC[name], dimensions)
    monkeypatch.setattr(np.linalg, "eigh", eigh_in_another_basis)
    np.testing.assert_allclose(start(SYMMETRIC[name], dimensions), usual, atol=1e-8)


def test_tied_axes_keep_the_distances_and_turn_with_the_seed(monkeypatch):
    monkeypatch.setattr(initialisation, "_JITTER", 0)
    first, second = (start(nx.complete_graph(9), 10, seed) for seed in (0, 1))
    assert pdist(first) == pytest.approx(9 / 8)  # The unit is the mean of the distance matrix.
    assert np.abs(first - second).max() > 0.1


def test_only_isomorphic_components_are_merged_and_their_nodes_correspond():
    rng, atlas = np.random.default_rng(0), nx.graph_atlas_g()[3:209]
    shapes = [*filter(nx.is_connected, atlas), nx.cubical_graph(), nx.path_graph(9)]
    shuffled = [
        nx.from_numpy_array(nx.to_numpy_array(shape, rng.permutation(list(shape))))
        for shape in shapes * 3
    ]
    graph = nx.disjoint_union_all(shuffled)
    whole = components_of(graph)
    remaining, originals = whole.without_copies()
    assert len(shapes) < len(remaining.sizes) < 2 * len(shapes)
    assert remaining.multiplicities @ remaining.sizes == len(graph)
    mapping = dict(zip(whole.nodes.tolist(), remaining.nodes[originals].tolist(), strict=True))
    for nodes in nx.connected_components(graph):
        image = nx.relabel_nodes(graph.subgraph(nodes), mapping)
        target = graph.subgraph(nx.node_connected_component(graph, mapping[min(nodes)]))
        assert len(image) == len(nodes)
        assert set(map(frozenset, image.edges)) == set(map(frozenset, target.edges))


def test_components_with_lengths_are_not_merged():
    graph = with_lengths(nx.disjoint_union_all([nx.path_graph(3)] * 4))
    assert len(components_of(graph, "km").without_copies()[0].sizes) == 4


@pytest.mark.parametrize("objective", ["distance", "ranking"])
def test_every_copy_counts_in_the_scores_and_in_the_choice_of_space(objective):
    graph = nx.disjoint_union_all([nx.star_graph(7)] * 2 + [nx.path_graph(4)] * 60)
    model = GraphEmbedder(1, objective=objective).fit(graph)
    scores = model.scores_
    assert scores["distortion"] == pytest.approx(distortion(model, graph), rel=1e-3)
    assert scores["mean_average_precision"] == pytest.approx(precision(model, graph), abs=2e-3)
    final = scores["distortion" if objective == "distance" else "mean_average_precision"]
    assert scores["trials"][0]["score"] == pytest.approx(final, abs=0.02)


def test_only_interchangeable_leaves_shrink_the_sample():
    star = nx.star_graph(7000)
    assert sample_size(components_of(star)) == 1024
    assert sample_size(components_of(with_lengths(star), "km")) == MAX_LANDMARKS
    assert sample_size(components_of(nx.balanced_tree(20, 3))) == MAX_LANDMARKS


@pytest.mark.usefixtures("short_fits")
def test_a_star_ends_as_it_would_without_the_smaller_sample(monkeypatch):
    def fit():
        return GraphEmbedder(3, space="product").fit(nx.star_graph(7000)).scores_["euclidean"]

    usual = fit()
    monkeypatch.setattr(selection, "sample_size", lambda _: MAX_LANDMARKS)
    assert fit() == usual


@pytest.mark.usefixtures("short_fits")
def test_a_large_ranking_in_a_given_space_fits_only_the_whole_graph(monkeypatch):
    sizes = []
    monkeypatch.setattr(selection, "fit_ranking", lambda p, *_: sizes.append(len(p.table)) or p)
    GraphEmbedder(2, space="euclidean", objective="ranking").fit(nx.star_graph(7000))
    assert sizes == [7001]
