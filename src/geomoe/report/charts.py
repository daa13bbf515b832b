"""The style that all reports' charts share, and the charts of a model's geometry, in Altair.

Users' text enters a chart only as data, and never in an expression, so it cannot run as code.
"""

from typing import Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from geomoe.report.layout import Layout

COLOURS = {"hyperbolic": "#2f6fd6", "euclidean": "#1f9e78", "spherical": "#e8833a"}
INK, FAINT = "#1d2433", "#9aa3b2"  # The colours of text and of secondary lines.
# Categories differ by shape as well as by colour, for readers without colour vision.
SHAPES = [
    *("circle", "square", "triangle-up", "diamond", "cross", "triangle-down"),
    *("triangle-right", "triangle-left"),
    *("M-1,-.4H1V.4H-1Z", "M-.4,-1H.4V1H-.4Z", "M-1,-1H1L-1,1H1Z"),  # Two bars and an hourglass.
]
PERCENT = {"format": "%"}  # The options of an axis of percentages.


class Figure(NamedTuple):
    """A chart on a page."""

    name: str  # The id of its HTML element.
    title: str
    caption: str  # The caption, which says how to read the chart.
    spec: dict[str, Any]
    wide: bool = False  # Whether it takes the page's whole width.


def specification(chart: Any, height: int) -> dict[str, Any]:
    """Return a chart's Vega-Lite specification, in the reports' style and its container's width."""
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


def figure(
    name: str, title: str, caption: str, chart: Any, height: int = 260, wide: bool = False
) -> Figure:
    """Return the `Figure` of an Altair chart that is `height` pixels high."""
    return Figure(name, title, caption, specification(chart, height), wide)


def plane(frame: pd.DataFrame) -> Any:
    """Return a chart without marks or axes, which places rows by their `x` and `y` columns."""
    no_axis: dict[str, Any] = {"axis": None, "scale": alt.Scale(zero=False, nice=False, padding=16)}
    return alt.Chart(frame).encode(x=alt.X("x:Q", **no_axis), y=alt.Y("y:Q", **no_axis))


def segments(ends: Any) -> pd.DataFrame:
    """Return the columns `x`, `y`, `x2` and `y2` for an array of shape `(lines, 2, 2)`."""
    return pd.DataFrame(ends.reshape(-1, 4), columns=["x", "y", "x2", "y2"])


def node_size(num_nodes: int, smallest: float = 18, largest: float = 160) -> float:
    """Return the area of a node's mark, which shrinks as more nodes are drawn."""
    return float(np.clip(30_000 / num_nodes, smallest, largest))


def colour_and_shape(frame: pd.DataFrame, field: str) -> dict[str, Any]:
    """Return encodings that give each category of a column a colour and a shape, in one legend."""
    shapes = _geometry_scale(frame[field], SHAPES) or alt.Scale(range=SHAPES)
    return {"color": _colour(frame, field), "shape": alt.Shape(f"{field}:N", scale=shapes)}


def _colour(frame: pd.DataFrame, field: str, legend: bool = True) -> alt.Color:
    """Return an encoding that colours the categories of a column. A geometry keeps its colour."""
    scheme = alt.Scale(scheme="tableau10" if len(set(frame[field])) <= 10 else "tableau20")
    scale = _geometry_scale(frame[field], [*COLOURS.values()]) or scheme
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Undefined if legend else None)


def _geometry_scale(values: pd.Series, styles: list[str]) -> alt.Scale | None:
    """Return a scale that gives each geometry its fixed style, if all the values are geometries."""
    if not (present := set(values)) <= COLOURS.keys():
        return None
    style_of = {
        name: style for name, style in zip(COLOURS, styles, strict=False) if name in present
    }
    return alt.Scale(domain=[*style_of], range=[*style_of.values()])


def histogram(bars: pd.DataFrame, counted: str = "nodes") -> Any:
    """Return a histogram of node curvature, stacked by region.

    `bars` has the columns `start`, `end`, `bottom`, `top`, `region` and `nodes`.
    """
    return (
        alt.Chart(bars)
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            x=alt.X("start:Q", title="curvature"),
            x2="end:Q",
            y=alt.Y("bottom:Q", title=counted),
            y2="top:Q",
            color=_colour(bars, "region"),
            tooltip=["region:N", "nodes:Q"],
        )
    )


def gate(means: pd.DataFrame) -> Any:
    """Return a line for each `expert` that plots its mean `weight` against `curvature`."""
    weight = alt.Y("weight:Q", title="mean weight", scale=alt.Scale(domain=[0, 1]), axis=PERCENT)
    base = alt.Chart(means).encode(x="curvature:Q", y=weight, color=_colour(means, "expert"))
    tooltip = ["expert:N", alt.Tooltip("weight:Q", format=".1%")]
    points = base.mark_point(filled=True, size=55, opacity=1)
    return base.mark_line() + points.encode(**colour_and_shape(means, "expert"), tooltip=tooltip)


def accuracy_by_region(rows: pd.DataFrame) -> Any:
    """Return a bar for each `region`, from its `name`, `accuracy`, and `low` and `high` bounds."""
    order = [name for region in COLOURS for name in rows["name"][rows["region"] == region]]
    base = alt.Chart(rows).encode(y=alt.Y("name:N", title=None, sort=order))
    accuracy = alt.X("accuracy:Q", title="accuracy", scale=alt.Scale(domain=[0, 1]), axis=PERCENT)
    bars = base.mark_bar(size=30).encode(
        x=accuracy,
        color=_colour(rows, "region", legend=False),
        tooltip=[alt.Tooltip("accuracy:Q", format=".1%")],
    )
    return bars + base.mark_rule(color=INK, strokeWidth=1.5).encode(x="low:Q", x2="high:Q")


def graph(layout: Layout, details: pd.DataFrame) -> Any:
    """Return a drawing of a graph. `details` has each node's `id`, `expert` and `curvature`."""
    lines = plane(segments(layout.positions[layout.edges]))
    lines = lines.mark_rule(color=FAINT, opacity=0.6, strokeWidth=0.8).encode(x2="x2:Q", y2="y2:Q")
    nodes = details.assign(x=layout.positions[:, 0], y=layout.positions[:, 1])
    dots = plane(nodes).mark_point(filled=True, size=node_size(len(nodes)), opacity=0.9)
    tooltip = ["id:N", "expert:N", alt.Tooltip("curvature:Q", format=".3f")]
    return lines + dots.encode(**colour_and_shape(nodes, "expert"), tooltip=tooltip)


def explained_graph(layout: Layout, nodes: pd.DataFrame, edge_effects: Any) -> Any:
    """Return a small graph, coloured by its nodes' `effect` and its edges', with each `label`."""
    limit = max(np.abs([*nodes["effect"], *edge_effects]).max(), 1e-9)
    scale = alt.Scale(
        domain=[-limit, 0, limit], range=["#2f6fd6", "#d9dde4", "#e8603a"], interpolate="rgb"
    )
    colour = alt.Color("effect:Q", scale=scale, legend=None)
    edges = segments(layout.positions[layout.edges]).assign(effect=edge_effects)
    lines = plane(edges).mark_rule(strokeWidth=3.5).encode(x2="x2:Q", y2="y2:Q", color=colour)
    points = plane(nodes.assign(x=layout.positions[:, 0], y=layout.positions[:, 1]))
    size = float(np.clip(14_000 / len(nodes), 90, 420))
    dots = points.mark_circle(size=size, opacity=1, stroke="white").encode(
        color=colour, tooltip=["id:N", "label:N", alt.Tooltip("effect:Q", format=".3f")]
    )
    return lines + dots + points.mark_text(fontSize=10, color=INK).encode(text="label:N")


def embedding(points: pd.DataFrame) -> Any:
    """Return a scatter plot of a model's embedding, from `id`, `x`, `y` and `group` columns."""
    dots = plane(points).mark_point(filled=True, size=34, opacity=0.7)
    return dots.encode(**colour_and_shape(points, "group"), tooltip=["id:N", "group:N"])
