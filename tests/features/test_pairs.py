"""The kernels on pairs, against networkx and dense matrices."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from geomoe.curvature import ollivier_ricci
from geomoe.data.links.examples import draw_examples
from geomoe.features.pairs import (
    PAIR_WIDTH,
    FeatureSimilarity,
    PairFeaturizer,
    candidates,
    pagerank,
    paths,
)
from geomoe.graph import as_graph


def mixed(seed):
    """A dense part, a long ring with a tail, and isolated nodes."""
    parts = [nx.gnp_random_graph(25, 0.2, seed), nx.tadpole_graph(13, 4), nx.empty_graph(2)]
    return nx.disjoint_union_all(parts)


def featurizer(graph, threads=1):
    return PairFeaturizer(as_graph(graph), None, None, threads)


@pytest.mark.parametrize("seed", range(2))
def test_paths_are_those_of_the_graph_without_the_pairs_own_edge(seed):
    graph = mixed(seed)
    pairs, degree = np.array(list(combinations(graph, 2))), dict(graph.degree)
    for (u, v), actual in zip(
        pairs.tolist(), featurizer(graph).path_statistics(pairs).measures, strict=True
    ):
        rest = nx.restricted_view(graph, [], [(u, v)])
        inner = [path[1:-1] for path in nx.all_simple_paths(rest, u, v, 3)]
        twos, threes = ([[degree[n] for n in p] for p in inner if len(p) == k] for k in (1, 2))
        expected = {
            paths.COMMON_NEIGHBOURS: len(twos),
            paths.RESOURCE_ALLOCATION: np.sum(1 / np.array(twos)),
            paths.ADAMIC_ADAR: np.sum(1 / np.log(twos)),
            paths.THREE_PATHS: len(threes),
            paths.THREE_PATH_ALLOCATION: sum(1 / (a * b) for a, b in threes),
            paths.THREE_PATH_NORMALISED: sum((a * b) ** -0.5 for a, b in threes),
            paths.IS_LINKED: graph.has_edge(u, v),
            paths.HAS_PATH: nx.has_path(rest, u, v),
        }
        if nx.has_path(rest, u, v):
            expected[paths.DISTANCE] = nx.shortest_path_length(rest, u, v)
        np.testing.assert_allclose(actual[list(expected)], list(expected.values()), atol=1e-5)


def test_a_search_that_gives_up_gives_a_lower_bound():
    actual = (
        featurizer(nx.path_graph(3000)).path_statistics(np.array([[0, 2999], [0, 300]])).measures
    )
    assert actual[:, paths.HAS_PATH].tolist() == [0, 1]
    assert 300 == actual[1, paths.DISTANCE] < actual[0, paths.DISTANCE] <= 2999


def test_pushes_give_just_under_personalised_pagerank():
    graph = nx.powerlaw_cluster_graph(200, 2, 0.3, seed=0)
    actual = pagerank.top_pagerank(as_graph(graph), np.arange(20), 10, threads=1)
    for source, (ends, scores, self_score) in enumerate(zip(*actual, strict=True)):
        exact = nx.pagerank(graph, 1 - pagerank.RESTART_PROBABILITY, {source: 1}, tol=1e-9)
        ratios = np.append(scores, self_score) / [exact[node] for node in [*ends, source]]
        assert 0.6 < ratios.min() <= ratios.max() < 1.001
        best = sorted(nx.non_neighbors(graph, source), key=exact.get)[-3:]
        assert set(best) <= set(ends) <= set(nx.non_neighbors(graph, source))


def test_features_depend_on_neither_order_nor_threads_and_end_with_the_curvature():
    graph = mixed(0)
    pairs = np.array(list(nx.non_edges(graph)))
    actual = featurizer(graph).features(pairs, True)
    assert actual.shape == (len(pairs), PAIR_WIDTH)
    assert np.isfinite(actual).all()
    np.testing.assert_array_equal(
        actual[::-1], featurizer(graph, 3).features(pairs[::-1, ::-1], True)
    )
    for pair, value in zip(pairs[::60].tolist(), actual[::60, -1], strict=True):
        joined = nx.compose(graph, nx.Graph([pair]))
        assert value == pytest.approx(
            ollivier_ricci(joined, 0, edges=[pair]).edge_values[0], abs=1e-6
        )


def test_between_hubs_the_curvature_is_the_lower_bound():
    graph = nx.gnp_random_graph(400, 0.3, seed=0)
    pair = next(nx.non_edges(graph))
    bound = ollivier_ricci(nx.compose(graph, nx.Graph([pair])), 0, "jost-liu", edges=[pair])
    actual = featurizer(graph).features(np.array([pair]), True)[0, -1]
    assert actual == pytest.approx(bound.edge_values[0], abs=1e-6)


def test_offsets_make_the_negatives_count_as_a_uniform_sample():
    whole = nx.powerlaw_cluster_graph(400, 3, 0.5, seed=0)
    hidden, graph = np.array(whole.edges)[::10], nx.Graph(whole)
    graph.remove_edges_from(hidden.tolist())
    pairs, is_positive, offsets = draw_examples(
        featurizer(graph), hidden, 999, np.random.default_rng(0)
    )
    assert not any(whole.has_edge(*pair) for pair in pairs[~is_positive].tolist())

    def near(pairs):
        return np.array([bool(nx.common_neighbors(graph, *pair)) for pair in pairs])

    drawn, share = near(pairs[~is_positive].tolist()), near(nx.non_edges(whole)).mean()
    weights = np.exp(offsets[~is_positive])
    assert drawn.mean() > 2 * share
    assert np.average(drawn, weights=weights) == pytest.approx(share, abs=0.02)
    assert weights.sum() == pytest.approx(len(hidden), rel=0.1)


def test_words_are_compared_by_their_rarity():
    counts = sparse.random_array((60, 40), density=0.2, rng=np.random.default_rng(0)).toarray()
    weighed = counts * np.log(61 / ((counts > 0).sum(axis=0) + 1))
    first, second = np.triu_indices(60, 1)
    similarity = FeatureSimilarity.from_word_counts([counts])
    actual = similarity.cosines(similarity.vectors, first, second)
    for column in (0, 4):
        expected = cosine_similarity(weighed)[first, second]
        np.testing.assert_allclose(actual[:, column], expected, atol=1e-4)


def test_the_most_similar_are_found_within_the_leaves_of_a_tree(monkeypatch):
    monkeypatch.setattr(candidates, "_MAX_LEAF_SIZE", 100)
    rng = np.random.default_rng(0)
    twins = np.tile(rng.normal(size=(400, 8)), (2, 1)) + 1e-3 * rng.normal(size=(800, 8))
    actual = candidates.most_similar(
        FeatureSimilarity.from_numbers([twins]).vectors, np.full(800, -1), 3
    )
    assert np.mean(actual[:, 0] == (np.arange(800) + 400) % 800) > 0.95
