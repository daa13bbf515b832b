"""Recognising a two-sided graph, such as users and items, that was not declared as one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from geomoe._util.console import log
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph, Sides
from geomoe.graph.simplify import used_ends
from geomoe.io.cells import as_text

# By chance, half of the cycles are even, at most half of the edges join two given ranges of ids,
# and half of a node's further edges point as its first does. So twenty of any of these without an
# exception are a coincidence of one in a million.
_LEAST_EVIDENCE = 20
_SMALLEST_SIDE = 3
_LARGEST_STRAY_SHARE = 0.005  # Of the edges, which may lie within a side.
_SMOOTHING_STEPS = 60
_LEAST_HUB_DEGREE = 3
_LEAST_DEGREE_RATIO = 1.6  # Colouring a forest of small random trees gives about 1.5.
_LARGEST_LATTICE_DEGREE = 6  # That of a grid in three dimensions.
_LATTICE_EXTRA_STEPS = 5


def with_recognised_sides(graph: Graph) -> Graph:
    """Return the graph with ``sides`` set, if its edges show that it has two kinds of node.

    That two colours suffice is not enough, since they do for every tree, path and grid. The ids,
    the two columns, the cycles or the degrees must also be too regular for chance.
    """
    if graph.sides or graph.num_edges < _LEAST_EVIDENCE:
        return graph
    for find_sides in (_sides_by_id, _sides_by_column, _sides_by_structure):
        if (sides := find_sides(graph)) is not None:
            break
    else:
        return graph
    sizes = np.bincount(sides[graph.degrees > 0])
    if sizes.min() < _SMALLEST_SIDE:
        return graph
    strays = _count_strays(graph, sides)
    log.info(
        "Every edge%s joins two sides, of %s and %s nodes, so only pairs across them count as "
        "links.",
        f" but {strays:,}" if strays else "",
        *(f"{size:,}" for size in sizes),
    )
    return replace(graph, sides=Sides(np.where(graph.degrees > 0, sides, -1).astype(np.int8)))


def _sides_by_id(graph: Graph) -> NDArray[np.int64] | None:
    """Return the sides if every edge joins two ranges of the sorted ids, as in ``u7,i3``."""
    ids = np.array(as_text(graph.ids), object)
    order = np.argsort(ids)
    if all(text.isdecimal() for text in ids):  # A longer number is a larger one.
        order = order[np.argsort([len(text) for text in ids[order]], kind="stable")]
    ranks = np.argsort(order)
    lower, upper = np.sort(ranks[graph.edges], axis=1).T
    return np.asarray(ranks > lower.max(), np.int64) if lower.max() < upper.min() else None


def _sides_by_column(graph: Graph) -> NDArray[np.int64] | None:
    """Return the sides if no node is both a source and a target, though many are listed again."""
    is_source, is_target = used_ends(graph.edges, graph.num_nodes)
    repeats = 2 * graph.num_edges - np.count_nonzero(graph.degrees)
    if (is_source & is_target).any() or repeats < _LEAST_EVIDENCE:
        return None
    return np.asarray(is_target, np.int64)


def _sides_by_structure(graph: Graph) -> NDArray[np.int64] | None:
    """Return a two-colouring if it fits many cycles, or parts hubs from nodes of low degree."""
    links = adjacency_matrix(graph, None)
    # The searches of older SciPy versions take only 32-bit indices.
    links.indices, links.indptr = links.indices.astype(np.int32), links.indptr.astype(np.int32)
    count, components = csgraph.connected_components(links, directed=False)
    roots = np.unique(components, return_index=True)[1]
    depths = csgraph.dijkstra(links, indices=roots, unweighted=True, min_only=True).astype(np.int64)
    colours = depths % 2
    if _count_strays(graph, colours):
        colours = _smoothed(links, colours)
    if (strays := _count_strays(graph, colours)) > _LARGEST_STRAY_SHARE * graph.num_edges:
        return None
    sides = _aligned(graph, colours, components)
    if graph.num_edges - graph.num_nodes + count >= _LEAST_EVIDENCE * (1 + strays):
        is_main = components == np.bincount(components).argmax()
        return None if _is_lattice(links, is_main, depths) else sides
    return sides if _has_hubs_on_one_side(graph, sides) else None


def _count_strays(graph: Graph, sides: NDArray[np.int64]) -> int:
    """Count the edges whose two ends are on one side."""
    return int(np.count_nonzero(np.equal(*sides[graph.edges].T)))


def _smoothed(links: csr_array, colours: NDArray[np.int64]) -> NDArray[np.int64]:
    """Move each node towards the colour that its neighbours lack.

    A search that crosses a stray edge miscolours all that lies behind it. This power iteration
    with the signless Laplacian lets the other edges outvote the stray one.
    """
    signs, degrees = 2.0 * colours - 1, np.maximum(np.diff(links.indptr), 1)
    for _ in range(_SMOOTHING_STEPS):
        signs = (signs - links @ signs / degrees) / 2
    return np.asarray(signs > 0, np.int64)


def _has_hubs_on_one_side(graph: Graph, sides: NDArray[np.int64]) -> bool:
    """Return whether one side has a much higher mean degree, and hubs are seldom linked.

    In a random tree, hubs are linked as often as their degrees predict. In a hierarchy they are
    linked less often, but nearly every hub still has an edge to the one above it.
    """
    sizes = np.bincount(sides[graph.degrees > 0])
    is_hub = graph.degrees >= _LEAST_HUB_DEGREE
    ends_at_hub = is_hub[graph.edges]
    expected = graph.num_edges * ends_at_hub.mean() ** 2
    between_hubs = np.count_nonzero(ends_at_hub.all(axis=1))
    return bool(
        sizes.max() >= _LEAST_DEGREE_RATIO * sizes.min()
        and expected >= _LEAST_EVIDENCE
        and between_hubs < min(expected, np.count_nonzero(is_hub)) / 2
    )


def _is_lattice(links: csr_array, is_main: NDArray[np.bool_], depths: NDArray[np.int64]) -> bool:
    """Return whether the largest component has small degrees and long paths, as a grid has."""
    degrees = np.diff(links.indptr)[is_main]
    if degrees.max() > _LARGEST_LATTICE_DEGREE or degrees.mean() <= 2:
        return False
    farthest = np.where(is_main, depths, -1).argmax()
    distances = csgraph.dijkstra(links, indices=farthest, unweighted=True)
    random_diameter = np.log(len(degrees)) / np.log(degrees.mean() - 1)
    return bool(distances[is_main].max() > random_diameter + _LATTICE_EXTRA_STEPS)


def _aligned(
    graph: Graph, colours: NDArray[np.int64], components: NDArray[np.int32]
) -> NDArray[np.int64]:
    """Swap the colours of some components, so that a colour means the same in all of them.

    No path says which side of one component belongs with which side of another. So this follows
    the cue that holds best within the large ones: which end is listed first, or has more edges.
    """
    first, second = graph.edges.T
    orientation = colours[second] - colours[first]
    cues = [orientation, orientation * np.sign(graph.degrees[second] - graph.degrees[first])]
    votes = (np.bincount(components[first], cue, components.max() + 1) for cue in cues)
    totals = max(votes, key=lambda of_components: np.square(of_components).sum())
    return np.asarray(colours ^ (totals < 0)[components])
