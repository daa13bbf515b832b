"""Reading one sheet of a workbook, as the text that it would be saved as in a CSV file."""

import re
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.arrays import text_array
from geomoe.io.cells import as_text, normalise_name
from geomoe.io.formats.opening import TableFile, explain_read_errors
from geomoe.io.table import Table, check_size

_FORMULA_TAG = re.compile(rb"[<:]f[ />]")


def read_sheet(file: TableFile) -> Table:
    """Read the sheet with a preferred name, or else the first visible one that is not empty."""
    path = file.path
    with explain_read_errors("a workbook", path), CalamineWorkbook.from_path(path) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names.sort(key=lambda name: normalise_name(name) not in file.table_names)
        for name in names:
            _refuse_uncalculated_formulas(path, name)
            if (sheet := book.get_sheet_by_name(name)).height:
                break
        else:
            return Table(str(path), [])
        check_size(sheet.height * sheet.width, path)
        cells = np.array(sheet.to_python(skip_empty_area=False), object)
    if len(names) > 1 and normalise_name(sheet.name) not in file.table_names:
        log.warning(
            "%s: read the sheet %r of %s. To choose, name the sheets edges and nodes.",
            path,
            sheet.name,
            examples(names),
        )
    # Written out in full, a number that a float has rounded would pass for an exact id.
    values = (repr(c) if isinstance(c, float) and abs(c) >= 2**53 else c for c in cells.flat)
    texts = [text.strip() for text in as_text(np.fromiter(values, object))]
    positions = np.arange(1, len(texts) + 1) * np.fromiter(map(bool, texts), bool)
    grid = positions.reshape(cells.shape).T
    return Table.from_grid(str(path), text_array([None, *texts]), grid, file.keeps_blank_cells)


def _refuse_uncalculated_formulas(path: Path, sheet_name: str) -> None:
    """Refuse a sheet whose formulas have no stored values, which would be read as blank or as 0.

    openpyxl stores no value. XlsxWriter stores 0, and asks for a calculation when the file opens.
    """
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    with ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        member = _sheet_member(archive, workbook, sheet_name)
        with archive.open(member) as stream:  # Searching is far quicker than parsing.
            if not _has_formulas(stream):
                return
        with archive.open(member) as stream:
            values = _formula_values(stream)
    awaits_calculation = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    placeholders = (None, "0") if awaits_calculation else (None,)
    if uncalculated := [cell for cell, value in values.items() if value in placeholders]:
        raise InputError(
            f"{path}: the formula in cell {uncalculated[0]} of the sheet {sheet_name!r} has no "
            "stored value. Open the workbook in a spreadsheet program, recalculate it and save "
            "it, or write values in place of formulas."
        )


def _sheet_member(archive: ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    """Return the name of the sheet's XML file within the archive."""
    sheet = next(s for s in workbook.iterfind(".//{*}sheet") if s.get("name") == sheet_name)
    link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return str(PurePosixPath("/xl", target)).lstrip("/")


def _has_formulas(stream: IO[bytes]) -> bool:
    tail = b""
    while chunk := stream.read(1 << 20):
        if _FORMULA_TAG.search(tail + chunk):
            return True
        tail = chunk[-2:]
    return False


def _formula_values(stream: IO[bytes]) -> dict[str, str | None]:
    """Return the stored value of each cell that holds a formula. Empty text is a value too."""
    values: dict[str, str | None] = {}
    for _, element in ElementTree.iterparse(stream):
        tag = element.tag.rpartition("}")[2]
        if tag == "c" and element.find("{*}f") is not None:
            value = element.findtext("{*}v")
            is_text = element.get("t") == "inlineStr" or (element.get("t") == "str" and value == "")
            values[element.get("r", "?")] = "" if is_text else value or None
        elif tag == "row":
            element.clear()
    return values
