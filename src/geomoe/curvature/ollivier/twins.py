"""Skips the edges whose curvature must equal that of another edge, because of twin nodes.

Two nodes are *twins* if they have the same neighbours, apart from each other. Swapping them maps
the graph to itself, so edges that differ only by twins have the same curvature. That makes cliques
and the leaves of a hub cheap.
"""

import numpy as np

from geomoe._jit import Array
from geomoe._util.chunks import concatenate_chunks, iter_chunks
from geomoe.curvature.sharding import edge_cost
from geomoe.graph import Graph, pair_keys

_SEARCH_NANOSECONDS_PER_EDGE, _SEARCH_NANOSECONDS_PER_NODE = 40, 250
_MAX_SEARCH_SHARE = 0.03  # The search may take this share of the time that solving would take.


def distinct_pairs(graph: Graph, pairs: Array) -> tuple[Array, Array | slice]:
    """Keep one pair of each set of pairs that differ only by twins, if that is likely to save time.

    Returns:
        The pairs to solve, and an index that expands their values to those of all `pairs`.
    """
    solving_time = sum(_solving_time(graph, chunk) for chunk in iter_chunks(pairs))
    search_time = (
        _SEARCH_NANOSECONDS_PER_EDGE * graph.num_edges
        + _SEARCH_NANOSECONDS_PER_NODE * graph.num_nodes
    )
    if search_time > _MAX_SEARCH_SHARE * solving_time:
        return pairs, slice(None)
    first_twin = first_twins(graph)
    has_twin = (np.bincount(first_twin) > 1)[first_twin]
    candidates = np.flatnonzero(
        concatenate_chunks(lambda chunk: np.logical_or(*has_twin[chunk.T]), pairs)
    )
    first_copies = candidates[_first_occurrences(pair_keys(first_twin[pairs[candidates]]))]
    saved_time = _solving_time(graph, pairs[candidates[first_copies != candidates]])
    if saved_time < search_time:  # The saving would not pay for copying the other pairs.
        return pairs, slice(None)
    representatives = np.arange(len(pairs))
    representatives[candidates] = first_copies
    is_representative = representatives == np.arange(len(pairs))
    return pairs[is_representative], (is_representative.cumsum() - 1)[representatives]


def first_twins(graph: Graph) -> Array:
    """Return the position of each node's first twin, which may be the node itself.

    Each node gets a random tag of 128 bits, and sets of neighbours are compared by the sums of
    their tags. Two different sets have the same sum with a probability of 2^-128.
    """
    tags = np.random.default_rng(0).integers(1 << 64, size=(2, graph.num_nodes), dtype=np.uint64)
    sums, has_edges = np.zeros_like(tags), graph.degrees > 0
    for half in range(2):
        neighbour_tags = tags[half][graph.indices]
        sums[half, has_edges] = np.add.reduceat(neighbour_tags, graph.indptr[:-1][has_edges])
    first_twin = nodes = np.arange(graph.num_nodes)
    # The first round finds twins that are not adjacent, and the second those that are. No node has
    # twins of both kinds.
    for low_bits, high_bits in (sums, sums + tags):
        match = _first_occurrences(low_bits)
        first_twin = np.minimum(first_twin, np.where(high_bits == high_bits[match], match, nodes))
    return first_twin


def _solving_time(graph: Graph, pairs: Array) -> float:
    """Estimate the nanoseconds that the exact method takes for all the pairs."""
    degrees = graph.degrees[pairs.T]
    return float(edge_cost(np.maximum(*degrees), np.minimum(*degrees)).sum(dtype=np.float64))


def _first_occurrences(keys: Array) -> Array:
    """Return, for each key, the index of the first key that equals it."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    occurrences: Array = first_indices[inverse]
    return occurrences
