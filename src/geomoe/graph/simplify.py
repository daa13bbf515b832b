"""From pairs of nodes as they were listed to each undirected edge once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.chunks import chunk_slices, joined, large_array, passing, pieces
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe._util.sorting import are_new, distinct_ranges, sorted_ranges


def as_rows(pairs: Any) -> Any:
    """Transposes an ``edge_index``. Two rows of three could be weighted edges, so they stay."""
    shape = np.shape(pairs) if hasattr(pairs, "shape") else (0,)
    return pairs.T if len(shape) == 2 == shape[0] and shape[-1] not in (2, 3) else pairs


def listed_pairs(source: Any) -> list[Any]:
    if isinstance(source, str) or not isinstance(source, Iterable):
        raise InputError(f"Cannot read edges from a value of type {type(source).__name__}.")
    source = as_rows(source)
    listed = source.tolist() if hasattr(source, "tolist") else list(source)
    for pair in listed:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(f"Each edge must be a pair of node ids, not {examples([pair])}.")
    return list(listed)


def checked_pairs(positions: NDArray[Any], ids: NDArray[Any]) -> NDArray[np.int64]:
    as_array = np.asanyarray if isinstance(positions, np.memmap) else np.asarray
    pairs = as_array(positions, dtype=np.int64).reshape(-1, 2)
    if len(pairs) and any(some.min() < 0 or some.max() >= len(ids) for some in pieces(pairs)):
        raise InputError(f"An edge names a node outside the {len(ids):,} that there are.")
    return pairs


def used_ends(pairs: NDArray[np.int64], num_nodes: int) -> NDArray[np.bool_]:
    """Two rows: whether each node is ever the first of a pair, and whether ever the second."""
    used = np.zeros((2, num_nodes), bool)
    for some in pieces(pairs):
        used[0, some[:, 0]] = used[1, some[:, 1]] = True
    return used


def pair_keys(pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """One integer for each unordered pair of positions."""
    first, second = pairs.T
    keys: NDArray[np.int64] = np.minimum(first, second) << 32 | np.maximum(first, second)
    return keys


def arc_keys(pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """One integer for each ordered pair of positions."""
    keys: NDArray[np.int64] = pairs[:, 0] << 32 | pairs[:, 1]
    return keys


def adjacency(
    edges: NDArray[np.int64], num_nodes: int, renamed: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """CSR arrays, with sorted rows, of the distinct undirected edges that are not loops."""

    def both_ways(some: slice) -> NDArray[np.int64]:
        first, second = edges[some].T if renamed is None else renamed[edges[some].T]
        arcs = np.concatenate([first << 32 | second, second << 32 | first])
        arcs.reshape(2, -1)[:, first == second] = -1  # Loops sort first, and are cut off.
        return arcs

    indices, stop = large_array((2 * len(edges),), np.uint32), 0
    degrees = np.zeros(num_nodes, np.int64)
    for found in passing(distinct_ranges(both_ways, edges, 2), indices):
        if len(arcs := found[found.searchsorted(0) :]):
            low, high = arcs[0] >> 32, (arcs[-1] >> 32) + 1
            degrees[low:high] += np.diff(arcs.searchsorted(np.arange(low, high + 1) << 32))
            indices[stop : stop + len(arcs)] = arcs  # Which keeps the lower half of each.
            stop += len(arcs)
    return np.append(0, degrees.cumsum()), indices[:stop]


def successors(
    edges: NDArray[np.int64], num_nodes: int
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """The same for distinct edges that lead one way."""
    arcs = np.sort(arc_keys(edges))
    return arcs.searchsorted(np.arange(num_nodes + 1) << 32), arcs.astype(np.uint32)


def arcs_from(indptr: NDArray[np.int64], nodes: NDArray[Any]) -> NDArray[np.int64]:
    """The places in CSR arrays of some nodes' rows, one row after another."""
    counts = indptr[nodes + 1] - indptr[nodes]
    starts = np.repeat(indptr[nodes] - np.cumsum(counts) + counts, counts)
    arcs: NDArray[np.int64] = starts + np.arange(len(starts))
    return arcs


def first_of_each_way(
    pairs: NDArray[np.int64], lengths: NDArray[np.float64] | None, weights: NDArray[Any] | None
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None, NDArray[Any] | None]:
    """Each directed edge in the order first listed, its shortest length and its total weight."""
    links = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    _, first, group = np.unique(arc_keys(pairs[links]), return_index=True, return_inverse=True)
    order, loops, repeats = np.argsort(first), len(pairs) - len(links), len(links) - len(first)
    report_changes(loops, repeats, 0, 0, False, weights is not None, "simple")
    if lengths is not None:
        starts = np.cumsum(counts := np.bincount(group)) - counts
        shortest, differ = _shortest(lengths[links][np.argsort(group)], starts)
        lengths = shortest[order]
        _report_lengths(differ)
    if weights is not None:
        weights = np.bincount(group, weights[links])[order]
    return pairs[links[first[order]]], lengths, weights


def first_of_each(
    pairs: NDArray[np.int64], lengths: NDArray[np.float64] | None, mirrored: bool, weighted: bool
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None]:
    """Each edge as it was first listed, and its shortest length."""

    def listings(some: slice) -> NDArray[np.int64]:
        """Each one's edge, or -1 for a loop, and its place with the direction as a last bit."""
        own = pairs[some]
        places = np.arange(some.start, some.start + len(own)) << 1 | np.less(*own.T)
        return np.stack([np.where(np.equal(*own.T), -1, pair_keys(own)), places], axis=1)

    is_first = large_array((len(pairs),), bool)
    shortest = np.empty(0 if lengths is None else len(pairs))
    links = edges = two_way = 0
    lengths_differ = False
    for found in passing(sorted_ranges(listings, pairs), is_first):
        keys, places = found[found[:, 0].searchsorted(0) :].T
        starts = np.flatnonzero(are_new(keys))
        is_first[first := np.minimum.reduceat(places, starts) >> 1] = True
        links, edges = links + len(keys), edges + len(first)
        some_rise, all_rise = (f.reduceat(places & 1, starts) for f in (np.maximum, np.minimum))
        two_way += int(np.count_nonzero(some_rise != all_rise))
        if lengths is not None:
            shortest[first], differ = _shortest(lengths[places >> 1], starts)
            lengths_differ |= differ
    loops, repeats = len(pairs) - links, links - edges - two_way
    report_changes(loops, repeats, two_way, edges - two_way, mirrored, weighted)
    _report_lengths(lengths_differ)
    spans = passing(chunk_slices(len(pairs)), pairs, is_first)
    kept = joined((pairs[some].compress(is_first[some], axis=0) for some in spans), edges)
    return kept, None if lengths is None else shortest[is_first]


def _shortest(
    grouped: NDArray[np.float64], starts: NDArray[Any]
) -> tuple[NDArray[np.float64], bool]:
    """Each group's shortest length, and whether any group has another."""
    shortest = np.minimum.reduceat(grouped, starts)
    return shortest, bool((np.maximum.reduceat(grouped, starts) != shortest).any())


def _report_lengths(differ: bool) -> None:
    if differ:
        log.warning("Some edges are listed with several lengths; the shortest counts.")


def report_changes(
    loops: int,
    repeats: int,
    two_way: int,
    one_way: int,
    mirrored: bool,
    weighted: bool = False,
    made: str = "simple and undirected",
) -> None:
    changes = [
        (loops, "dropped {}", "self-loop"),
        (repeats, "added up the weights of {}" if weighted else "dropped {}", "repeated edge"),
        (one_way * mirrored, "added the reverse of {}", "one-way edge"),
        (two_way * (not mirrored), "merged the two directions of {}", "edge"),
    ]
    said = [change.format(counted(count, noun)) for count, change, noun in changes if count]
    if said:
        log.warning("Made the graph %s: %s.", made, ", ".join(said))
