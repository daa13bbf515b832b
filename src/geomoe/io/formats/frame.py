"""Reading a pandas data frame as a table."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from geomoe.io.arrays import TEXT, Array, compact, with_null_blanks
from geomoe.io.cells import as_column
from geomoe.io.table import Table

FRAME_ORIGIN = "The data frame"


def read_frame(frame: Any) -> Table:
    """Return a frame's columns as a table. Each named level of its index is a column too."""
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = [(str(name), series) for name, series in frame.items()]
    categorical = frozenset(
        name
        for name, series in columns
        if series.dtype.name.startswith(("category", "dictionary<"))  # The second is Arrow's name.
    )
    arrays = [_series_to_array(series) for _, series in columns]
    return Table(FRAME_ORIGIN, arrays, [name for name, _ in columns], categorical=categorical)


def _series_to_array(series: Any) -> Array:
    kind = series.dtype.kind
    if kind in "biuf" and not series.array.isna().any():
        return series.to_numpy()
    holds_text = series.dtype.name.startswith(("str", "large_string"))
    if holds_text or kind in "iufM":
        # Arrow lacks some of pandas' types, such as sparse columns and unnamed time zones.
        with suppress(pa.ArrowException, TypeError, ValueError):
            array = pa.array(series)
            array = array.cast(TEXT) if holds_text else array
            is_chunked = isinstance(array, pa.ChunkedArray)
            return with_null_blanks(array.combine_chunks() if is_chunked else array)
    return compact(as_column(series.astype(object).to_numpy(object, na_value=None)))
