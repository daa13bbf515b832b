"""The wall time of the default: against an earlier commit, on one thread, and on a busy machine.

    python benchmarks/wall_time.py FOLDER COMMIT [SECTION]...

FOLDER is that of nodes.py, whose first split this uses. The machine must be otherwise idle. The
runs of each comparison take turns, so that they see the same machine.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

from common import CORES, run_sections

ROOT = Path(__file__).parents[1]
BUSY_TASKS, BUSY_REPEATS = ("usa-airports", "counties", "twitch-es"), 3


def use_source(folder):
    sys.path.insert(0, str(folder / "src"))
    import geomoe

    assert Path(geomoe.__file__).is_relative_to(folder)
    logging.disable(logging.WARNING)


def worker(source):
    """Return a process that runs the package in the checkout `source`."""
    return ProcessPoolExecutor(1, get_context("spawn"), use_source, [source])


def fit(task, files, threads, settings=None):
    """Return the wall time and the scores of a whole `fit`, with no curvature in its cache."""
    import geomoe

    name, metric = task
    model = getattr(geomoe, name)(settings=settings, threads=threads, progress=False)
    with tempfile.TemporaryDirectory() as os.environ["GEOMOE_CACHE"]:
        start = time.perf_counter()
        scores = model.fit(*files, label="label", split="split").scores_
        return {"seconds": time.perf_counter() - start, "test": 100 * scores["test"][metric]}


@contextmanager
def inputs(folder):
    """Yield the first two arguments of `fit` for a task's folder."""
    from nodes import TASKS, VARIANTS, write_inputs

    estimator, metric = TASKS[folder.name]
    with tempfile.TemporaryDirectory() as scratch:
        files = write_inputs(folder, Path(scratch), 0, VARIANTS["default"])
        yield (estimator.__name__, metric), files


def idle(options):
    """Fit each task at the earlier commit, with the present code, and with that on one thread."""
    from nodes import TASKS

    tasks = {}
    with tempfile.TemporaryDirectory() as earlier:
        source = subprocess.check_output(["git", "-C", ROOT, "archive", options.commit, "src"])
        subprocess.run(["tar", "-x", "-C", earlier], input=source, check=True)
        with worker(ROOT) as now, worker(Path(earlier)) as then:
            for task in TASKS:
                with inputs(options.data / task) as arguments:
                    warm_ups = [
                        p.submit(fit, *arguments, 1, {"max_epochs": 1}) for p in (now, then)
                    ]
                    for warm_up in warm_ups:  # They compile the kernels that this task needs.
                        warm_up.result()
                    runs = {"then": (then, None), "now": (now, None), "one_thread": (now, 1)}
                    tasks[task] = {
                        name: process.submit(fit, *arguments, threads).result()
                        for name, (process, threads) in runs.items()
                    }
                print(task, tasks[task], flush=True)
    return {"earlier": options.commit, "tasks": tasks}


def readme_example(threads):
    """Return the wall time of the README's first command."""
    command = [sys.executable, "-m", "geomoe", "train", "edges.csv", "--nodes", "nodes.csv"]
    with tempfile.TemporaryDirectory() as scratch:
        command += ["--label", "kind", "--out", f"{scratch}/run"]
        command += ["--threads", str(threads)] if threads else []
        start = time.perf_counter()
        subprocess.run(command, cwd=ROOT / "examples", check=True, capture_output=True)
        return time.perf_counter() - start


@contextmanager
def busy_processes(count):
    """Keep `count` cores busy with other work."""
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def busy(options):
    """Compare the default threads with one thread, while other work takes all cores but one."""

    def mean_times(seconds):
        seconds(1)
        rounds = [(seconds(None), seconds(1)) for _ in range(BUSY_REPEATS)]
        default, one = (sum(times) / BUSY_REPEATS for times in zip(*rounds, strict=True))
        return {"default": default, "one_thread": one}

    with busy_processes(CORES - 1), worker(ROOT) as now:
        jobs = {"readme": mean_times(readme_example)}
        for task in BUSY_TASKS:
            with inputs(options.data / task) as arguments:
                jobs[task] = mean_times(
                    lambda threads, a=arguments: now.submit(fit, *a, threads).result()["seconds"]
                )
    return jobs


if __name__ == "__main__":
    os.environ.pop("OMP_NUM_THREADS", None)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("commit")
    run_sections({"idle": idle, "busy": busy}, parser)
