"""Draws a graph's curvature or communities, as an HTML page or a PNG. It loads no PyTorch."""

import textwrap
from pathlib import Path
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import vl_convert

from geomoe._util.errors import InputError, counted
from geomoe._util.files import PathLike, write_file
from geomoe.curvature import Communities, Curvature, Flow
from geomoe.curvature.result import ZERO_TOLERANCE
from geomoe.io.cells import as_text
from geomoe.io.writing import check_destination
from geomoe.report import curvature_charts as charts
from geomoe.report.charts import figure, segments
from geomoe.report.layout import force_layout, remove_overlaps
from geomoe.report.page import render_page

__all__ = ["draw_curvature"]

_NUM_BRIDGES = 10
_MAX_EDGES = 4500
_MAX_BARS = 40


def draw_curvature(
    result: Curvature | Flow | Communities, path: PathLike, title: str = "the graph"
) -> Path:
    """Draw a graph with its edges coloured by curvature.

    Below the graph are a histogram of curvature and the strongest bridges, which are the ten edges
    of most negative curvature. A large graph is drawn as a sample that contains those bridges.

    Args:
        result: What to draw. A flow is drawn with its last curvature. Communities are drawn with
            the curvature before the flow, and get a second drawing that is coloured by community.
        path: The file to write. It ends in `.html`, for a page that works offline, or in `.png`.
        title: The graph's name, for the heading.

    Returns:
        The path of the file.

    Raises:
        InputError: If `result` is of another type or has no edges, or `path` has another suffix or
            cannot be written.

    Example:
        >>> import networkx as nx
        >>> from geomoe.curvature import ollivier_ricci
        >>> draw_curvature(ollivier_ricci(nx.barbell_graph(4, 0)), "graph.html").name
        'graph.html'
    """
    check_destination(path := Path(path), [], (".html", ".htm", ".png"))
    report = _CurvatureReport(result, title)
    write_file(path, report.png() if path.suffix.lower() == ".png" else report.html().encode())
    return path


class _CurvatureReport:
    """The tables and charts that the page and the PNG share.

    Attributes:
        values: The curvature of each measured edge.
        bridges: The positions in `values` of the most negative edges, lowest first.
        stops: The curvatures at which the colour scale has its fixed colours.
    """

    def __init__(self, result: Any, title: str) -> None:
        self.communities = result if isinstance(result, Communities) else None
        result = self.communities.flow.start if self.communities else result
        result = result.curvature if isinstance(result, Flow) else result
        if not isinstance(result, Curvature):
            raise InputError(
                f"Cannot draw a {type(result).__name__}; give a curvature or communities."
            )
        if not len(result.edge_values):
            raise InputError("The graph has no edges to draw.")
        self.result, self.title, self.values = result, title, result.edge_values
        self.stops = charts.colour_stops(self.values)
        lowest = np.argsort(self.values, kind="stable")[:_NUM_BRIDGES]
        self.bridges = lowest[self.values[lowest] < -ZERO_TOLERANCE]
        subject = "Communities" if self.communities else f"{result.definition.title} curvature"
        self.heading = f"{subject} of {title}"

    def html(self) -> str:
        figures = [
            figure(name, title, caption, chart, 560, wide=True)
            for name, title, caption, chart in self._maps()
        ]
        caption = f"All {counted(len(self.values), 'measured edge')}."
        chart = self._histogram()
        figures.append(figure("histogram", "How curvature is spread", caption, chart, wide=True))
        return render_page(
            "curvature.html",
            run={"title": self.title},
            heading=self.heading,
            facts=self._subtitle(),
            tiles=self._headline_numbers(),
            pictures=figures,
            bridges=[["Rank", "Source", "Target", "Curvature"], *self._bridge_rows()],
        )

    def png(self) -> bytes:
        maps = [
            chart.properties(
                width=900, height=620, title=alt.Title(title, subtitle=textwrap.wrap(caption, 150))
            )
            for _, title, caption, chart in self._maps()
        ]
        size = {"width": 340, "height": 220}
        bottom_row = [self._histogram().properties(**size, title="All edges")]
        if rows := self._bridge_rows():
            names = [f"{rank}. {source[:24]} to {target[:24]}" for rank, source, target, _ in rows]
            bridges = pd.DataFrame({"name": names, "curvature": self.values[self.bridges]})
            bars = charts.bridge_bars(bridges)
            bottom_row.append(bars.properties(**size, title="The strongest bridges"))
        numbers = [f"{name.lower()} {value}" for name, value, _ in self._headline_numbers()]
        subtitle = [self._subtitle(), " · ".join(numbers)]
        heading = alt.Title(self.heading, subtitle=subtitle, fontSize=22, offset=18)
        picture = (
            alt.vconcat(*maps, alt.hconcat(*bottom_row, spacing=40), spacing=24)
            .resolve_scale(color="independent", shape="independent")
            .properties(title=heading, padding=20)
            .configure_title(anchor="start", fontSize=15, subtitleFontSize=12)
            .configure_view(stroke=None)
            .configure_axis(gridColor="#eef0f4", titleFontWeight="normal")
            .configure_legend(orient="top", titleFontWeight="normal")
        )
        return vl_convert.vegalite_to_png(picture.to_dict(), scale=1.5, allowed_base_urls=[])

    def _maps(self) -> list[tuple[str, str, str, Any]]:
        """Return the name, title, caption and chart of each drawing of the graph."""
        nodes, edges, sample_note = self._lay_out()
        caption = "Dark, thick edges have negative curvature, and light, thin ones positive."
        if len(self.bridges):
            caption += " The numbers mark the strongest bridges."
        if self.result.graph.directed:
            caption += " Directions are not drawn."
        chart = charts.edge_map(nodes, edges, self.stops)
        maps = [("edges", "Edges by curvature", f"{caption} {sample_note}", chart)]
        if self.communities:
            caption = f"Communities are numbered from the largest. {sample_note}"
            chart = charts.community_map(nodes, edges)
            maps.insert(0, ("communities", "Nodes by community", caption, chart))
        return maps

    def _lay_out(self) -> tuple[pd.DataFrame, pd.DataFrame, str]:
        """Return the tables of nodes and edges to draw, and sentences on what they leave out."""
        # Only the nodes of measured edges are drawn, so `ends` refers to positions in `linked`.
        linked, ends = np.unique(self.result.edge_positions, return_inverse=True)
        layout = force_layout(ends, len(linked), np.unique(ends[self.bridges]))
        xy, drawn_nodes = remove_overlaps(layout.positions), linked[layout.nodes]
        ids = np.array(as_text(self.result.nodes[drawn_nodes]), object)
        nodes = pd.DataFrame(xy, columns=["x", "y"]).assign(id=ids)
        if self.communities:
            labels = self.communities.labels[drawn_nodes]
            groups = np.where(labels < charts.MAX_COMMUNITIES, labels.astype(str), charts.OTHERS)
            nodes = nodes.assign(community=labels, group=groups)

        node_row, bridge_rank = np.full(len(linked), -1), np.zeros(len(ends), int)
        node_row[layout.nodes] = np.arange(len(layout.nodes))
        bridge_rank[self.bridges] = 1 + np.arange(len(self.bridges))
        induced = np.flatnonzero((node_row[ends] >= 0).all(axis=1))
        induced = np.random.default_rng(0).permutation(induced)
        drawn = induced[np.argsort(bridge_rank[induced] == 0, kind="stable")[:_MAX_EDGES]]
        pairs = node_row[ends[drawn]]
        edges = segments(xy[pairs]).assign(source=ids[pairs[:, 0]], target=ids[pairs[:, 1]])
        edges = edges.assign(rank=bridge_rank[drawn], curvature=self.values[drawn].round(4))

        notes = []
        if len(nodes) < len(linked):
            how = "grown from the strongest bridges" if len(self.bridges) else "that hangs together"
            notes.append(f"This is a sample of {len(nodes):,} of the {len(linked):,} nodes, {how}.")
        if len(drawn) < len(induced):
            notes.append(
                f"Of the {len(induced):,} edges among these nodes, a random {len(drawn):,} are "
                "drawn, the bridges included."
            )
        return nodes, edges, " ".join(notes)

    def _subtitle(self) -> str:
        """Return one line with the graph's size and the options of its curvature."""
        graph, definition = self.result.graph, self.result.definition
        has_idleness = not definition.is_forman and definition.idleness != "lin-lu-yau"
        facts = {
            counted(graph.num_nodes, "node"): True,
            counted(graph.num_edges, "edge"): True,
            f"{len(self.values):,} measured": len(self.values) != graph.num_edges,
            "directed": graph.directed,
            f"idleness {definition.idleness}": has_idleness,
            "with weights": definition.weighted,
            "with lengths": graph.lengths is not None,
        }
        return " · ".join(fact for fact, holds in facts.items() if holds)

    def _headline_numbers(self) -> list[tuple[str, str, str]]:
        """Return the name, value and note of each tile at the top of the page."""
        summary, positive_share = self.result._summary(), np.mean(self.values > ZERO_TOLERANCE)
        negative_share = summary["negative_share"]
        extremes = "from {least_curvature:,.3g} to {greatest_curvature:,.3g}".format(**summary)
        tiles = [
            ("Mean curvature", f"{summary['mean_curvature']:,.3f}", extremes),
            ("Negative edges", f"{negative_share:.0%}", "between clusters, or tree-like"),
            ("Positive edges", f"{positive_share:.0%}", "within clusters, or at leaves"),
        ]
        if not (communities := self.communities):
            return tiles
        largest = f"the largest has {counted(int(communities.sizes[0]), 'node')}"
        modularity = ("Modularity", f"{communities.modularity:.3f}", "0 is no better than chance")
        return [("Communities", f"{len(communities.sizes):,}", largest), modularity, *tiles[:2]]

    def _histogram(self) -> Any:
        """Return a histogram of the edges' curvature.

        The bars' width is a power of two, and one starts at zero. So no bar mixes signs and, if the
        values are whole numbers, every bar covers equally many of those.
        """
        min_width = float(np.ptp(self.values)) / _MAX_BARS
        width = 2.0 ** np.ceil(np.log2(min_width)) if min_width > ZERO_TOLERANCE else 2.0**-5
        width = width if (self.values % 1).any() else max(width, 1.0)
        bins, counts = np.unique(
            np.floor((self.values + ZERO_TOLERANCE) / width), return_counts=True
        )
        start = bins * width
        bars = {"start": start, "end": start + width, "curvature": start + width / 2}
        return charts.histogram(pd.DataFrame(bars).assign(edges=counts), self.stops)

    def _bridge_rows(self) -> list[list[str]]:
        """Return each bridge's rank, source, target and curvature, as text."""
        ends = map(as_text, self.result.nodes[self.result.edge_positions[self.bridges]])
        values = self.values[self.bridges]
        return [
            [str(rank), *pair, f"{value:,.3f}".removesuffix(".000")]
            for rank, (pair, value) in enumerate(zip(ends, values, strict=True), 1)
        ]
