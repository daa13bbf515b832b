"""Saves and opens embeddings.

Beside `run.json`, the folder has a `weights` file with the points and ids, which queries need, and
an `outcome` file with the data for the report.
"""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, field_validator
from safetensors.numpy import load_file, save

from geomoe._jit import Array
from geomoe._util.arrays import pack_json, unpack_json
from geomoe._util.errors import InputError
from geomoe.embedding.embedding import Embedding, edgeless_graph
from geomoe.embedding.points import Points
from geomoe.embedding.spaces import Space
from geomoe.embedding.summary import ReportData, Scores
from geomoe.graph import Sides
from geomoe.io.options import ReadOptions
from geomoe.store.disk import (
    EMBED,
    FORMAT,
    MANIFEST,
    Checksums,
    Pieces,
    TensorFile,
    damaged,
    read_checked,
    read_fields,
    validated,
    write_folder,
)


class EmbeddingRun(BaseModel):
    """The content of an embedding's `run.json`.

    Attributes:
        title: The name of the graph or of its file.
        asked: The user's `space=` argument, which may be `auto`.
        space: The space that was chosen.
        reading: The `ReadOptions` of the fitted edges, which are the defaults for new edges.
        lengths: The name of the column of edge lengths, or else whether the edges had lengths.
        colour: The name of the node column that colours the report's map.
    """

    format: int = FORMAT
    task: Literal["embed"] = "embed"
    title: str
    seed: int = Field(ge=0, lt=2**32)
    asked: str
    space: Space
    reading: dict[str, Any]
    lengths: str | bool
    colour: str | None
    scores: Scores
    checksums: Checksums = {}

    @field_validator("reading")
    @classmethod
    def _check_reading(cls, reading: dict[str, Any]) -> dict[str, Any]:
        ReadOptions(**reading)  # This raises an error for an invalid option.
        return reading


class SavedEmbedding(NamedTuple):
    run: EmbeddingRun
    embedding: Embedding
    report_data: ReportData


def write_embedding(folder: Path, saved: SavedEmbedding) -> None:
    """Write an embedding into a folder that the caller has locked."""
    run, embedding, report_data = saved
    points, nodes = embedding.points, embedding.nodes
    weights = {
        "table": points.table,
        "radii": points.radii,
        "unit": np.array([points.unit]),
        "ids": pack_json([_json_id(id) for id in nodes.ids.tolist()]),
    }
    if embedding.component.any():
        weights["component"] = embedding.component.astype(np.int32)
    if sides := nodes.sides:
        weights |= {
            "sides": sides.node_sides,
            "side_names": pack_json([*sides.names, sides.prefixed]),
        }
    outcome = vars(report_data) | {"colours": pack_json(report_data.colours)}
    write_folder(folder, run, [("weights", _serialise(weights)), ("outcome", _serialise(outcome))])


def open_embedding(folder: Path) -> SavedEmbedding:
    """Read a saved embedding, and check that its arrays match its `run.json`."""
    if (fields := read_fields(folder))["task"] != EMBED:
        raise InputError(f"{folder} holds a {fields['task']} run, which GraphEmbedder cannot open.")
    run = validated(folder, EmbeddingRun, fields)
    weights, outcome = _read_arrays(folder, run, "weights"), _read_arrays(folder, run, "outcome")
    table, radii, sides = weights["table"], weights["radii"], None
    matches = (run.scores.numbers, run.space.dimensions) == (str(run.space), table.shape[1])
    if not matches or len(run.space.parts) != len(radii):
        raise damaged(folder, f"{MANIFEST} has another space than was fitted")
    if "sides" in weights:
        first, second, prefixed = unpack_json(weights["side_names"])
        sides = Sides(weights["sides"], (first, second), prefixed)
    embedding = Embedding(
        edgeless_graph(np.array(unpack_json(weights["ids"]), object), sides),
        weights.get("component", np.zeros(len(table))).astype(np.int64),
        Points(run.space, table, radii, float(weights["unit"][0])),
    )
    colours = unpack_json(outcome.pop("colours"))
    return SavedEmbedding(run, embedding, ReportData(**outcome, colours=colours))


def _json_id(id: Any) -> str | int | float:
    """Return a node's id as JSON can hold it. An id that is not a number becomes text."""
    value = id.item() if isinstance(id, np.generic) else id
    return value if isinstance(value, str | int | float) else str(value)


def _serialise(arrays: dict[str, Array]) -> Pieces:
    return [save({name: np.ascontiguousarray(array) for name, array in arrays.items()})]


def _read_arrays(folder: Path, run: EmbeddingRun, kind: TensorFile) -> dict[str, Array]:
    if kind not in run.checksums:
        raise damaged(folder, f"{MANIFEST} lists no {kind}")
    return read_checked(folder, kind, run.checksums[kind], load_file)
