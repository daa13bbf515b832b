"""Pairs of ids, as positions among a graph's nodes."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError, counted, examples
from geomoe.graph import Graph, listed_pairs
from geomoe.io.cells import as_text, plain
from geomoe.io.edge_table import list_rows
from geomoe.io.ids import are_whole_numbers, id_keys, whole_number
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import is_table, read_table

_INDEXES = WeakKeyDictionary[Graph, tuple[dict[str, int], bool]]()


def find_pairs(
    graph: Graph, pairs: Any, options: ReadOptions = DEFAULT_OPTIONS
) -> NDArray[np.int64]:
    """``pairs`` are a table or a list. Without its prefix, a pair's first id is a source's."""
    position, numbered = _index(graph)
    are_numbers = isinstance(pairs, np.ndarray) and pairs.dtype.kind in "iu"
    is_prefixed = graph.sides is not None and graph.sides.prefixed
    if are_numbers and pairs.shape[1:] == (2,) and len(pairs) > 2 and not is_prefixed:
        distinct, ends = np.unique(pairs, return_inverse=True)  # There may be millions of pairs.
        found = _positions(graph, position, id_keys(distinct, numbered), 1, "The pairs name")
        return found[ends].reshape(-1, 2)
    if is_table(pairs):
        table = read_table(pairs, options.encoding, ("pairs",))
        header = set(map(plain, table.names or (table.row(0) if len(table) else [])))
        # The edges' columns are used if the pairs have them too, which our own results do not.
        if not all(plain(n) in header and not n.isdecimal() for n in options.ends or ()):
            options = DEFAULT_OPTIONS
        given = ReadOptions(options.source, options.target)
        listing = list_rows(table, given, position, None, are_edges=False)
        ends = listing.ids[listing.pairs].ravel()
    else:
        ends = np.fromiter((end for pair in listed_pairs(pairs) for end in pair), object)
    return _positions(graph, position, id_keys(ends, numbered), 2, "The pairs name").reshape(-1, 2)


def find_nodes(
    graph: Graph, ids: Any, argument: str = "`only=`", repeats: bool = False
) -> NDArray[np.int64]:
    """One id or several, each once unless ``repeats``. Without its prefix, an id is a source's."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    given = np.fromiter([ids] if np.isscalar(ids) else ids, object)
    if not len(given):
        raise InputError(f"{argument} names no node.")
    position, numbered = _index(graph)
    keys = id_keys(given, numbered)
    keys = keys if repeats else list(dict.fromkeys(keys))
    return _positions(graph, position, keys, 1, f"{argument} names")


def known_positions(graph: Graph, ids: NDArray[Any]) -> NDArray[np.int64]:
    """-1 for an id that the graph lacks."""
    position, numbered = _index(graph)
    return np.array([position.get(key, -1) for key in id_keys(ids, numbered)], np.int64)


def _index(graph: Graph) -> tuple[dict[str, int], bool]:
    """Each id's position by its key, and whether the ids are whole numbers."""
    if graph not in _INDEXES:
        numbered = are_whole_numbers(as_text(graph.ids))
        _INDEXES[graph] = {key: n for n, key in enumerate(id_keys(graph.ids, numbered))}, numbered
    return _INDEXES[graph]


def _positions(
    graph: Graph, position: dict[str, int], keys: list[str], in_a_row: int, subject: str
) -> NDArray[np.int64]:
    if sides := graph.sides:
        keys = [
            key if key in position else sides.id(place % in_a_row, key)
            for place, key in enumerate(keys)
        ]
    if not all(key in position for key in keys):  # Reading the pairs may have respelled numbers.
        position = {whole_number(key) or key: index for key, index in position.items()} | position
    if unknown := dict.fromkeys(key for key in keys if key not in position):
        raise InputError(
            f"{subject} {counted(len(unknown), 'node')} that the graph lacks: {examples(unknown)}."
        )
    return np.array([position[key] for key in keys], np.int64)
