"""Benchmarks: each case is trained with several seeds, in parallel processes.

Every result is written as soon as it is known, so running a benchmark again resumes it.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import process_time
from typing import TYPE_CHECKING, Any

from joblib import Parallel, delayed

from geomoe._util.console import log, progress_bar, quietly
from geomoe._util.errors import DivergenceError
from geomoe._util.files import locked_folder
from geomoe.config.models import model_spec
from geomoe.config.recipes import RECIPES, resolve_settings, user_setting_names
from geomoe.config.settings import Settings
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.datasets import load_dataset
from geomoe.experiments.journal import Result, append_record, read_journal
from geomoe.tasks import load_task
from geomoe.tasks.base import Task
from geomoe.tasks.inspection import (
    data_fingerprint,
    dataset_profile,
    warn_of_dataset_settings,
    warn_of_leakage,
    warn_of_unused_settings,
)
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.evaluation import evaluate
from geomoe.training.runtime import Runtime

if TYPE_CHECKING:
    from geomoe.experiments.tuning import Search

WorkItem = Callable[[Runtime], str | None]
"""A call for a worker process. It returns a line to log, or `None` if it had nothing to do."""

_SCORE_DIGITS = 5


@dataclass(frozen=True)
class Files:
    """A user's graph: its files, its label and split columns, and the options for reading it."""

    edges: Path | str = field(repr=False)  # It may be a database's URL, with a password.
    nodes: Path | None = None
    options: TaskOptions = field(default_factory=TaskOptions)
    reading: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """One row of a benchmark: a model with its settings, on a graph.

    Attributes:
        data: The name of a built-in dataset, or a name for the graph in `files`.
        recipe: The name of a shipped recipe, or the path of a recipe file.
        settings: The settings that override the recipe, including `model`.
        seeds: The number of runs. Their seeds count from 0.
        trials: The number of trials in a search on seed 0's validation data, which chooses the
            values that `settings` leaves open. With 0, there is no search.
        task: The name of the task.
        files: The user's graph, or `None` for a built-in dataset.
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
        """The text that identifies the case among the results on its graph."""
        changed = [f"{key}={value}" for key, value in sorted(self.settings.items())]
        if self.recipe in RECIPES and "model=geomoe" in changed:
            changed.remove("model=geomoe")
        searched = [f"trials={self.trials}"] if self.trials else []
        columns = vars(self.files.options) if self.files else {}
        named = [f"{role}={name}" for role, name in columns.items() if isinstance(name, str)]
        return " ".join([self.task, *named, self.recipe, *changed, *searched])

    def read(self, seed: int) -> tuple[Task, PreparedGraph]:
        """Return the task and its graph, with the split that `seed` draws."""
        if (files := self.files) is None:
            return load_task(self.task, load_dataset(self.data, seed), split_seed=seed)
        return load_task(self.task, files.edges, files.nodes, files.options, seed, **files.reading)


class Results:
    """A folder with each graph's runs in `DATA.jsonl`, and its searches in `DATA.trials.jsonl`.

    Args:
        folder: The folder, which need not exist yet.
        commit: The commit of the code, which is recorded with each new run.
    """

    def __init__(self, folder: Path, commit: str | None = None) -> None:
        self.folder, self.commit = folder, commit

    def runs(self, case: Case) -> dict[int, Result]:
        """Return the case's recorded runs by seed. If a seed was run twice, the later counts."""
        runs = read_journal(self.runs_file(case), Result)
        return {run.seed: run for run in runs if run.case == case.key and run.seed < case.seeds}

    def runs_file(self, case: Case) -> Path:
        return self.folder / f"{case.data}.jsonl"

    def trials_file(self, case: Case) -> Path:
        return self.folder / f"{case.data}.trials.jsonl"


def run_benchmark(cases: Sequence[Case], results: Results, jobs: int, device: str = "cpu") -> None:
    """Make each run that is missing from `results`, or whose settings or data have changed.

    Args:
        cases: The cases to run. Duplicates are run once.
        results: The folder to read earlier runs from and to add new runs to.
        jobs: The number of worker processes.
        device: The device to train on.
    """
    cases = list({(case.data, case.key): case for case in cases}.values())
    # Each run has one thread, so that its result does not depend on the number of jobs.
    runtime = Runtime.choose(device, threads=1)
    with locked_folder(results.folder):
        _check_cases(cases, results)
        searches = [partial(_run_search, case, results) for case in cases if case.trials]
        _run_in_parallel("Searching", searches, runtime, jobs)
        runs = [
            partial(_run_seed, case, seed, results)
            for seed in range(max((case.seeds for case in cases), default=0))
            for case in cases
            if seed < case.seeds
        ]
        _run_in_parallel("Running", runs, runtime, jobs)


def _check_cases(cases: Sequence[Case], results: Results) -> None:
    """Download datasets, refuse bad input and log notices, before the silent workers start."""
    for data_and_task in dict.fromkeys((case.data, case.task) for case in cases):
        group = [case for case in cases if (case.data, case.task) == data_and_task]
        task, prepared = group[0].read(0)
        presets, user_settings, profile = [], [], dataset_profile(task, prepared)
        for case in group:
            presets += resolve_settings(case.recipe, case.settings, profile)
            user_settings += user_setting_names(case.recipe, case.settings)
        for preset in presets:
            model_spec(preset).check(preset, task.name, prepared.graph)
        results.runs(group[0])  # This raises if the journal is damaged.
        warn_of_leakage(task, prepared)
        warn_of_dataset_settings([(case.recipe, case.settings) for case in group], profile)
        warn_of_unused_settings(task, prepared, dict.fromkeys(user_settings), presets)


def _run_in_parallel(title: str, items: Sequence[WorkItem], runtime: Runtime, jobs: int) -> None:
    """Run the items in `jobs` processes, with a progress bar, and log what they return."""
    pool = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    with progress_bar(title, len(items), True) as update:
        notices = pool(delayed(_run_silently)(item, runtime) for item in items)
        for done, notice in enumerate(notices, 1):
            update(done, f"{done} of {len(items)}")
            if notice:
                log.info("%s", notice)


def _run_silently(item: WorkItem, runtime: Runtime) -> str | None:
    with runtime.in_use(gradients=True), quietly():
        return item(runtime)


def _open_search(case: Case, results: Results, runtime: Runtime) -> "Search":
    """Return the case's search on seed 0, with the trials that its journal already holds."""
    from geomoe.experiments.tuning import Search  # It needs Optuna, which is optional.

    return Search(*case.read(0), 0, runtime, case.recipe, case.settings, results.trials_file(case))


def _run_search(case: Case, results: Results, runtime: Runtime) -> str | None:
    """Make the trials that the case's search still lacks."""
    search = _open_search(case, results, runtime)
    trials_before = len(search.trials)
    search.run(case.trials)
    return f"{case.data}, {case.key}: searched" if len(search.trials) > trials_before else None


def _run_seed(case: Case, seed: int, results: Results, runtime: Runtime) -> str | None:
    """Train and score the case with one seed, unless an up-to-date result is recorded."""
    task, prepared = case.read(seed)
    if case.trials:
        presets = [_open_search(case, results, runtime).best_settings(case.trials)]
    else:
        presets = resolve_settings(case.recipe, case.settings, dataset_profile(task, prepared))
    fingerprint, earlier = data_fingerprint(task, prepared)[:12], results.runs(case).get(seed)
    if (
        earlier
        and earlier.data_fingerprint == fingerprint
        and Settings.checked(earlier.settings) in presets
    ):
        return None

    start, settings, scores = process_time(), presets[0], None
    with suppress(DivergenceError):
        trainer = EnsembleTrainer(task, prepared, presets, seed, runtime)
        pipeline, scores, *_ = evaluate(trainer, trainer.train())
        scores.pop("per_class", None)  # These would make up most of the file.
        settings = pipeline.ensemble.main_network.settings
    seconds = round(process_time() - start, 1)
    result = Result(
        case=case.key,
        seed=seed,
        data_fingerprint=fingerprint,
        settings=settings.changes,
        scores=_round_floats(scores),
        cpu_seconds=seconds,
        commit=results.commit,
    )
    append_record(results.runs_file(case), result)
    return f"{case.data}, {case.key}, seed {seed}: {f'{seconds} s' if scores else 'diverged'}"


def _round_floats(value: Any) -> Any:
    """Round every float in a nest of lists and dicts."""
    if isinstance(value, list):
        return list(map(_round_floats, value))
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    return round(value, _SCORE_DIGITS) if isinstance(value, float) else value
