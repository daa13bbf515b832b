"""Which character separates the cells of a text file."""

import csv
import re
from collections import Counter
from pathlib import Path

from geomoe._util.errors import InputError
from geomoe.io.cells import is_number
from geomoe.io.formats.opening import extension

SPACES = " "

_SPACED = {".edgelist", ".edges", ".el", ".ncol"}
_QUOTED_CELL = re.compile(r'(?<![^,;|\t]) *"(?:[^"]|"")*+" *(?![^,;|\t\r\n])')
_GROUP = re.compile(r'"[^"]*"|\{.*\}|\([^()]*\)')


def is_spreadsheet_text(path: Path) -> bool:
    return extension(path) in (".csv", ".tsv")


def choose_separator(lines: list[str], path: Path) -> str:
    """From the first lines that are neither blank nor comments."""
    if extension(path) == ".tsv" and _share_split(lines, "\t") >= 0.5:
        return "\t"
    if is_spreadsheet_text(path):
        return _likeliest([_QUOTED_CELL.sub("x", line) for line in lines])
    lines = [_GROUP.sub("x", line.strip()) for line in lines]
    separator = _likeliest(lines)
    share = _share_split(lines, separator)
    if share <= 0.5 or not any(SPACES in line for line in lines):
        return separator if share > 0.5 and separator != "\t" else _tabs_or_spaces(lines, path)
    if separator == "\t":
        return _tabs_or_spaces(lines, path)
    lines = [line for line in lines if separator in line]
    is_spaced = extension(path) in _SPACED
    if (is_spaced or separator == "|") and all(_inside_ends(line, separator) for line in lines):
        return SPACES
    if not all(SPACES in line.partition(separator)[0].strip() for line in lines):
        return separator
    if separator == "," and not is_spaced:
        raise InputError(
            f"{path} could be separated by commas or by spaces. Give it the extension .csv or "
            ".edgelist."
        )
    return SPACES if is_spaced else separator


def _widths(lines: list[str], separator: str) -> list[int]:
    return [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def _share_split(lines: list[str], separator: str) -> float:
    widths = _widths(lines, separator)
    return sum(width > 1 for width in widths) / max(len(widths), 1)


def _likeliest(lines: list[str]) -> str:
    """The one that splits most rows. In a tie, bars are part of the ids, and tabs never are."""
    text = "".join(lines)

    def merit(separator: str) -> tuple[float, ...]:
        widths = _widths(lines, separator)
        share = sum(width > 1 for width in widths) / len(widths)
        evenness = max(Counter(widths).values()) / len(widths)
        unlike_prose = text.count(separator) - text.count(separator + SPACES)
        # As in "Lee, Ann|Ray, Bob".
        is_in_names = not unlike_prose and "|" not in lines[-1].partition(separator)[0]
        return (
            share,
            separator != "|" and not is_in_names,
            separator == "\t",
            evenness,
            unlike_prose,
        )

    return max((s for s in ";,\t|" if s in text), key=merit, default=",")


def _inside_ends(line: str, separator: str) -> bool:
    """As in ``sp|P0|A sp|P1|B``."""
    return sum(separator in word.strip(separator) for word in line.split()[:2]) == 2


def _tabs_or_spaces(lines: list[str], path: Path) -> str:
    """Tabs keep names with spaces whole, but some lists of edges use both between cells."""
    if _share_split(lines, "\t") <= 0.5:
        return SPACES
    if not any(SPACES in cell.strip() for line in lines for cell in line.split("\t")):
        return SPACES if extension(path) in _SPACED else "\t"
    rows = [line.split() for line in lines]
    is_weighted_list = all(len(row) == 3 and is_number(row[2]) for row in rows)
    is_numbers = all(is_number(word) for row in rows for word in row)
    return SPACES if is_numbers or (is_weighted_list and extension(path) in _SPACED) else "\t"
