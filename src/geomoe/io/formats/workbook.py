"""One sheet of a workbook, as the text that it would be saved as."""

from collections.abc import Container
from pathlib import Path

import numpy as np
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from geomoe._util.console import log
from geomoe._util.errors import examples
from geomoe.io.cells import as_text, plain
from geomoe.io.formats.formulas import refuse_uncalculated_formulas
from geomoe.io.formats.opening import read_as
from geomoe.io.table import Table, check_size


def read_sheet(path: Path, usual_names: Container[str]) -> Table:
    """The sheet with one of the usual names, or else the first that shows and holds anything."""
    with read_as("a workbook", path), CalamineWorkbook.from_path(path) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names.sort(key=lambda name: plain(name) not in usual_names)
        for name in names:
            refuse_uncalculated_formulas(path, name)
            if (sheet := book.get_sheet_by_name(name)).height:
                break
        else:
            return Table(str(path), [])
        check_size(sheet.height * sheet.width, path)
        cells = np.array(sheet.to_python(skip_empty_area=False), object)
    if len(names) > 1 and plain(sheet.name) not in usual_names:
        log.warning(
            "%s: read the sheet %r of %s. To choose, name the sheets edges and nodes.",
            path,
            sheet.name,
            examples(names),
        )
    # Written out in full, a rounded number would pass for an exact id.
    flat = np.fromiter(
        (repr(c) if isinstance(c, float) and abs(c) >= 2**53 else c for c in cells.flat), object
    )
    texts = np.array([text.strip() or None for text in as_text(flat)], object)
    return Table.from_grid(str(path), texts.reshape(cells.shape))
