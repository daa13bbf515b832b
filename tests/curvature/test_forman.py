"""Forman curvature against its definitions."""

import networkx as nx
import numpy as np
import pytest

from geomoe import InputError
from geomoe.curvature import forman_ricci
from geomoe.curvature.cache import curvature_profile
from geomoe.graph import as_graph
from tests import oracles


@pytest.mark.parametrize("kind", oracles.GENERATORS)
def test_each_variant_matches_its_definition(kind):
    graph = oracles.GENERATORS[kind](0)
    plain = np.array([4 - graph.degree(u) - graph.degree(v) for u, v in graph.edges])
    triangles = np.array([len(set(graph[u]) & set(graph[v])) for u, v in graph.edges])
    np.testing.assert_array_equal(forman_ricci(graph).edge_values, plain)
    np.testing.assert_array_equal(
        forman_ricci(graph, "augmented").edge_values, plain + 3 * triangles
    )
    expected = [oracles.balanced_forman(graph, *edge) for edge in graph.edges]
    np.testing.assert_allclose(
        forman_ricci(graph, "balanced", threads=3).edge_values, expected, atol=1e-14
    )


@pytest.mark.parametrize(
    ("graph", "value"),
    [
        (nx.cycle_graph(3), 1.5),
        (nx.cycle_graph(4), 1),
        (nx.cycle_graph(5), 0),
        (nx.complete_graph(6), 6 / 5),
        (nx.grid_2d_graph(6, 6, periodic=True), 0),
    ],
)
def test_balanced_values_of_regular_graphs(graph, value):
    np.testing.assert_allclose(forman_ricci(graph, "balanced").edge_values, value, atol=1e-15)


@pytest.mark.parametrize("variant", ["plain", "augmented"])
def test_weights(variant):
    graph, expected = oracles.with_numbers(oracles.GENERATORS["clustered"](0)), []
    for u, v, weight in graph.edges(data="calls"):
        faces = set(graph[u]) & set(graph[v]) if variant == "augmented" else set()
        others = [w for _, x, w in graph.edges([u], "calls") if x not in {v, *faces}]
        others += [w for _, x, w in graph.edges([v], "calls") if x not in {u, *faces}]
        expected.append(2 + len(faces) * weight**2 - sum((weight / w) ** 0.5 for w in others))
    np.testing.assert_allclose(
        forman_ricci(graph, variant, weight="calls").edge_values, expected, atol=1e-10
    )


def test_a_subset_of_edges_and_bad_arguments():
    karate = nx.karate_club_graph()
    assert forman_ricci(karate, edges=[(11, 0)]).edge_values.tolist() == [4 - 16 - 1]
    with pytest.raises(InputError, match="variant must be one of plain"):
        forman_ricci(karate, "1d")
    with pytest.raises(InputError, match="not balanced-forman"):
        forman_ricci(karate, "balanced", weight="weight")


def test_training_sees_a_bounded_value_of_the_same_sign():
    assert curvature_profile(as_graph(nx.star_graph(99)), 0.5, "forman")[0, 0] == pytest.approx(
        -0.96
    )
    assert curvature_profile(as_graph(nx.complete_graph(5)), 0.5, "augmented-forman")[0, 0] == 5 / 8
