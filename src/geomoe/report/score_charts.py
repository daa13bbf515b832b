"""Altair charts of how well a model predicts, and of what it relies on."""

import math
from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

from geomoe.explain.findings import Curve
from geomoe.report.charts import FAINT, INK, PERCENT

_BLUE = "#2f6fd6"
_LINE_COLOURS = [_BLUE, "#d55e00", "#009e73", INK, "#cc79a7"]
_DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [4, 5]]
_UNIT_SCALE = alt.Scale(domain=[0, 1])


def bars(rows: pd.DataFrame, title: str) -> Any:
    """Return a horizontal bar for each row, on an axis of percentages with the given title.

    `rows` has the columns `name`, `value` and `strong`, which highlights a bar. If it also has
    `low` and `high`, they are drawn as an interval. A name may have several lines.
    """
    axis = alt.Axis(labelLimit=190, labelFontSize=12, labelExpr="split(datum.label, '\\n')")
    base = alt.Chart(rows).encode(y=alt.Y("name:N", title=None, sort=None, axis=axis))
    filled = base.mark_bar(size=16).encode(
        x=alt.X("value:Q", title=title, axis=alt.Axis(format=".3~%", tickCount=4)),
        color=alt.condition("datum.strong", alt.value("#7fa8e8"), alt.value("#c9ced8")),
        tooltip=["name:N", alt.Tooltip("value:Q", format=".1%")],
    )
    if "low" not in rows:
        return filled
    return filled + base.mark_rule(color=INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q")


def precision_recall(curves: Sequence[Curve]) -> Any:
    """Return a line for each precision-recall curve, told apart by colour and by dashes."""
    parts = [pd.DataFrame({"name": c.name, "recall": c.x, "precision": c.y}) for c in curves]
    names = [curve.name for curve in curves]
    legend = alt.Legend(symbolType="stroke", symbolSize=500, symbolStrokeWidth=2)
    return (
        alt.Chart(pd.concat(parts))
        .mark_line(strokeWidth=2)
        .encode(
            x=alt.X("recall:Q", scale=_UNIT_SCALE, axis=alt.Axis(format="%", tickCount=5)),
            y=alt.Y("precision:Q", scale=_UNIT_SCALE, axis=PERCENT),
            color=alt.Color(
                "name:N", scale=alt.Scale(range=_LINE_COLOURS[: len(names)]), legend=legend
            ),
            strokeDash=alt.StrokeDash("name:N", scale=alt.Scale(range=_DASHES[: len(names)])),
        )
    )


def calibration(curve: Curve) -> Any:
    """Return a reliability diagram, in which a dot's size shows how many samples its bin has."""
    bins = pd.DataFrame({"probability": curve.x, "frequency": curve.y, "count": curve.counts})
    axes = {
        "x": alt.X(
            "probability:Q",
            title="probability given",
            scale=_UNIT_SCALE,
            axis=alt.Axis(format="%", tickCount=5),
        ),
        "y": alt.Y("frequency:Q", title="share that came true", scale=_UNIT_SCALE, axis=PERCENT),
    }
    ideal = alt.Chart(pd.DataFrame({"probability": [0, 1], "frequency": [0, 1]}))
    dots = alt.Chart(bins).mark_circle(color=_BLUE, opacity=0.85)
    size = alt.Size("count:Q", scale=alt.Scale(range=[20, 400]), legend=None)
    tooltip = [
        "count:Q",
        *(alt.Tooltip(f"{name}:Q", format=".1%") for name in ("probability", "frequency")),
    ]
    diagonal = ideal.mark_line(color=FAINT, strokeDash=[4, 3]).encode(**axes)
    return diagonal + dots.encode(**axes, size=size, tooltip=tooltip)


def residuals(nodes: pd.DataFrame, is_logarithmic: bool) -> Any:
    """Return a scatter plot of a regression's errors against its predictions.

    `nodes` has the columns `id`, `label`, `prediction`, and `residual`, which is the error divided
    by half the width of the prediction interval.
    """
    title = "error, in half-widths of the interval"
    dots = _dots_by_prediction(nodes, is_logarithmic).encode(y=alt.Y("residual:Q", title=title))
    interval_ends = alt.Chart(pd.DataFrame({"residual": [-1, 1]}))
    zero = alt.Chart(pd.DataFrame({"residual": [0]})).mark_rule(color=INK).encode(y="residual:Q")
    dashed = interval_ends.mark_rule(color=INK, strokeDash=[4, 3]).encode(y="residual:Q")
    return dots + zero + dashed


def label_against_prediction(nodes: pd.DataFrame, is_logarithmic: bool) -> Any:
    """Return a scatter plot of a regression's labels against its predictions, with a diagonal."""
    ends = [nodes["label"].min(), nodes["label"].max()]
    ideal = alt.Chart(pd.DataFrame({"prediction": ends, "label": ends}))
    y = alt.Y("label:Q", **_label_axis(nodes, is_logarithmic))
    dots = _dots_by_prediction(nodes, is_logarithmic).encode(y=y)
    return dots + ideal.mark_line(color=INK, strokeWidth=1).encode(x="prediction:Q", y="label:Q")


def _dots_by_prediction(nodes: pd.DataFrame, is_logarithmic: bool) -> Any:
    """Return a dot for each node at its prediction. The caller adds the vertical axis."""
    dots = alt.Chart(nodes).mark_circle(size=24, opacity=0.5, color=_BLUE)
    x = alt.X("prediction:Q", **_label_axis(nodes, is_logarithmic))
    return dots.encode(x=x, tooltip=["id:N", "label:Q", "prediction:Q"])


def _label_axis(nodes: pd.DataFrame, is_logarithmic: bool) -> dict[str, Any]:
    """Return the scale and the axis for values in the label's units.

    A label that was learned on a log scale, and that spans two orders of magnitude, gets a
    symmetric log scale, which can also show zeros and negative values.
    """
    sizes = nodes["label"].abs()[nodes["label"] != 0]
    if not is_logarithmic or sizes.empty or sizes.max() < 100 * sizes.quantile(0.1):
        return {"scale": alt.Scale(zero=False), "axis": alt.Axis(tickCount=5)}
    first, last = (math.ceil(math.log10(size)) for size in (sizes.quantile(0.1), sizes.max()))
    powers = [10.0**power for power in range(first, last + 1, (last - first) // 8 + 1)]
    ticks = [*(-power for power in reversed(powers)), 0, *powers]
    scale = alt.Scale(type="symlog", constant=powers[0] / 10, zero=False, nice=False)
    # An axis's own format would give every tick the prefix of the largest.
    label = f"format(datum.value, '{'~s' if first >= 0 else '~g'}')"
    return {"scale": scale, "axis": alt.Axis(values=ticks, labelExpr=label)}


def confusion(cells: pd.DataFrame) -> Any:
    """Return a confusion matrix, from the columns `actual`, `predicted`, `nodes` and `share`.

    `share` is a cell's fraction of the nodes of its actual class.
    """
    base = alt.Chart(cells.astype({"actual": str, "predicted": str})).encode(
        x=alt.X("predicted:N", sort=None, axis=alt.Axis(labelAngle=-35, labelLimit=90)),
        y=alt.Y("actual:N", sort=None, axis=alt.Axis(labelLimit=110)),
        tooltip=["actual:N", "predicted:N", "nodes:Q", alt.Tooltip("share:Q", format=".1%")],
    )
    shade = alt.Scale(domain=[0, 1], range=["#f6f8fc", "#1b4a9c"], interpolate="rgb")
    tiles = base.mark_rect(stroke="white").encode(
        color=alt.Color("share:Q", scale=shade, legend=None)
    )
    counts = base.mark_text(fontSize=10).encode(
        text="nodes:Q",
        color=alt.condition("datum.share > 0.5", alt.value("white"), alt.value(INK)),
    )
    return tiles + counts.transform_filter("datum.nodes > 0")


def _with_best_epoch(chart: Any, best_epoch: int) -> Any:
    """Return the chart with a dashed vertical rule at the best epoch."""
    rule = alt.Chart(pd.DataFrame({"epoch": [best_epoch]}))
    return chart + rule.mark_rule(color=FAINT, strokeDash=[4, 3]).encode(x="epoch:Q")


def losses(history: pd.DataFrame, best_epoch: int) -> Any:
    """Return the training and the validation loss by epoch, with a rule at the best epoch."""
    long = history.melt("epoch", ["training", "validation"], "part", "loss")
    colour = alt.Color("part:N", scale=alt.Scale(range=[FAINT, INK]))
    dashes = alt.StrokeDash("part:N", scale=alt.Scale(range=[[2, 2], [1, 0]]))
    lines = alt.Chart(long).mark_line(strokeWidth=1.5)
    lines = lines.encode(x="epoch:Q", y="loss:Q", color=colour, strokeDash=dashes)
    return _with_best_epoch(lines, best_epoch)


def validation_score(history: pd.DataFrame, best_epoch: int, title: str) -> Any:
    """Return the validation score by epoch, with a rule at the best epoch."""
    score = alt.Y("score:Q", title=title, scale=alt.Scale(zero=False), axis=PERCENT)
    line = alt.Chart(history[["epoch", "score"]]).mark_line(color=INK, strokeWidth=1.5)
    return _with_best_epoch(line.encode(x="epoch:Q", y=score), best_epoch)
