"""Checking that a text file's quotes follow the rules of CSV, and rewriting it if they do not.

PyArrow's parser never rejects a quote. It would read `"Weird Al" Y` as `Weird Al Y`, and would let
an unclosed quote swallow the rows below it. So it is only given text that has passed through here.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geomoe._util.errors import InputError

_LINE_END = re.compile(rb"\r\n?|\n")


def with_standard_quotes(
    content: pa.Buffer, separator: str, skipped_lines: int, path: Path
) -> pa.Buffer:
    """Return UTF-8 text as standard CSV with the same separator.

    Args:
        content: The text, which ends with a line break.
        separator: The character between cells.
        skipped_lines: The number of the file's lines that come before `content`, for messages.
        path: The file, for messages.

    Raises:
        InputError: If a quote is never closed.
    """
    if not _matches(content, '"') or _is_standard(content, separator, allow_line_breaks=False):
        return content
    # Tab-separated files often quote nothing. If each line is a full row, a quote is just text.
    quotes_are_text = separator == "\t" and _has_one_width(_lines(content))
    if not quotes_are_text:
        if _is_standard(content, separator, allow_line_breaks=True):
            return content
        with suppress(csv.Error):  # This reader also takes spaces before an opening quote.
            reader = csv.reader(
                _lines(content), delimiter=separator, skipinitialspace=True, strict=True
            )
            return _write_csv(reader, separator)
    lines = enumerate(_lines(content), skipped_lines + 1)
    return _write_csv(_split_each_line(lines, separator, quotes_are_text, path), separator)


def split_at_rows(content: pa.Buffer, separator: str, size: int) -> Iterator[pa.Buffer]:
    """Split standard CSV into parts of at least `size` bytes that hold whole rows, and the rest."""
    start, length = 0, size
    while start < content.size:
        line_end = _LINE_END.search(memoryview(content), start + length)
        part = content[start : line_end.end() if line_end else content.size]
        is_last = start + part.size == content.size
        if is_last or not _matches(part, '"') or _is_standard(part, separator, True):
            yield part
            start, length = start + part.size, size
        else:  # That line break is inside a cell.
            length = part.size + part.size // 8


def _is_standard(content: pa.Buffer, separator: str, allow_line_breaks: bool) -> bool:
    """Return whether every cell that starts with a quote is wholly and properly quoted."""
    quoted_character = '[^"]' if allow_line_breaks else r'[^"\r\n]'
    cell_end = rf"{separator}\r\n"
    cell = rf'"(?:{quoted_character}|"")*"| *(?:[^ "{cell_end}][^{cell_end}]*)?'
    return _matches(content, rf"\A(?:(?:{cell})[{cell_end}])*\z")


def _matches(content: pa.Buffer, pattern: str) -> bool:
    """Search the text with Arrow's RE2, which takes linear time and makes no copy."""
    offsets = pa.py_buffer(np.array([0, content.size], np.int64))
    whole_text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, content])
    return bool(pc.match_substring_regex(whole_text, pattern)[0].as_py())


def _lines(content: pa.Buffer) -> Iterable[str]:
    return io.TextIOWrapper(pa.BufferReader(content), "utf-8", newline="")


def _has_one_width(lines: Iterable[str]) -> bool:
    return len({line.count("\t") for line in lines if "\t" in line or '"' in line}) == 1


def _split_each_line(
    lines: Iterable[tuple[int, str]], separator: str, quotes_are_text: bool, path: Path
) -> Iterator[list[str]]:
    """Split numbered lines into cells. Only quotes around a whole cell, on one line, count."""
    escaped = re.escape(separator)
    cell_pattern = re.compile(rf' *"((?:[^"]|"")*)" *{escaped}|([^{escaped}]*){escaped}')
    for number, line in lines:
        cells = cell_pattern.findall(line.rstrip("\r\n") + separator)
        is_unclosed = any(bare.lstrip()[:1] == '"' and bare.count('"') % 2 for _, bare in cells)
        if is_unclosed and not quotes_are_text:
            raise InputError(
                f"Cannot read {path}: line {number:,} has an unclosed quote: {line.strip()[:60]}"
            )
        yield [bare or quoted.replace('""', '"') for quoted, bare in cells]


def _write_csv(rows: Iterable[list[str]], separator: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    stream = io.TextIOWrapper(sink, "utf-8", newline="")
    csv.writer(stream, delimiter=separator).writerows(rows)
    stream.detach()
    return sink.getvalue()
