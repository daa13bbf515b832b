"""A picture of a graph's curvature or communities, as a page or a PNG. It loads no PyTorch."""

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
from geomoe.curvature.result import FLAT
from geomoe.io.cells import as_text
from geomoe.io.writing import check_destination
from geomoe.report import curvature_charts as charts
from geomoe.report.charts import Figure, specification
from geomoe.report.layout import draw, spread_out
from geomoe.report.rendering import render_page

__all__ = ["draw_curvature"]

_BRIDGES = 10
_MOST_EDGES = 4500
_BARS = 40


def draw_curvature(
    result: Curvature | Flow | Communities, path: PathLike, title: str = "the graph"
) -> Path:
    """Draws the graph with its edges coloured by curvature, the histogram and the bridges.

    Args:
        result: A flow is drawn with its last curvature. Communities get a map of their own too.
        path: Ends in ``.html``, for a page that works offline, or in ``.png``.
        title: The graph's name, for the heading.

    Example:
        >>> import tempfile
        >>> import networkx as nx
        >>> from geomoe.curvature import ollivier_ricci
        >>> from geomoe.report.curvature import draw_curvature
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     draw_curvature(ollivier_ricci(nx.barbell_graph(4, 0)), f"{folder}/graph.html").name
        'graph.html'
    """
    check_destination(path := Path(path), [], (".html", ".htm", ".png"))
    picture = _Picture(result, title)
    write_file(path, picture.png() if path.suffix.lower() == ".png" else picture.page().encode())
    return path


class _Picture:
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
        self.summary, self.stops = result._summary(), charts.colour_stops(self.values)
        lowest = np.argsort(self.values, kind="stable")[:_BRIDGES]
        self.bridges = lowest[self.values[lowest] < -FLAT]
        self.nodes, self.edges, self.sample = self._drawn()
        subject = "Communities" if self.communities else f"{result.definition.title} curvature"
        self.heading = f"{subject} of {title}"

    def _drawn(self) -> tuple[pd.DataFrame, pd.DataFrame, str]:
        """The nodes and edges with their places, and what is left out."""
        linked, ends = np.unique(self.result.edge_positions, return_inverse=True)
        drawing = draw(ends, len(linked), np.unique(ends[self.bridges]))
        place, rank = np.full(len(linked), -1), np.zeros(len(ends), int)
        place[drawing.nodes] = np.arange(len(drawing.nodes))
        rank[self.bridges] = 1 + np.arange(len(self.bridges))
        among = np.random.default_rng(0).permutation(np.flatnonzero((place[ends] >= 0).all(axis=1)))
        kept = among[np.argsort(rank[among] == 0, kind="stable")[:_MOST_EDGES]]
        places = spread_out(drawing.positions)
        positions = linked[drawing.nodes]
        ids = np.array(as_text(self.result.nodes[positions]), object)
        nodes = pd.DataFrame(places, columns=["x", "y"]).assign(id=ids)
        if self.communities:
            labels = self.communities.labels[positions]
            is_large = labels < charts.MOST_COMMUNITIES
            nodes = nodes.assign(
                community=labels, group=np.where(is_large, labels.astype(str), charts.OTHERS)
            )
        pairs = place[ends[kept]]
        edges = pd.DataFrame(places[pairs].reshape(-1, 4), columns=["x", "y", "x2", "y2"])
        edges = edges.assign(source=ids[pairs[:, 0]], target=ids[pairs[:, 1]], rank=rank[kept])
        said = []
        if len(nodes) < len(linked):
            grown = (
                "grown from the strongest bridges" if len(self.bridges) else "that hangs together"
            )
            said.append(
                f"This is a sample of {len(nodes):,} of the {len(linked):,} nodes, {grown}."
            )
        if len(kept) < len(among):
            said.append(
                f"Of the {len(among):,} edges among these nodes, a random {len(kept):,} are "
                "drawn, the bridges included."
            )
        return nodes, edges.assign(curvature=self.values[kept].round(4)), " ".join(said)

    def _facts(self) -> str:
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

    def _tiles(self) -> list[tuple[str, str, str]]:
        own = self.summary
        span = "from {least_curvature:,.3g} to {greatest_curvature:,.3g}".format(**own)
        tiles = [
            ("Mean curvature", f"{own['mean_curvature']:,.3f}", span),
            ("Negative edges", f"{own['negative_share']:.0%}", "between clusters, or tree-like"),
            (
                "Positive edges",
                f"{np.mean(self.values > FLAT):.0%}",
                "within clusters, or at leaves",
            ),
        ]
        if not (found := self.communities):
            return tiles
        largest = f"the largest has {counted(int(found.sizes[0]), 'node')}"
        modularity = ("Modularity", f"{found.modularity:.3f}", "0 is no better than chance")
        return [("Communities", f"{len(found.sizes):,}", largest), modularity, *tiles[:2]]

    def _bars(self) -> pd.DataFrame:
        """No bar mixes signs, and one of whole numbers holds as many of those as the next."""
        least = float(np.ptp(self.values)) / _BARS
        width = 2.0 ** np.ceil(np.log2(least)) if least > FLAT else 2.0**-5
        width = width if (self.values % 1).any() else max(width, 1.0)
        bars, counts = np.unique(np.floor((self.values + FLAT) / width), return_counts=True)
        start = bars * width
        return pd.DataFrame(
            {"start": start, "end": start + width, "curvature": start + width / 2, "edges": counts}
        )

    def _bridge_rows(self) -> list[list[str]]:
        ends = map(as_text, self.result.nodes[self.result.edge_positions[self.bridges]])
        values = self.values[self.bridges]
        return [
            [str(rank), *pair, f"{value:,.3f}".removesuffix(".000")]
            for rank, (pair, value) in enumerate(zip(ends, values, strict=True), 1)
        ]

    def _maps(self) -> list[tuple[str, str, str, Any]]:
        reading = "Dark, thick edges have negative curvature, and light, thin ones positive."
        reading += " The numbers mark the strongest bridges." * bool(len(self.bridges))
        reading += " Directions are not drawn." * self.result.graph.directed
        chart = charts.edge_map(self.nodes, self.edges, self.stops)
        maps = [("edges", "Edges by curvature", f"{reading} {self.sample}", chart)]
        if self.communities:
            reading = f"Communities are numbered from the largest. {self.sample}"
            chart = charts.community_map(self.nodes, self.edges)
            maps.insert(0, ("communities", "Nodes by community", reading, chart))
        return maps

    def page(self) -> str:
        pictures = [
            Figure(name, title, reading, specification(chart, 560), True)
            for name, title, reading, chart in self._maps()
        ]
        bars = specification(charts.histogram(self._bars(), self.stops))
        reading = f"All {counted(len(self.values), 'measured edge')}."
        return render_page(
            "curvature.html",
            run={"title": self.title},
            heading=self.heading,
            facts=self._facts(),
            tiles=self._tiles(),
            pictures=[
                *pictures,
                Figure("histogram", "How curvature is spread", reading, bars, True),
            ],
            bridges=[["Rank", "Source", "Target", "Curvature"], *self._bridge_rows()],
        )

    def png(self) -> bytes:
        maps = [
            chart.properties(
                width=900, height=620, title=alt.Title(title, subtitle=textwrap.wrap(reading, 150))
            )
            for _, title, reading, chart in self._maps()
        ]
        size = {"width": 340, "height": 220}
        below = [charts.histogram(self._bars(), self.stops).properties(**size, title="All edges")]
        if rows := self._bridge_rows():
            names = [f"{rank}. {source[:24]} to {target[:24]}" for rank, source, target, _ in rows]
            bridges = pd.DataFrame({"name": names, "curvature": self.values[self.bridges]})
            below.append(
                charts.bridge_bars(bridges).properties(**size, title="The strongest bridges")
            )
        tiles = " · ".join(f"{name.lower()} {value}" for name, value, _ in self._tiles())
        whole = (
            alt.vconcat(*maps, alt.hconcat(*below, spacing=40), spacing=24)
            .resolve_scale(color="independent", shape="independent")
            .properties(
                title=alt.Title(
                    self.heading, subtitle=[self._facts(), tiles], fontSize=22, offset=18
                ),
                padding=20,
            )
            .configure_title(anchor="start", fontSize=15, subtitleFontSize=12)
            .configure_view(stroke=None)
            .configure_axis(gridColor="#eef0f4", titleFontWeight="normal")
            .configure_legend(orient="top", titleFontWeight="normal")
        )
        return vl_convert.vegalite_to_png(whole.to_dict(), scale=1.5, allowed_base_urls=[])
