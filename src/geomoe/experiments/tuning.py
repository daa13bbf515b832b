"""A search for settings that reads training and validation data only."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from pydantic import BaseModel

from geomoe._util.console import aligned, log
from geomoe._util.errors import DivergenceError, InputError, counted, needs_extra
from geomoe._util.files import claimed_file
from geomoe.config.groups import Decisions
from geomoe.config.recipes import Recipe, base_of, chosen_names, resolve_settings, write_recipe
from geomoe.config.settings import Settings
from geomoe.config.space import Space, search_space
from geomoe.experiments.journal import append, read_journal
from geomoe.tasks.base import Task
from geomoe.training.candidates import Job, train
from geomoe.training.runtime import Runtime

with needs_extra("tune", "optuna"):
    import optuna
    from optuna.distributions import CategoricalDistribution
    from optuna.trial import create_trial

# Within a few dozen trials, varying every setting at once almost never beats a good start.
_VARIED_SHARE = 0.3
_MOST_DRAWS = 50
_AS_IN_FORMAT_1: dict[str, dict[str, Any]] = {
    "geomoe": {"layerwise": False},  # And `auto` began from the presets of `tuned`.
    "graphmore": {"pretrain_epochs": 0},
    "sgformer": {"input_dropout": None},
}


class Trial(BaseModel):
    """One line of a search's journal. A trial that diverged has no score."""

    search: str
    settings: dict[str, Any]
    val_score: float | None = None
    val_loss: float | None = None
    epochs: int

    @property
    def merit(self) -> tuple[float, float]:
        if self.val_score is None or self.val_loss is None:
            return -math.inf, -math.inf
        return self.val_score, -self.val_loss


def best_trial(trials: list[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.merit)


class Search:
    """Tries the recipe's presets. Then Optuna gives new values to a few settings of the leader.

    ``fixed`` settings are not searched. A search that is resumed from its ``journal`` makes the
    trials that it would have made without the break.
    """

    def __init__(
        self,
        task: Task,
        seed: int,
        runtime: Runtime,
        recipe: Recipe,
        fixed: Mapping[str, Any],
        journal: Path,
    ) -> None:
        self.task, self.seed, self.runtime = task, seed, runtime
        self.fixed, self.journal = fixed, journal
        self.presets = resolve_settings(recipe, fixed, task.facts)
        self.as_the_paper = base_of(recipe) == "paper"
        unsearched = [self._unsearched(preset) for preset in self.presets]
        identity = json.dumps([task.fingerprint, seed, self.as_the_paper, unsearched])
        self.name = hashlib.sha256(identity.encode()).hexdigest()[:12]
        self.trials = [t for t in read_journal(journal, Trial) if t.search == self.name]

    def run(self, trials: float, seconds: float = math.inf) -> None:
        """Stops at ``trials`` in all, or after ``seconds``. The first trial always finishes."""
        deadline = monotonic() + seconds

        def is_late() -> bool:
            return bool(self.trials) and monotonic() > deadline

        while len(self.trials) < trials and not is_late() and (settings := self._next()):
            title, result = f"Trial {len(self.trials) + 1}", {}
            try:
                [member] = train(self._job, [settings], stop=is_late)
                if not member.is_finished:
                    return
                best, epochs = member.best, len(member.history)
                result = {
                    "val_score": round(best.val_score, 6),
                    "val_loss": round(best.val_loss, 6),
                }
                metric = self.task.validation_metric(settings)
                score = f"{metric} {best.val_score:.1%}, loss {best.val_loss:.3f}"
                log.info("%s: validation %s", title, score)
            except DivergenceError as error:
                epochs = error.epoch - 1
                log.info("%s diverged.", title)
            self.trials.append(
                Trial(search=self.name, settings=settings.changes, epochs=epochs, **result)
            )
            append(self.journal, self.trials[-1])

    @cached_property
    def _job(self) -> Job:
        return Job.of(self.task, self.presets, self.seed, self.runtime)

    def best_settings(self, among: int | None = None) -> Settings:
        return Settings.checked(best_trial(self.trials[:among]).settings)

    def describe(self) -> str:
        best = best_trial(self.trials)
        if best.val_score is None:
            raise InputError("Every trial diverged. Lower learning_rate.")
        settings = Settings.checked(best.settings)
        own = max(trial.val_score or 0 for trial in self.trials[: len(self.presets)])
        rows = [[key, json.dumps(getattr(settings, key))] for key in self._space(settings)]
        return (
            f"Trial {self.trials.index(best) + 1} of {len(self.trials)} was best, with a "
            f"validation score of {best.val_score:.1%}. The recipe as it stands scored {own:.1%}.\n"
            "The best of many is optimistic, so judge it by train's test score.\n\n"
            + aligned([["Setting", "Value"], *rows])
        )

    def _space(self, start: Settings) -> Space:
        space = search_space(start, self.as_the_paper)
        return {key: values for key, values in space.items() if key not in self.fixed}

    def _unsearched(self, start: Settings) -> dict[str, Any]:
        """Fixing a setting at its default changes nothing in ``start``, but narrows the search."""
        space = search_space(start, self.as_the_paper)
        held = {key: getattr(start, key) for key in space if key in self.fixed}
        return {key: value for key, value in start.changes.items() if key not in space} | held

    def _next(self) -> Settings | None:
        """Settings not yet tried, or ``None`` if the sampler finds no more."""
        if len(self.trials) < len(self.presets):
            return self.presets[len(self.trials)]
        leader = self.best_settings()
        tried = [Settings.checked(trial.settings) for trial in self.trials]
        space = {
            key: [value for value in values if value != getattr(leader, key)]
            for key, values in self._space(leader).items()
        }
        rng = np.random.default_rng([self.seed, len(tried)])
        study = self._study(space, leader.preset, int(rng.integers(2**32)))
        for _ in range(_MOST_DRAWS):
            varied = rng.permutation(list(space))[: max(2, round(_VARIED_SHARE * len(space)))]
            asked = study.ask()
            values = {key: asked.suggest_categorical(key, space[key]) for key in varied.tolist()}
            if (settings := Settings.checked(leader.changes | values)) not in tried:
                return settings
        return None

    def _study(self, space: Space, preset: str | None, seed: int) -> optuna.Study:
        """A study that knows the trials of one preset, as far as they lie in the space."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # Few candidates per draw, so that a draw which was tried already is not simply repeated.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=1, n_ei_candidates=3, seed=seed, multivariate=False
        )
        study = optuna.create_study(sampler=sampler, direction="maximize")
        for trial in self.trials:
            if trial.settings.get("preset") == preset:
                values = Settings.checked(trial.settings).model_dump(include=set(space))
                inside = {key: value for key, value in values.items() if value in space[key]}
                grids: dict[str, Any] = {key: CategoricalDistribution(space[key]) for key in inside}
                score = trial.val_score or 0.0
                study.add_trial(create_trial(params=inside, distributions=grids, value=score))
        return study


def _search(
    task: Task, seed: int, runtime: Runtime, recipe: Recipe, fixed: Mapping[str, Any], journal: Path
) -> Search:
    """A search that began under format 1's recipes goes on under them."""
    search = Search(task, seed, runtime, recipe, fixed, journal)
    if search.trials or not (as_then := _AS_IN_FORMAT_1.get(search.presets[0].model)):
        return search
    with suppress(InputError):  # A preset that was named may be only today's.
        start = "tuned" if recipe == "auto" and "layerwise" in as_then else recipe
        if (older := Search(task, seed, runtime, start, as_then | dict(fixed), journal)).trials:
            return older
    return search


def tune_to_file(
    read_task: Callable[[], Task],
    seed: int,
    runtime: Runtime,
    recipe: Recipe,
    fixed: Mapping[str, Any],
    out: Path,
    overwrite: bool,
    trials: float,
    seconds: float,
) -> str:
    """Searches, and writes the best settings as a recipe even if stopped. Returns a summary."""
    if out.suffix.lower() != ".toml" or out.is_dir() or not out.parent.is_dir():
        raise InputError(f"`out=` must be a .toml file in a folder that exists, not {out}.")
    if Path(recipe).resolve() == out.resolve():
        raise InputError("`out=` must differ from `recipe=`, which the search needs to resume.")
    with claimed_file(out):
        journal = out.with_suffix(".trials.jsonl")
        search = _search(read_task(), seed, runtime, recipe, fixed, journal)
        if search.trials:
            log.info("Resuming after %s.", counted(len(search.trials), "trial"))
        elif out.exists() and not overwrite:
            raise InputError(
                f"{out} exists, and is not from a search with this data, seed and these settings. "
                "Choose another `out=`, or replace it (`overwrite=True`)."
            )
        search.task.inspect()
        search.task.warn_of_unused(chosen_names(recipe, fixed), search.presets)
        try:
            with runtime.in_use(gradients=True):
                search.run(trials, seconds)
        finally:
            if any(trial.val_score is not None for trial in search.trials):
                comment = f"The best of {counted(len(search.trials), 'trial')}."
                best = search.best_settings()
                # They would be warned of, as if the user had chosen them.
                idle = search.task.unused_settings(best).keys() & Decisions.model_fields.keys()
                usual = {name: Decisions.model_fields[name].default for name in idle}
                write_recipe(out, best.model_copy(update=usual), comment)
    return search.describe()
