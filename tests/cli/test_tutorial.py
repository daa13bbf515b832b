"""The tutorial's commands print what it shows, and the docs' Python sessions run as written."""

import doctest
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NUMBER = re.compile(r"(?<![\w'])[<>+-]?\d+(\.\d+)?(e-\d+)?")


@pytest.fixture
def files(tmp_path):
    for name in ("edges.csv", "nodes.csv"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    return tmp_path


def wording(text):
    """Each line without its numbers, which another processor can move."""
    return {" ".join(NUMBER.sub("#", line).split()) for line in text.splitlines()}


def run_python(page):
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted > 5
    assert not result.failed


def test_the_tutorial(geomoe):
    page = ROOT / "docs" / "tutorial.md"
    steps = re.findall(
        r"```sh\ngeomoe (.*?)\n```\n\n```text\n(.*?)```", page.read_text("utf-8"), re.S
    )
    assert len(steps) == page.read_text("utf-8").count("```sh") == 5
    for command, shown in steps:
        printed = geomoe(command)
        assert wording(shown) - wording(printed.err + "\n" + printed.out) == set()
    run_python(page)


def test_the_page_on_scikit_learn(files, monkeypatch):
    monkeypatch.chdir(files)
    run_python(ROOT / "docs" / "scikit-learn.md")
