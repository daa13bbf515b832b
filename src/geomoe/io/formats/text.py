"""Reading separated text, such as CSV, TSV and edge lists, with `pyarrow.csv`.

Every cell stays text, and no row is taken for a header yet. PyArrow needs standard CSV with rows
of one width, so two things are done around it. A file that is separated by spaces or has
irregular quotes is first rewritten as standard CSV. Rows of another width, such as titles, are
split separately and put back in their places.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import mode
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geomoe._util.array_store import Key, stored
from geomoe._util.chunks import ArrayBuilder
from geomoe._util.errors import InputError
from geomoe._util.ranks import single_process
from geomoe.io.arrays import TEXT, TextArray, from_arrow, take, text_array
from geomoe.io.cells import Column, is_number
from geomoe.io.column_builder import ColumnBuilder, column_from_buffers
from geomoe.io.formats.opening import TableFile, encoding_error, open_text
from geomoe.io.formats.quoting import split_at_rows, with_standard_quotes
from geomoe.io.formats.separators import SPACES, choose_separator, is_spreadsheet_text, row_widths
from geomoe.io.formats.unsupported import refuse_unsupported_content
from geomoe.io.table import Table, check_size

MAX_LINE_CHARACTERS = 50_000_000

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 18
_MAX_CELL_CHARACTERS = 1 << 22
_CHUNK_CHARACTERS = 1 << 16
_PARSER_BLOCK_BYTES = 1 << 28  # A block must hold the longest row.
_PART_BYTES = 1 << 24  # A longer file is parsed in parts of about this size.
_MAX_PARSER_WIDTH = 1000
_CELLS_PER_BATCH = 100_000
_PADDING = " \t\u00a0\u202f\u3000\u200b\ufeff"  # Spaces, including wide and invisible ones.
_COMMENT = re.compile(r"\s*[#%]+(\s|$)")
# Quotes, and the brackets that networkx writes, keep their contents in one word.
_WORD = re.compile(r'"[^"]*"|\{.*\}|\([^()]*\)(?!\S)|\S+', re.ASCII)


def read_text(file: TableFile) -> Table:
    """Read a text file as a table of trimmed cells, without comments, empty rows or columns."""
    path = file.path
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    with open_text(path, file.encoding) as stream:
        head = _read_head(stream, path)
        if 10 * "".join(head).count("\0") > sum(map(len, head)):  # As in UTF-16.
            raise encoding_error(path, file.encoding)
        refuse_unsupported_content(path, head)
        comments = [] if is_spreadsheet_text(path) else _top_comments(head)
        body = head[len(comments) :]
        filled_lines = [line for line in body if line.strip()]
        sample = [line for line in filled_lines if not _COMMENT.match(line)] or filled_lines
        try:
            separator = choose_separator(sample, path)
            content, width = _standard_csv(body, stream, sample, separator, len(comments), path)
        except csv.Error as error:
            raise _quote_error(path, error) from None
    delimiter, has_row_names = (
        "," if separator == SPACES else separator,
        all(line.startswith('"') for line in sample),
    )

    def read_part(part: pa.Buffer, is_first: bool) -> Table:
        try:
            cells, grid = _parse(part, delimiter, width, path)
        except csv.Error as error:
            raise _quote_error(path, error) from None
        if separator != SPACES:
            _blank_comment_rows(cells, grid, keep_full_rows=is_spreadsheet_text(path))
        if is_first and has_row_names:
            _align_header_over_row_names(cells, grid)
        return Table.from_grid(str(path), cells, grid, file.keeps_blank_cells)

    if content.size <= _PART_BYTES or file.keeps_blank_cells:
        table = read_part(content, is_first=True)
    else:
        parts = enumerate(split_at_rows(content, delimiter, _PART_BYTES))
        options = separator, width, has_row_names, is_spreadsheet_text(path)
        key = Key("table", lambda: [np.frombuffer(content, np.uint8), options])
        table = _joined((read_part(part, not number) for number, part in parts), key, path)
    top_comments = comments or takewhile(lambda line: line.startswith(("%", "#")), head)
    return replace(
        table,
        separator=None if separator == SPACES else separator,
        comments=tuple(line.strip() for line in top_comments),
    )


def _quote_error(path: Path, error: csv.Error) -> InputError:
    return InputError(f"Cannot read {path}: {error}. Look for an unclosed quote.")


def _joined(parts: Iterable[Table], key: Key, path: Path) -> Table:
    """Join the parts of a long file into columns on disk, unless the store has those already."""

    def join() -> list[Column]:
        builders, num_rows = dict[int, ColumnBuilder](), 0
        for part in parts:
            cells = dict(zip(part.column_numbers or [], part.arrays, strict=True))
            builders |= {n: ColumnBuilder(TEXT, num_rows) for n in cells.keys() - builders.keys()}
            num_rows += len(part)
            check_size(num_rows * len(builders), path)
            for number, builder in builders.items():
                builder.append(cells[number] if number in cells else pa.nulls(len(part), TEXT))
        numbers = sorted(builders)
        return [np.array(numbers), *(b for number in numbers for b in builders[number].buffers())]

    with single_process():  # Each machine reads the file, and the first to get here parses it.
        numbers, *buffers = stored(key, join)
    arrays = [column_from_buffers(TEXT, buffers[i : i + 3]) for i in range(0, len(buffers), 3)]
    return Table(str(path), arrays, column_numbers=numbers.tolist())


def _read_head(stream: TextIO, path: Path) -> list[str]:
    """Read enough lines to recognise the format, even below a long block of comments."""
    lines: list[str] = []
    size = 0
    while line := _read_line(stream, path):
        lines.append(line if lines else line.removeprefix("\ufeff"))
        size += len(line)
        is_enough = len(lines) >= _SAMPLE_LINES and not _COMMENT.match(lines[-_SAMPLE_LINES // 2])
        if is_enough or (size > _SAMPLE_CHARACTERS and len(lines) > 5):
            break
    return lines


def _read_line(stream: TextIO, path: Path) -> str:
    line = stream.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"{path} has a line of more than {MAX_LINE_CHARACTERS:,} characters, which is the "
            "limit. A table needs a line for each row."
        )
    return line


def _top_comments(head: list[str]) -> list[str]:
    """Return the comments and empty lines that open a file.

    Above numbered nodes, a comment needs no space after its `#` or `%`, but `#from to` is a header.
    """
    marked = list(takewhile(lambda line: line.lstrip()[:1] in "#%", head))
    above_numbers = any(line.lstrip()[:1].isdigit() for line in head[len(marked) :][:2])

    def is_comment(line: str) -> bool:
        is_header = line.startswith("#") and not any(map(is_number, line.split()))
        return not line.strip() or bool(_COMMENT.match(line)) or (above_numbers and not is_header)

    return list(takewhile(is_comment, marked))


def _standard_csv(
    body: list[str], stream: TextIO, sample: list[str], separator: str, skipped: int, path: Path
) -> tuple[pa.Buffer, int]:
    """Return the lines in `body` and the rest of the stream as standard CSV, and its usual width.

    `sample` shows that width. `skipped` is the number of lines above `body`.
    """
    rest = iter(lambda: stream.read(_CHUNK_CHARACTERS) + _read_line(stream, path), "")
    chunks: Iterable[str] = chain(["".join(body)], rest)
    if separator == SPACES:
        width = mode([len(_WORD.findall(line)) for line in sample] or [1]) or 1
        return _to_buffer(map(_spaces_to_commas, chunks), width, path), width
    width = mode(row_widths(sample, separator) or [1])
    return with_standard_quotes(_to_buffer(chunks, width, path), separator, skipped, path), width


def _to_buffer(chunks: Iterable[str], width: int, path: Path) -> pa.Buffer:
    """Join text as UTF-8, and refuse it as soon as its lines would hold too many cells."""
    text, num_lines = ArrayBuilder(), 0
    for chunk in chunks:
        num_lines += chunk.count("\n") or chunk.count("\r")
        check_size(num_lines * width, path)
        text.append(np.frombuffer(chunk.encode(), np.uint8))
    text.append(np.frombuffer(b"\n", np.uint8))  # PyArrow refuses an empty file.
    return pa.py_buffer(text.result())


def _spaces_to_commas(chunk: str) -> str:
    """Rewrite whole lines that are separated by spaces or tabs as CSV, without their comments."""
    lines = io.StringIO(chunk, newline="")
    if chunk.isascii() and not any(character in chunk for character in '"{(,#%'):
        return "\n".join(map(",".join, map(str.split, lines))) + "\n"
    rows = (_WORD.findall(line) for line in lines if not _COMMENT.match(line))
    rewritten = io.StringIO()
    csv.writer(rewritten).writerows([word.strip('",') for word in row] for row in rows)
    return rewritten.getvalue()


def _parse(content: pa.Buffer, separator: str, width: int, path: Path) -> tuple[TextArray, Column]:
    """Parse standard CSV whose rows usually have `width` cells, for `Table.from_grid`."""
    batch_size = _CELLS_PER_BATCH // width + 1
    # The parser has a fixed cost for each column, so very wide rows are all split as ragged ones.
    width = width if width <= _MAX_PARSER_WIDTH else 1
    ragged_rows: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged_rows[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    regular = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        # With threads, the parser does not know the numbers of the rows.
        pyarrow.csv.ReadOptions(
            column_names=names, block_size=_PARSER_BLOCK_BYTES, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
    )
    ragged_widths = np.zeros(len(regular) + len(ragged_rows), np.int32)
    pieces = [text_array([None]), *(chunk for column in regular.columns for chunk in column.chunks)]
    row_numbers = iter(ragged_rows)
    for cells, widths in _split_rows(iter(ragged_rows.values()), separator, batch_size):
        pieces.append(cells)
        ragged_widths[list(islice(row_numbers, len(widths)))] = widths
    grid = _cell_positions(width, ragged_widths, path)
    cells = pc.utf8_trim(pa.concat_arrays(pieces), _PADDING)
    is_filled = np.append(False, from_arrow(pc.binary_length(cells[1:])) > 0)
    grid *= is_filled[grid]
    return cells, grid


def _split_rows(
    rows: Iterator[str], separator: str, batch_size: int
) -> Iterator[tuple[TextArray, Column]]:
    """Split rows of standard CSV in batches, and yield each batch's cells and its rows' widths."""
    while batch := list(islice(rows, batch_size)):
        if any('"' in row for row in batch):
            cells = list(csv.reader(batch, delimiter=separator))
            yield text_array(list(chain.from_iterable(cells))), np.array(list(map(len, cells)))
        else:
            lists = pc.split_pattern(text_array(batch), separator)
            yield lists.flatten(), from_arrow(lists.value_lengths())


def _cell_positions(width: int, ragged_widths: Column, path: Path) -> Column:
    """Return the position of each column's and row's cell among the parsed cells.

    Position 0 is the blank that pads short rows. The regular rows' cells follow column by column,
    and then the ragged rows' cells row by row. A regular row has 0 in `ragged_widths`.
    """
    shape = max(width, int(ragged_widths.max(initial=0))), len(ragged_widths)
    check_size(shape[0] * shape[1], path)
    grid = np.zeros(shape, np.int32)
    is_regular = ragged_widths == 0
    first_ragged = 1 + width * np.count_nonzero(is_regular)
    grid[:width, is_regular] = np.arange(1, first_ragged, dtype=np.int32).reshape(width, -1)
    holds_ragged_cell = np.arange(shape[0]) < ragged_widths[:, None]
    grid.T[holds_ragged_cell] = first_ragged + np.arange(ragged_widths.sum(), dtype=np.int32)
    return grid


def _blank_comment_rows(cells: TextArray, grid: Column, keep_full_rows: bool) -> None:
    """Blank, in `grid`, the rows that start like `# note`.

    With `keep_full_rows`, such a row is kept as data if its second cell is filled.
    """
    rows = np.flatnonzero(grid[0])
    is_comment = pc.match_substring_regex(take(cells, grid[0, rows]), r"^[#%]+[\s\p{Z}]")
    rows = rows[from_arrow(is_comment)]
    grid[:, rows[~grid[1:2, rows].any(axis=0)] if keep_full_rows else rows] = 0


def _align_header_over_row_names(cells: TextArray, grid: Column) -> None:
    """Shift the header right if R's `write.table` left the column of row names out of it."""
    if min(grid.shape) <= 2:
        return
    header, row_names, last_column = grid[:, 0], grid[0, 1:], grid[-1, 1:]
    if header[-1] or not header[:-1].all() or not last_column.all():
        return
    are_distinct = len(take(cells, row_names).unique()) == len(row_names)
    if are_distinct and not any(map(is_number, take(cells, header).to_pylist())):
        grid[:, 0] = np.roll(header, 1)
