"""Twins are nodes with the same neighbours, each other aside. Swapping two changes no curvature."""

import numpy as np

from geomoe._jit import Array
from geomoe._util.chunks import concatenate_chunks, pieces
from geomoe.curvature.shares import edge_cost
from geomoe.graph import Graph, pair_keys

_NANOSECONDS_PER_EDGE, _NANOSECONDS_PER_NODE = 40, 250
_MOST_TIME_SEARCHING = 0.03


def distinct_pairs(graph: Graph, pairs: Array) -> tuple[Array, Array | slice]:
    """One of each set of pairs that differ by twins alone, and for every pair its own of those.

    Twins are looked for only where that costs little beside solving the pairs.
    """
    solving = sum(_cost(graph, some) for some in pieces(pairs))
    searching = _NANOSECONDS_PER_EDGE * graph.num_edges + _NANOSECONDS_PER_NODE * graph.num_nodes
    if searching > _MOST_TIME_SEARCHING * solving:
        return pairs, slice(None)
    first = first_twins(graph)
    has_twin = (np.bincount(first) > 1)[first]
    shared = np.flatnonzero(
        concatenate_chunks(lambda some: np.logical_or(*has_twin[some.T]), pairs)
    )
    stand_ins = shared[_first_equal(pair_keys(first[pairs[shared]]))]
    spared = _cost(graph, pairs[shared[stand_ins != shared]])
    if spared < searching:  # Not worth a copy of the rest.
        return pairs, slice(None)
    places = np.arange(len(pairs))
    places[shared] = stand_ins
    is_kept = places == np.arange(len(pairs))
    return pairs[is_kept], (is_kept.cumsum() - 1)[places]


def _cost(graph: Graph, pairs: Array) -> float:
    degrees = graph.degrees[pairs.T]
    return float(edge_cost(np.maximum(*degrees), np.minimum(*degrees)).sum(dtype=np.float64))


def first_twins(graph: Graph) -> Array:
    """Each node's first twin, which may be itself.

    Neighbours are compared by a sum of 128 random bits each, so two sets pass for one by a chance
    of 2^-128. No node has both a twin that it is joined to and one that it is not.
    """
    tags = np.random.default_rng(0).integers(1 << 64, size=(2, graph.num_nodes), dtype=np.uint64)
    sums, is_linked = np.zeros_like(tags), graph.degrees > 0
    for own, total in zip(tags, sums, strict=True):
        total[is_linked] = np.add.reduceat(own[graph.indices], graph.indptr[:-1][is_linked])
    first = nodes = np.arange(graph.num_nodes)
    for key, check in (sums, sums + tags):
        found = _first_equal(key)
        first = np.minimum(first, np.where(check == check[found], found, nodes))
    return first


def _first_equal(keys: Array) -> Array:
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    places: Array = first[kind]
    return places
