"""The docs name every export, flag and setting, and nothing that is gone."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
from typer.main import get_command

from geomoe.cli import app
from geomoe.config.settings import Settings

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
PARTS = (
    "curvature",
    "datasets",
    "live",
    "nn",
    "nn.baselines",
    "report",
    "report.curvature",
    "transforms",
)
PUBLIC = ["geomoe", *(f"geomoe.{part}" for part in PARTS)]
EXPORTED = {f"{module}.{name}" for module in PUBLIC for name in import_module(module).__all__}


def rows(start):
    """Return the cells of the reference's table rows that begin with `start`."""
    return [line[2:].split(" | ") for line in REFERENCE.splitlines() if line.startswith(start)]


def test_every_export_is_listed_and_has_a_docstring():
    listed = set()
    for names, _, *members in rows("| `geomoe."):
        for name in re.findall("`(.+?)`", names):
            listed.add(name)
            export = resolve_name(name)
            assert export.__doc__, name
            for member in set(re.findall("`(.+?)`", "".join(members))) - {"edge_values"}:
                assert inspect.getdoc(getattr(export, member)), f"{name}.{member}"
    assert listed == EXPORTED


def test_every_flag_is_listed_with_its_commands_and_has_help():
    listed = {
        (command, re.search(r"--[\w-]+", flag)[0])
        for flag, commands, _ in rows("| `--")
        for command in commands.split(", ")
    }
    options = {
        (name, option.opts[0]): option.help
        for name, command in get_command(app).commands.items()
        for option in command.params
        if option.opts[0].startswith("--")
    }
    assert listed == options.keys()
    assert all(text[0] != "[" for text in options.values())


def test_every_setting_is_listed_once():
    tables = (ROOT / "docs" / "settings.md").read_text("utf-8").partition("## Every setting")[2]
    assert sorted(re.findall(r"(?m)^\| `(\w+)` \|", tables)) == sorted(Settings.model_fields)


def test_every_export_is_on_an_api_page():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.md"))
    assert set(re.findall(r"(?m)^::: (\S+)$", pages)) >= EXPORTED


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_and_pictures_lead_somewhere(page):
    """MkDocs does not check the README's links, or the pictures that are written as HTML."""
    links = re.findall(r'(?:\]\(|<img src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text("utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_quick_tests_exist():
    paths = re.findall(r"(?m)^tests[\w/.]*", (ROOT / "tests" / "quick.txt").read_text("utf-8"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
