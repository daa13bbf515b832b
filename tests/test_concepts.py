"""The numbers in docs/concepts/overview.md are those that the library gives for its pictures."""

import re
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import networkx as nx
import pytest

from geomoe.config.recipes import DatasetProfile, resolve_settings
from geomoe.curvature import ollivier_ricci

ROOT = Path(__file__).parents[1]
PAGE = (
    (ROOT / "docs" / "concepts" / "overview.md").read_text("utf-8").replace("\N{MINUS SIGN}", "-")
)


@pytest.fixture(scope="module")
def figures():
    return SimpleNamespace(**run_path(ROOT / "benchmarks" / "concept_figures.py"))


def curvature_of_the_edge(figures, shape, **options):
    graph, edges = figures.neighbourhoods()[shape], [(figures.A, figures.B)]
    return ollivier_ricci(graph, edges=edges, **options).edge_values[0]


@pytest.mark.parametrize("shape", ["Tree", "Grid", "Clique"])
def test_the_worked_numbers(figures, shape):
    *_, steps, mean, curvature = re.search(rf"^\| {shape}: (.*) \|$", PAGE, re.M)[1].split(" | ")
    steps = [int(count) for count in steps.split(", ")]
    drawn = figures.cheapest_moves(figures.neighbourhoods()[shape])
    assert sorted(steps) == sorted(count for *_, count in drawn)
    assert float(mean) == sum(steps) / len(steps) == 1 - float(curvature)
    measured = curvature_of_the_edge(figures, shape, idleness=figures.IDLENESS)
    assert measured == pytest.approx(float(curvature))


def test_the_idleness_of_training_and_of_measuring(figures):
    prose = " ".join(PAGE.split())
    training = float(re.search(r"`--idleness (\S+)`, which training uses", prose)[1])
    presets = resolve_settings("auto", {}, DatasetProfile("node", "graph"))
    assert {settings.idleness for settings in presets} == {training} == {figures.IDLENESS}

    idleness, value = map(
        float, re.search(r"defaults to (\S+),.* then has (\S+)\.", prose).groups()
    )
    assert curvature_of_the_edge(figures, "Tree") == pytest.approx(value)
    assert curvature_of_the_edge(figures, "Tree", idleness=idleness) == pytest.approx(value)


def test_bridges_are_negative_and_communities_positive(figures):
    graph, _ = figures.communities()
    ollivier_ricci(graph, figures.IDLENESS).to_networkx(graph)
    bridges = set(map(frozenset, nx.bridges(graph)))
    assert len(bridges) == 2
    for *ends, value in graph.edges(data="curvature"):
        assert value < 0 if frozenset(ends) in bridges else value > 0


def test_each_shape_calls_for_its_expert(figures):
    experts = figures.experts_of(figures.mixed_graph())
    assert {expert for place, expert in experts.items() if place.real < -2} == {"hyperbolic"}
    assert {expert for place, expert in experts.items() if abs(place.real) < 1} == {"euclidean"}
    assert {expert for place, expert in experts.items() if place.real > 2} == {"spherical"}


def test_the_page_shows_the_pictures_that_are_stored():
    stored = {f"../figures/{path.name}" for path in (ROOT / "docs" / "figures").glob("concept-*")}
    assert set(re.findall('<img src="(.+?)"', PAGE)) == stored != set()
