"""Finding the header of a text file or a sheet that is one of several tables."""

from collections.abc import Sequence

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.arrays import cell_at, equals
from geomoe.io.cells import is_number, normalise_name
from geomoe.io.table import MAX_TITLE_ROWS, Table

_TOTAL_WORDS = ("total", "totals", "grandtotal")


def header_position(rows: Sequence[Sequence[object]]) -> int:
    """Return the position of the first row that is full enough not to be a title."""
    counts = [sum(cell not in (None, "") for cell in row) for row in rows]
    # pandas leaves the first cell of a header empty, above its index.
    position = next(
        index
        for index, (count, row) in enumerate(zip(counts, rows, strict=True))
        if count > max(counts) / 2 or (count == len(row) - 1 and count and row[0] in (None, ""))
    )
    return position + _groups_the_columns(rows[position:])


def _groups_the_columns(rows: Sequence[Sequence[object]]) -> bool:
    """Return whether the first row, like `Details,,Values`, stands above the real header."""
    if len(rows) < 3:
        return False
    upper, lower, data = ([str(cell or "") for cell in row] for row in rows[:3])
    has_gaps, is_all_words = not all(upper[1:]), all(lower) and not any(map(is_number, lower))
    return has_gaps and is_all_words and any(map(is_number, data))


def with_header(table: Table) -> Table:
    """Return a table with its column names, and without a title or a last row of sums.

    Raises:
        InputError: If the table is empty, or its first row seems to be data.
    """
    if not table.num_columns:
        raise InputError(f"{table.origin} is empty, and a table needs at least a header.")
    if table.names is not None:
        return table
    position = header_position(table.head(MAX_TITLE_ROWS).tolist())
    header = table.row(position)
    first = header[0]
    if first and (is_number(first) or equals(table.arrays[0][position + 1 :], first).any()):
        raise InputError(
            f"{table.origin} seems to have no header, as it starts with {examples(header)}. Keys "
            "are found by their names, so add a row that names the columns."
        )
    return _drop_total_row(table.with_header_row(position))


def _drop_total_row(table: Table) -> Table:
    first_column = table.arrays[0]
    if len(table) < 2 or normalise_name(last := cell_at(first_column, -1)) not in _TOTAL_WORDS:
        return table
    if equals(first_column, last).sum() > 1:
        return table
    log.warning("%s: the last row, %r, is left out as a row of sums.", table.origin, last)
    return table.rows(slice(-1))
