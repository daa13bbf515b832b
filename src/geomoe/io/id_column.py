"""Which column of a node table holds the ids that the edges use."""

import re
from collections import Counter

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.io.cells import as_text, blank, folded, plain
from geomoe.io.ends import is_row_number
from geomoe.io.ids import id_keys, rounded_ids, rounding_advice
from geomoe.io.reading import FRAME
from geomoe.io.table import Table

ID_NAMES = ("id", "nodeid", "node", "name")

_COUNTERS = {"index", "level0", "x", "1", "row", "rowid", "rownum", "rownumber"}
_NEARLY_ALL = 0.8
_OUTER_COLUMNS = 50


def choose_id_column(
    table: Table,
    ends: list[str],
    numbered: bool,
    id: str | None,
    usual_id: str | None,
    may_lack_rows: bool,
) -> int:
    """A column that only happens to fit, like a row number, must not stand in for a faulty id."""
    names, wanted = table.names or [], set(ends)
    plain_names = list(map(plain, names))
    if id is None and usual_id is not None and plain(usual_id) in plain_names:
        id = usual_id

    def fault(index: int, lenient: bool = False) -> str | None:
        return _fault(table, index, ends, numbered, lenient)

    if id is not None and fault(table.pick(id)) is None:
        return table.pick(id)

    def coverage(columns: list[int]) -> dict[int, int]:
        return {i: len(wanted.intersection(id_keys(table.columns[i], numbered))) for i in columns}

    # In a wide table, the middle is searched only if it has to be.
    every = list(range(len(names)))
    outer = [
        i for i in every if min(i, len(names) - i) < _OUTER_COLUMNS or plain_names[i] in ID_NAMES
    ]
    covered = coverage(outer)
    if len(outer) < len(every) and len(wanted) not in covered.values():
        covered = coverage(every)
    fitting = [i for i, count in covered.items() if count == len(wanted) and not fault(i)]

    def rank(index: int) -> tuple[int, ...]:
        name = plain_names[index]
        if covered[index] < _NEARLY_ALL * len(wanted):
            return (1, -covered[index])
        by_name = ID_NAMES.index(name) if name in ID_NAMES else len(ID_NAMES)
        return 0, by_name, _numbers_rows(table, index), index not in fitting, -covered[index]

    likely = min(covered, key=rank)
    chosen = likely if id is None else table.pick(id)
    if id is None and "id" in plain_names and is_row_number(names[chosen]):
        own = plain_names.index("id")
        raise InputError(
            f"{table.origin}, column {names[own]!r}: {fault(own)} To join on the unnamed row "
            f"numbers instead, use `id={table.numerals[chosen]}`."
        )
    if chosen in fitting or (may_lack_rows and not fitting and not fault(chosen, lenient=True)):
        if rivals := [names[index] for index in fitting if index != chosen]:
            log.warning(
                "Joining on %r, though %s would fit too (`id=`).", names[chosen], examples(rivals)
            )
        elif id is None and _numbers_rows(table, chosen) and (unused := _other_ids(names, chosen)):
            log.warning(
                "Joining on column %s, which may only number the rows, as %s does not hold the "
                "edges' ends. Check that this is right, and confirm it with `id=%s`.",
                table.numerals[chosen],
                examples(unused),
                table.numerals[chosen],
            )
        else:
            log.info("Joining nodes to edges on column %r.", names[chosen])
        return chosen

    message = f"{table.origin}, column {names[chosen]!r}: {fault(chosen)}"
    if likely != chosen and covered[likely] >= max(covered.get(chosen, 0), 1):
        message += (
            f" The id is probably column {names[likely]!r}, which has {covered[likely]:,} of the "
            f"{len(wanted):,} edge ends (`id=`)."
        )
    elif id is None and covered[likely] < len(wanted) / 2 and not {*ID_NAMES} & {*plain_names}:
        message = (
            f"{table.origin} seems to have no id column: none of {examples(names)} holds the "
            f"edges' ends ({examples(ends, 3)}). Add a column 'id'; rows are not joined by order."
        )
    if table.origin == FRAME and covered[likely] < len(wanted) / 2:
        message += " If the ids are its index, name that with rename_axis('id')."
    raise InputError(message)


def _numbers_rows(table: Table, index: int) -> bool:
    """Whether a column is unnamed, or counts the rows under a name that pandas or R gives it."""
    name = (table.names or [])[index]
    if plain(name) not in _COUNTERS or table.names == table.numerals:
        return is_row_number(name)
    texts = as_text(table.columns[index])
    return any(texts == list(map(str, range(start, start + len(texts)))) for start in (0, 1))


def _other_ids(names: list[str], chosen: int) -> list[str]:
    others = names[:chosen] + names[chosen + 1 :]
    return [name for name in others if re.search(r"(\b|_)(?i:id|node)$|[a-z]I[dD]$", name)]


def _fault(table: Table, index: int, ends: list[str], numbered: bool, lenient: bool) -> str | None:
    """Why a column cannot be the id. If ``lenient``, a few ends may have no row."""
    empty = blank(table.columns[index])
    rows = Counter(id_keys(table.columns[index][~empty], numbered))
    absent = [end for end in ends if end not in rows]
    if len(absent) > lenient * (1 - _NEARLY_ALL) * len(ends):
        said = f"no row for {counted(len(absent), 'edge end')}, such as {examples(absent)}."
        if rounded := rounded_ids(table.columns[index]):
            return f"{said} Its {rounding_advice(rounded)}"
        twin = next((text for text in rows if folded(text) == folded(absent[0])), None)
        return said if twin is None else f"{said} It spells {absent[0]!a} as {twin!a}."
    if repeated := [text for text, count in rows.items() if count > 1]:
        return (
            f"more than one row for {counted(len(repeated), 'id')}, such as {examples(repeated)}."
        )
    if empty.any():
        return f"no id in {counted(int(empty.sum()), 'row')}, such as row {empty.argmax() + 1}."
    return None
