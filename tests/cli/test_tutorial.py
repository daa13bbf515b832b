"""The quick start prints what it shows, and the code in the guides runs as it is written."""

import doctest
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs" / "tutorial.md"
NUMBER = re.compile(r"(?<![\w'])[<>]?([+-]?\d+(?:\.\d+)?(?:e-\d+)?)")

# How far each number may move, in the lines that start with these patterns. All other lines hold
# counts and baselines, which must match exactly. Another processor rounds differently, and that
# can change the epochs and weights of the ensemble. The tolerances cover changing the learning
# rate by 0.5%, and those for the scores and the prediction also cover four other training seeds.
TOLERANCES = {
    "Validation: geomoe": (6.5, 6.5),  # Three of the 48 nodes.
    "Test: geomoe": (4.5, 4.5),  # Two of the 48 nodes.
    "s001,": (0.1, 1e-6, 0.1, 0.1, 0.1),  # The confidence, the curvature and the experts' weights.
    "Accuracy is": (4.5, 0),
    ".* ± ": (10, 3),  # An input's importance, and its spread.
    "s001: ": (10,),
    "power +diesel": (1, 10),  # The log odds, and the probability without the input.
    "structure, in all": (0, 3, 35),
}


@pytest.fixture
def files(tmp_path):
    for name in ("edges.csv", "nodes.csv"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    shutil.copytree(ROOT / "examples" / "shop", tmp_path / "shop")
    shutil.copy(ROOT / "examples" / "molecules.csv", tmp_path)
    return tmp_path


def tutorial_steps():
    """Return each command of the quick start, with the output that the page shows for it."""
    text = TUTORIAL.read_text("utf-8")
    steps = re.findall(r"```sh\ngeomoe (.*?)\n```\n\n```text\n(.*?)```", text, re.DOTALL)
    assert len(steps) == text.count("```sh") == 5
    return steps


def wording(line):
    return " ".join(NUMBER.sub("#", line).split())


def wrong_lines(shown, printed):
    """Return the lines of `shown` that were not printed with the same words and similar numbers."""
    printed_lines = {wording(line): line for line in f"{printed.err}\n{printed.out}".splitlines()}

    def was_printed(line):
        if wording(line) not in printed_lines:
            return False
        expected, actual = (NUMBER.findall(text) for text in (line, printed_lines[wording(line)]))
        limits = (limits for start, limits in TOLERANCES.items() if re.match(start, line))
        tolerances = next(limits, [0] * len(expected))
        return all(
            abs(float(a) - float(b)) <= tolerance
            for a, b, tolerance in zip(expected, actual, tolerances, strict=True)
        )

    return [line for line in shown.splitlines() if line and not was_printed(line)]


def run_doctests(page):
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted
    assert not result.failed


def test_the_tutorial(geomoe):
    for command, shown in tutorial_steps():
        printed = geomoe(command)
        assert wrong_lines(shown, printed) == [], printed.out
    run_doctests(TUTORIAL)


@pytest.mark.parametrize(
    "fault",
    [
        "--set trees=false --set learning_rate=1e-6 --set patience=5",
        "--set preset=plain --set num_layers=1",
    ],
    ids=["does not learn", "lacks structure and known labels"],
)
def test_a_broken_model_fails_the_tutorial(geomoe, fault):
    command, shown = tutorial_steps()[0]
    wrong = wrong_lines(shown, geomoe(f"{command} {fault}"))
    assert [line.split("  ")[0] for line in wrong] == ["Validation: geomoe", "Test: geomoe"]


@pytest.mark.parametrize(
    "page",
    [*sorted((ROOT / "docs" / "guides").glob("*.md")), ROOT / "docs" / "settings.md"],
    ids=lambda page: page.name,
)
def test_the_code_in_a_guide_runs(geomoe, page):
    """A page's blocks run in order and share their variables. A `shell` block is only shown."""
    blocks = re.findall(r"```(sh|python|pycon)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert blocks
    variables = {}
    for language, code in blocks:
        if language == "python":
            exec(code, variables)
        elif language == "sh":
            for line in code.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "geomoe":
                    geomoe(" ".join(arguments))
                else:
                    subprocess.run(line, shell=True, check=True)
    if any(language == "pycon" for language, _ in blocks):
        run_doctests(page)
