import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_example_learns(path, capsys):
    runpy.run_path(path, run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.85
