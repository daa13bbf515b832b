"""The text reader, against Python's `csv` and on files that PyArrow alone would misread."""

import csv
import pickle

import numpy as np
import pytest

from geomoe._util.errors import InputError
from geomoe.io import reading
from geomoe.io.formats import text
from geomoe.io.reading import read_table
from geomoe.io.table import Table

CELLS = ["a", "007", "NA", "1.50", "b c", 'say "hi"', "x,y", "two\nlines", "Zoë", ""]


def read(tmp_path, content, name="table.csv"):
    (path := tmp_path / name).write_bytes(content.encode())
    table = read_table(path)
    return table.head(len(table)).tolist()


@pytest.mark.parametrize("max_parser_width", [1000, 2], ids=["narrow", "wide"])
@pytest.mark.parametrize("cells", [CELLS, CELLS[:5]], ids=["quoted", "bare"])
def test_ragged_rows_keep_their_places(tmp_path, monkeypatch, cells, max_parser_width):
    monkeypatch.setattr(text, "_PARSER_BLOCK_BYTES", 256)
    monkeypatch.setattr(text, "_CHUNK_CHARACTERS", 100)
    monkeypatch.setattr(text, "_CELLS_PER_BATCH", 50)
    monkeypatch.setattr(text, "_MAX_PARSER_WIDTH", max_parser_width)
    rng = np.random.default_rng(0)
    widths = rng.choice([0, 1, 2, 3, 3, 3, 3, 5], 600)
    rows = [[f"r{n}", *rng.choice(cells, 4)][:width] for n, width in enumerate(widths)]
    with (path := tmp_path / "table.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    expected = [[cell or None for cell in row] + [None] * (5 - len(row)) for row in rows if row]
    assert read_table(path).head(600).tolist() == expected


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ('"Weird Al" Y,b', ['"Weird Al" Y', "b"]),
        ('a, "b, c"', ["a", "b, c"]),
        ('a, "b\nc"', ["a", "b\nc"]),
        ('"a" , "b" ', ["a", "b"]),
        ('5" disk,7" disk', ['5" disk', '7" disk']),
    ],
)
def test_irregular_quotes(tmp_path, line, cells):
    assert read(tmp_path, f"x,y\n{line}\nz,w") == [["x", "y"], cells, ["z", "w"]]


def test_an_unclosed_quote_far_down_is_named_by_its_line(tmp_path):
    with pytest.raises(InputError, match="line 5,002 has an unclosed quote"):
        read(tmp_path, "# comment\n" + "a,b\n" * 5000 + 'c,"d\n' + "a,b\n" * 10, "table.txt")


def test_cells_are_held_compactly_and_pickled_once(tmp_path):
    numbers = np.random.default_rng(0).integers(10**5, 10**6, (500, 100))
    np.savetxt(path := tmp_path / "table.csv", numbers, "%d", ",")
    table = read_table(path)
    assert sum(array.get_total_buffer_size() for array in table.arrays) < 16 * numbers.size
    saved = pickle.dumps(table)
    assert len(saved) < 16 * numbers.size
    np.testing.assert_array_equal(pickle.loads(saved).head(500).astype(int), numbers)


def test_a_format_is_added_by_one_entry_in_the_registry(tmp_path, monkeypatch):
    def read_lengths(file):
        return Table(str(file.path), [np.array([len(file.path.read_text())])], ["length"])

    monkeypatch.setitem(reading.TABLE_READERS, ".lengths", read_lengths)
    assert read(tmp_path, "a,b", "table.lengths") == [[3]]
