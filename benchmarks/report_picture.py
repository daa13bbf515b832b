"""Make docs/report.png, a screenshot of part of the quick start's report. This needs Chromium.

python benchmarks/report_picture.py
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from geomoe import NodeClassifier
from geomoe.report import write_report

ROOT = Path(__file__).parents[1]
EXCERPT = """<style>
  main { padding-top: 18px; }
  h2 { margin-top: 16px; }
  main > :not(h1, .facts, h2:first-of-type, #verdict, :has(#columns)), figcaption { display: none; }
</style></head>"""

if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    files = (ROOT / "examples" / f"{name}.csv" for name in ("edges", "nodes"))
    model = NodeClassifier(threads=1).fit(*files, label="kind")
    with tempfile.TemporaryDirectory() as scratch:
        page = write_report(model, Path(scratch, "report.html"))
        page.write_text(page.read_text("utf-8").replace("</head>", EXCERPT, 1), "utf-8")
        flags = "--headless --hide-scrollbars --virtual-time-budget=8000 --window-size=1080,615"
        flags += " --force-device-scale-factor=1.5" + " --no-sandbox" * (os.geteuid() == 0)
        picture = f"--screenshot={ROOT / 'docs' / 'report.png'}"
        subprocess.run(
            ["chromium", *flags.split(), picture, page.as_uri()], check=True, capture_output=True
        )
