"""Reading a table from a file or a data frame, and a feature matrix from a file or an array.

To add a table format, write a function from `TableFile` to `Table` in a module of `formats`, and
add a line to `TABLE_READERS`.
"""

import os
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from geomoe._util.errors import InputError
from geomoe.graph import is_instance
from geomoe.io.formats.frame import read_frame
from geomoe.io.formats.graphs import GRAPH_FORMATS
from geomoe.io.formats.opening import TableFile, existing_file, explain_read_errors, extension
from geomoe.io.formats.parquet import read_parquet
from geomoe.io.formats.records import read_json_table
from geomoe.io.formats.text import read_text
from geomoe.io.formats.unsupported import refuse_unsupported_extension
from geomoe.io.formats.workbook import read_sheet
from geomoe.io.table import Table

# The reader of each extension. A file with any other extension is read as separated text.
TABLE_READERS: dict[str, Callable[[TableFile], Table]] = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json_table),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_sheet),
}


def is_table(source: object) -> bool:
    """Return whether a source is a path or a data frame. The path may hold a graph file."""
    return isinstance(source, str | os.PathLike) or is_instance(source, "pandas", "DataFrame")


def read_table(
    source: Any,
    encoding: str | None = None,
    table_names: Container[str] = (),
    keeps_blank_cells: bool = False,
) -> Table:
    """Read a file or a data frame as a table.

    Args:
        source: A path or a pandas data frame.
        encoding: The encoding of a text file, if it is not UTF-8.
        table_names: The names to prefer in a file that holds several tables, such as a workbook.
        keeps_blank_cells: Whether a blank cell in a file of one column keeps its row.

    Raises:
        InputError: If the source is not a table, or cannot be read.
    """
    if is_instance(source, "pandas", "DataFrame"):
        return read_frame(source)
    if not is_table(source):
        raise InputError(f"Expected a file or a data frame, not a {type(source).__name__}.")
    path = existing_file(source)
    suffix = extension(path)
    if suffix in GRAPH_FORMATS:
        raise InputError(f"{path} is {GRAPH_FORMATS[suffix]}, not a table. Save its rows as CSV.")
    if suffix not in TABLE_READERS:
        refuse_unsupported_extension(path)
    file = TableFile(path, encoding, table_names, keeps_blank_cells)
    return TABLE_READERS.get(suffix, read_text)(file)


def read_matrix(source: Any, num_rows: int) -> Any:
    """Return a feature matrix as a dense array or a CSR array. No pickle is ever loaded.

    Args:
        source: An array, a sparse matrix, a `.npy` file, which is memory-mapped, or a `.npz`
            file from `scipy.sparse.save_npz`.
        num_rows: The number of rows that the matrix must have.
    """
    from scipy import sparse  # Reading only a graph should not wait for SciPy to load.

    origin = "`features=`"
    if isinstance(source, str | os.PathLike):
        path = existing_file(source)
        origin = str(path)
        if path.suffix.lower() == ".npz":
            with explain_read_errors("a matrix from scipy.sparse.save_npz", path):
                source = sparse.load_npz(path)
                if hasattr(source, "check_format"):
                    source.check_format()
        else:
            with explain_read_errors("a whole .npy file of numbers", path):
                source = np.lib.format.open_memmap(path, "r")
    matrix = source if sparse.issparse(source) else np.asanyarray(source)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub" or not matrix.dtype.isnative:
        raise InputError(
            f"{origin} must be a matrix of numbers, not {matrix.dtype} {matrix.shape}."
        )
    if matrix.shape[0] != num_rows:
        raise InputError(
            f"{origin} has {matrix.shape[0]:,} rows, and the node table has {num_rows:,}."
        )
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
