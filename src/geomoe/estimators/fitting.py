"""What `fit` does: read the data, resolve the recipe, train, score and save."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import PurePath
from time import monotonic
from typing import Any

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
from geomoe.data.labels import TaskOptions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import Preprocessor
from geomoe.store.checkpoint_manager import CheckpointManager
from geomoe.store.folder import SavedRun
from geomoe.store.outcome import outcome_tensors
from geomoe.store.pipelines import to_saved_run
from geomoe.store.resuming import StoppedRun
from geomoe.tasks import load_task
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


@dataclass(frozen=True)
class TrainingRequest:
    """An estimator's constructor arguments, which `NodeClassifier` describes.

    Attributes:
        overrides: The `settings`, together with the `model`.
    """

    task: str
    recipe: Recipe
    overrides: Mapping[str, Any]
    custom_experts: CustomExperts
    seed: int | None
    split_seed: int | None
    minutes: float | None
    runtime: Runtime

    def __post_init__(self) -> None:
        minutes = self.minutes
        if minutes is not None and not (isinstance(minutes, Real) and 0 <= minutes < math.inf):
            raise InputError(f"`minutes=` must be a number from 0, not {minutes!r}.")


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
    stopped, experts = checkpoints.stopped if checkpoints else None, request.custom_experts
    seed = _resolve_seed(request.seed, stopped)
    task, prepared = _load_once_per_machine(
        request.task,
        data,
        nodes,
        stopped.task_options(request.task, options) if stopped else options,
        seed if request.split_seed is None else request.split_seed,
        stopped.preprocessor if stopped else Preprocessor.fit,
        **reading,
    )
    profile = dataset_profile(task, prepared)._replace(has_custom_experts=bool(experts))
    overrides = {**(stopped.architecture_settings if stopped else {}), **request.overrides}
    presets = resolve_settings(request.recipe, overrides, profile)
    user_names = user_setting_names(request.recipe, request.overrides)
    procedure = Procedure.from_arguments(
        request.recipe, request.overrides, presets[0], request.minutes
    )
    fingerprint, resumed = data_fingerprint(task, prepared), []
    if stopped:
        user_values = {name: getattr(presets[0], name) for name in [*user_names, "model"]}
        stopped.check_same_training(task, fingerprint, seed, user_values, experts)
        procedure = stopped.procedure(procedure)
        resumed = stopped.candidates(user_values, request.runtime.device, experts)
        presets = [candidate.settings for candidate in resumed]
    else:
        warn_of_dataset_settings([(request.recipe, overrides)], profile)
    check_same_on_all_ranks((fingerprint, seed, presets), "data, seed or settings")
    once_per_machine(lambda: warn_of_leakage(task, prepared))
    used_names = warn_of_unused_settings(task, prepared, user_names, presets)

    if "trees" in used_names and presets[0].trees and not any(p.is_trees for p in presets):
        log.warning(
            "The setting trees has no effect: only the ensemble of the recipe auto has them."
        )

    positions = stopped.positions if stopped else None
    trainer = EnsembleTrainer(task, prepared, presets, seed, request.runtime, experts, positions)
    save = (
        partial(checkpoints.save_checkpoint, trainer, procedure, fingerprint)
        if checkpoints
        else None
    )
    limit = None
    if request.minutes:
        limit = TimeLimit(began, 60 * request.minutes, checkpoints is not None, user_names)
    evaluation = evaluate(trainer, trainer.train(save, resumed, limit, callbacks))
    ensemble = evaluation.pipeline.ensemble
    # A setting may have been used only by candidates that the ensemble has dropped.
    warn_of_unused_settings(task, prepared, used_names, [m.settings for m in ensemble.members])
    saved = to_saved_run(trainer, ensemble, procedure, fingerprint)
    saved.run.scores = evaluation.scores
    saved.files["outcome"] |= outcome_tensors(evaluation.prediction)
    return task, evaluation, saved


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
