"""From pairs of nodes as they were listed to each undirected edge once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe._util.portions import by_portions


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
    pairs = np.asarray(positions, dtype=np.int64).reshape(-1, 2)
    if len(pairs) and (pairs.min() < 0 or pairs.max() >= len(ids)):
        raise InputError(f"An edge names a node outside the {len(ids):,} that there are.")
    return pairs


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

    def both_ways(some: NDArray[np.int64]) -> NDArray[np.int64]:
        first, second = some.T if renamed is None else renamed[some.T]
        return np.stack([first << 32 | second, second << 32 | first], axis=1)

    arcs = by_portions(both_ways, edges).ravel()
    arcs.sort()
    distinct = np.ones(len(arcs), bool)
    np.not_equal(arcs[1:], arcs[:-1], out=distinct[1:])
    if not distinct.all():  # A loop shows up here too, as two equal arcs.
        arcs = arcs[distinct & by_portions(lambda some: some >> 32 != some & 0xFFFFFFFF, arcs)]
    return arcs.searchsorted(np.arange(num_nodes + 1) << 32), arcs.astype(np.uint32)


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
        lengths = _shortest(lengths[links][np.argsort(group)], starts)[order]
    if weights is not None:
        weights = np.bincount(group, weights[links])[order]
    return pairs[links[first[order]]], lengths, weights


def first_of_each(
    pairs: NDArray[np.int64], lengths: NDArray[np.float64] | None, mirrored: bool, weighted: bool
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None]:
    """Each edge as it was first listed, and its shortest length."""
    is_link = pairs[:, 0] != pairs[:, 1]
    links = pairs if is_link.all() else pairs[is_link]
    # The last bit is the direction, so an edge's listings sort together, direction by direction.
    keys = pair_keys(links) << 1 | np.less(*links.T)
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys >> 1, prepend=-1))
    first = np.minimum.reduceat(order, starts)
    arcs = int(np.count_nonzero(np.diff(keys, prepend=-1)))
    two_way = arcs - len(first)
    report_changes(
        len(pairs) - len(links),
        len(links) - arcs,
        two_way,
        len(first) - two_way,
        mirrored,
        weighted,
    )
    edges = links.take(np.sort(first), axis=0)
    if lengths is None:
        return edges, None
    return edges, _shortest(lengths[is_link][order], starts)[np.argsort(first)]


def _shortest(grouped: NDArray[np.float64], starts: NDArray[Any]) -> NDArray[np.float64]:
    shortest = np.minimum.reduceat(grouped, starts)
    if (np.maximum.reduceat(grouped, starts) != shortest).any():
        log.warning("Some edges are listed with several lengths; the shortest counts.")
    return shortest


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
