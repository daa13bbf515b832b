"""Recognising a two-sided graph, such as users and items, that was not declared as one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from geomoe._util.console import log
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph, Sides
from geomoe.tables.cells import as_text

# By chance, half of the cycles are even, and at most half of the edges join two given ranges of
# ids. So twenty of either without an exception are a coincidence of one in a million.
_LEAST_EVIDENCE = 20
_SMALLEST_SIDE = 3
_LARGEST_LATTICE_DEGREE = 6  # That of a grid in three dimensions.
_LATTICE_EXTRA_STEPS = 5


def with_recognised_sides(graph: Graph) -> Graph:
    """Return the graph with ``sides`` set, if its edges show that it has two kinds of node.

    That two colours suffice is not enough, since they do for every tree, path and grid. Either
    every edge joins two ranges of ids, or the graph has many cycles and none of odd length.
    """
    if graph.sides or graph.num_edges < _LEAST_EVIDENCE:
        return graph
    links = adjacency_matrix(graph, None)
    # The searches of older SciPy versions take only 32-bit indices.
    links.indices, links.indptr = links.indices.astype(np.int32), links.indptr.astype(np.int32)
    count, components = csgraph.connected_components(links, directed=False)
    roots = np.unique(components, return_index=True)[1]
    depths = csgraph.dijkstra(links, indices=roots, unweighted=True, min_only=True).astype(np.int64)
    colours = depths % 2
    if np.equal(*colours[graph.edges].T).any():
        return graph
    sides = _sides_by_id(graph)
    if sides is None:
        is_main = components == np.bincount(components).argmax()
        cycles = graph.num_edges - graph.num_nodes + count
        if cycles < _LEAST_EVIDENCE or _is_lattice(links, is_main, depths):
            return graph
        sides = _aligned(graph, colours, components, is_main)
    sizes = np.bincount(sides[graph.degrees > 0])
    if sizes.min() < _SMALLEST_SIDE:
        return graph
    log.info(
        "Every edge joins two sides, of %s and %s nodes, so only pairs across them count as links.",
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
    graph: Graph,
    colours: NDArray[np.int64],
    components: NDArray[np.int32],
    is_main: NDArray[np.bool_],
) -> NDArray[np.int64]:
    """Swap the colours of each component that seems to be coloured opposite to the largest one.

    No path says which side of one component belongs with which side of another. So this follows
    the cue that holds best in the largest: which end is listed first, or has the higher degree.
    """
    first, second = graph.edges.T
    orientation = colours[second] - colours[first]
    cues = [orientation, orientation * np.sign(graph.degrees[second] - graph.degrees[first])]
    votes = max(cues, key=lambda cue: abs(cue[is_main[first]].sum()))
    totals = np.bincount(components[first], votes, components.max() + 1)
    return np.asarray(colours ^ (totals < 0)[components])
