"""What the benchmark scripts share: timing, fresh processes, and the results file."""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np

RESULTS = Path(__file__).parent / "results"
CORES = len(os.sched_getaffinity(0))


def median_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@contextmanager
def clocked(stages, now=time.perf_counter, first_only=False):
    """Adds up the seconds of some functions, each given as its owner and its name."""
    spent = Counter()

    def clock(stage, function):
        def timed(*arguments, **options):
            start = now()
            result = function(*arguments, **options)
            if not (first_only and stage in spent):
                spent[stage] += now() - start
            return result

        return timed

    with ExitStack() as patches:
        for stage, (owner, name) in stages.items():
            timed = clock(stage, getattr(owner, name))
            patches.enter_context(mock.patch.object(owner, name, timed))
        yield spent


def memory_mb(field="VmHWM", process="self"):
    """A process's peak resident memory, or with VmRSS its current one. Linux only."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def random_edges(nodes, edges, seed=0):
    """Distinct random edges. Their ends are scattered, which is the worst case for caches."""
    pairs = np.sort(np.random.default_rng(seed).integers(nodes, size=(edges, 2)), axis=1)
    keys = np.unique(pairs[pairs[:, 0] != pairs[:, 1]] @ [nodes, 1])
    return np.stack(np.divmod(keys, nodes), axis=1)


def checkout_state():
    """The commit, and whether anything but the results differs from it. Both None outside git."""

    def git(*arguments):
        command = ["git", "-C", Path(__file__).parents[1], *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.strip()

    if not (commit := git("rev-parse", "HEAD")):
        return {"commit": None, "dirty": None}
    return {"commit": commit, "dirty": bool(git("status", "--porcelain", ":!benchmarks/results"))}


def commit_name():
    """For a line of results."""
    state = checkout_state()
    return state["commit"] and state["commit"][:12] + "-dirty" * state["dirty"]


def recorded(benchmark, section):
    return json.loads((RESULTS / f"{benchmark}.json").read_text())[section]


def record(benchmark, section, figures, made_by):
    """Replaces one section of a benchmark's results file, and prints it.

    ``made_by`` goes under ``commits``, with the machine. There, ``published_in`` names the commit
    that first held the figures, where the one that made them is not known.
    """
    path = RESULTS / f"{benchmark}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    cpu = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t: ")
    machine = f"{cpu}, {CORES} cores, Python {platform.python_version()}"
    results[section] = json.loads(
        json.dumps(figures), parse_float=lambda x: float(f"{float(x):.4g}")
    )
    results["commits"] = results.pop("commits", {}) | {section: made_by | {"machine": machine}}
    RESULTS.mkdir(exist_ok=True)
    path.write_text(json.dumps(results, indent=1) + "\n")
    print(section, json.dumps(results[section]), flush=True)


def run_sections(sections, parser):
    """Runs the sections named on the command line, or all of them."""
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    options = parser.parse_args()
    for name in options.sections or sections:
        made_by = checkout_state()  # First, since a section can run for an hour.
        record(Path(sys.argv[0]).stem, name, sections[name](options), made_by)
