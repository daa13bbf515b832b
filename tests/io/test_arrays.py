"""Cells come back from their storage as the Python values that went in."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from geomoe.io.arrays import blank, compact, text_array, to_numpy
from geomoe.io.dates import DateReadings, utc_seconds
from geomoe.io.numbers import parse_plain_numbers
from geomoe.io.reading import read_table


@pytest.mark.parametrize(
    ("cells", "is_arrow"),
    [
        (["a", None, "Zoë", ""], True),
        (["a", None] * 1000, True),
        ([2**60 + 1, None, -1], True),
        ([0.1, None, -0.0], True),
        ([2**70, 1], False),
        ([1, 1.5], False),
        ([1, "1"], False),
        ([True, None], False),
        (["half an emoji \ud83d"], False),
    ],
)
def test_compact_storage_changes_no_cell(cells, is_arrow):
    array = compact(np.array(cells, object))
    assert isinstance(array, pa.Array) == is_arrow
    assert list(map(repr, to_numpy(array))) == list(map(repr, cells))
    assert blank(array[1:]).tolist() == [cell is None for cell in cells[1:]]


@pytest.mark.parametrize("through_parquet", [False, True])
@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pd.Series(["a", " ", None], dtype=object), ["a", None, None]),
        (pd.Series(["a", "", None], dtype="string"), ["a", None, None]),
        (pd.Series(["a", "", None], dtype="string[pyarrow]"), ["a", None, None]),
        (pd.Series(["a", "b", None], dtype="category"), ["a", "b", None]),
        (pd.Series([2**60 + 1, 0, None], dtype="Int64"), [2**60 + 1, 0, None]),
        (pd.Series([0.5, 0, np.nan]), [0.5, 0, None]),
        (pd.to_datetime(pd.Series(["2024-03-01", None, None])), [datetime(2024, 3, 1), None, None]),
    ],
)
def test_typed_columns_with_blanks_are_held_by_arrow(tmp_path, series, expected, through_parquet):
    source = pd.DataFrame({"x": series})
    if through_parquet:
        source.to_parquet(source := tmp_path / "table.parquet")
    table = read_table(source)
    assert isinstance(table.arrays[0], pa.Array)
    assert table.column(0).tolist() == expected
    assert table.rows(np.array([-1, 0])).column(0).tolist() == [None, expected[0]]


@pytest.mark.parametrize("dtype", ["Sparse[float]", "float16", "longdouble"])
def test_a_type_that_arrow_lacks_is_still_read(dtype):
    frame = pd.DataFrame({"x": pd.Series([0.5, np.nan]).astype(dtype)})
    assert read_table(frame).column(0).tolist() == [0.5, None]


@pytest.mark.parametrize(
    "cells", [["", "12"], ["007", "1"], ["1", "nan"], ["1 2"], ["1"] * 2000 + ["1-2"], [None]]
)
def test_what_is_not_plainly_numbers(cells):
    assert parse_plain_numbers(text_array(cells), ",") is None


def test_a_slice_of_plain_numbers_ignores_the_cells_around_it():
    numbers = parse_plain_numbers(text_array(["size", "+1.5", None, " 2e3", "Total"])[1:-1], ",")
    np.testing.assert_array_equal(numbers.values, [1.5, np.nan, 2000])


@pytest.mark.parametrize("zone", ["Z", "+05:30", "-0800", "+01"])
def test_iso_dates_agree_with_the_standard_library(zone):
    texts = [f"1969-12-31T23:59:59.25{zone}", f"9999-12-30 01:02{zone}"]
    dates = DateReadings.from_cells(text_array(texts)).dates(None)
    expected = list(map(datetime.fromisoformat, texts))
    assert utc_seconds(dates).tolist() == [stamp.timestamp() for stamp in expected]
    assert dates["clock"].tolist() == [stamp.replace(tzinfo=None) for stamp in expected]
