"""Separated text as a table. Text stays text here: nothing is guessed about what it means."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import TextIO

import numpy as np

from geomoe._util.errors import InputError
from geomoe.io.cells import Column, is_number
from geomoe.io.formats.opening import not_text, open_text
from geomoe.io.formats.separators import SPACES, choose_separator, is_spreadsheet_text
from geomoe.io.formats.unsupported import refuse_by_content
from geomoe.io.table import Table, check_size

MAX_LINE_CHARACTERS = 50_000_000

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 18
_LONGEST_CELL = 1 << 22
_ROWS_AT_ONCE = 500
_PADDING = " \t\u00a0"
_COMMENT = re.compile(r"\s*[#%]+(\s|$)")
_WORD = re.compile(r'"[^"]*"|\{.*\}|\([^()]*\)(?!\S)|\S+', re.ASCII)

Rows = Iterable[list[str]]


def read_text(path: Path, encoding: str | None) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with open_text(path, encoding) as stream:
        head = _first_lines(stream, path)
        if 10 * "".join(head).count("\0") > sum(map(len, head)):
            raise not_text(path, encoding)
        refuse_by_content(path, head)
        comments = [] if is_spreadsheet_text(path) else _top_comments(head)
        body = [line for line in head[len(comments) :] if line.strip()]
        sample = [line for line in body if not _COMMENT.match(line)] or body
        try:
            separator = choose_separator(sample, path)
            width = min(map(len, _split(sample[-3:], separator)), default=1)
            _check_length(stream, max(width, 1), path)
            grid = _read_grid(stream, len(comments), separator, path)
        except csv.Error as error:
            raise InputError(f"Cannot read {path}: {error}. Look for an unclosed quote.") from None
    if separator != SPACES:
        grid = _without_comments(grid, keep_full_rows=is_spreadsheet_text(path))
    if all(line.startswith('"') for line in sample):
        _align_header_over_row_names(grid)
    top = comments or takewhile(lambda line: line.startswith(("%", "#")), head)
    return Table.from_grid(
        str(path),
        grid,
        separator=None if separator == SPACES else separator,
        comments=tuple(line.strip() for line in top),
    )


def _lines(stream: TextIO, skipped: int = 0) -> Iterator[str]:
    stream.seek(0)
    first = stream.readline().removeprefix("\ufeff")
    # A gzip stream is slow to give one line at a time.
    chunks = iter(lambda: stream.read(1 << 16) + stream.readline(), "")
    lines = chain.from_iterable(io.StringIO(chunk, newline="") for chunk in chunks)
    return islice(chain([first], lines), skipped, None)


def _first_lines(stream: TextIO, path: Path) -> list[str]:
    lines: list[str] = []
    size = 0
    while line := stream.readline(MAX_LINE_CHARACTERS + 1):
        _check_line(len(line), path)
        lines.append(line if lines else line.removeprefix("\ufeff"))
        size += len(line)
        is_enough = len(lines) >= _SAMPLE_LINES and not _COMMENT.match(lines[-_SAMPLE_LINES // 2])
        if is_enough or (size > _SAMPLE_CHARACTERS and len(lines) > 5):
            break
    return lines


def _top_comments(head: list[str]) -> list[str]:
    """Above numbered nodes, a comment needs no space after its mark. ``#from to`` is a header."""
    marked = list(takewhile(lambda line: line.lstrip()[:1] in "#%", head))
    above_numbers = any(line.lstrip()[:1].isdigit() for line in head[len(marked) :][:2])

    def is_comment(line: str) -> bool:
        is_header = line.startswith("#") and not any(map(is_number, line.split()))
        return not line.strip() or bool(_COMMENT.match(line)) or (above_numbers and not is_header)

    return list(takewhile(is_comment, marked))


def _check_length(stream: TextIO, width: int, path: Path) -> None:
    """Counting lines is far quicker than splitting them."""
    stream.seek(0)
    lines = unbroken = 0
    while text := stream.read(min(1 << 22, MAX_LINE_CHARACTERS)):
        breaks = text.count("\n") or text.count("\r")
        lines += breaks
        unbroken = 0 if breaks else unbroken + len(text)
        check_size(lines * width, path)
        _check_line(unbroken, path)


def _check_line(characters: int, path: Path) -> None:
    if characters > MAX_LINE_CHARACTERS:
        raise InputError(
            f"{path} has a line of more than {MAX_LINE_CHARACTERS:,} characters, which is the "
            "limit. A table needs a line for each row."
        )


def _read_grid(stream: TextIO, skipped: int, separator: str, path: Path) -> Column:
    if separator == SPACES:
        return _grid(_words(_lines(stream, skipped)), path)
    reader = csv.reader(
        _lines(stream, skipped), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        grid = _grid(reader, path)
    except csv.Error:
        grid = None
    if grid is not None and (len(grid) == reader.line_num or separator != "\t"):
        return grid
    # Tab-separated files often quote nothing. If each line is a full row, a quote is just text.
    tabs = {line.count("\t") for line in _lines(stream, skipped) if "\t" in line or '"' in line}
    quotes_are_text = separator == "\t" and len(tabs) == 1
    if grid is not None and not quotes_are_text:
        return grid
    lines = enumerate(_lines(stream, skipped), skipped + 1)
    return _grid(_line_by_line(lines, separator, quotes_are_text, path), path)


def _split(lines: list[str], separator: str) -> Rows:
    if separator == SPACES:
        return _words(iter(lines))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _words(lines: Iterator[str]) -> Rows:
    """Quotes, and the brackets that networkx writes, keep their contents together."""
    while batch := list(islice(lines, _ROWS_AT_ONCE)):
        text = "".join(batch)
        if text.isascii() and not _holds_any(text, '"{(,#%'):
            yield from map(str.split, batch)
        else:
            kept = (line for line in batch if not _COMMENT.match(line))
            yield from ([word.strip('",') for word in _WORD.findall(line)] for line in kept)


def _line_by_line(
    lines: Iterable[tuple[int, str]], separator: str, quotes_are_text: bool, path: Path
) -> Rows:
    """For files that break CSV's rules: only quotes around a whole cell, on one line, count."""
    mark = re.escape(separator)
    cell = re.compile(rf' *"((?:[^"]|"")*)" *{mark}|([^{mark}]*){mark}')
    for number, line in lines:
        found = cell.findall(line.rstrip("\r\n") + separator)
        is_unclosed = any(bare.lstrip()[:1] == '"' and bare.count('"') % 2 for _, bare in found)
        if is_unclosed and not quotes_are_text:
            raise InputError(
                f"Cannot read {path}: line {number:,} has an unclosed quote: {line.strip()[:60]}"
            )
        yield [bare or quoted.replace('""', '"') for quoted, bare in found]


def _grid(rows: Rows, path: Path) -> Column:
    """Trimmed cells, with ``None`` for blanks and at the end of short rows."""
    cells: list[str | None] = []
    counts, remaining = array("q"), iter(rows)
    while batch := list(islice(remaining, _ROWS_AT_ONCE)):
        counts.extend(map(len, batch))
        found = list(chain.from_iterable(batch))
        is_tidy = all(found) and not _holds_any("".join(found), _PADDING)
        cells += found if is_tidy else [cell.strip(_PADDING) or None for cell in found]
    widths = np.asarray(counts)
    shape = len(widths), int(widths.max(initial=0))
    flat = np.fromiter(cells, object, len(cells))
    if flat.size == shape[0] * shape[1]:
        return flat.reshape(shape)
    check_size(int(np.count_nonzero(widths)) * shape[1], path)
    grid = np.full(shape, None)
    grid[np.arange(shape[1]) < widths[:, None]] = flat
    return grid


def _holds_any(text: str, characters: str) -> bool:
    return any(character in text for character in characters)


def _without_comments(grid: Column, keep_full_rows: bool) -> Column:
    if not grid.size or not _holds_any("".join(filter(None, grid[:, 0].tolist())), "#%"):
        return grid
    rows = [
        row
        for row, cell in enumerate(grid[:, 0].tolist())
        if cell and cell[0] in "#%" and _COMMENT.match(cell) and cell.strip("#%")
        if not (keep_full_rows and any(grid[row, 1:2]))
    ]
    return np.delete(grid, rows, axis=0) if rows else grid


def _align_header_over_row_names(grid: Column) -> None:
    """R quotes its header and its rows' names, and leaves the latter's column out of the header."""
    if min(grid.shape) > 2 and grid[0, -1] is None and all(grid[0, :-1]) and all(grid[1:, -1]):
        are_distinct = len(set(grid[1:, 0].tolist())) == len(grid) - 1
        if are_distinct and not any(map(is_number, grid[0])):
            grid[0] = np.roll(grid[0], 1)
