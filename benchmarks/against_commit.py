"""The default's whole `fit` on the twelve node tasks, here and at an earlier commit.

    python benchmarks/against_commit.py FOLDER COMMIT

FOLDER is that of nodes.py, whose first split this uses. The two versions run each task at the same
time, on a thread each, so that they see the same machine.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from common import checkout_state, record

ROOT = Path(__file__).parents[1]


def use_source(folder):
    sys.path.insert(0, str(folder / "src"))
    import nodes

    assert Path(sys.modules["geomoe"].__file__).is_relative_to(folder)
    logging.disable(logging.WARNING)
    nodes.VARIANTS["one epoch"] = nodes.Variant((), {"max_epochs": 1})


def fit(task):
    from nodes import run

    run(task, 0, "one epoch")  # Compiles the kernels that this task needs.
    figures = run(task, 0, "default")
    return {key: figures[key] for key in ("cpu_seconds", "val", "test")}


def compare(data, commit):
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as earlier:
        source = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "src"])
        subprocess.run(["tar", "-x", "-C", earlier], input=source, check=True)
        now, then = (
            ProcessPoolExecutor(1, get_context("spawn"), use_source, [folder])
            for folder in (ROOT, Path(earlier))
        )
        with now, then:
            from nodes import TASKS

            tasks = {}
            for task in TASKS:
                runs = {"now": now.submit(fit, data / task), "then": then.submit(fit, data / task)}
                tasks[task] = {name: run.result() for name, run in runs.items()}
                print(task, tasks[task], flush=True)
    means = {
        name: {
            key: sum(versions[name][key] for versions in tasks.values()) / len(tasks)
            for key in first
        }
        for name, first in tasks[task].items()
    }
    ratio = means["now"]["cpu_seconds"] / means["then"]["cpu_seconds"]
    return {"earlier": commit, "ratio": ratio, "means": means, "tasks": tasks}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("commit")
    options, made_by = parser.parse_args(), checkout_state()
    record("against_commit", "fit", compare(options.data, options.commit), made_by)
