"""Looking up the nodes and pairs of nodes that a user names, as positions in a graph."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError, counted, examples
from geomoe.graph import Graph, as_pair_list
from geomoe.io.cells import Column, as_text, normalise_name
from geomoe.io.edge_table import pairs_from_table
from geomoe.io.ids import are_whole_numbers, id_keys, whole_number
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.reading import is_table, read_table


class _NodeIndex(NamedTuple):
    """Each node's position by the key of its id, and whether all ids are whole numbers."""

    position_of_key: dict[str, int]
    are_numbered: bool


_INDEX_CACHE = WeakKeyDictionary[Graph, _NodeIndex]()


def find_pairs(
    graph: Graph, pairs: Any, options: ReadOptions = DEFAULT_OPTIONS
) -> NDArray[np.int64]:
    """Return pairs of ids as positions, in an array of shape `(num_pairs, 2)`.

    Args:
        graph: The graph. If it is bipartite, a pair without prefixes is a source and a target.
        pairs: A file, a data frame, or a list or array of pairs.
        options: How the graph's edges were read.

    Raises:
        InputError: If the graph lacks a node.
    """
    subject = "The pairs name"
    are_integers = isinstance(pairs, np.ndarray) and pairs.dtype.kind in "iu"
    has_prefixes = graph.sides is not None and graph.sides.prefixed
    if are_integers and pairs.shape[1:] == (2,) and len(pairs) > 2 and not has_prefixes:
        distinct, inverse = np.unique(pairs, return_inverse=True)  # There may be millions of pairs.
        return _look_up(graph, _keys(graph, distinct), 1, subject)[inverse].reshape(-1, 2)
    if is_table(pairs):
        table = read_table(pairs, options.encoding, ("pairs",))
        header = set(map(normalise_name, table.names or (table.row(0) if len(table) else [])))
        # The edges' columns are used if the pairs have them too, which our own results do not.
        names = options.endpoint_names or ()
        has_names = all(normalise_name(name) in header and not name.isdecimal() for name in names)
        options = ReadOptions(options.source, options.target) if has_names else DEFAULT_OPTIONS
        ids = pairs_from_table(table, options, _node_index(graph).position_of_key).ravel()
    else:
        ids = np.fromiter((id for pair in as_pair_list(pairs) for id in pair), object)
    return _look_up(graph, _keys(graph, ids), 2, subject).reshape(-1, 2)


def find_nodes(
    graph: Graph, ids: Any, argument: str = "`only=`", repeats: bool = False
) -> NDArray[np.int64]:
    """Return the positions of one id or of several.

    Args:
        graph: The graph. If it is bipartite, an id without a prefix is a source's.
        ids: An id, or an iterable of ids.
        argument: The argument that gave the ids, for messages.
        repeats: Whether an id that is given twice is returned twice.

    Raises:
        InputError: If there is no id, or the graph lacks one.
    """
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    if not (keys := _keys(graph, np.fromiter([ids] if np.isscalar(ids) else ids, object))):
        raise InputError(f"{argument} names no node.")
    return _look_up(graph, keys if repeats else list(dict.fromkeys(keys)), 1, f"{argument} names")


def known_positions(graph: Graph, ids: Column) -> NDArray[np.int64]:
    """Return the position of each id, or -1 for an id that the graph lacks."""
    position_of_key = _node_index(graph).position_of_key
    return np.array([position_of_key.get(key, -1) for key in _keys(graph, ids)], np.int64)


def _node_index(graph: Graph) -> _NodeIndex:
    if graph not in _INDEX_CACHE:
        are_numbered = are_whole_numbers(as_text(graph.ids))
        keys = as_text(id_keys(graph.ids, are_numbered))
        _INDEX_CACHE[graph] = _NodeIndex({key: n for n, key in enumerate(keys)}, are_numbered)
    return _INDEX_CACHE[graph]


def _keys(graph: Graph, ids: Column) -> list[str]:
    """Return the text by which each of `ids` is looked up in the graph."""
    return as_text(id_keys(ids, _node_index(graph).are_numbered))


def _look_up(graph: Graph, keys: list[str], ids_per_row: int, subject: str) -> NDArray[np.int64]:
    """Return each key's position in the graph, and refuse a key that it lacks.

    In a bipartite graph, an unknown key gets the prefix of its side. That is the first side, or if
    `ids_per_row` is 2 the two sides in turn.
    """
    position_of = _node_index(graph).position_of_key
    if sides := graph.sides:
        keys = [
            key if key in position_of else sides.node_id(index % ids_per_row, key)
            for index, key in enumerate(keys)
        ]
    if not all(key in position_of for key in keys):  # Reading the pairs may have respelled numbers.
        position_of = {whole_number(key) or key: n for key, n in position_of.items()} | position_of
    if unknown := dict.fromkeys(key for key in keys if key not in position_of):
        raise InputError(
            f"{subject} {counted(len(unknown), 'node')} that the graph lacks: {examples(unknown)}."
        )
    return np.array([position_of[key] for key in keys], np.int64)
