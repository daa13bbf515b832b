"""Choosing the column of a node table that holds the ids that the edges use.

A column covers an edge endpoint if one of its cells matches it. A column fits if it covers every
endpoint, and has no blank or repeated cell.
"""

import re
from collections.abc import Iterable

import pyarrow.compute as pc

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.io.arrays import TextArray, blank, from_arrow, take
from geomoe.io.cells import as_text, fold_text, normalise_name
from geomoe.io.endpoints import is_index_name
from geomoe.io.formats.frame import FRAME_ORIGIN
from geomoe.io.ids import id_keys, rounded_ids, rounding_advice
from geomoe.io.table import Table

ID_NAMES = ("id", "nodeid", "node", "name")  # Normalised, and the most likely first.

_ROW_NUMBER_NAMES = {"index", "level0", "x", "1", "row", "rowid", "rownum", "rownumber"}
_ID_SUFFIX = re.compile(r"(\b|_)(?i:id|node)$|[a-z]I[dD]$")
_NEARLY_ALL = 0.8
_OUTER_COLUMNS = 50  # This many columns at each end of a wide table are tried first.


def choose_id_column(
    table: Table,
    endpoints: TextArray,
    are_numbered: bool,
    id: str | None,
    default_id: str | None,
    may_lack_rows: bool,
) -> int:
    """Return the position of the id column.

    A column that only happens to fit, such as a row number, never stands in for a faulty id.

    Args:
        table: The node table.
        endpoints: The `id_keys` of the nodes that need a row.
        are_numbered: Whether those are all whole numbers.
        id: The column that the user named.
        default_id: The id column of training, which is taken if `id` is not given and it exists.
        may_lack_rows: Whether up to a fifth of the endpoints may have no row.

    Raises:
        InputError: If the named or likeliest column does not fit.
    """
    names, endpoints = table.names or [], endpoints.unique()
    normalised = list(map(normalise_name, names))
    if id is None and default_id is not None and normalise_name(default_id) in normalised:
        id = default_id

    def fault(index: int, lenient: bool = False) -> str | None:
        return _find_fault(table, index, endpoints, are_numbered, lenient)

    if id is not None and fault(table.pick(id)) is None:
        return table.pick(id)
    num_covered = _count_covered(table, normalised, endpoints, are_numbered)
    fitting = [i for i, count in num_covered.items() if count == len(endpoints) and not fault(i)]

    def rank(index: int) -> tuple[int, ...]:
        """Return a sort key that puts the likeliest id column first."""
        if num_covered[index] < _NEARLY_ALL * len(endpoints):
            return 1, -num_covered[index]
        name = normalised[index]
        name_rank = ID_NAMES.index(name) if name in ID_NAMES else len(ID_NAMES)
        return 0, name_rank, _is_row_number(table, index), index not in fitting, -num_covered[index]

    likeliest = min(num_covered, key=rank)
    chosen = likeliest if id is None else table.pick(id)
    if id is None and "id" in normalised and is_index_name(names[chosen]):
        named_id = normalised.index("id")
        raise InputError(
            f"{table.origin}, column {names[named_id]!r}: {fault(named_id)} To join on the unnamed "
            f"row numbers instead, use `id={table.default_names[chosen]}`."
        )
    if chosen in fitting or (may_lack_rows and not fitting and not fault(chosen, lenient=True)):
        _log_choice(table, chosen, fitting, is_inferred=id is None)
        return chosen

    message = f"{table.origin}, column {names[chosen]!r}: {fault(chosen)}"
    covers_few = num_covered[likeliest] < len(endpoints) / 2
    if likeliest != chosen and num_covered[likeliest] >= max(num_covered.get(chosen, 0), 1):
        message += (
            f" The id is probably column {names[likeliest]!r}, which has "
            f"{num_covered[likeliest]:,} of the {len(endpoints):,} edge ends (`id=`)."
        )
    elif id is None and covers_few and set(ID_NAMES).isdisjoint(normalised):
        message = (
            f"{table.origin} seems to have no id column: none of {examples(names)} holds the "
            f"edges' ends ({examples(endpoints, 3)}). Add a column 'id'; rows are not joined by "
            "order."
        )
    if table.origin == FRAME_ORIGIN and covers_few:
        message += " If the ids are its index, name that with rename_axis('id')."
    raise InputError(message)


def _count_covered(
    table: Table, normalised_names: list[str], endpoints: TextArray, are_numbered: bool
) -> dict[int, int]:
    """Return how many endpoints each column covers.

    In a wide table, the middle columns are tried only if none of the others covers them all.
    """

    def count(indices: Iterable[int]) -> dict[int, int]:
        keys = ((index, id_keys(table.arrays[index], are_numbered)) for index in indices)
        return {index: pc.is_in(endpoints, column).true_count for index, column in keys}

    width = table.num_columns
    num_covered = count(
        index
        for index, name in enumerate(normalised_names)
        if min(index, width - index) < _OUTER_COLUMNS or name in ID_NAMES
    )
    is_enough = len(num_covered) == width or len(endpoints) in num_covered.values()
    return num_covered if is_enough else count(range(width))


def _log_choice(table: Table, chosen: int, fitting: list[int], is_inferred: bool) -> None:
    """Log the id column, as a warning if another fits too or it may only number the rows."""
    names, number = table.names or [], table.default_names[chosen]
    is_doubtful = is_inferred and _is_row_number(table, chosen)
    other_names = names[:chosen] + names[chosen + 1 :]
    if rivals := [names[index] for index in fitting if index != chosen]:
        log.warning(
            "Joining on %r, though %s would fit too (`id=`).", names[chosen], examples(rivals)
        )
    elif is_doubtful and (other_id_names := list(filter(_ID_SUFFIX.search, other_names))):
        log.warning(
            "Joining on column %s, which may only number the rows, as %s does not hold the "
            "edges' ends. Check that this is right, and confirm it with `id=%s`.",
            number,
            examples(other_id_names),
            number,
        )
    else:
        log.info("Joining nodes to edges on column %r.", names[chosen])


def _is_row_number(table: Table, index: int) -> bool:
    """Return whether a column is unnamed, or counts the rows under a name like `index`."""
    name = (table.names or [])[index]
    if normalise_name(name) not in _ROW_NUMBER_NAMES or table.names == table.default_names:
        return is_index_name(name)
    texts = as_text(table.arrays[index])
    return any(texts == list(map(str, range(start, start + len(texts)))) for start in (0, 1))


def _find_fault(
    table: Table, index: int, endpoints: TextArray, are_numbered: bool, lenient: bool
) -> str | None:
    """Return why a column cannot be the id, if so. If `lenient`, a few endpoints may lack a row."""
    keys = id_keys(table.arrays[index], are_numbered)
    distinct, counts = keys.drop_null().value_counts().flatten()
    missing = endpoints.filter(pc.invert(pc.is_in(endpoints, distinct))).to_pylist()
    if len(missing) > ((1 - _NEARLY_ALL) * len(endpoints) if lenient else 0):
        fault = f"no row for {counted(len(missing), 'edge end')}, such as {examples(missing)}."
        if rounded := rounded_ids(table.column(index)):
            return f"{fault} Its {rounding_advice(rounded)}"
        id = str(missing[0])
        lookalike = next((t for t in as_text(distinct) if fold_text(t) == fold_text(id)), None)
        return fault if lookalike is None else f"{fault} It spells {id!a} as {lookalike!a}."
    if repeated := take(distinct, from_arrow(counts) > 1).to_pylist():
        return (
            f"more than one row for {counted(len(repeated), 'id')}, such as {examples(repeated)}."
        )
    if keys.null_count:
        return (
            f"no id in {counted(keys.null_count, 'row')}, such as row {blank(keys).argmax() + 1}."
        )
    return None
