"""Cases by seeds, in parallel processes. Each result is kept at once, so a second call resumes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import process_time
from typing import TYPE_CHECKING, Any

from joblib import Parallel, delayed
from pydantic import BaseModel

from geomoe._util.console import log, progress_bar, quietly
from geomoe._util.errors import DivergenceError
from geomoe._util.files import claimed_folder
from geomoe.config.models import MODELS
from geomoe.config.recipes import RECIPES, chosen_names, resolve_settings
from geomoe.config.settings import Settings
from geomoe.data.labels import Targets
from geomoe.datasets import load_dataset
from geomoe.experiments.journal import append, read_journal
from geomoe.tasks import task_named
from geomoe.tasks.base import NO_TARGETS, Task
from geomoe.training.candidates import Job, train
from geomoe.training.runtime import Runtime
from geomoe.training.scoring import evaluate

if TYPE_CHECKING:
    from geomoe.experiments.tuning import Search

Work = Callable[[Runtime], str | None]

_DIGITS = 5


@dataclass(frozen=True)
class Files:
    """A user's graph."""

    edges: Path
    nodes: Path | None = None
    targets: Targets = NO_TARGETS
    reading: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """A model on a graph. ``data`` names a dataset, unless there are ``files``.

    With ``trials``, a search on seed 0's validation data chooses what ``settings`` leave open.
    """

    data: str
    recipe: str = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)
    seeds: int = 5
    trials: int = 0
    task: str = "node"
    files: Files | None = None

    @property
    def key(self) -> str:
        """Names the case in a results file."""
        changed = [f"{key}={value}" for key, value in sorted(self.settings.items())]
        if self.recipe in RECIPES and "model=geomoe" in changed:
            changed.remove("model=geomoe")
        searched = [f"trials={self.trials}"] if self.trials else []
        columns = vars(self.files.targets) if self.files else {}
        named = [f"{role}={name}" for role, name in columns.items() if name]
        return " ".join([self.task, *named, self.recipe, *changed, *searched])

    def read(self, seed: int) -> Task:
        task, files = task_named(self.task), self.files
        if files is None:
            return task.read(load_dataset(self.data, seed), split_seed=seed)
        return task.read(files.edges, files.nodes, files.targets, seed, **files.reading)


class Result(BaseModel):
    """One line of a results file. A run that diverged has no ``scores``."""

    case: str
    seed: int
    data_fingerprint: str
    settings: dict[str, Any]
    scores: dict[str, Any] | None = None
    cpu_seconds: float
    commit: str | None = None


class Results:
    """A folder with each graph's runs in ``DATA.jsonl``, and searches in ``DATA.trials.jsonl``."""

    def __init__(self, folder: Path, commit: str | None = None) -> None:
        """``commit`` is recorded with each new run, as the code that made it."""
        self.folder, self.commit = folder, commit

    def of(self, case: Case) -> dict[int, Result]:
        """By seed. Where a run was made twice, the later counts."""
        entries = read_journal(self.runs_file(case), Result)
        return {r.seed: r for r in entries if r.case == case.key and r.seed < case.seeds}

    def runs_file(self, case: Case) -> Path:
        return self.folder / f"{case.data}.jsonl"

    def trials_file(self, case: Case) -> Path:
        return self.folder / f"{case.data}.trials.jsonl"


def run_benchmark(cases: Sequence[Case], results: Results, jobs: int, device: str = "cpu") -> None:
    """Makes the runs that are missing, and again those whose settings or data have changed."""
    cases = list({(case.data, case.key): case for case in cases}.values())
    # On one thread, so that a result does not depend on the number of jobs.
    runtime = Runtime.choose(device, threads=1)
    with claimed_folder(results.folder):
        _check(cases, results)
        searches = [partial(_search, case, results) for case in cases if case.trials]
        _in_parallel("Searching", searches, runtime, jobs)
        seeds = range(max((case.seeds for case in cases), default=0))
        runs = [partial(_run, c, seed, results) for seed in seeds for c in cases if seed < c.seeds]
        _in_parallel("Running", runs, runtime, jobs)


def _check(cases: Sequence[Case], results: Results) -> None:
    """Refuses bad input, fetches datasets and gives the notices, since the runs are quiet."""
    for graph in dict.fromkeys((case.data, case.task) for case in cases):
        own = [case for case in cases if (case.data, case.task) == graph]
        task = own[0].read(0)
        presets = [p for c in own for p in resolve_settings(c.recipe, c.settings, task.facts)]
        names = dict.fromkeys(name for c in own for name in chosen_names(c.recipe, c.settings))
        for preset in presets:
            MODELS[preset.model].check(preset, task.name, task.data.graph)
        results.of(own[0])
        task.inspect()
        task.warn_of_unused(names, presets)


def _in_parallel(title: str, calls: Sequence[Work], runtime: Runtime, jobs: int) -> None:
    pool = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    with progress_bar(title, len(calls), True) as update:
        for done, notice in enumerate(pool(delayed(_quiet)(c, runtime) for c in calls), 1):
            update(done, f"{done} of {len(calls)}")
            if notice:
                log.info("%s", notice)


def _quiet(work: Work, runtime: Runtime) -> str | None:
    with runtime.in_use(gradients=True), quietly():
        return work(runtime)


def _search_for(case: Case, results: Results, runtime: Runtime) -> "Search":
    from geomoe.experiments.tuning import Search

    return Search(case.read(0), 0, runtime, case.recipe, case.settings, results.trials_file(case))


def _search(case: Case, results: Results, runtime: Runtime) -> str | None:
    search = _search_for(case, results, runtime)
    before = len(search.trials)
    search.run(case.trials)
    return f"{case.data}, {case.key}: searched" if len(search.trials) > before else None


def _run(case: Case, seed: int, results: Results, runtime: Runtime) -> str | None:
    task = case.read(seed)
    if case.trials:
        presets = [_search_for(case, results, runtime).best_settings(case.trials)]
    else:
        presets = resolve_settings(case.recipe, case.settings, task.facts)
    fingerprint, kept = task.fingerprint[:12], results.of(case).get(seed)
    if kept and kept.data_fingerprint == fingerprint and Settings.checked(kept.settings) in presets:
        return None
    start, settings, scores = process_time(), presets[0], None
    with suppress(DivergenceError):
        job = Job.of(task, presets, seed, runtime)
        blend, found, _ = evaluate(job, train(job, presets))
        found.pop("per_class", None)  # It would swamp the file.
        settings, scores = blend.members[0].settings, _rounded(found)
    seconds = round(process_time() - start, 1)
    result = Result(
        case=case.key,
        seed=seed,
        data_fingerprint=fingerprint,
        settings=settings.changes,
        scores=scores,
        cpu_seconds=seconds,
        commit=results.commit,
    )
    append(results.runs_file(case), result)
    return f"{case.data}, {case.key}, seed {seed}: {f'{seconds} s' if scores else 'diverged'}"


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_rounded, value))
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    return round(value, _DIGITS) if isinstance(value, float) else value
