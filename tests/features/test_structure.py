import networkx as nx
import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from geomoe.data.positions import spectral_positions
from geomoe.features.scaling import NormalScores
from geomoe.features.structure import adjacency_matrix, centralities
from geomoe.graph import as_graph


@pytest.mark.parametrize("seed", range(3))
def test_centralities_are_those_of_networkx(seed):
    graph = nx.powerlaw_cluster_graph(150, 3, 0.5, seed=seed)
    graph.add_edges_from(nx.path_graph(range(149, 160)).edges)
    ranks, cores, clustering = centralities(as_graph(graph), None).T
    expected = np.array([*nx.pagerank(graph, tol=1e-10, max_iter=500).values()])
    np.testing.assert_allclose(ranks, 160 * expected, rtol=0.01)
    assert cores.tolist() == [*nx.core_number(graph).values()]
    np.testing.assert_allclose(clustering, [*nx.clustering(graph).values()])


def test_nodes_lie_nearest_to_their_own_community():
    graph = as_graph(nx.planted_partition_graph(6, 40, 0.4, 0.01, seed=0))
    positions, community = spectral_positions(graph), np.arange(240) // 40
    centres = np.stack([positions[community == label].mean(0) for label in range(6)])
    assert ((positions @ centres.T).argmax(1) == community).all()


def test_positions_do_not_depend_on_the_threads():
    graph = as_graph(nx.gnm_random_graph(1000, 3000, seed=0))
    actual = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            actual.append(spectral_positions(graph))
    np.testing.assert_array_equal(*actual)


STARS = nx.disjoint_union_all([nx.star_graph(leaves) for leaves in (20, 40, 90)])  # Of rank 6.


@pytest.mark.parametrize("shape", [nx.karate_club_graph(), STARS, nx.path_graph(20)])
def test_positions_are_the_eigenvectors_where_few_count(shape):
    adjacency = adjacency_matrix(graph := as_graph(nx.Graph(shape.edges)), None)
    degrees = adjacency.sum(axis=1)
    scale = (degrees + degrees.mean()) ** -0.5
    values, vectors = np.linalg.eigh(scale[:, None] * adjacency.toarray() * scale)
    expected = (vectors * values)[:, -32:]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    expected -= expected.mean(0)
    actual = spectral_positions(graph)
    ours, theirs = (x @ x.T / (x**2).sum(1).mean() for x in (actual, expected))
    np.testing.assert_allclose(ours, theirs, atol=1e-3, equal_nan=False)


def test_normal_scores_are_the_normal_quantiles_of_the_ranks():
    values = np.random.default_rng(0).lognormal(0, 3, (2000, 1))
    expected = stats.norm.ppf((stats.rankdata(values) - 0.5) / 2000)
    np.testing.assert_allclose(NormalScores.fit(values)(values)[:, 0], expected, atol=0.1)
