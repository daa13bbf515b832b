"""Draw the pictures of docs/concepts/overview.md, with numbers that the library computes.

python benchmarks/concept_figures.py
"""

import argparse
from itertools import combinations
from pathlib import Path

import altair as alt
import networkx as nx
import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment

from geomoe.config.settings import Settings
from geomoe.curvature import ollivier_ricci
from geomoe.nn import PoincareBall, Sphere
from geomoe.nn.regions import GEOMETRIES, regions
from geomoe.report.charts import COLOURS

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
IDLENESS = 0  # As in the default recipe: everything moves, and nothing stays on the node itself.
INK, GREY, FAINT = "#1d2433", "#9aa3b2", "#d5d9e0"
MARKERS = {"hyperbolic": "triangle-up", "euclidean": "square", "spherical": "circle"}
A, B = -0.5 + 0j, 0.5 + 0j  # A place is a complex number, and a node is named by its place.


class Panel:
    """A drawing without axes that has the same scale horizontally and vertically."""

    def __init__(self, low, high, pixels):
        self.layers = []
        self.size = {"width": (high - low).real * pixels, "height": (high - low).imag * pixels}
        self.position = [
            alt.X("x:Q", axis=None, scale=alt.Scale(domain=[low.real, high.real], nice=False)),
            alt.Y("y:Q", axis=None, scale=alt.Scale(domain=[low.imag, high.imag], nice=False)),
        ]

    def at(self, places, **columns):
        places = np.array(list(places), complex)
        frame = pd.DataFrame({"x": places.real, "y": places.imag, **columns})
        return alt.Chart(frame).encode(*self.position)

    def lines(self, paths, colour=GREY, width=1.5, dash=()):
        rows = [(place, line) for line, path in enumerate(paths) for place in path]
        places, line = zip(*rows, strict=True)
        marks = self.at(places, line=line, step=range(len(rows))).mark_line(
            color=colour, strokeWidth=width, strokeDash=list(dash)
        )
        self.layers.append(marks.encode(detail="line:N", order="step:Q"))

    def dots(self, places, fill=GREY, size=60, shape="circle", stroke="white"):
        marks = self.at(places).mark_point(
            shape=shape, size=size, fill=fill, stroke=stroke, strokeWidth=1.2, opacity=1
        )
        self.layers.append(marks)

    def text(self, place, words, colour=INK, size=13, **style):
        marks = self.at([place]).mark_text(text=words, color=colour, fontSize=size, **style)
        self.layers.append(marks)

    def chart(self, title=None, subtitle=""):
        chart = alt.layer(*self.layers).properties(**self.size)
        return chart.properties(title=alt.Title(title, subtitle=subtitle)) if title else chart


def signed(value):
    """Format a number with its sign, using the typographic minus."""
    value = round(value, 2)
    return f"{value:+g}".replace("-", "\N{MINUS SIGN}") if value else "0"


def circle(count, centre=0j, radius=1.0, turn=0.0):
    return (centre + radius * np.exp(2j * np.pi * (np.arange(count) / count + turn))).tolist()


def neighbourhoods():
    """Return three graphs with an edge from A to B, in which A and B have four neighbours each."""
    twigs = [0.65 + 0.75j, 1, 0.65 - 0.75j]
    tree = nx.Graph([(A, B), *((A, A - t) for t in twigs), *((B, B + t) for t in twigs)])
    grid = nx.relabel_nodes(nx.grid_2d_graph(4, 3), lambda n: complex(n[0] - 1.5, 0.9 * (n[1] - 1)))
    clique = nx.complete_graph([A, B, -1.05 - 0.55j, 1.05 - 0.55j, -1.0j])
    return {"Tree": tree, "Grid": grid, "Clique": clique}


def cheapest_moves(graph):
    """Return the optimal moves from A's neighbours to B's, each as `(start, end, steps)`.

    Among equally cheap plans, the one with the shortest arrows in the picture is chosen.
    """
    starts, ends = list(graph[A]), list(graph[B])
    steps = np.array([[nx.shortest_path_length(graph, s, e) for e in ends] for s in starts])
    drawn = np.abs(np.subtract.outer(starts, ends))
    plan = zip(*linear_sum_assignment(steps + 1e-3 * drawn), strict=True)
    return [(starts[row], ends[column], int(steps[row, column])) for row, column in plan]


def draw_move(panel, start, end, steps, colour):
    outward = -1j if start.imag < 0 else 1j
    if not steps:
        panel.text(start + 0.28 * outward, "stays", size=12)
        return
    t = np.linspace(0, 1, 200)
    path = start + t * (end - start) + 4 * t * (1 - t) * 0.24 * outward
    shaft = path[(abs(path - start) > 0.17) & (abs(path - end) > 0.17)]
    back = 0.13 * (shaft[-12] - shaft[-1]) / abs(shaft[-12] - shaft[-1])
    head = shaft[-1] + back * np.array([np.exp(0.5j), 0, np.exp(-0.5j)])
    panel.lines([shaft, head], colour, 2)
    panel.text(path[100] + 0.15 * outward, str(steps), fontWeight="bold")


def moves():
    panels = []
    for (title, graph), geometry in zip(neighbourhoods().items(), MARKERS, strict=True):
        panel, plan = Panel(-1.7 - 1.4j, 1.7 + 1.5j, 72), cheapest_moves(graph)
        panel.lines(graph.edges, FAINT)
        panel.lines([(A, B)], INK, 3.5)
        panel.dots(graph, FAINT)
        panel.dots([end for _, end, _ in plan], "white", 330, stroke=INK)
        panel.dots([start for start, _, _ in plan], COLOURS[geometry], 130, stroke=None)
        panel.dots([A], "white", 200, stroke=None)
        panel.dots([B], COLOURS[geometry], 330, stroke=None)
        for move in plan:
            draw_move(panel, *move, COLOURS[geometry])
        panel.text(A, "A", size=12, fontWeight="bold", dy=1)
        panel.text(
            B, "B", "white" if geometry == "hyperbolic" else INK, size=12, fontWeight="bold", dy=1
        )
        value = ollivier_ricci(graph, IDLENESS, edges=[(A, B)]).edge_values[0]
        mean = np.mean([steps for *_, steps in plan])
        subtitle = f"curvature = 1 \N{MINUS SIGN} {mean:g} = {signed(value)}"
        panels.append(panel.chart(title, subtitle))
    return alt.hconcat(*panels, spacing=30)


def communities():
    """Return a graph of three dense groups that two bridges join, and the groups' nodes."""
    groups = [circle(5, -3.7, 0.95), circle(6, 0, 1.05), circle(5, 3.7, 0.95, 0.5)]
    graph = nx.Graph([edge for group in groups for edge in combinations(group, 2)])
    graph.remove_edges_from([groups[0][1::2], groups[1][::3], groups[1][1::3], groups[2][2::2]])
    graph.add_edges_from([(groups[0][0], groups[1][3]), (groups[1][0], groups[2][0])])
    return graph, groups


def bridges():
    graph, groups = communities()
    ollivier_ricci(graph, IDLENESS).to_networkx(graph)
    values = nx.get_edge_attributes(graph, "curvature")
    negative = [edge for edge, value in values.items() if value < 0]
    panel = Panel(-4.9 - 1.7j, 4.9 + 1.1j, 66)
    panel.lines([edge for edge in values if edge not in negative], COLOURS["spherical"], 2)
    panel.lines(negative, COLOURS["hyperbolic"], 3, (7, 4))
    panel.dots(graph, INK, 120)
    for edge in negative:
        panel.text(np.mean(edge) + 0.25j, "bridge", fontWeight="bold")
        panel.text(np.mean(edge) - 0.27j, signed(values[edge]))
    for group in groups:
        inside = [value for edge, value in values.items() if set(edge) <= set(group)]
        panel.text(np.mean(group) - 1.27j, "community", fontWeight="bold")
        panel.text(np.mean(group) - 1.55j, f"{signed(min(inside))} to {signed(max(inside))}")
    return panel.chart()


def geodesic(space, start, end):
    along = torch.linspace(0, 1, 40, dtype=torch.float64)[:, None]
    return space.exp(start, along * space.log(start, end))


def as_places(points):
    return points[..., :2].numpy() @ [1, 1j]


def round_panel():
    panel = Panel(-1.1 - 1.05j, 1.1 + 1.1j, 100)
    panel.lines([np.exp(1j * np.linspace(0, 2 * np.pi, 120))], FAINT)
    return panel


def tree_in_the_disc(length=1.15, depth=4):
    """Draw a tree in the Poincaré disc, with equally long edges that meet at equal angles."""
    ball, panel, colour = PoincareBall(), round_panel(), COLOURS["hyperbolic"]
    tips, paths = [(torch.zeros(2, dtype=torch.float64), circle(3, turn=0.25))], []
    for _ in range(depth):
        parents, tips = tips, []
        for parent, headings in parents:
            for heading in headings:
                step = torch.tensor([heading.real, heading.imag], dtype=torch.float64)
                child = ball.exp(parent, length * step / ball.conformal_factor(parent))
                back = np.angle(as_places(ball.log(child, parent))) / (2 * np.pi)
                tips.append((child, circle(3, turn=back)[1:]))
                paths.append(as_places(geodesic(ball, parent, child)))
    panel.lines(paths, colour)
    panel.dots([0, *(path[-1] for path in paths)], colour, 22, stroke=None)
    return panel.chart("Hyperbolic space", "ever more room outward, for a tree")


def grid_in_the_plane():
    grid = nx.relabel_nodes(nx.grid_2d_graph(6, 6), lambda n: 0.36 * (complex(*n) - 2.5 - 2.5j))
    panel = Panel(-1.1 - 1.05j, 1.1 + 1.1j, 100)
    panel.lines(grid.edges, COLOURS["euclidean"])
    panel.dots(grid, COLOURS["euclidean"], 45, stroke=None)
    return panel.chart("Flat (Euclidean) space", "even room, for a grid")


def clique_on_the_sphere():
    """Draw four equidistant points on a sphere, whose third axis points at the reader."""
    sphere, panel, colour = Sphere(), round_panel(), COLOURS["spherical"]
    base = [[p.real, -1 / 3, p.imag] for p in circle(3, radius=8**0.5 / 3, turn=0.21)]
    cos, sin = np.cos(0.35), np.sin(0.35)
    tilt = torch.tensor([[1, 0, 0], [0, cos, sin], [0, -sin, cos]], dtype=torch.float64)
    corners = torch.tensor([[0, 1, 0], *base], dtype=torch.float64) @ tilt
    for height in np.sin(np.radians([-60, -30, 0, 30, 60])):
        around = circle(120, radius=(1 - height**2) ** 0.5, turn=-0.25)
        parallel = torch.tensor([[p.real, height, p.imag] for p in around]).double() @ tilt
        panel.lines([as_places(parallel[parallel[:, 2] > 0])], FAINT, 1)
    arcs = [geodesic(sphere, *pair) for pair in combinations(corners, 2)]
    panel.lines([as_places(arc[arc[:, 2] < 0.03]) for arc in arcs], colour, 1.2, (3, 3))
    panel.lines([as_places(arc[arc[:, 2] > -0.03]) for arc in arcs], colour, 2)
    panel.dots(as_places(corners[corners[:, 2] < 0]), "white", 60, stroke=colour)
    panel.dots(as_places(corners[corners[:, 2] >= 0]), colour, 90, stroke=None)
    return panel.chart("Spherical space", "closes on itself, for a clique")


def spaces():
    return alt.hconcat(tree_in_the_disc(), grid_in_the_plane(), clique_on_the_sphere(), spacing=50)


def mixed_graph():
    """Return a tree, a grid and a clique that are joined in a row."""
    graph = nx.relabel_nodes(nx.grid_2d_graph(6, 5), lambda n: 0.55 * (complex(*n) - 2.5 - 2j))
    left, right = (min(graph, key=lambda place: abs(place - side)) for side in (-9, 9))
    graph.add_edge(left, root := left - 0.85)
    tips = [root]
    for spread in (0.66, 0.33, 0.165):
        twigs = [(tip, tip - 0.7 + side * spread) for tip in tips for side in (1j, -1j)]
        graph.add_edges_from(twigs)
        tips = [tip for _, tip in twigs]
    clique = circle(7, 3.35, 1.1, 0.5)
    graph.add_edges_from([(right, clique[0]), *combinations(clique, 2)])
    return graph


def experts_of(graph):
    """Return the expert that matches each node's curvature. A leaf uses its neighbour's."""
    ollivier_ricci(graph, IDLENESS).to_networkx(graph)
    followed = [next(iter(graph[node])) if graph.degree[node] == 1 else node for node in graph]
    curvature = torch.tensor([graph.nodes[node]["curvature"] for node in followed])
    chosen = regions(curvature, Settings().curvature_threshold)
    return {node: GEOMETRIES[index] for node, index in zip(graph, chosen, strict=True)}


def routing():
    graph, panel = mixed_graph(), Panel(-4.7 - 2.1j, 4.7 + 1.35j, 70)
    experts = experts_of(graph)
    panel.lines(graph.edges, FAINT)
    key = {
        "hyperbolic": (-4.2, "hyperbolic expert", "curvature below 0"),
        "euclidean": (-0.7, "flat expert", "curvature 0"),
        "spherical": (2.55, "spherical expert", "curvature above 0"),
    }
    for geometry, (x, name, rule) in key.items():
        nodes = [node for node in graph if experts[node] == geometry]
        panel.dots([*nodes, x - 1.65j], COLOURS[geometry], 190, MARKERS[geometry])
        panel.text(x + 0.22 - 1.65j, name, fontWeight="bold", align="left")
        panel.text(x + 0.22 - 1.92j, rule, align="left")
    return panel.chart()


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for draw in (moves, bridges, spaces, routing):
        styled = (
            draw()
            .configure_view(stroke=None)
            .configure_title(color=INK, fontSize=14, subtitleColor=INK, subtitleFontSize=13)
        )
        styled.save(FIGURES / f"concept-{draw.__name__}.png", scale_factor=1.5)
