"""Inferring which character separates the cells of a text file."""

import csv
import re
from collections import Counter
from pathlib import Path

from geomoe._util.errors import InputError
from geomoe.io.cells import is_number
from geomoe.io.formats.opening import extension

SPACES = " "  # As a separator, it stands for any run of spaces and tabs.

_EDGE_LIST_EXTENSIONS = {".edgelist", ".edges", ".el", ".ncol"}
_QUOTED_CELL = re.compile(r'(?<![^,;|\t]) *"(?:[^"]|"")*+" *(?![^,;|\t\r\n])')
_QUOTED_OR_BRACKETED = re.compile(r'"[^"]*"|\{.*\}|\([^()]*\)')


def is_spreadsheet_text(path: Path) -> bool:
    """Return whether a file is named as CSV or TSV, in which spaces never separate cells."""
    return extension(path) in (".csv", ".tsv")


def choose_separator(lines: list[str], path: Path) -> str:
    """Return a file's separator, given its first lines that are neither empty nor comments.

    Raises:
        InputError: If commas and spaces fit equally well, and the extension does not decide.
    """
    if extension(path) == ".tsv" and _share_split(lines, "\t") >= 0.5:
        return "\t"
    if is_spreadsheet_text(path):
        return _likeliest_separator([_QUOTED_CELL.sub("x", line) for line in lines])
    lines = [_QUOTED_OR_BRACKETED.sub("x", line.strip()) for line in lines]
    separator = _likeliest_separator(lines)
    if separator == "\t" or _share_split(lines, separator) <= 0.5:
        return _tabs_or_spaces(lines, path)
    if not any(SPACES in line for line in lines):
        return separator
    lines = [line for line in lines if separator in line]
    is_edge_list = extension(path) in _EDGE_LIST_EXTENSIONS
    if (is_edge_list or separator == "|") and all(_is_in_both_ids(ln, separator) for ln in lines):
        return SPACES
    if not all(SPACES in line.partition(separator)[0].strip() for line in lines):
        return separator
    if separator == "," and not is_edge_list:
        raise InputError(
            f"{path} could be separated by commas or by spaces. Give it the extension .csv or "
            ".edgelist."
        )
    return SPACES if is_edge_list else separator


def row_widths(lines: list[str], separator: str) -> list[int]:
    """Return the number of cells that a separator gives each row."""
    return [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def _share_split(lines: list[str], separator: str) -> float:
    """Return the share of the rows that a separator splits into two or more cells."""
    widths = row_widths(lines, separator)
    return sum(width > 1 for width in widths) / max(len(widths), 1)


def _likeliest_separator(lines: list[str]) -> str:
    """Return the separator that splits the most rows.

    In a tie a vertical bar loses, as it is often part of an id, and a tab wins, as it never is.
    """
    text = "".join(lines)
    candidates = [separator for separator in ";,\t|" if separator in text]

    def score(separator: str) -> tuple[float, ...]:
        widths = row_widths(lines, separator)
        share_split = sum(width > 1 for width in widths) / len(widths)
        share_of_usual_width = max(Counter(widths).values()) / len(widths)
        # In a sentence, a space follows a comma or a semicolon.
        num_unspaced = text.count(separator) - text.count(separator + SPACES)
        # The comma is part of the names in "Lee, Ann|Ray, Bob".
        is_in_names = not num_unspaced and "|" not in lines[-1].partition(separator)[0]
        is_unlike_id_text = separator != "|" and not is_in_names
        return share_split, is_unlike_id_text, separator == "\t", share_of_usual_width, num_unspaced

    return candidates[0] if len(candidates) == 1 else max(candidates, key=score, default=",")


def _is_in_both_ids(line: str, separator: str) -> bool:
    """Return whether a character lies inside the first two words, as in `sp|P0|A sp|P1|B`."""
    return sum(separator in word.strip(separator) for word in line.split()[:2]) == 2


def _tabs_or_spaces(lines: list[str], path: Path) -> str:
    """Choose tabs, which keep names with spaces whole, unless spaces separate cells as well."""
    if _share_split(lines, "\t") <= 0.5:
        return SPACES
    is_edge_list = extension(path) in _EDGE_LIST_EXTENSIONS
    if not any(SPACES in cell.strip() for line in lines for cell in line.split("\t")):
        return SPACES if is_edge_list else "\t"
    rows = [line.split() for line in lines]
    is_weighted_list = all(len(row) == 3 and is_number(row[2]) for row in rows)
    is_all_numbers = all(is_number(word) for row in rows for word in row)
    return SPACES if is_all_numbers or (is_weighted_list and is_edge_list) else "\t"
