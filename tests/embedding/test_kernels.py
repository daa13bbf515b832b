"""The kernels against geoopt, SciPy, finite differences and the plain NumPy distance."""

from dataclasses import replace

import geoopt
import networkx as nx
import numba
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from geomoe._jit.workers import idle_signal
from geomoe.curvature import ollivier_ricci
from geomoe.embedding import distance_kernels as kernels
from geomoe.embedding import optimiser
from geomoe.embedding.components import Components, split_into_blocks
from geomoe.embedding.distance_kernels import TILE_SIZE, arcsin, arcsinh
from geomoe.embedding.initialisation import node_curvature
from geomoe.embedding.pairwise import PairwiseDistances
from geomoe.embedding.points import Points
from geomoe.embedding.shortest_paths import GraphDistances
from geomoe.embedding.spaces import NAMES, Space, candidate_spaces
from geomoe.graph import as_graph

SPACES = candidate_spaces("auto", 7) + candidate_spaces("mixture", 2)


def random_points(space, count=300):
    rng = np.random.default_rng(0)
    table = rng.uniform(-0.35, 0.35, (count, space.dimensions))
    table[:, space.num_coordinates :] *= 6
    table[:, -1] = np.abs(table[:, -1]) if space.raised else table[:, -1]
    radii = rng.uniform(0.5, 2, len(space.parts))
    return Points(space, table.astype(np.float32), radii.astype(np.float32), 3.0)


def all_distances(points):
    count = len(points.table)
    return points.distance(*np.indices((count, count)).reshape(2, -1)).reshape(count, count)


@pytest.mark.parametrize("dimensions", range(1, 13))
def test_every_space_has_as_many_numbers_as_were_asked_for(dimensions):
    spaces = candidate_spaces("auto", dimensions)
    assert {len(set(space.column_names)) for space in spaces} == {dimensions}
    assert len(set(spaces)) == len(spaces)
    if dimensions > 3:
        assert {s.name for s in spaces} == {n + end for n in NAMES for end in ("", "+height")}


@pytest.mark.parametrize(
    ("kind", "metric"),
    [("euclidean", "euclidean"), ("manhattan", "cityblock"), ("maximum", "chebyshev")],
)
def test_flat_distances_are_scipys_on_the_published_coordinates(kind, metric):
    points = random_points(Space(((kind, 4),)), 40)
    table = points.table_in_graph_units()
    assert all_distances(points) == pytest.approx(cdist(table, table, metric))


@pytest.mark.parametrize("kind", ["hyperbolic", "spherical"])
def test_curved_distances_are_geoopts_at_the_published_curvature(kind):
    points = random_points(Space(((kind, 4),)), 40)
    (curvature,) = points.curvatures()
    x = torch.tensor(points.table_in_graph_units() / abs(curvature) ** 0.5)
    manifold = geoopt.Stereographic(torch.tensor(curvature, dtype=torch.float64))
    assert all_distances(points) == pytest.approx(manifold.dist(x[:, None], x).numpy(), abs=1e-6)


def test_a_mixture_by_hand():
    space = Space((("hyperbolic", 1), ("euclidean", 1)), gated=True, raised=True)
    table = np.array([[0, 0, np.log(3), 0.5], [np.tanh(1), 3, 0, 0.25]])
    actual = Points(space, table, np.ones(2), 1.0).distance(np.array([0]), np.array([1]))
    assert actual == pytest.approx(np.sqrt(3 / 8 * 2**2 + 5 / 8 * 3**2) + 0.75)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_space_is_a_metric_if_and_only_if_it_says_so(space):
    distances = all_distances(random_points(space, 60))
    assert distances == pytest.approx(distances.T)
    keeps_triangles = (
        distances[:, None, :] <= distances[:, :, None] + distances[None] + 1e-9
    ).all()
    assert keeps_triangles or not space.is_metric
    assert space.gated != space.is_metric


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_kernel_gives_the_reference_distances_in_any_unit(space):
    points, sources = random_points(space), np.array([0, 17, 299])
    actual = PairwiseDistances(points.with_unit(0.7)).compute(sources, 20, 290) * 0.7
    assert actual == pytest.approx(all_distances(points)[sources, 20:290], rel=1e-4, abs=1e-5)


def test_the_elementary_functions():
    both = numba.njit(lambda x: (arcsinh(x), arcsin(min(x, np.float32(1)))))
    for x in np.geomspace(1e-6, 1e5, 400, dtype=np.float32):
        assert both(x) == pytest.approx((np.arcsinh(x), np.arcsin(min(x, 1))), rel=5e-6)


@numba.njit
def first_step(layout, state, anchors, work, schedule):
    """The gradient of each node's distance to the first anchor is left in Adam's mean."""
    kernels.pair_with_node(layout, work.pair_terms, state.terms[0], 0, TILE_SIZE, anchors, 0)
    kernels.compute_distances(layout, state.radii, work)
    work.distance_gradient[:] = 1
    kernels.backpropagate(layout, state.radii, np.float32(1e-4), work, state.radius_gradient)
    optimiser.step_tile(layout, state, 0, work.gradient, schedule)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_gradients_against_finite_differences(space):
    points = random_points(space, TILE_SIZE + 1)
    movers, others = np.arange(1, TILE_SIZE + 1), np.zeros(TILE_SIZE, int)
    layout, state = kernels.term_layout(space), optimiser.new_adam_state(points.select(movers))
    schedule = optimiser.Schedule(*np.float32([0.01, 1, 0, 0]))
    first_step(layout, state, kernels.node_terms(points), kernels.new_workspace(layout), schedule)

    def slope(table=0, radii=0):
        ends = [
            Points(space, points.table + step * table, points.radii * np.exp(step * radii), 1.0)
            for step in np.float64([1e-6, -1e-6])
        ]
        return (ends[0].distance(movers, others) - ends[1].distance(movers, others)) / 2e-6

    moves = np.append(0, np.ones(TILE_SIZE))[:, None]
    expected = np.stack([slope(moves * unit) for unit in np.eye(space.dimensions)], axis=1)
    for span, sign in zip(space.slices, space.signs, strict=True):
        if sign:  # The Riemannian gradient is per unit of true length.
            expected[:, span] *= (
                1 + sign * (points.table[1:, span] ** 2).sum(1, keepdims=True)
            ) / 2
    assert pytest.approx(expected, rel=2e-3, abs=2e-4) == 10 * state.exp_avg[0].T
    by_radius = [slope(radii=unit).sum() for unit in np.eye(len(space.parts))]
    assert state.radius_gradient == pytest.approx(by_radius, rel=1e-3, abs=1e-3)
    moved = replace(points, table=kernels.from_tiles(state.params, TILE_SIZE))
    assert state.terms == pytest.approx(kernels.node_terms(moved), abs=1e-5)


@pytest.mark.parametrize("lengths", [None, "length"])
def test_distances_in_the_graph_are_networkxs(lengths):
    graph, rng = nx.gnm_random_graph(200, 230, seed=1), np.random.default_rng(0)
    nx.set_edge_attributes(graph, {edge: rng.uniform(0.1, 3) for edge in graph.edges}, "length")
    components = Components.from_graph(as_graph(graph, lengths), rng)
    expected = nx.floyd_warshall_numpy(graph, weight=lengths)[np.ix_(*[components.nodes] * 2)]
    assert sorted(components.sizes, reverse=True) == components.sizes.tolist()
    assert len(components.sizes) > 1
    distances = GraphDistances(components)
    for start, end in zip(components.bounds[:-1], components.bounds[1:], strict=True):
        for block in split_into_blocks(rng.integers(start, end, 100), start + 1, end):
            actual = distances.compute(block, idle_signal())
            assert actual == pytest.approx(expected[block.sources, start + 1 : end])


def test_the_gate_starts_from_the_nodes_curvature():
    graph = as_graph(nx.les_miserables_graph())
    actual, few = node_curvature(graph, np.arange(77), 1), graph.degrees <= 16
    exact = ollivier_ricci(graph).node_values
    assert actual[few] == pytest.approx(exact[few])
    assert actual[~few] == pytest.approx(exact[~few], abs=0.06)
