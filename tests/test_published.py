"""The docs' accuracy tables come from the committed runs, and those from today's recipes."""

from pathlib import Path

import pytest

from geomoe.config.recipes import DatasetProfile, resolve_settings
from geomoe.config.settings import Settings

CITATIONS = {"bag_of_words": True, "few_labels": True}
PROFILES = {
    "cora": CITATIONS | {"small": True},
    "citeseer": CITATIONS | {"small": True},
    "pubmed": CITATIONS,
    "photo": {"bag_of_words": True},
    "airport": {"few_numbers": True, "small": True},
}
DEMO = {"few_labels": True, "few_numbers": True, "small": True}


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import tables

    return tables


def test_every_table_is_current(tables):
    for path in tables.PAGES:
        page = path.read_text("utf-8")
        assert tables.with_current_tables(page) == page, f"run benchmarks/tables.py: {path.name}"


def test_every_run_used_the_recipe_as_it_ships(tables):
    cases = [case for section in tables.plan.sections().values() for case in section]
    for case in (case for case in cases if not case.trials):
        shipped = resolve_settings(
            case.recipe,
            case.settings,
            DatasetProfile(case.task, case.data, **PROFILES.get(case.data, DEMO)),
        )
        for run in tables.plan.RECORDED.runs(case).values():
            assert Settings.checked(run.settings) in shipped, f"{case.data}, {case.key}"


def test_the_paper_recipe_holds_the_winners_of_its_searches(tables):
    import paper_search

    for name, kind in paper_search.KINDS.items():
        assert len(paper_search.records(name, is_final=False)) == kind.trials
        for graph in kind.graphs + kind.final_graphs:
            shipped = resolve_settings("paper", {}, DatasetProfile(**PROFILES[graph]))
            assert shipped == [paper_search.winner(name)]
