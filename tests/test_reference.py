"""The docs name every export and flag, and nothing that is gone."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
from typer.main import get_command

from geomoe.cli import app

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
PARTS = ("curvature", "datasets", "nn", "nn.baselines", "report", "report.curvature", "transforms")
PUBLIC = ["geomoe", *(f"geomoe.{part}" for part in PARTS)]


def rows(start):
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
    assert listed == {f"{m}.{name}" for m in PUBLIC for name in import_module(m).__all__}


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


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(ROOT / "docs").glob("*.md")], ids=lambda p: p.name
)
def test_links_between_pages_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
