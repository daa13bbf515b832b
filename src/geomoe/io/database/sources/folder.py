"""Reading a folder that has a file for each table."""

import re
from pathlib import Path
from typing import Any

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.database.sources.base import Request, Source, as_path
from geomoe.io.database.sources.header import with_header
from geomoe.io.formats.opening import explain_read_errors, extension
from geomoe.io.reading import TABLE_READERS, read_table

_TEXT_EXTENSIONS = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".edgelist", ".edges", ".el")
_NOT_DATA = re.compile(
    r"\.|~\$|__|_(success|metadata|common_metadata|committed|started)|thumbs\.db$|desktop\.ini$"
    r"|read_?me|(licen[cs]e|copying|changelog|citation)(\.txt)?$|.*\.(md|rst)$",
    re.IGNORECASE,
)
_PART_NAME = re.compile(r"part[-._]?\d+([-._].*)?")


def is_folder(data: Any) -> bool:
    """Return whether a source is the path of a folder."""
    return (path := as_path(data)) is not None and path.is_dir()


def has_several_tables(folder: Path) -> bool:
    """Return whether a folder has several table files, and is not in the TU format for graphs."""
    files = list(filter(_is_table_file, _entries(folder)))
    return len(files) > 1 and not any(f.name.endswith("_graph_indicator.txt") for f in files)


def table_files(folder: Path) -> dict[str, list[Path]]:
    """Return the files of a folder's tables, by the tables' names."""
    files: dict[str, list[Path]] = {}
    for path in filter(_is_table_file, _entries(folder)):
        files.setdefault(_table_name(path), []).append(path)
    return files


def read_folder(data: Any, request: Request) -> Source:
    """Read each table file of a folder, under the file's name without its extension."""
    folder = Path(data).expanduser()
    entries, title = _entries(folder), folder.resolve().name
    files = table_files(folder)
    if len(parts := list(filter(_PART_NAME.fullmatch, files))) > 1:
        raise InputError(
            f"{folder} holds parts of one table, such as {examples(parts, 2)}. Join them in a file."
        )
    skipped = [path.name for path in entries if not _is_table_file(path)]
    if skipped and request.tables is None:
        log.warning("%s: left out %s, as only table files are read.", folder, examples(skipped))
    source = Source(title)
    for name, stored_name in request.choose(sorted(files), str(folder)).items():
        if len(paths := files[stored_name]) > 1:
            raise InputError(
                f"{folder} has several files for the table {name!r}: "
                f"{examples(path.name for path in paths)}. Keep one of them."
            )
        source.tables[name] = with_header(read_table(paths[0], request.encoding))
    return source


def _entries(folder: Path) -> list[Path]:
    with explain_read_errors("a folder of tables", folder):
        return sorted(path for path in folder.iterdir() if not _NOT_DATA.match(path.name))


def _is_table_file(path: Path) -> bool:
    return extension(path) in (*TABLE_READERS, *_TEXT_EXTENSIONS) and not path.is_dir()


def _table_name(path: Path) -> str:
    name = (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem
    return name.removesuffix(".snappy")
