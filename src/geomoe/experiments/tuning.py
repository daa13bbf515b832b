"""Hyperparameter search with Optuna. It reads training and validation data, never test data."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from geomoe._util.chunks import using_store
from geomoe._util.console import format_table, log
from geomoe._util.errors import DivergenceError, InputError, counted, needs_extra
from geomoe._util.files import locked_file
from geomoe.config.groups import Decisions
from geomoe.config.models.spec import SearchSpace
from geomoe.config.recipes import (
    Recipe,
    base_recipe,
    resolve_settings,
    user_setting_names,
    write_recipe,
)
from geomoe.config.settings import Settings
from geomoe.config.space import search_space
from geomoe.data.prepared import PreparedGraph
from geomoe.experiments.journal import Trial, append_record, best_trial, read_journal
from geomoe.store.migrations import earlier_recipes
from geomoe.tasks.base import Task
from geomoe.tasks.inspection import (
    data_fingerprint,
    dataset_profile,
    find_unused_settings,
    warn_of_dataset_settings,
    warn_of_leakage,
    warn_of_unused_settings,
)
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.runtime import Runtime, threads_for

with needs_extra("tune", "optuna"):
    import optuna
    from optuna.distributions import CategoricalDistribution
    from optuna.trial import create_trial

# Within a few dozen trials, varying every setting at once almost never beats a good start.
_VARIED_FRACTION = 0.3
_MAX_DRAWS = 50  # A search ends when this many suggestions in a row have all been tried.


class Search:
    """A resumable search for the settings with the best validation score.

    The first trials are the recipe's networks. Each later trial takes the best settings so far and
    changes a few of them, to values that Optuna's tree-structured Parzen estimator (TPE) suggests.
    A resumed search makes the same trials as an uninterrupted one.

    Args:
        task: The task to train on.
        prepared: Its graph.
        seed: The seed of training and of the sampler.
        runtime: The device and threads to train with.
        recipe: The recipe whose presets the search starts from.
        fixed: Settings that override the recipe and are not searched.
        journal: The file that records the trials.

    Attributes:
        name: A hash of the data, the seed and the settings that are not searched. It identifies
            this search's trials in the journal, so the way it is computed must never change.
        trials: The finished trials, including those read from the journal.
    """

    def __init__(
        self,
        task: Task,
        prepared: PreparedGraph,
        seed: int,
        runtime: Runtime,
        recipe: Recipe,
        fixed: Mapping[str, Any],
        journal: Path,
    ) -> None:
        self.task, self.prepared, self.seed, self.runtime = task, prepared, seed, runtime
        self.fixed, self.journal = fixed, journal
        presets = resolve_settings(recipe, fixed, dataset_profile(task, prepared))
        self.presets = [preset for preset in presets if not preset.is_trees]
        if not self.presets:
            raise InputError("Boosted trees have no settings to search. Choose a network.")
        self.as_the_paper = base_recipe(recipe) == "paper"
        constants = [self._constant_settings(preset) for preset in self.presets]
        identity = json.dumps(
            [data_fingerprint(task, prepared), seed, self.as_the_paper, constants]
        )
        self.name = hashlib.sha256(identity.encode()).hexdigest()[:12]
        self.trials = [trial for trial in read_journal(journal, Trial) if trial.search == self.name]

    def run(self, trials: float, seconds: float = math.inf) -> None:
        """Make trials until there are `trials` in all, or until `seconds` have passed.

        A trial that runs out of time is dropped, except for the first, which always finishes.
        """
        deadline = monotonic() + seconds

        def is_late() -> bool:
            return bool(self.trials) and monotonic() > deadline

        while len(self.trials) < trials and not is_late() and (settings := self._suggest()):
            if (trial := self._train(settings, is_late)) is None:
                return
            self.trials.append(trial)
            append_record(self.journal, trial)

    def best_settings(self, among: int | None = None) -> Settings:
        """Return the settings of the best of the first `among` trials, or of all trials."""
        return Settings.checked(best_trial(self.trials[:among]).settings)

    def describe(self) -> str:
        """Return a summary of the best trial, with a table of its searched settings."""
        best = best_trial(self.trials)
        if best.val_score is None:
            raise InputError("Every trial diverged. Lower learning_rate.")
        settings = Settings.checked(best.settings)
        untuned = max(map(self._objective, self.trials[: len(self.presets)]))
        rows = [[name, json.dumps(getattr(settings, name))] for name in self._space(settings)]
        return (
            f"Trial {self.trials.index(best) + 1} of {len(self.trials)} was best, with a "
            f"validation score of {best.val_score:.1%}. "
            f"The recipe as it stands scored {untuned:.1%}.\n"
            "The best of many is optimistic, so judge it by train's test score.\n\n"
            + format_table([["Setting", "Value"], *rows])
        )

    @cached_property
    def _trainer(self) -> EnsembleTrainer:
        return EnsembleTrainer(self.task, self.prepared, self.presets, self.seed, self.runtime)

    def _train(self, settings: Settings, should_stop: Callable[[], bool]) -> Trial | None:
        """Train one network and return its record, or `None` if it was stopped unfinished."""
        number = len(self.trials) + 1
        try:
            member = self._trainer.start(settings).train(stop=should_stop)
        except DivergenceError as error:
            log.info("Trial %d diverged.", number)
            return Trial(search=self.name, settings=settings.changes, epochs=error.epoch - 1)
        if not member.is_finished:
            return None
        score, loss = member.best.val_score, member.best.val_loss
        metric = self.task.target.validation_metric(settings)
        log.info("Trial %d: validation %s %.1f%%, loss %.3f", number, metric, 100 * score, loss)
        return Trial(
            search=self.name,
            settings=settings.changes,
            val_score=round(score, 6),
            val_loss=round(loss, 6),
            epochs=len(member.history),
        )

    def _objective(self, trial: Trial) -> float:
        """Return a trial's score. One that diverged ranks last, even if scores are negative."""
        if trial.val_score is not None:
            return trial.val_score
        return min(0.0, *(other.val_score or 0.0 for other in self.trials))

    def _space(self, start: Settings) -> SearchSpace:
        """Return the search space around `start`, without the fixed settings."""
        space = search_space(start, self.as_the_paper)
        return {name: values for name, values in space.items() if name not in self.fixed}

    def _constant_settings(self, start: Settings) -> dict[str, Any]:
        """Return the settings of `start` that the search never varies, to identify the search."""
        space = search_space(start, self.as_the_paper)
        outside = {name: value for name, value in start.changes.items() if name not in space}
        # A setting that is fixed at its default is not among the changes, but narrows the search.
        return outside | {name: getattr(start, name) for name in space if name in self.fixed}

    def _suggest(self) -> Settings | None:
        """Return the next settings to try, or `None` if the sampler finds no untried ones."""
        if len(self.trials) < len(self.presets):
            return self.presets[len(self.trials)]
        best = self.best_settings()
        tried = [Settings.checked(trial.settings) for trial in self.trials]
        space = {
            name: [value for value in values if value != getattr(best, name)]
            for name, values in self._space(best).items()
        }
        num_varied = max(2, round(_VARIED_FRACTION * len(space)))
        rng = np.random.default_rng([self.seed, len(tried)])
        study = self._study(space, best.preset, int(rng.integers(2**32)))
        for _ in range(_MAX_DRAWS):
            names = rng.permutation(list(space))[:num_varied].tolist()
            draw = study.ask()
            values = {name: draw.suggest_categorical(name, space[name]) for name in names}
            if (settings := Settings.checked(best.changes | values)) not in tried:
                return settings
        return None

    def _study(self, space: SearchSpace, preset: str | None, seed: int) -> optuna.Study:
        """Return an Optuna study of one preset's trials, with their values that lie in `space`."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # With more candidates per draw, the sampler would keep repeating a draw that was tried.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=1, n_ei_candidates=3, seed=seed, multivariate=False
        )
        study = optuna.create_study(sampler=sampler, direction="maximize")
        for trial in self.trials:
            if trial.settings.get("preset") == preset:
                values = Settings.checked(trial.settings).model_dump(include=set(space))
                params = {name: value for name, value in values.items() if value in space[name]}
                choices: dict[str, Any] = {
                    name: CategoricalDistribution(space[name]) for name in params
                }
                score = self._objective(trial)
                study.add_trial(create_trial(params=params, distributions=choices, value=score))
        return study


def _resume_earlier(search: Search, recipe: Recipe) -> Search:
    """Return `search`, unless it has no trials and an earlier release's version of it has.

    A search's name depends on the recipe's values. So a search that began under an earlier
    release is looked for, and continued, with the values that the recipe gave in that release.
    """
    if search.trials:
        return search
    restart = partial(Search, search.task, search.prepared, search.seed, search.runtime)
    user_names = user_setting_names(recipe, search.fixed)
    for earlier_recipe, values in earlier_recipes(recipe, search.presets[0].model):
        overrides = {name: value for name, value in values.items() if name not in user_names}
        with suppress(InputError):  # The earlier recipe may lack the preset that the user named.
            earlier = restart(earlier_recipe, overrides | dict(search.fixed), search.journal)
            if earlier.trials:
                return earlier
    return search


def tune_to_file(
    read_task: Callable[[], tuple[Task, PreparedGraph]],
    seed: int,
    runtime: Runtime,
    recipe: Recipe,
    fixed: Mapping[str, Any],
    out: Path,
    overwrite: bool,
    trials: float,
    seconds: float,
) -> str:
    """Run or resume a search, and write its best settings as a recipe, even if it is interrupted.

    Args:
        read_task: A function that reads the data. It is called only once `out` has been checked.
        seed: The seed of training and of the sampler.
        runtime: The device and threads to train with.
        recipe: The recipe whose presets the search starts from.
        fixed: Settings that override the recipe and are not searched.
        out: The TOML file to write. The journal lies beside it, with the suffix `.trials.jsonl`.
        overwrite: Whether to replace an `out` that another search wrote.
        trials: The number of trials at which to stop, counting those of earlier calls.
        seconds: The time after which to stop.

    Returns:
        A summary of the best trial, to show to the user.
    """
    if out.suffix.lower() != ".toml" or out.is_dir() or not out.parent.is_dir():
        raise InputError(f"`out=` must be a .toml file in a folder that exists, not {out}.")
    if Path(recipe).resolve() == out.resolve():
        raise InputError("`out=` must differ from `recipe=`, which the search needs to resume.")
    with locked_file(out), using_store(runtime.store):
        journal = out.with_suffix(".trials.jsonl")
        search = Search(*read_task(), seed, runtime, recipe, fixed, journal)
        search = _resume_earlier(search, recipe)
        if search.trials:
            log.info("Resuming after %s.", counted(len(search.trials), "trial"))
        elif out.exists() and not overwrite:
            raise InputError(
                f"{out} exists, and is not from a search with this data, seed and these settings. "
                "Choose another `out=`, or replace it (`overwrite=True`)."
            )
        warn_of_leakage(search.task, search.prepared)
        warn_of_dataset_settings([(recipe, fixed)], dataset_profile(search.task, search.prepared))
        warn_of_unused_settings(
            search.task, search.prepared, user_setting_names(recipe, fixed), search.presets
        )
        try:
            with runtime.in_use(gradients=True), threads_for(search.prepared.graph):
                search.run(trials, seconds)
        finally:
            if any(trial.val_score is not None for trial in search.trials):
                _write_best_recipe(search, out)
    return search.describe()


def _write_best_recipe(search: Search, out: Path) -> None:
    """Write the best trial's settings to the recipe file `out`."""
    best = search.best_settings()
    # A preset may set options that this task ignores, such as `threshold` in regression. They are
    # left out, because training from the file would warn of them as if the user had chosen them.
    unused = find_unused_settings(search.task, search.prepared, best)
    defaults = {
        name: field.default for name, field in Decisions.model_fields.items() if name in unused
    }
    comment = f"The best of {counted(len(search.trials), 'trial')}."
    write_recipe(out, best.model_copy(update=defaults), comment)
