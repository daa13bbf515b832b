"""Formulas in an Excel workbook that no spreadsheet program has calculated yet."""

import re
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

from geomoe._util.errors import InputError

_FORMULA_TAG = re.compile(rb"[<:]f[ />]")


def refuse_uncalculated_formulas(path: Path, sheet_name: str) -> None:
    """Refuses a sheet whose formulas have no stored values, which would be read as blank or as 0.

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
    missing = [cell for cell, value in values.items() if value in placeholders]
    if missing:
        raise InputError(
            f"{path}: the formula in cell {missing[0]} of the sheet {sheet_name!r} has no stored "
            "value. Open the workbook in a spreadsheet program, recalculate it and save it, or "
            "write values in place of formulas."
        )


def _sheet_member(archive: ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    """Returns the name of the sheet's XML file within the archive."""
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
    """Returns the stored value of each cell that holds a formula. Empty text is a value too."""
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
