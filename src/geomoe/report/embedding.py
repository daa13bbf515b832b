"""The contents of an embedding's report: its map, its scores and the nodes that fit worst."""

from pathlib import Path
from typing import Any, Literal

import altair as alt
import numpy as np
import pandas as pd
from scipy.linalg import eigh

from geomoe._jit import Array
from geomoe.embedding.initialisation import gram_matrix
from geomoe.embedding.pairwise import PairwiseDistances
from geomoe.embedding.points import Points
from geomoe.embedding.summary import MAX_COLOURS, MAX_DRAWN_NODES, Scores
from geomoe.io.cells import as_text
from geomoe.report import charts
from geomoe.report.charts import COLOURS, FAINT, INK, Figure, figure
from geomoe.store.embeddings import SavedEmbedding, open_embedding

ColourKind = Literal["error", "number", "category"]

_NUM_WORST_NODES = 10
_CENTRING_STEPS = 50
_ACCENT = COLOURS["hyperbolic"]
_ERROR_NAMES = {
    "distance": "mean error of its distances",
    "ranking": "shortfall in its average precision",
}


def embedding_contents(folder: Path) -> dict[str, Any]:
    """Return the variables of the template `embedding.html` for a saved embedding."""
    saved = open_embedding(folder)
    scores = saved.run.scores
    tiles = [("Space", scores.space.replace("+", " + "), scores.numbers)]
    for metric, value, *baseline in zip(*(row[1:] for row in scores.rows()), strict=True):
        tiles.append((metric, value, f"Euclidean: {baseline[0]}" if baseline else ""))
    trials = [_trials_figure(scores)] if len(scores.trials) > 1 else []
    return {
        "run": saved.run,
        "tiles": tiles,
        "map": [_map_figure(saved)],
        "fidelity": [_shepard_diagram(saved.report_data.pairs), *trials],
        "worst": _worst_nodes(saved),
    }


def project_to_plane(points: Points) -> tuple[Array, bool]:
    """Return each point's x and y, from -1 to 1, and whether those are in the Poincaré disk.

    A hyperbolic space is projected to the disk. Any other is drawn by classical MDS.
    """
    space, count = points.space, len(points.table)
    if [kind for kind, _ in space.parts] == ["hyperbolic"]:
        return _project_to_disk(points.table[:, : space.num_coordinates].astype(np.float64)), True
    squares = PairwiseDistances(points).compute(np.arange(count), 0, count).astype(np.float64) ** 2
    np.fill_diagonal(squares, 0)
    values, vectors = eigh(gram_matrix(squares), subset_by_index=(count - 2, count - 1))
    plane = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    plane -= (plane.max(0) + plane.min(0)) / 2
    return plane / (np.abs(plane).max() or 1), False


def _project_to_disk(x: Array) -> Array:
    """Centre points of the Poincaré ball, and project them while keeping each one's radius."""
    for _ in range(_CENTRING_STEPS):  # Each step is the Möbius addition of `shift`, an isometry.
        shift = -x.mean(0) / 2
        twice_dot, xx, ss = 2 * x @ shift, (x**2).sum(1), shift @ shift
        numerator = (1 + twice_dot + xx)[:, None] * shift + (1 - ss) * x
        x = numerator / (1 + twice_dot + xx * ss)[:, None]
    x = np.pad(x, ((0, 0), (0, 1)))  # This gives a one-dimensional ball its second axis.
    plane = x @ np.linalg.svd(x, full_matrices=False)[2][:2].T
    norms = np.linalg.norm(plane, axis=1) + 1e-12
    disk: Array = plane * (np.linalg.norm(x, axis=1) / norms)[:, None]
    return disk


def _map_figure(saved: SavedEmbedding) -> Figure:
    """Return a map of the largest component only, since no distance relates the others to it."""
    run, embedding, data = saved
    members = embedding.members(0)
    drawn = members = members[members < len(data.errors)]  # Nodes added later have no scores.
    if len(members) > MAX_DRAWN_NODES:
        scored = members[np.isfinite(data.errors[members])]
        shuffled = np.random.default_rng(0).permutation(scored if len(scored) > 2 else members)
        drawn = np.sort(shuffled[:MAX_DRAWN_NODES])
    plane, is_disk = project_to_plane(embedding.points.select(drawn))
    errors = data.errors[drawn].astype(float).round(5)
    kind: ColourKind = "error"
    colours, subject = pd.Series(errors), f"the {_ERROR_NAMES[run.scores.objective]}"
    if run.colour is not None:
        (kind, colours), subject = _parse_colours([data.colours[n] for n in drawn]), run.colour
    x, y = plane.round(4).T
    ids = as_text(embedding.nodes.ids[drawn])
    nodes = pd.DataFrame({"id": ids, "x": x, "y": y, "colour": colours, "error": errors})
    edges = drawn.searchsorted(data.edges[np.isin(data.edges[:, 0], drawn)])

    caption = f"Each dot is a node, coloured by {subject}. Point at one for its id."
    if is_disk:
        caption += " In the Poincaré disk, the same step is far longer near the rim."
    if run.space.dimensions > 2 or run.scores.space not in ("euclidean", "hyperbolic"):
        caption += (
            " The space is flattened to draw it, so dots may be further apart than they look."
        )
    if run.scores.components > 1:
        caption += f" This is the largest of {run.scores.components:,} components."
    if len(drawn) < len(members):
        caption += f" A sample of {len(drawn):,} nodes is drawn."
    spec = charts.specification(_map_chart(nodes, edges, kind, is_disk), 600)
    square = spec | {"width": 600, "autosize": "pad"}
    return Figure("map", "The Poincaré disk" if is_disk else "The nodes", caption, square, True)


def _parse_colours(texts: list[str]) -> tuple[ColourKind, pd.Series]:
    """Return numbers if there are many distinct ones, or else categories with the rarest merged."""
    cells = pd.Series(texts, dtype=object)
    numbers = pd.to_numeric(cells, errors="coerce").replace([np.inf, -np.inf], np.nan)
    if numbers[cells != ""].notna().all() and numbers.nunique() > MAX_COLOURS:
        return "number", numbers
    cells = cells.where(cells != "", "(blank)")
    by_count = cells.value_counts().index
    shown = by_count if len(by_count) <= MAX_COLOURS else by_count[: MAX_COLOURS - 1]
    return "category", cells.where(cells.isin(shown), "(other)")


def _map_chart(nodes: pd.DataFrame, edges: Array, kind: ColourKind, is_disk: bool) -> Any:
    """Return a drawing of the nodes and their edges, with the Poincaré disk's rim if `is_disk`."""
    scale = alt.Scale(domain=[-1.03, 1.03], nice=False)
    axes = {"x": alt.X("x:Q", scale=scale, axis=None), "y": alt.Y("y:Q", scale=scale, axis=None)}
    ends = nodes[["x", "y"]].to_numpy()[edges]
    if is_disk:
        circle = np.exp(2j * np.pi * np.arange(121) / 120)
        rim = np.stack([circle.real, circle.imag], axis=1).round(4)
        ends = np.concatenate([ends, np.stack([rim[:-1], rim[1:]], axis=1)])
    lines = alt.Chart(charts.segments(ends)).mark_rule(color=FAINT, opacity=0.6, strokeWidth=0.8)
    if kind == "category":
        style = charts.colour_and_shape(nodes, "colour")
    else:
        legend = alt.Legend(format="%" if kind == "error" else "~r", gradientLength=260)
        style = {"color": alt.Color("colour:Q", scale=alt.Scale(scheme="viridis"), legend=legend)}
    value = [] if kind == "error" else [alt.Tooltip("colour:N", title="value")]
    tooltip = ["id:N", *value, alt.Tooltip("error:Q", format=".2%")]
    size = charts.node_size(len(nodes))
    dots = alt.Chart(nodes).mark_point(filled=True, size=size, opacity=0.85, invalid="show")
    dots = dots.encode(**axes, **style, tooltip=tooltip)
    return lines.encode(**axes, x2="x2:Q", y2="y2:Q") + dots


def _shepard_diagram(pairs: Array) -> Figure:
    """Return a scatter plot of sampled pairs' embedded distances against their true ones."""
    frame = pd.DataFrame(pairs, columns=["true", "embedded"])
    axes = {
        "x": alt.X("true:Q", title="distance in the graph"),
        "y": alt.Y("embedded:Q", title="embedded distance"),
    }
    ends = [0.0, float(frame["true"].max())]
    diagonal = alt.Chart(pd.DataFrame({"true": ends, "embedded": ends}))
    dots = alt.Chart(frame).mark_circle(size=16, opacity=0.25, color=_ACCENT)
    chart = dots.encode(**axes) + diagonal.mark_line(color=INK, strokeWidth=1).encode(**axes)
    caption = f"{len(frame):,} pairs, drawn at random. A pair on the line keeps its distance."
    return figure("distances", "True against embedded distance", caption, chart, 340)


def _trials_figure(scores: Scores) -> Figure:
    """Return a bar for the score of each space that the search tried."""
    rows = pd.DataFrame([trial.model_dump() for trial in scores.trials])
    is_ranking = scores.objective == "ranking"
    metric, better = ("mean average precision", "Higher") if is_ranking else ("distortion", "Lower")
    bars = alt.Chart(rows.assign(chosen=rows["space"] == scores.space)).mark_bar()
    chart = bars.encode(
        x=alt.X("score:Q", title=metric, axis=alt.Axis(format="%", tickCount=5)),
        y=alt.Y("space:N", title=None, sort=None),
        color=alt.condition("datum.chosen", alt.value(_ACCENT), alt.value(FAINT)),
        tooltip=["numbers:N", alt.Tooltip("score:Q", format=".2%")],
    )
    caption = (
        f"{better} is better. These fits were short; the most promising were then fitted in full, "
        "and the coloured one was kept. Euclidean space is kept in a near tie."
    )
    return figure("trials", "The spaces that were tried", caption, chart, 340)


def _worst_nodes(saved: SavedEmbedding) -> list[list[str]]:
    """Return a header, and a row for each of the nodes with the greatest errors above zero."""
    run, embedding, data = saved
    worst = np.argsort(-data.errors)[:_NUM_WORST_NODES]
    worst = worst[data.errors[worst] > 0]  # This also drops NaN, which sorts last.
    error_name = _ERROR_NAMES[run.scores.objective].capitalize()
    rows = [["Id", error_name, *([run.colour] if run.colour else [])]]
    for node, id in zip(worst, as_text(embedding.nodes.ids[worst]), strict=True):
        rows.append([id, f"{data.errors[node]:.2%}", *data.colours[node : node + 1]])
    return rows
