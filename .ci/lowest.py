"""Print pip constraints that hold each requirement in pyproject.toml at its lower bound."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [extra for name, extra in project["optional-dependencies"].items() if name != "dev"]
for requirement in chain(project["dependencies"], *extras):
    bounded = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
    if not bounded:
        raise SystemExit(f"pyproject.toml: write {requirement!r} as NAME>=LOWEST")
    print(f"{bounded[1]}=={bounded[2]}")
