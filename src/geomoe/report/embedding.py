"""The pictures of an embedding, and a line on how to read each."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geomoe.embedding.flattening import flattened
from geomoe.embedding.inputs import MOST_COLOURS
from geomoe.embedding.summary import MOST_DRAWN_NODES, Scores
from geomoe.io.cells import as_text
from geomoe.report import charts
from geomoe.report.charts import Figure
from geomoe.store.embeddings import SavedEmbedding, open_embedding

_WORST = 10
_ERRORS = {
    "distance": "mean error of its distances",
    "ranking": "shortfall in its average precision",
}


def embedding_contents(folder: Path) -> dict[str, Any]:
    """What ``embedding.html`` shows."""
    saved = open_embedding(folder)
    scores = saved.run.scores
    tiles = [("Space", scores.space.replace("+", " + "), scores.numbers)]
    for column, name in enumerate(scores.rows()[0][1:], 1):
        ours, *flat = (row[column] for row in scores.rows()[1:])
        tiles.append((name, ours, f"Euclidean: {flat[0]}" if flat else ""))
    return {
        "run": saved.run,
        "tiles": tiles,
        "map": [_map(saved)],
        "fidelity": [_distances(saved), *([_trials(scores)] if len(scores.trials) > 1 else [])],
        "worst": _worst(saved),
    }


def _map(saved: SavedEmbedding) -> Figure:
    """Of the largest component, since no distance says where the others lie."""
    run, embedding, evidence = saved
    members = embedding.members(0)
    drawn = members = members[members < len(evidence.errors)]  # Those placed later have no scores.
    if len(members) > MOST_DRAWN_NODES:
        scored = members[np.isfinite(evidence.errors[members])]
        shuffled = np.random.default_rng(0).permutation(scored if len(scored) > 2 else members)
        drawn = np.sort(shuffled[:MOST_DRAWN_NODES])
    plane, is_disk = flattened(embedding.points.rows(drawn))
    errors = evidence.errors[drawn].astype(float).round(5)
    kind, colours, subject = "error", pd.Series(errors), f"the {_ERRORS[run.scores.objective]}"
    if run.colour is not None:
        (kind, colours), subject = _colours([evidence.colours[n] for n in drawn]), run.colour
    x, y = plane.round(4).T
    ids = as_text(embedding.nodes.ids[drawn])
    nodes = pd.DataFrame({"id": ids, "x": x, "y": y, "colour": colours, "error": errors})
    edges = drawn.searchsorted(evidence.edges[np.isin(evidence.edges[:, 0], drawn)])
    reading = f"Each dot is a node, coloured by {subject}. Point at one for its id."
    if is_disk:
        reading += " In the Poincaré disk, the same step is far longer near the rim."
    if run.space.dimensions > 2 or run.scores.space not in ("euclidean", "hyperbolic"):
        reading += (
            " The space is flattened to draw it, so dots may be further apart than they look."
        )
    if run.scores.components > 1:
        reading += f" This is the largest of {run.scores.components:,} components."
    if len(drawn) < len(members):
        reading += f" A sample of {len(drawn):,} nodes is drawn."
    spec = charts.specification(charts.embedding_map(nodes, edges, kind, is_disk), 600)
    square = spec | {"width": 600, "autosize": "pad"}
    return Figure("map", "The Poincaré disk" if is_disk else "The nodes", reading, square, True)


def _colours(texts: list[str]) -> tuple[str, pd.Series]:
    cells = pd.Series(texts, dtype=object)
    numbers = pd.to_numeric(cells, errors="coerce").replace([np.inf, -np.inf], np.nan)
    if numbers[cells != ""].notna().all() and numbers.nunique() > MOST_COLOURS:
        return "number", numbers
    cells = cells.where(cells != "", "(blank)")
    common = cells.value_counts().index
    kept = common if len(common) <= MOST_COLOURS else common[: MOST_COLOURS - 1]
    return "category", cells.where(cells.isin(kept), "(other)")


def _distances(saved: SavedEmbedding) -> Figure:
    pairs = pd.DataFrame(saved.evidence.pairs, columns=["true", "embedded"])
    reading = f"{len(pairs):,} pairs, drawn at random. A pair on the line keeps its distance."
    spec = charts.specification(charts.true_against_embedded(pairs), 340)
    return Figure("distances", "True against embedded distance", reading, spec)


def _trials(scores: Scores) -> Figure:
    rows = pd.DataFrame([trial.model_dump() for trial in scores.trials])
    title, better = ("distortion", "Lower")
    if scores.objective == "ranking":
        title, better = "mean average precision", "Higher"
    reading = (
        f"{better} is better. These fits were short; the most promising were then fitted in full, "
        "and the coloured one was kept. Euclidean space is kept in a near tie."
    )
    chart = charts.trials(rows.assign(chosen=rows["space"] == scores.space), title)
    return Figure("trials", "The spaces that were tried", reading, charts.specification(chart, 340))


def _worst(saved: SavedEmbedding) -> list[list[str]]:
    run, embedding, evidence = saved
    worst = np.argsort(-evidence.errors)[: min(_WORST, np.isfinite(evidence.errors).sum())]
    worst = worst[evidence.errors[worst] > 0]
    rows = [
        ["Id", _ERRORS[run.scores.objective].capitalize(), *([run.colour] if run.colour else [])]
    ]
    for node, id in zip(worst, as_text(embedding.nodes.ids[worst]), strict=True):
        rows.append([id, f"{evidence.errors[node]:.2%}", *evidence.colours[node : node + 1]])
    return rows
