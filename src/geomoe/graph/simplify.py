"""Turns listed pairs of nodes into a simple graph's edges and CSR arrays.

A pair of node positions is packed into one 64-bit key, with the first position in the upper half,
so that sorting keys sorts pairs. The undirected functions work in chunks and sort externally, so
they also take memory-mapped edges that do not fit in memory.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.array_store import Key, stored
from geomoe._util.chunks import (
    chunk_slices,
    concatenate_parts,
    iter_chunks,
    large_zeros,
    releasing_pages,
)
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe._util.ranks import single_process
from geomoe._util.sorting import differs_from_previous, external_sort, external_unique

_LENGTHS_DIFFER = "Some edges are listed with several lengths; the shortest counts."

SIMPLIFIED = "Made the graph %s: %s."  # A model that also uses the listed edges withholds this.


def transpose_if_edge_index(pairs: Any) -> Any:
    """Return an array of shape `(2, m)` as `(m, 2)`, and anything else unchanged.

    Shapes `(2, 2)` and `(2, 3)` are unchanged too, since they could be two edges, with or without
    weights.
    """
    shape = np.shape(pairs) if hasattr(pairs, "shape") else (0,)
    return pairs.T if len(shape) == 2 == shape[0] and shape[-1] not in (2, 3) else pairs


def as_pair_list(source: Any) -> list[Any]:
    """Return the user's edges as a list of pairs of ids, and refuse anything that is not one."""
    if isinstance(source, str) or not isinstance(source, Iterable):
        raise InputError(f"Cannot read edges from a value of type {type(source).__name__}.")
    source = transpose_if_edge_index(source)
    pairs = list(source.tolist() if hasattr(source, "tolist") else source)
    for pair in pairs:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(f"Each edge must be a pair of node ids, not {examples([pair])}.")
    return pairs


def checked_pairs(positions: NDArray[Any], ids: NDArray[Any]) -> NDArray[np.int64]:
    """Return positions as an `(m, 2)` integer array, and refuse any that lie outside `ids`."""
    as_array = np.asanyarray if isinstance(positions, np.memmap) else np.asarray
    pairs = as_array(positions, dtype=np.int64).reshape(-1, 2)
    if len(pairs) and any(
        chunk.min() < 0 or chunk.max() >= len(ids) for chunk in iter_chunks(pairs)
    ):
        raise InputError(f"An edge names a node outside the {len(ids):,} that there are.")
    return pairs


def endpoint_masks(pairs: NDArray[np.int64], num_nodes: int) -> NDArray[np.bool_]:
    """Return a `(2, num_nodes)` mask of the nodes that are ever a source, and ever a target."""
    is_used = np.zeros((2, num_nodes), bool)
    for chunk in iter_chunks(pairs):
        is_used[0, chunk[:, 0]] = is_used[1, chunk[:, 1]] = True
    return is_used


def pair_keys(pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return an integer key for each pair of positions. `(u, v)` and `(v, u)` get the same key."""
    first, second = pairs.T
    keys: NDArray[np.int64] = np.minimum(first, second) << 32 | np.maximum(first, second)
    return keys


def arc_keys(pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return an integer key for each pair of positions. `(u, v)` and `(v, u)` differ."""
    keys: NDArray[np.int64] = pairs[:, 0] << 32 | pairs[:, 1]
    return keys


def adjacency(
    edges: NDArray[np.int64], num_nodes: int, new_positions: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Return the CSR arrays `indptr` and `indices` of undirected edges, with each row sorted.

    Self-loops and repeated edges are dropped. With `new_positions`, node `i` is renumbered as
    `new_positions[i]`. A store keeps the result if the edges are many.
    """
    is_large = len(chunk_slices(len(edges))) > 1
    key = Key("adjacency", lambda: [edges, num_nodes, new_positions]) if is_large else None
    with single_process():  # The first machine to get here sorts, and any others wait for it.
        indptr, indices = stored(key, lambda: _sort_arcs(edges, num_nodes, new_positions))
    return indptr, indices


def _sort_arcs(
    edges: NDArray[np.int64], num_nodes: int, new_positions: NDArray[np.int64] | None
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    def keys_both_ways(span: slice) -> NDArray[np.int64]:
        first, second = edges[span].T if new_positions is None else new_positions[edges[span].T]
        keys = np.concatenate([first << 32 | second, second << 32 | first])
        keys.reshape(2, -1)[:, first == second] = -1  # Self-loops sort first, and are cut off.
        return keys

    indices, num_arcs = large_zeros((2 * len(edges),), np.uint32), 0
    degrees = np.zeros(num_nodes, np.int64)
    for chunk in releasing_pages(external_unique(keys_both_ways, edges, 2), indices):
        if len(keys := chunk[chunk.searchsorted(0) :]):
            low, high = keys[0] >> 32, (keys[-1] >> 32) + 1
            degrees[low:high] += np.diff(keys.searchsorted(np.arange(low, high + 1) << 32))
            indices[num_arcs : num_arcs + len(keys)] = keys  # The cast keeps each key's target.
            num_arcs += len(keys)
    return np.append(0, degrees.cumsum()), indices[:num_arcs]


def directed_adjacency(
    edges: NDArray[np.int64], num_nodes: int
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Return the CSR arrays of each node's successors. The edges must be distinct."""
    keys = np.sort(arc_keys(edges))
    return keys.searchsorted(np.arange(num_nodes + 1) << 32), keys.astype(np.uint32)


def arcs_from(indptr: NDArray[np.int64], nodes: NDArray[Any]) -> NDArray[np.int64]:
    """Return the CSR indices of all the arcs that leave `nodes`, one node after another."""
    counts = indptr[nodes + 1] - indptr[nodes]
    starts = np.repeat(indptr[nodes] - np.cumsum(counts) + counts, counts)
    arcs: NDArray[np.int64] = starts + np.arange(len(starts))
    return arcs


def merge_directed_repeats(
    pairs: NDArray[np.int64], lengths: NDArray[np.float64] | None, weights: NDArray[Any] | None
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None, NDArray[Any] | None]:
    """Drop self-loops and merge repeated directed edges, with a warning if there are any.

    Returns:
        The edges in the order of their first listing, each edge's shortest length, and each
        edge's total weight.
    """
    non_loops = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    _, first, groups = np.unique(arc_keys(pairs[non_loops]), return_index=True, return_inverse=True)
    order, loops, repeats = (
        np.argsort(first),
        len(pairs) - len(non_loops),
        len(non_loops) - len(first),
    )
    warn_of_simplification(loops, repeats, weighted=weights is not None, directed=True)
    if lengths is not None:
        counts = np.bincount(groups)
        grouped_lengths = lengths[non_loops][np.argsort(groups)]
        shortest, lengths_differ = _group_minima(grouped_lengths, np.cumsum(counts) - counts)
        lengths = shortest[order]
        if lengths_differ:
            log.warning(_LENGTHS_DIFFER)
    if weights is not None:
        weights = np.bincount(groups, weights[non_loops])[order]
    return pairs[non_loops[first[order]]], lengths, weights


def merge_repeats(
    pairs: NDArray[np.int64], lengths: NDArray[np.float64] | None, mirrored: bool, weighted: bool
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None]:
    """Drop self-loops and merge repeated undirected edges, with a warning if there are any.

    `mirrored` and `weighted` only affect the wording of the warning: see `warn_of_simplification`.

    Returns:
        Each edge as it was first listed, and its shortest length.
    """

    def sort_records(span: slice) -> NDArray[np.int64]:
        """Return each pair's key, or -1 for a self-loop, beside `2 * row + direction`."""
        chunk = pairs[span]
        tags = np.arange(span.start, span.start + len(chunk)) << 1 | np.less(*chunk.T)
        return np.stack([np.where(np.equal(*chunk.T), -1, pair_keys(chunk)), tags], axis=1)

    is_first = large_zeros((len(pairs),), bool)
    shortest = np.empty(0 if lengths is None else len(pairs))
    num_non_loops = num_edges = two_way = 0
    lengths_differ = False
    for records in releasing_pages(external_sort(sort_records, pairs), is_first):
        keys, tags = records[records[:, 0].searchsorted(0) :].T
        starts = np.flatnonzero(differs_from_previous(keys))
        first_rows = np.minimum.reduceat(tags, starts) >> 1
        is_first[first_rows] = True
        num_non_loops, num_edges = num_non_loops + len(keys), num_edges + len(first_rows)
        any_ascend, all_ascend = (f.reduceat(tags & 1, starts) for f in (np.maximum, np.minimum))
        two_way += int(np.count_nonzero(any_ascend != all_ascend))
        if lengths is not None:
            shortest[first_rows], differ = _group_minima(lengths[tags >> 1], starts)
            lengths_differ |= differ
    loops, repeats = len(pairs) - num_non_loops, num_non_loops - num_edges - two_way
    warn_of_simplification(loops, repeats, two_way, num_edges - two_way, mirrored, weighted)
    if lengths_differ:
        log.warning(_LENGTHS_DIFFER)
    spans = releasing_pages(chunk_slices(len(pairs)), pairs, is_first)
    edges = concatenate_parts(
        (pairs[span].compress(is_first[span], axis=0) for span in spans), num_edges
    )
    return edges, None if lengths is None else shortest[is_first]


def _group_minima(
    values: NDArray[np.float64], starts: NDArray[Any]
) -> tuple[NDArray[np.float64], bool]:
    """Return the minimum of each run of values, and whether any run holds two different values."""
    minima = np.minimum.reduceat(values, starts)
    return minima, bool((np.maximum.reduceat(values, starts) != minima).any())


def warn_of_simplification(
    loops: int = 0,
    repeats: int = 0,
    two_way: int = 0,
    one_way: int = 0,
    mirrored: bool = False,
    weighted: bool = False,
    directed: bool = False,
) -> None:
    """Log what was changed to make the listed edges a simple graph, if anything was.

    Args:
        loops: The number of self-loops.
        repeats: The number of pairs that repeat an earlier pair in the same direction.
        two_way: The number of edges that are listed in both directions.
        one_way: The number of edges that are listed in one direction only.
        mirrored: Whether the source normally lists both directions. If so the one-way edges are
            reported, and otherwise the two-way edges.
        weighted: Whether the weights of repeated edges were added up.
        directed: Whether the graph keeps its directions.
    """
    changes = [
        (loops, "dropped {}", "self-loop"),
        (repeats, "added up the weights of {}" if weighted else "dropped {}", "repeated edge"),
        (one_way if mirrored else 0, "added the reverse of {}", "one-way edge"),
        (0 if mirrored else two_way, "merged the two directions of {}", "edge"),
    ]
    if phrases := [text.format(counted(count, noun)) for count, text, noun in changes if count]:
        outcome = "simple" if directed else "simple and undirected"
        log.warning(SIMPLIFIED, outcome, ", ".join(phrases))
