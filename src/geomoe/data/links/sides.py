"""Detects a bipartite graph, such as one of users and items, that was not declared as one.

A stray edge is one whose two ends are on the same side. Real data may have a few of them.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from geomoe._util.console import log
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph, Sides
from geomoe.graph.simplify import endpoint_masks
from geomoe.io.cells import as_text

# Each test below counts events that have a probability of at most one half by chance: a cycle is
# even, an edge joins two given ranges of ids, or a node recurs in the same column of the edge list.
# Twenty such events without an exception are a coincidence of one in a million.
_MIN_EVIDENCE = 20
_MIN_SIDE_SIZE = 3
_MAX_STRAY_FRACTION = 0.005  # At most this fraction of the edges may be stray.
_SMOOTHING_STEPS = 60
_MIN_HUB_DEGREE = 3
_MIN_DEGREE_RATIO = 1.6  # Colouring a forest of small random trees gives about 1.5.
_MAX_LATTICE_DEGREE = 6  # This is the degree of a grid in three dimensions.
_LATTICE_EXTRA_STEPS = 5  # A lattice's diameter exceeds a random graph's by more than this.


def with_detected_sides(graph: Graph) -> Graph:
    """Return the graph with `sides` set, if its edges show that it has two kinds of node.

    It is not enough that the graph can be two-coloured, since every tree, path and grid can. The
    ids, the edge list's two columns, the cycles or the degrees must also be too regular for chance.
    A graph without such evidence is returned unchanged.
    """
    if graph.sides or graph.num_edges < _MIN_EVIDENCE:
        return graph
    for find_sides in (_sides_by_id, _sides_by_column, _sides_by_structure):
        if (sides := find_sides(graph)) is not None:
            break
    else:
        return graph
    sizes = np.bincount(sides[graph.degrees > 0])
    if sizes.min() < _MIN_SIDE_SIZE:
        return graph
    num_strays = _count_strays(graph, sides)
    log.info(
        "Every edge%s joins two sides, of %s and %s nodes, so only pairs across them count as "
        "links.",
        f" but {num_strays:,}" if num_strays else "",
        *(f"{size:,}" for size in sizes),
    )
    return replace(graph, sides=Sides(np.where(graph.degrees > 0, sides, -1).astype(np.int8)))


def _sides_by_id(graph: Graph) -> NDArray[np.int64] | None:
    """Return each node's side if one cut of the sorted ids separates the ends of every edge.

    That is so if users have ids such as "u7" and items have ids such as "i3".
    """
    ids = np.array(as_text(graph.ids), object)
    order = np.argsort(ids)
    if all(text.isdecimal() for text in ids):  # Sort numbers by their value.
        order = order[np.argsort([len(text) for text in ids[order]], kind="stable")]
    ranks = np.argsort(order)
    lower, upper = np.sort(ranks[graph.edges], axis=1).T
    return np.asarray(ranks > lower.max(), np.int64) if lower.max() < upper.min() else None


def _sides_by_column(graph: Graph) -> NDArray[np.int64] | None:
    """Return each node's side if many nodes recur, but none is both a source and a target."""
    is_source, is_target = endpoint_masks(graph.edges, graph.num_nodes)
    repeats = 2 * graph.num_edges - np.count_nonzero(graph.degrees)
    if (is_source & is_target).any() or repeats < _MIN_EVIDENCE:
        return None
    return np.asarray(is_target, np.int64)


def _sides_by_structure(graph: Graph) -> NDArray[np.int64] | None:
    """Return each node's side from a two-colouring, if the cycles or the degrees confirm it.

    A graph with many cycles is accepted unless it is a lattice. A graph with few cycles is accepted
    only if its hubs are on one side.
    """
    adjacency = adjacency_matrix(graph, None)
    # The searches of older SciPy versions take only 32-bit indices.
    adjacency.indices = adjacency.indices.astype(np.int32)
    adjacency.indptr = adjacency.indptr.astype(np.int32)
    num_components, components = csgraph.connected_components(adjacency, directed=False)
    roots = np.unique(components, return_index=True)[1]
    depths = csgraph.dijkstra(adjacency, indices=roots, unweighted=True, min_only=True)
    depths = depths.astype(np.int64)
    colours = depths % 2
    if _count_strays(graph, colours):
        colours = _smooth_colours(adjacency, colours)
    if (num_strays := _count_strays(graph, colours)) > _MAX_STRAY_FRACTION * graph.num_edges:
        return None
    sides = _align_components(graph, colours, components)
    num_cycles = graph.num_edges - graph.num_nodes + num_components
    if num_cycles >= _MIN_EVIDENCE * (1 + num_strays):
        in_largest = components == np.bincount(components).argmax()
        return None if _is_lattice(adjacency, in_largest, depths) else sides
    return sides if _has_hubs_on_one_side(graph, sides) else None


def _count_strays(graph: Graph, sides: NDArray[np.int64]) -> int:
    """Count the edges whose two ends are on one side."""
    return int(np.count_nonzero(np.equal(*sides[graph.edges].T)))


def _smooth_colours(adjacency: csr_array, colours: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return a colouring in which each node tends to have the opposite colour to its neighbours.

    A breadth-first search that crosses a stray edge miscolours every node that it reaches through
    that edge. This power iteration with the normalised Laplacian lets the other edges outvote it.
    """
    signs, degrees = 2.0 * colours - 1, np.maximum(np.diff(adjacency.indptr), 1)
    for _ in range(_SMOOTHING_STEPS):
        signs = (signs - adjacency @ signs / degrees) / 2
    return np.asarray(signs > 0, np.int64)


def _has_hubs_on_one_side(graph: Graph, sides: NDArray[np.int64]) -> bool:
    """Return whether one side has a much higher mean degree, and hubs are seldom linked.

    In a random tree, hubs are linked as often as their degrees predict. In a hierarchy they are
    linked less often, but nearly every hub still has an edge to the one above it.
    """
    sizes = np.bincount(sides[graph.degrees > 0])
    is_hub = graph.degrees >= _MIN_HUB_DEGREE
    ends_at_hub = is_hub[graph.edges]
    expected = graph.num_edges * ends_at_hub.mean() ** 2
    between_hubs = np.count_nonzero(ends_at_hub.all(axis=1))
    return bool(
        sizes.max() >= _MIN_DEGREE_RATIO * sizes.min()
        and expected >= _MIN_EVIDENCE
        and between_hubs < min(expected, np.count_nonzero(is_hub)) / 2
    )


def _is_lattice(
    adjacency: csr_array, in_largest: NDArray[np.bool_], depths: NDArray[np.int64]
) -> bool:
    """Return whether the largest component has small degrees and long paths, as a grid has.

    `in_largest` marks that component's nodes, and `depths` holds their distances from one of them.
    """
    degrees = np.diff(adjacency.indptr)[in_largest]
    if degrees.max() > _MAX_LATTICE_DEGREE or degrees.mean() <= 2:
        return False
    farthest = np.where(in_largest, depths, -1).argmax()
    distances = csgraph.dijkstra(adjacency, indices=farthest, unweighted=True)
    random_diameter = np.log(len(degrees)) / np.log(degrees.mean() - 1)
    return bool(distances[in_largest].max() > random_diameter + _LATTICE_EXTRA_STEPS)


def _align_components(
    graph: Graph, colours: NDArray[np.int64], components: NDArray[np.int32]
) -> NDArray[np.int64]:
    """Return the colours, swapped in some components so that a colour means the same in all.

    No path says which side of one component belongs with which side of another. So the edges vote,
    either by which end is listed first or by which end has the higher degree. The cue that is more
    consistent within the large components decides.
    """
    first, second = graph.edges.T
    # An edge votes +1 if colour 1 is at its second end (first cue) or its higher-degree end.
    orientation = colours[second] - colours[first]
    cues = [orientation, orientation * np.sign(graph.degrees[second] - graph.degrees[first])]
    votes = (np.bincount(components[first], cue, components.max() + 1) for cue in cues)
    totals = max(votes, key=lambda component_votes: np.square(component_votes).sum())
    return np.asarray(colours ^ (totals < 0)[components])
