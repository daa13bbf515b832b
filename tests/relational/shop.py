"""The generated shop of the examples."""

import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
shop = runpy.run_path(EXAMPLES / "generator" / "shop.py")["shop"]
