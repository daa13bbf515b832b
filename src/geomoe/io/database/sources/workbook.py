"""Reading a workbook that has a sheet for each table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.cells import normalise_name
from geomoe.io.database import names
from geomoe.io.database.sources.base import Request, Source, as_path
from geomoe.io.database.sources.header import header_position, with_header
from geomoe.io.formats.opening import explain_read_errors, extension
from geomoe.io.formats.workbook import read_sheet
from geomoe.io.reading import TABLE_READERS, read_table
from geomoe.io.table import MAX_TITLE_ROWS

_EDGE_SHEETS = {"edges", "links", "edgelist", "relationships"}
_NODE_SHEETS = {"nodes", "vertices", "nodelist"}
_PROSE_SHEETS = ("readme", "about", "notes", "info", "instructions", "license", "licence")


def is_workbook(data: Any) -> bool:
    """Return whether a source is the path of a workbook."""
    path = as_path(data)
    return path is not None and TABLE_READERS.get(extension(path)) is read_sheet


def has_linked_sheets(path: Path) -> bool:
    """Return whether a workbook is a database, and not a graph with notes or further edge lists.

    A database has several different tables, and a header that suggests a key between them.
    """
    try:
        sheets = {normalise_name(name) for name in _visible_sheets(path)}
        if len(sheets) < 2 or (sheets & _EDGE_SHEETS and sheets & _NODE_SHEETS):
            return False
        headers = {name: row for name, row in _headers(path).items() if _is_table(name, row)}
    except InputError:
        return False  # The reader of single tables reports the fault.
    if len(set(map(tuple, headers.values()))) < 2:
        return False
    for sheet, header in headers.items():
        others = [other for other in headers if other != sheet]
        if any(names.named_tables(column, others) for column in header):
            return True
        is_edge_list = normalise_name(sheet) in _EDGE_SHEETS or names.endpoint_columns(header)
        is_shared = any(header[0] in headers[other] for other in others)
        if not is_edge_list and (is_shared or any(map(names.has_id_word, header))):
            return True
    return False


def read_workbook(data: Any, request: Request) -> Source:
    """Read each visible sheet that holds a table, under the sheet's name."""
    path = Path(data).expanduser()
    headers, source = _headers(path), Source(path.name)
    sheets = list(headers)
    if request.tables is None:
        sheets = [sheet for sheet in headers if _is_table(sheet, headers[sheet])]
        if skipped := [sheet for sheet in headers if sheet not in sheets]:
            log.warning("%s: left out %s, as notes and not tables.", path, examples(skipped))
    for name, sheet in request.choose(sheets, str(path)).items():
        plain_name = normalise_name(sheet)
        if len(alike := [other for other in headers if normalise_name(other) == plain_name]) > 1:
            raise InputError(f"{path}: the sheets {examples(alike)} need more distinct names.")
        table = read_table(path, table_names=[plain_name])
        source.tables[name] = with_header(replace(table, origin=f"{path}, sheet {sheet!r}"))
    return source


def _visible_sheets(path: Path) -> list[str]:
    with explain_read_errors("a workbook", path), CalamineWorkbook.from_path(path) as book:
        return [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]


def _headers(path: Path) -> dict[str, list[str]]:
    """Return the column names of each visible sheet that is not empty."""
    headers = {}
    with explain_read_errors("a workbook", path), CalamineWorkbook.from_path(path) as book:
        for name in _visible_sheets(path):
            rows = book.get_sheet_by_name(name).to_python(nrows=MAX_TITLE_ROWS)
            if any(cell != "" for row in rows for cell in row):
                headers[name] = [str(c).strip() for c in rows[header_position(rows)] if c != ""]
    return headers


def _is_table(sheet: str, header: list[str]) -> bool:
    """Return whether a sheet holds a table. One column is prose, unless it is named like a key."""
    if any(names.has_id_word(c) and len(c.split()) < 4 for c in header):
        return True
    if normalise_name(sheet) in _PROSE_SHEETS:
        return False
    is_key = normalise_name(header[0]) in ("name", "code") or names.is_bare_name(header[0], sheet)
    return len(header) > 1 or is_key
