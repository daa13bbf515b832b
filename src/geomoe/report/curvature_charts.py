"""The Altair charts of `draw_curvature`. Users' text enters them only as data, never as code."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from geomoe.report.charts import INK, SHAPES, node_size, plane

# Negative edges are darker and thicker too, so they stand out without colour vision.
_NAVY, _GREY = "#0d2c75", "#b4b8c2"
_CURVATURE_COLOURS = _NAVY, "#5f8bd0", _GREY, "#ffab45"  # There is one for each of `colour_stops`.
_COMMUNITY_COLOURS = [
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#5b3a8c", "#1d2433", "#8a9a00", "#a1123f", "#8c5a2b"),
]
# A badge is the circle with a bridge's rank. It is tried this far along the edge, in this order.
_BADGE_FRACTIONS = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9])
_MAX_LABELLED_NODES = 60

MAX_COMMUNITIES = len(SHAPES)
OTHERS = "others"  # This is the group of all the smaller communities.


def colour_stops(values: Any) -> list[float]:
    """Return the colour scale's stops: very negative, typically negative, zero and very positive.

    The ends are percentiles, because a few extreme values would wash out all the other edges.
    """
    low, high = np.quantile(values, [0.02, 0.98]).tolist()
    min_extent = max(abs(low), abs(high)) / 10 or 1.0
    low, negative = min(low, -min_extent), values[values < 0]
    typical = np.clip(np.median(negative), 0.9 * low, 0.1 * low) if len(negative) else low / 2
    return [low, float(typical), 0, max(high, min_extent)]


def _curvature_colour(stops: list[float], legend: bool) -> alt.Color:
    scale = alt.Scale(domain=stops, range=_CURVATURE_COLOURS, interpolate="lab", clamp=True)
    gradient = alt.Legend(title="curvature", gradientLength=240, format="~r", tickCount=4)
    return alt.Color("curvature:Q", scale=scale, legend=gradient if legend else None)


def _node_labels(nodes: pd.DataFrame) -> Any:
    """Return a layer with the nodes' ids, which is empty if there are too many to read."""
    labelled = nodes if len(nodes) <= _MAX_LABELLED_NODES else nodes[:0]
    return plane(labelled).mark_text(dy=-11, fontSize=11, color=INK, limit=90).encode(text="id:N")


def edge_map(nodes: pd.DataFrame, edges: pd.DataFrame, stops: list[float]) -> Any:
    """Return a drawing of the graph with edges coloured by curvature, and numbered bridges.

    `nodes` has the columns `id`, `x` and `y`. `edges` has `source`, `target`, `x`, `y`, `x2`,
    `y2`, `curvature` and `rank`, which numbers the bridges from 1 and is 0 for other edges.
    """
    base_width = float(np.clip(30 / len(edges) ** 0.5, 0.55, 1.8))
    width = alt.Scale(domain=stops[:2], range=[2 * base_width, base_width], clamp=True, zero=False)
    tooltip = ["source:N", "target:N", alt.Tooltip("curvature:Q", format=".3f")]
    colour = _curvature_colour(stops, legend=True)
    encoding = {"x2": "x2:Q", "y2": "y2:Q", "color": colour, "tooltip": tooltip}
    lines = plane(edges.sort_values("curvature", ascending=False))
    lines = lines.mark_rule(opacity=0.85 if len(edges) < 2000 else 0.55).encode(
        **encoding, strokeWidth=alt.StrokeWidth("curvature:Q", scale=width, legend=None)
    )
    size = float(np.clip(4000 / len(nodes), 5, 50))
    dots = plane(nodes).mark_circle(size=size, color=INK, opacity=0.75).encode(tooltip=["id:N"])
    bridges = edges[edges["rank"] > 0].sort_values("rank")
    bridge_lines, badge = plane(bridges).mark_rule(strokeWidth=3), plane(_place_badges(bridges))
    rings = badge.mark_circle(size=240, color="white", stroke=INK, strokeWidth=1, opacity=1)
    numbers = badge.mark_text(fontSize=10, fontWeight="bold", color=INK, tooltip=False)
    return alt.layer(
        lines,
        bridge_lines.encode(**encoding),
        dots,
        _node_labels(nodes),
        rings.encode(tooltip=tooltip),
        numbers.encode(text="rank:N"),
    )


def _place_badges(bridges: pd.DataFrame) -> pd.DataFrame:
    """Move each bridge's `x` and `y` to its most central spot that is free of other badges."""
    placed = np.empty((0, 2))
    for start, end in bridges[["x", "y", "x2", "y2"]].to_numpy().reshape(-1, 2, 2):
        options = start + _BADGE_FRACTIONS[:, None] * (end - start)
        clearance = np.linalg.norm(options[:, None] - placed, axis=2).min(axis=1, initial=0.04)
        placed = np.vstack([placed, options[clearance.argmax()]])
    return bridges.assign(x=placed[:, 0], y=placed[:, 1])


def community_map(nodes: pd.DataFrame, edges: pd.DataFrame) -> Any:
    """Return a drawing of the graph with a colour and a shape for each large community.

    Besides what `edge_map` needs, `nodes` has the columns `community` and `group`. The group is
    the community's number as text, or `OTHERS`.
    """
    groups = sorted(set(nodes["group"]) - {OTHERS}, key=int)
    rest = [OTHERS] * (OTHERS in set(nodes["group"]))
    colours, shapes = (
        alt.Scale(domain=groups + rest, range=[*styles[: len(groups)], fallback])
        for styles, fallback in [(_COMMUNITY_COLOURS, _GREY), (SHAPES, "circle")]
    )
    lines = plane(edges).mark_rule(color=_GREY, opacity=0.4, strokeWidth=0.7)
    dots = plane(nodes).mark_point(size=node_size(len(nodes), 22, 140), filled=True)
    legend = alt.Legend(title="community", columns=4)
    dots = dots.encode(
        color=alt.Color("group:N", scale=colours, legend=legend),
        shape=alt.Shape("group:N", scale=shapes, legend=legend),
        opacity=alt.value(0.95),
        tooltip=["id:N", "community:N"],
    )
    return alt.layer(lines.encode(x2="x2:Q", y2="y2:Q"), dots, _node_labels(nodes))


def histogram(bars: pd.DataFrame, stops: list[float]) -> Any:
    """Return a histogram from the columns `start`, `end`, `curvature` and `edges`."""
    return (
        alt.Chart(bars)
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            x=alt.X("start:Q", title="curvature", axis=alt.Axis(tickCount=6)),
            x2="end:Q",
            y=alt.Y("edges:Q", axis=alt.Axis(tickMinStep=1, tickCount=5)),
            y2=alt.datum(0),
            color=_curvature_colour(stops, legend=False),
            tooltip=[alt.Tooltip("curvature:Q", format=".3~f"), alt.Tooltip("edges:Q", format=",")],
        )
    )


def bridge_bars(bridges: pd.DataFrame) -> Any:
    """Return a bar for each bridge, from the columns `name` and `curvature`."""
    names = alt.Y("name:N", title=None, sort=None, axis=alt.Axis(orient="right", labelLimit=280))
    bars = alt.Chart(bridges).mark_bar(color=_NAVY)
    return bars.encode(x=alt.X("curvature:Q", axis=alt.Axis(tickCount=4)), y=names)
