"""The charts of a graph's curvature. Users' text enters them as data only, never as code."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from geomoe.report.charts import INK, SHAPES, plane

# Negative edges are darker and thicker too, so they stand out without colour vision.
_SHADES = _NEGATIVE, _, _FLAT, _ = "#0d2c75", "#5f8bd0", "#b4b8c2", "#ffab45"
_ALONG = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9])
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#5b3a8c", "#1d2433"]
_COLOURS += ["#8a9a00", "#a1123f", "#8c5a2b"]
_MOST_NAMED_NODES = 60

MOST_COMMUNITIES = len(SHAPES)
OTHERS = "others"


def colour_stops(values: Any) -> list[float]:
    """Very negative, typically negative, zero and very positive. Extremes would wash all out."""
    low, high = np.quantile(values, [0.02, 0.98]).tolist()
    least = max(abs(low), abs(high)) / 10 or 1.0
    low, negative = min(low, -least), values[values < 0]
    typical = np.clip(np.median(negative), 0.9 * low, 0.1 * low) if len(negative) else low / 2
    return [low, float(typical), 0, max(high, least)]


def _colour(stops: list[float], legend: bool) -> alt.Color:
    scale = alt.Scale(domain=stops, range=_SHADES, interpolate="lab", clamp=True)
    shown = alt.Legend(title="curvature", gradientLength=240, format="~r", tickCount=4)
    return alt.Color("curvature:Q", scale=scale, legend=shown if legend else None)


def _names(nodes: pd.DataFrame) -> Any:
    named = nodes if len(nodes) <= _MOST_NAMED_NODES else nodes[:0]
    return plane(named).mark_text(dy=-11, fontSize=11, color=INK, limit=90).encode(text="id:N")


def edge_map(nodes: pd.DataFrame, edges: pd.DataFrame, stops: list[float]) -> Any:
    """``edges`` has both ends' places and ids, ``curvature``, and a ``rank`` for bridges, or 0."""
    thin = float(np.clip(30 / len(edges) ** 0.5, 0.55, 1.8))
    width = alt.Scale(domain=[stops[0], stops[1]], range=[2 * thin, thin], clamp=True, zero=False)
    told = ["source:N", "target:N", alt.Tooltip("curvature:Q", format=".3f")]
    ends = {"x2": "x2:Q", "y2": "y2:Q", "color": _colour(stops, True), "tooltip": told}
    lines = plane(edges.sort_values("curvature", ascending=False))
    lines = lines.mark_rule(opacity=0.85 if len(edges) < 2000 else 0.55).encode(
        **ends, strokeWidth=alt.StrokeWidth("curvature:Q", scale=width, legend=None)
    )
    size = float(np.clip(4000 / len(nodes), 5, 50))
    dots = plane(nodes).mark_circle(size=size, color=INK, opacity=0.75).encode(tooltip=["id:N"])
    bridges = edges[edges["rank"] > 0].sort_values("rank")
    strong, badge = plane(bridges).mark_rule(strokeWidth=3), plane(_badges(bridges))
    rings = badge.mark_circle(size=240, color="white", stroke=INK, strokeWidth=1, opacity=1)
    numbers = badge.mark_text(fontSize=10, fontWeight="bold", color=INK, tooltip=False)
    return alt.layer(
        lines,
        strong.encode(**ends),
        dots,
        _names(nodes),
        rings.encode(tooltip=told),
        numbers.encode(text="rank:N"),
    )


def _badges(bridges: pd.DataFrame) -> pd.DataFrame:
    """Each lies on its edge, as near the middle as the earlier ones leave room for."""
    places = np.empty((0, 2))
    for start, end in bridges[["x", "y", "x2", "y2"]].to_numpy().reshape(-1, 2, 2):
        options = start + _ALONG[:, None] * (end - start)
        room = np.linalg.norm(options[:, None] - places, axis=2).min(axis=1, initial=0.04)
        places = np.vstack([places, options[room.argmax()]])
    return bridges.assign(x=places[:, 0], y=places[:, 1])


def community_map(nodes: pd.DataFrame, edges: pd.DataFrame) -> Any:
    """``nodes`` has each one's ``community``, and its ``group``, in which small ones are others."""
    groups = sorted(set(nodes["group"]) - {OTHERS}, key=int)
    rest = [OTHERS] * (OTHERS in set(nodes["group"]))
    colours, shapes = (
        alt.Scale(domain=groups + rest, range=[*own[: len(groups)], other])
        for own, other in [(_COLOURS, _FLAT), (SHAPES, "circle")]
    )
    lines = plane(edges).mark_rule(color=_FLAT, opacity=0.4, strokeWidth=0.7)
    dots = plane(nodes).mark_point(size=float(np.clip(30_000 / len(nodes), 22, 140)), filled=True)
    legend = alt.Legend(title="community", columns=4)
    dots = dots.encode(
        color=alt.Color("group:N", scale=colours, legend=legend),
        shape=alt.Shape("group:N", scale=shapes, legend=legend),
        opacity=alt.value(0.95),
        tooltip=["id:N", "community:N"],
    )
    return alt.layer(lines.encode(x2="x2:Q", y2="y2:Q"), dots, _names(nodes))


def histogram(bars: pd.DataFrame, stops: list[float]) -> Any:
    """``bars`` has ``start``, ``end``, the ``curvature`` between them, and ``edges``."""
    return (
        alt.Chart(bars)
        .mark_rect(stroke="white", strokeWidth=0.5)
        .encode(
            x=alt.X("start:Q", title="curvature", axis=alt.Axis(tickCount=6)),
            x2="end:Q",
            y=alt.Y("edges:Q", axis=alt.Axis(tickMinStep=1, tickCount=5)),
            y2=alt.datum(0),
            color=_colour(stops, False),
            tooltip=[alt.Tooltip("curvature:Q", format=".3~f"), alt.Tooltip("edges:Q", format=",")],
        )
    )


def bridge_bars(bridges: pd.DataFrame) -> Any:
    """``bridges`` has ``name`` and ``curvature``."""
    names = alt.Y("name:N", title=None, sort=None, axis=alt.Axis(orient="right", labelLimit=280))
    bars = alt.Chart(bridges).mark_bar(color=_NEGATIVE)
    return bars.encode(x=alt.X("curvature:Q", axis=alt.Axis(tickCount=4)), y=names)
