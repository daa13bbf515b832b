"""Keeps `--out` from replacing a file that is not an earlier result of the same command.

A table is recognised as a result by its header, and a graph file by an attribute that it declares.
"""

import csv
import re
from pathlib import Path
from typing import Annotated

import typer

from geomoe._util.errors import InputError
from geomoe.io.formats.graph_writing import GRAPH_OUTPUTS
from geomoe.io.formats.opening import open_text
from geomoe.io.writing import TABLE_OUTPUTS

OverwriteFileOption = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace --out even if it is not a result of this command."),
]

_ROUTING_COLUMNS = r"curvature(,weight_\w+)*"
_COORDINATE_COLUMN = r"(euclidean|hyperbolic|spherical|manhattan|maximum)_\d+"
# These patterns match the headers that each command writes, with the names joined by commas. A
# final ",.*" matches columns that were copied from the user's data.
_HEADERS = {
    "curvature": [
        r"(time,|graph,)?id,curvature",
        r"(time,|graph,)?source,target,curvature(,.*)?",
        r"(time,|graph,)?nodes,edges,mean_curvature,.*",
    ],
    "communities": [
        "id,community",
        r"source,target,between,length,curvature(,.*)?",
        "communities,modularity,cutoff",
    ],
    "predict": [
        rf"id,prediction,(confidence,|lower,upper,)?{_ROUTING_COLUMNS}(,probability_[^,]*)*"
        r"(,embedding_\d+)*(,known_label,known_split(,[^,]*){0,8})?",
        rf"id,{_ROUTING_COLUMNS}(,embedding_\d+)+",
        r"source,target,probability(,chance)?,reason",
        "source,target,distance,rank",
        rf"id(,{_COORDINATE_COLUMN})+(,gate)?(,height)?(,component)?",
    ],
    "explain": [
        "kind,name,importance,spread",
        r"(id,prediction|source,target)(,probability)?,kind,name,value,effect,without",
    ],
}
# A user's own table could well have one of these headers. So a command passes them to
# `check_replaceable` only when it is about to write that kind of table itself.
NODE_COLUMNS_HEADER = r"(time,)?id,curvature,.*"
PAIR_PROBABILITIES_HEADER = "source,target,probability"
PAIR_DISTANCES_HEADER = "source,target,distance"
# These patterns match the declaration, in GraphML or GEXF, of an attribute that a command adds.
_ATTRIBUTES = {
    "curvature": r'(attr\.name|title)="curvature"',
    "communities": r'(attr\.name|title)="between"',
}
_MAX_CHARACTERS_READ = 1 << 20


def check_replaceable(out: Path | None, command: str, overwrite: bool, *headers: str) -> None:
    """Raise `InputError` if `out` is an existing table or graph that `command` did not write.

    Args:
        out: The file to be written, or `None` for standard output.
        command: The name of the command.
        overwrite: Whether the user allows any file to be replaced.
        *headers: Patterns of further headers that count as the command's results this time.
    """
    if overwrite or out is None or not out.is_file() or not out.stat().st_size:
        return
    is_table_or_graph = out.name.lower().endswith((*TABLE_OUTPUTS, *GRAPH_OUTPUTS))
    if is_table_or_graph and not _is_result(out, command, headers):
        raise InputError(
            f"{out} exists, and is not a result of `geomoe {command}`. Choose another `out=`, or "
            "replace it (`overwrite=True`)."
        )


def _is_result(path: Path, command: str, headers: tuple[str, ...]) -> bool:
    """Return whether the file is blank or looks like a result. An unreadable file is neither."""
    name = path.name.lower()
    try:
        if name.endswith(".parquet"):
            from pyarrow.parquet import read_schema

            header = read_schema(path).names
        elif not (start := _read_start(path)).strip():
            return True
        elif name.endswith(GRAPH_OUTPUTS):
            return bool(re.search(_ATTRIBUTES[command], start))
        else:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            header = next(csv.reader(start.splitlines(), delimiter=separator))
    except (OSError, ValueError, csv.Error):
        return False
    joined = ",".join(column.replace(",", " ") for column in header)
    return any(re.fullmatch(pattern, joined) for pattern in (*_HEADERS[command], *headers))


def _read_start(path: Path) -> str:
    with open_text(path, encoding=None) as file:
        return file.read(_MAX_CHARACTERS_READ)
