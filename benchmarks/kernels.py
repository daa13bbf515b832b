"""What each hand-written kernel saves on a whole job, against the library calls that it replaces.

    python benchmarks/kernels.py FOLDER [SECTION]...

FOLDER is the one that `nodes.py` takes. A section runs one job with a kernel and without it, in
turn and on one thread, and records the median times and their ratio. A kernel earns its place at a
ratio of about 1.15. Run this on an idle machine.
"""

import argparse
import logging
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from common import median_seconds, run_sections

from geomoe import NodeClassifier
from geomoe.datasets import load_dataset

ROUNDS = 3
SMALL_GRAPH = Path(__file__).parents[1] / "examples" / "edges.csv"

# For each kernel: the test that enables it, and a job's graph, epochs and estimator arguments.
TRAINING_JOBS = {
    "mixture": ("nn.models.layerwise.supports_fused_mixture", "twitch-es", 60, {}),
    "dropout": ("nn.kernels.dropout.can_use_kernels", "photo", 60, {"recipe": "paper"}),
    "transposed_product": ("nn.sparse.can_use_kernels", "photo", 60, {"recipe": "paper"}),
    "sphere": ("nn.kernels.sphere.can_use_kernels", "cora", 200, {"recipe": "paper"}),
    "attention": ("nn.kernels.attention.can_use_kernels", "cora", 200, {"model": "gat"}),
    "ball": ("nn.kernels.ball.can_use_kernels", "cora", 200, {"model": "hgcn"}),
}

COMMAND = "import runpy; runpy.run_module('geomoe', run_name='__main__')"
WITHOUT_UNCOMPILED = (
    "from geomoe.curvature import measuring; measuring.should_use_uncompiled = lambda *_: False; "
)


def never(*_arguments):
    return False


def compare(with_it, without_it):
    """Time two jobs in turn, which evens out drift in the machine's speed."""
    rounds = [[median_seconds(job, 1) for job in (with_it, without_it)] for _ in range(ROUNDS)]
    with_seconds, without_seconds = map(statistics.median, zip(*rounds, strict=True))
    return {
        "seconds_with": with_seconds,
        "seconds_without": without_seconds,
        "ratio": without_seconds / with_seconds,
    }


def training_job(switch, graph, epochs, arguments, options):
    """Time all of `fit`. Early stopping is off, so that both versions train equally long."""
    if (folder := options.data / graph).is_dir():
        data, columns = (folder / "edges.csv.gz", folder / "nodes.csv.gz"), {"label": "label"}
    else:
        data, columns = (load_dataset(graph),), {}

    def fit(epochs=epochs):
        settings = {"max_epochs": epochs, "patience": epochs}
        model = NodeClassifier(**arguments, settings=settings, threads=1, progress=False)
        model.fit(*data, **columns)

    def fit_without_kernel(epochs=epochs):
        # A `Mock` would keep every tensor that it was called with.
        with mock.patch(f"geomoe.{switch}", never):
            fit(epochs)

    fit(1)  # These two runs load the kernels and fill the cache of curvature.
    fit_without_kernel(1)
    return {"graph": graph, "epochs": epochs, **arguments} | compare(fit, fit_without_kernel)


def curvature_command(prelude="", kernel_cache=None):
    """Run `geomoe curvature` in a new process. Without `kernel_cache`, nothing is compiled yet."""
    with tempfile.TemporaryDirectory() as scratch:
        arguments = ["curvature", SMALL_GRAPH, "--threads", "1", "--out", f"{scratch}/out.csv"]
        subprocess.run(
            [sys.executable, "-c", prelude + COMMAND, *arguments],
            env=os.environ | {"NUMBA_CACHE_DIR": kernel_cache or scratch},
            capture_output=True,
            check=True,
        )


def uncompiled(_options):
    """Compare the NumPy and SciPy solver with the compiled one, on a first and on a later run."""
    first = compare(curvature_command, partial(curvature_command, WITHOUT_UNCOMPILED))
    with tempfile.TemporaryDirectory() as kernel_cache:
        command = partial(curvature_command, kernel_cache=kernel_cache)
        command(WITHOUT_UNCOMPILED)
        return {"first": first, "later": compare(command, partial(command, WITHOUT_UNCOMPILED))}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    sections = {name: partial(training_job, *job) for name, job in TRAINING_JOBS.items()}
    run_sections(sections | {"uncompiled": uncompiled}, parser)
