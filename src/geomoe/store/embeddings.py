"""A saved embedding. Distances come from its weights, and the report also from its outcome."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, field_validator
from safetensors.numpy import load_file, save

from geomoe._jit import Array
from geomoe._util.errors import InputError
from geomoe._util.texts import packed, unpacked
from geomoe.embedding.embedding import Embedding, bare
from geomoe.embedding.points import Points
from geomoe.embedding.spaces import Space
from geomoe.embedding.summary import Evidence, Scores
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
    """The content of ``run.json``.

    Attributes:
        asked: The ``space`` that was asked for, which may be auto.
        reading: What was said of the edges, which holds for those of new nodes too.
        lengths: The column of the edges' lengths, or whether they had any.
        colour: The name of the column that colours the map.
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
        ReadOptions(**reading)
        return reading


class SavedEmbedding(NamedTuple):
    run: EmbeddingRun
    embedding: Embedding
    evidence: Evidence


def write_embedding(folder: Path, saved: SavedEmbedding) -> None:
    """Into a folder that was claimed."""
    run, embedding, evidence = saved
    points, nodes = embedding.points, embedding.nodes
    own = (id.item() if isinstance(id, np.generic) else id for id in nodes.ids.tolist())
    ids = [id if isinstance(id, str | int | float) else str(id) for id in own]
    weights = {
        "table": points.table,
        "radii": points.radii,
        "unit": np.array([points.unit]),
        "ids": packed(ids),
    }
    if embedding.component.any():
        weights["component"] = embedding.component.astype(np.int32)
    if sides := nodes.sides:
        weights |= {"sides": sides.of_nodes, "side_names": packed([*sides.names, sides.prefixed])}
    outcome = vars(evidence) | {"colours": packed(evidence.colours)}
    write_folder(folder, run, [("weights", _content(weights)), ("outcome", _content(outcome))])


def open_embedding(folder: Path) -> SavedEmbedding:
    if (fields := read_fields(folder))["task"] != EMBED:
        raise InputError(f"{folder} holds a {fields['task']} run, which GraphEmbedder cannot open.")
    run = validated(folder, EmbeddingRun, fields)
    weights, outcome = _arrays(folder, run, "weights"), _arrays(folder, run, "outcome")
    table, radii, sides = weights["table"], weights["radii"], None
    is_described = (run.scores.numbers, run.space.dimensions) == (str(run.space), table.shape[1])
    if not is_described or len(run.space.parts) != len(radii):
        raise damaged(folder, f"{MANIFEST} has another space than was fitted")
    if "sides" in weights:
        first, second, prefixed = unpacked(weights["side_names"])
        sides = Sides(weights["sides"], (first, second), prefixed)
    embedding = Embedding(
        bare(np.array(unpacked(weights["ids"]), object), sides),
        weights.get("component", np.zeros(len(table))).astype(np.int64),
        Points(run.space, table, radii, float(weights["unit"][0])),
    )
    colours = unpacked(outcome.pop("colours"))
    return SavedEmbedding(run, embedding, Evidence(**outcome, colours=colours))


def _content(arrays: dict[str, Array]) -> Pieces:
    return [save({name: np.ascontiguousarray(array) for name, array in arrays.items()})]


def _arrays(folder: Path, run: EmbeddingRun, kind: TensorFile) -> dict[str, Array]:
    if kind not in run.checksums:
        raise damaged(folder, f"{MANIFEST} lists no {kind}")
    return read_checked(folder, kind, run.checksums[kind], load_file)
