"""What `fit` does: read the data, resolve the recipe, train, score and save."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import PurePath
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.array_store import check_store_is_shared
from geomoe._util.console import log
from geomoe._util.errors import InputError, check_seed
from geomoe._util.ranks import (
    check_same_on_all_ranks,
    is_same_on_machine,
    on_main_process,
    once_per_machine,
)
from geomoe.config.models import CustomExperts
from geomoe.config.recipes import Procedure, Recipe, resolve_settings, user_setting_names
from geomoe.config.settings import Settings
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import Preprocessor
from geomoe.estimators.warm_starting import EarlierRun
from geomoe.explain.drift import profile_columns
from geomoe.io.split_words import TRAIN, VAL
from geomoe.store.checkpoint_manager import CheckpointManager
from geomoe.store.folder import SavedRun
from geomoe.store.outcome import outcome_tensors
from geomoe.store.pipelines import to_saved_run
from geomoe.store.resuming import StoppedRun
from geomoe.tasks import load_task, read_task_data
from geomoe.tasks.base import Task
from geomoe.tasks.inspection import (
    data_fingerprint,
    dataset_profile,
    warn_of_dataset_settings,
    warn_of_leakage,
    warn_of_unused_settings,
)
from geomoe.training.callbacks import Callback
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.evaluation import Evaluation, evaluate
from geomoe.training.runtime import Runtime
from geomoe.training.time_limit import TimeLimit
from geomoe.training.warm_start import WarmStart


@dataclass(frozen=True)
class TrainingRequest:
    """An estimator's constructor arguments, which `NodeClassifier` describes.

    Attributes:
        overrides: The `settings`, together with the `model`.
        earlier: The run that `fit` was given to continue from, if any.
    """

    task: str
    recipe: Recipe
    overrides: Mapping[str, Any]
    custom_experts: CustomExperts
    seed: int | None
    split_seed: int | None
    minutes: float | None
    runtime: Runtime
    earlier: EarlierRun | None = None

    def __post_init__(self) -> None:
        minutes = self.minutes
        if minutes is not None and not (isinstance(minutes, Real) and 0 <= minutes < math.inf):
            raise InputError(f"`minutes=` must be a number from 0, not {minutes!r}.")


class _Plan(NamedTuple):
    """What is to be trained. `user_names` are the names of the settings that the user gave."""

    task: Task
    prepared: PreparedGraph
    presets: list[Settings]
    user_names: list[str]
    procedure: Procedure
    warm_start: WarmStart | None = None


def fit_model(
    request: TrainingRequest,
    data: Any,
    nodes: Any,
    options: TaskOptions,
    reading: Mapping[str, Any],
    checkpoints: CheckpointManager | None,
    callbacks: Sequence[Callback],
) -> tuple[Task, Evaluation, SavedRun]:
    """Train a model, or carry on the stopped run that `checkpoints` has found.

    Args:
        request: What to train, and how.
        data: The graph, as the user passed it.
        nodes: The node table, as the user passed it.
        options: Where the labels are, and how to split.
        reading: The user's other options for reading the data.
        checkpoints: Saves the progress, if the run has a folder.
        callbacks: The functions to call after each epoch.

    Returns:
        The task, the model with its scores, and the run to save.
    """
    began = monotonic()
    check_store_is_shared()
    stopped, experts = checkpoints.stopped if checkpoints else None, request.custom_experts
    seed = _resolve_seed(request.seed, stopped)
    if stopped:
        stopped.check_same_start(request.earlier.identity if request.earlier else None)
        options = stopped.task_options(request.task, options)
    plan = _plan_warm_start if request.earlier else _plan_fresh_fit
    split_seed = seed if request.split_seed is None else request.split_seed
    task, prepared, presets, user_names, procedure, warm_start = plan(
        request, data, nodes, options, reading, split_seed, stopped
    )
    fingerprint, resumed = data_fingerprint(task, prepared), []
    if stopped:
        user_values = {name: getattr(presets[0], name) for name in [*user_names, "model"]}
        stopped.check_same_training(task, fingerprint, seed, user_values, experts)
        procedure = stopped.procedure(procedure)
        resumed = stopped.candidates(user_values, request.runtime.device, experts)
        presets = [candidate.settings for candidate in resumed]
    check_same_on_all_ranks((fingerprint, seed, presets), "data, seed or settings")
    once_per_machine(lambda: warn_of_leakage(task, prepared))
    used_names = warn_of_unused_settings(task, prepared, user_names, presets)

    lacks_trees = not warm_start and not any(preset.is_trees for preset in presets)
    if "trees" in used_names and presets[0].trees and lacks_trees:
        log.warning(
            "The setting trees has no effect: only the ensemble of the recipe auto has them."
        )

    positions = stopped.positions if stopped else None
    trainer = EnsembleTrainer(
        task, prepared, presets, seed, request.runtime, experts, positions, warm_start
    )
    save = (
        partial(checkpoints.save_checkpoint, trainer, procedure, fingerprint)
        if checkpoints
        else None
    )
    limit = None
    if request.minutes:
        limit = TimeLimit(
            began, 60 * request.minutes, checkpoints is not None, user_names, not warm_start
        )
    evaluation = evaluate(trainer, trainer.train(save, resumed, limit, callbacks))
    ensemble = evaluation.pipeline.ensemble
    # A setting may have been used only by candidates that the ensemble has dropped.
    warn_of_unused_settings(task, prepared, used_names, [m.settings for m in ensemble.members])
    saved = to_saved_run(trainer, ensemble, procedure, fingerprint)
    saved.run.scores = evaluation.scores
    if warm_start:
        saved.run.scores["warm_start"] = warm_start.scores(task)
    saved.run.column_profiles = profile_columns(prepared, _rows_learned_from(task, prepared))
    saved.files["outcome"] |= outcome_tensors(evaluation.prediction)
    return task, evaluation, saved


def _plan_fresh_fit(
    request: TrainingRequest,
    data: Any,
    nodes: Any,
    options: TaskOptions,
    reading: Mapping[str, Any],
    split_seed: int,
    stopped: StoppedRun | None,
) -> _Plan:
    """Read and split the data, and let the recipe choose the presets."""
    fit_preprocessor = stopped.preprocessor if stopped else Preprocessor.fit
    task, prepared = _load_once_per_machine(
        request.task, data, nodes, options, split_seed, fit_preprocessor, **reading
    )
    profile = dataset_profile(task, prepared)
    profile = profile._replace(has_custom_experts=bool(request.custom_experts))
    overrides = {**(stopped.architecture_settings if stopped else {}), **request.overrides}
    presets = resolve_settings(request.recipe, overrides, profile)
    if not stopped:
        warn_of_dataset_settings([(request.recipe, overrides)], profile)
    user_names = user_setting_names(request.recipe, request.overrides)
    procedure = Procedure.from_arguments(
        request.recipe, request.overrides, presets[0], request.minutes
    )
    return _Plan(task, prepared, presets, user_names, procedure)


def _plan_warm_start(
    request: TrainingRequest,
    data: Any,
    nodes: Any,
    options: TaskOptions,
    reading: Mapping[str, Any],
    split_seed: int,
    stopped: StoppedRun | None,
) -> _Plan:
    """Read the data, inherit the earlier run's split, and take that run's members as presets."""
    earlier = request.earlier
    assert earlier is not None
    fit_preprocessor = stopped.preprocessor if stopped else Preprocessor.fit
    check_seed(split_seed)
    changed = earlier.changed_settings(request.recipe, request.overrides)
    presets = earlier.presets(changed, request.custom_experts)
    dataset, options = read_task_data(request.task, data, nodes, options, reading)
    task, prepared, warm_start = earlier.load_task(
        dataset, options, split_seed, fit_preprocessor, request.runtime, changed
    )
    presets = [warm_start.shortened(preset, changed) for preset in presets]
    procedure = earlier.procedure(changed, request.minutes)
    return _Plan(task, prepared, presets, list(changed), procedure, warm_start)


def _rows_learned_from(task: Task, prepared: PreparedGraph) -> NDArray[np.int64]:
    """Return the training and the validation nodes or, for links, all nodes."""
    if (nodes := task.node_labels()) is None:
        return np.arange(prepared.graph.num_nodes)
    return np.flatnonzero(np.isin(nodes.split, (TRAIN, VAL)))


def _resolve_seed(seed: int | None, stopped: StoppedRun | None) -> int:
    """Return the user's seed. For `None`, return the stopped run's or else a random one."""
    if seed is not None:
        check_seed(seed)
        return int(seed)
    return stopped.saved.run.seed if stopped else on_main_process(lambda: secrets.randbits(32))


def _load_once_per_machine(*arguments: Any, **reading: Any) -> tuple[Task, PreparedGraph]:
    """Call `load_task`. If all of a machine's ranks name the same files, they share one result."""
    values = [value for value in (*arguments, *reading.values()) if not callable(value)]
    names = values if all(map(_is_cheap_to_compare, values)) else None
    if not is_same_on_machine(names) or names is None:
        return load_task(*arguments, **reading)

    def load() -> tuple[Task, PreparedGraph]:
        task, prepared = load_task(*arguments, **reading)
        # Computing these now puts their cached values into the shared result too.
        _ = prepared.graph.degrees, prepared.features.is_bag_of_words
        return task, prepared

    return once_per_machine(load)


def _is_cheap_to_compare(value: object) -> bool:
    """Return whether an argument only names or describes data, and does not hold any."""
    if isinstance(value, TaskOptions):
        return value.values is None
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str | PurePath | int | None)
