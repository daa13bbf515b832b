"""Each picture as a Vega-Lite chart. Users' text enters them as data only, never as code."""

from typing import Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from geomoe.report.layout import Drawing

COLOURS = {"hyperbolic": "#2f6fd6", "euclidean": "#1f9e78", "spherical": "#e8833a"}

INK, FAINT = "#1d2433", "#9aa3b2"
# Whatever colour tells apart, a shape or a dash does too.
SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down"]
SHAPES += [
    "triangle-right",
    "triangle-left",
    "M-1,-.4H1V.4H-1Z",
    "M-.4,-1H.4V1H-.4Z",
    "M-1,-1H1L-1,1H1Z",
]
PERCENT = {"format": "%"}


class Figure(NamedTuple):
    name: str
    title: str
    reading: str
    spec: dict[str, Any]
    wide: bool = False


def specification(chart: Any, height: int = 260) -> dict[str, Any]:
    styled = (
        chart.properties(width="container", height=height)
        .configure(font="system-ui, sans-serif")
        .configure_view(stroke=None)
        .configure_axis(
            gridColor="#eef0f4", domainColor=FAINT, tickColor=FAINT, titleFontWeight="normal"
        )
        .configure_legend(
            orient="top", title=None, labelFontSize=12, symbolOpacity=1, columns=3, labelLimit=95
        )
    )
    spec: dict[str, Any] = styled.to_dict()
    return spec


def _colour(frame: pd.DataFrame, field: str, legend: bool = True) -> alt.Color:
    present = set(frame[field])
    scale = alt.Scale(scheme="tableau10" if len(present) <= 10 else "tableau20")
    if present <= COLOURS.keys():
        names = [name for name in COLOURS if name in present]
        scale = alt.Scale(domain=names, range=[COLOURS[name] for name in names])
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Undefined if legend else None)


def _dots(frame: pd.DataFrame, field: str) -> dict[str, Any]:
    """A colour and a shape for each value, in one legend."""
    present = set(frame[field])
    names = [name for name in COLOURS if name in present]
    shapes = alt.Scale(range=SHAPES)
    if present <= COLOURS.keys():
        shapes = alt.Scale(domain=names, range=[SHAPES[[*COLOURS].index(name)] for name in names])
    return {"color": _colour(frame, field), "shape": alt.Shape(f"{field}:N", scale=shapes)}


def histogram(bars: pd.DataFrame) -> Any:
    return (
        alt.Chart(bars)
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            x=alt.X("start:Q", title="curvature"),
            x2="end:Q",
            y=alt.Y("bottom:Q", title="nodes"),
            y2="top:Q",
            color=_colour(bars, "region"),
            tooltip=["region:N", "nodes:Q"],
        )
    )


def gate(means: pd.DataFrame) -> Any:
    weight = alt.Y("weight:Q", title="mean weight", scale=alt.Scale(domain=[0, 1]), axis=PERCENT)
    base = alt.Chart(means).encode(x="curvature:Q", y=weight, color=_colour(means, "expert"))
    tooltip = ["expert:N", alt.Tooltip("weight:Q", format=".1%")]
    points = base.mark_point(filled=True, size=55, opacity=1)
    return base.mark_line() + points.encode(**_dots(means, "expert"), tooltip=tooltip)


def accuracy_by_region(rows: pd.DataFrame) -> Any:
    order = [name for region in COLOURS for name in rows["name"][rows["region"] == region]]
    base = alt.Chart(rows).encode(y=alt.Y("name:N", title=None, sort=order))
    accuracy = alt.X("accuracy:Q", title="accuracy", scale=alt.Scale(domain=[0, 1]), axis=PERCENT)
    bars = base.mark_bar(size=30).encode(
        x=accuracy,
        color=_colour(rows, "region", legend=False),
        tooltip=[alt.Tooltip("accuracy:Q", format=".1%")],
    )
    return bars + base.mark_rule(color=INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q")


def plane(frame: pd.DataFrame) -> Any:
    bare: dict[str, Any] = {"axis": None, "scale": alt.Scale(zero=False, nice=False, padding=16)}
    return alt.Chart(frame).encode(x=alt.X("x:Q", **bare), y=alt.Y("y:Q", **bare))


def graph(drawing: Drawing, details: pd.DataFrame) -> Any:
    """``details`` has ``id``, ``expert`` and ``curvature`` for each drawn node."""
    ends = drawing.positions[drawing.edges].reshape(-1, 4)
    lines = plane(pd.DataFrame(ends, columns=["x", "y", "x2", "y2"]))
    nodes = details.assign(x=drawing.positions[:, 0], y=drawing.positions[:, 1])
    size = float(np.clip(30_000 / len(nodes), 18, 160))
    dots = plane(nodes).mark_point(filled=True, size=size, opacity=0.9)
    return lines.mark_rule(color=FAINT, opacity=0.6, strokeWidth=0.8).encode(
        x2="x2:Q", y2="y2:Q"
    ) + dots.encode(
        **_dots(nodes, "expert"),
        tooltip=["id:N", "expert:N", alt.Tooltip("curvature:Q", format=".3f")],
    )


def embedding(points: pd.DataFrame) -> Any:
    dots = plane(points).mark_point(filled=True, size=34, opacity=0.7)
    return dots.encode(**_dots(points, "group"), tooltip=["id:N", "group:N"])


def embedding_map(nodes: pd.DataFrame, edges: Any, colour: str, is_disk: bool) -> Any:
    """``nodes`` has ``id``, ``x``, ``y`` within 1 of 0, ``colour`` and ``error``."""
    scale = alt.Scale(domain=[-1.03, 1.03], nice=False)
    axes = {"x": alt.X("x:Q", scale=scale, axis=None), "y": alt.Y("y:Q", scale=scale, axis=None)}
    ends = nodes[["x", "y"]].to_numpy()[edges].reshape(-1, 4)
    if is_disk:
        turns = np.exp(2j * np.pi * np.arange(121) / 120)
        rim = np.stack([turns[:-1].real, turns[:-1].imag, turns[1:].real, turns[1:].imag], axis=1)
        ends = np.concatenate([ends, rim.round(4)])
    lines = alt.Chart(pd.DataFrame(ends, columns=["x", "y", "x2", "y2"]))
    lines = lines.mark_rule(color=FAINT, opacity=0.6, strokeWidth=0.8)
    shade, told = _dots(nodes, "colour"), alt.Tooltip("colour:N", title="value")
    if colour != "category":
        legend = alt.Legend(format="%" if colour == "error" else "~r", gradientLength=260)
        shade = {"color": alt.Color("colour:Q", scale=alt.Scale(scheme="viridis"), legend=legend)}
    size = float(np.clip(30_000 / len(nodes), 18, 160))
    dots = alt.Chart(nodes).mark_point(filled=True, size=size, opacity=0.85, invalid="show")
    tooltip = ["id:N", *[told] * (colour != "error"), alt.Tooltip("error:Q", format=".2%")]
    return lines.encode(**axes, x2="x2:Q", y2="y2:Q") + dots.encode(
        **axes, **shade, tooltip=tooltip
    )


def true_against_embedded(pairs: pd.DataFrame) -> Any:
    axes = {
        "x": alt.X("true:Q", title="distance in the graph"),
        "y": alt.Y("embedded:Q", title="embedded distance"),
    }
    ends = [0.0, float(pairs["true"].max())]
    ideal = alt.Chart(pd.DataFrame({"true": ends, "embedded": ends}))
    dots = alt.Chart(pairs).mark_circle(size=16, opacity=0.25, color=COLOURS["hyperbolic"])
    return dots.encode(**axes) + ideal.mark_line(color=INK, strokeWidth=1).encode(**axes)


def trials(rows: pd.DataFrame, title: str) -> Any:
    """``rows`` has ``space``, ``numbers``, ``score`` and whether it was ``chosen``."""
    return (
        alt.Chart(rows)
        .mark_bar()
        .encode(
            x=alt.X("score:Q", title=title, axis=alt.Axis(format="%", tickCount=5)),
            y=alt.Y("space:N", title=None, sort=None),
            color=alt.condition("datum.chosen", alt.value(COLOURS["hyperbolic"]), alt.value(FAINT)),
            tooltip=["numbers:N", alt.Tooltip("score:Q", format=".2%")],
        )
    )
