"""Keeps ``--out`` from replacing a file that is not an earlier result of the same command."""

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

_ROUTING = r"curvature(,weight_\w+)*"
_COORDINATE = r"(euclidean|hyperbolic|spherical|manhattan|maximum)_\d+"
# The headers that each command writes, joined by commas. A final ",.*" is the user's own columns.
_HEADERS = {
    "curvature": [
        r"(time,)?id,curvature",
        r"(time,)?source,target,curvature(,.*)?",
        r"(time,)?nodes,edges,mean_curvature,.*",
    ],
    "communities": [
        "id,community",
        r"source,target,between,length,curvature(,.*)?",
        "communities,modularity,cutoff",
    ],
    "predict": [
        rf"id,prediction,(confidence,|lower,upper,)?{_ROUTING}(,probability_[^,]*)*"
        r"(,embedding_\d+)*(,known_label,known_split(,[^,]*)?)?",
        rf"id,{_ROUTING}(,embedding_\d+)+",
        r"source,target,probability(,chance)?,reason",
        "source,target,distance,rank",
        rf"id(,{_COORDINATE})+(,gate)?(,height)?(,component)?",
    ],
    "explain": [
        "kind,name,importance,spread",
        r"(id,prediction|source,target)(,probability)?,kind,name,value,effect,without",
    ],
}
# A user's own table could well have these headers, so only the job that writes them replaces them.
NODE_CURVATURE_WITH_COLUMNS = r"(time,)?id,curvature,.*"
PAIR_PROBABILITIES, PAIR_DISTANCES = "source,target,probability", "source,target,distance"
# How GraphML and GEXF declare an attribute that each command adds to a graph.
_ATTRIBUTES = {
    "curvature": r'(attr\.name|title)="curvature"',
    "communities": r'(attr\.name|title)="between"',
}
_CHARACTERS_READ = 1 << 20


def check_replaceable(out: Path | None, command: str, overwrite: bool, *headers: str) -> None:
    """Raise ``InputError`` if ``out`` is a table or graph that ``command`` did not write.

    ``headers`` are patterns for those that this job may write, beyond the command's usual ones.
    """
    if overwrite or out is None or not out.is_file() or not out.stat().st_size:
        return
    if out.name.lower().endswith((*TABLE_OUTPUTS, *GRAPH_OUTPUTS)) and not _is_result(
        out, command, headers
    ):
        raise InputError(
            f"{out} exists, and is not a result of `geomoe {command}`. Choose another `out=`, or "
            "replace it (`overwrite=True`)."
        )


def _is_result(path: Path, command: str, headers: tuple[str, ...]) -> bool:
    name = path.name.lower()
    try:
        if name.endswith(".parquet"):
            from pyarrow.parquet import read_schema

            header = read_schema(path).names
        elif not (start := _start_of(path)).strip():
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


def _start_of(path: Path) -> str:
    with open_text(path, encoding=None) as file:
        return file.read(_CHARACTERS_READ)
