"""Carries on a run that was stopped, once it is certain that the training is the same one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.config.models import CustomExperts
from geomoe.config.recipes import Procedure
from geomoe.config.settings import Settings
from geomoe.data.dataset import Dataset
from geomoe.data.labels import TaskOptions
from geomoe.data.preprocessor import Preprocessor
from geomoe.data.relational.plan import LabelInputs
from geomoe.data.training_graph import TrainingGraphState
from geomoe.store.disk import FORMAT
from geomoe.store.folder import SavedRun
from geomoe.store.pipelines import load_members, member_tensors
from geomoe.tasks.base import Task
from geomoe.training.candidate import Candidate
from geomoe.training.trainer import Checkpoint

_CHANGEABLE_SETTINGS = {"max_epochs", "patience"}


@dataclass(frozen=True)
class StoppedRun:
    """An unfinished run in `folder`. It goes on under its saved settings and preprocessing."""

    folder: Path
    saved: SavedRun

    def task_options(self, task: str, options: TaskOptions) -> TaskOptions:
        """Check that `task` is the run's, and return options that draw the split as it did."""
        run = self.saved.run
        if task != run.task:
            raise self._other_choices(f"task={run.task}")
        return replace(
            options,
            keeps_duplicates_together=run.keeps_duplicates_together,
            detects_sides=run.detects_sides,
        )

    def preprocessor(
        self, dataset: Dataset, excluded: Collection[int], label: LabelInputs | None
    ) -> Preprocessor:
        """Return the saved preprocessor, having checked that `dataset` has the features for it.

        The saved one is used because another version might encode the same columns differently.
        """
        fitted, saved = Preprocessor.fit(dataset, excluded, label), self.saved.run.preprocessor
        if fitted.matrix_width != saved.matrix_width or (
            saved.columns and dataset.nodes.table is None
        ):
            raise self._other_data()
        if saved.relational and saved.relational.layout != (
            dataset.linked and dataset.linked.layout
        ):
            raise self._other_choices("other keys, or another direction, time or horizon")
        return saved

    @property
    def architecture_settings(self) -> dict[str, Any]:
        """The run's `layerwise` and `link_decoder`, by which the recipe chose its presets."""
        return self._first_settings.model_dump(include={"layerwise", "link_decoder"})

    @property
    def _first_settings(self) -> Settings:
        """The settings of the run's first network, which hold all the user's choices."""
        run = self.saved.run
        settings = [*(member.settings for member in run.members), *run.untried]
        return min(settings, key=lambda candidate: candidate.is_trees)

    @property
    def positions(self) -> NDArray[Any] | None:
        """The nodes' spectral positions, which would not be exactly the same if computed again."""
        return TrainingGraphState.from_tensors(self.saved.files["outcome"]).positions

    def procedure(self, requested: Procedure) -> Procedure:
        """Return the run's original procedure, with any new limits on epochs from `requested`."""
        original = self.saved.run.procedure
        return original.model_copy(
            update={"settings": original.settings | _limits(requested.settings)}
        )

    def check_same_start(self, origin: str | None) -> None:
        """Raise `InputError` unless the run was warm-started from `origin`, or both were not."""
        record = self.saved.run.warm_start
        if record is None and origin is not None:
            raise self._other_choices("no `warm_start=`")
        if record and record.origin != origin:
            raise self._other_choices(f"{'another' if origin else 'a'} run in `warm_start=`")

    def check_same_training(
        self,
        task: Task,
        fingerprint: str,
        seed: int,
        user_values: Mapping[str, Any],
        custom_experts: CustomExperts,
    ) -> None:
        """Raise `InputError` unless the data, the seeds and the user's settings are the run's."""
        run = self.saved.run
        before = dict(self._first_settings) | {
            "seed": run.seed,
            "split_seed": run.seed if run.split_seed is None else run.split_seed,
            "experts of your own": run.custom_experts,
        }
        now = {"seed": seed, "split_seed": task.split_seed, **user_values}
        now["experts of your own"] = sorted(custom_experts)
        changed = [name for name, value in now.items() if value != before[name]]
        if listing := ", ".join(
            f"{n}={before[n]}" for n in changed if n not in _CHANGEABLE_SETTINGS
        ):
            raise self._other_choices(listing)
        if run.data_fingerprint != fingerprint:
            raise self._other_data()

    def candidates(
        self, user_values: Mapping[str, Any], device: torch.device, custom_experts: CustomExperts
    ) -> list[Candidate]:
        """Return the candidates to carry on with, under any new limits in `user_values`."""
        saved, limits, candidates = self.saved, _limits(user_values), []
        for index, member in enumerate(load_members(self.folder, saved, device, custom_experts)):
            if saved.run.members[index].is_training:
                state, weights = (
                    member_tensors(saved, f, index) for f in ("checkpoint", "weights")
                )
                checkpoint = Checkpoint(state, weights, member.history, member.best_epoch)
                settings = member.settings.model_copy(update=limits)
                candidates.append(Candidate(settings, "unfinished", member, checkpoint))
            else:
                candidates.append(Candidate(member.settings, "finished", member))
        log.info(
            "Resuming after epoch %s.",
            ", ".join(
                f"{len(c.checkpoint.history)} of {c.name}" for c in candidates if c.checkpoint
            ),
        )
        candidates += [Candidate(s.model_copy(update=limits)) for s in saved.run.untried]
        # The trees come last in the recipe, even if they were saved before an untried network.
        return sorted(candidates, key=lambda candidate: candidate.settings.is_trees)

    def _other_choices(self, original: str) -> InputError:
        return InputError(f"The run in {self.folder} was started with {original}. Use the same.")

    def _other_data(self) -> InputError:
        cause = "was started on other edges, features or labels"
        if self.saved.run.saved_format < FORMAT:
            cause += ", or by an earlier version that read them differently (see the changelog)"
        return InputError(
            f"The run in {self.folder} {cause}. If the data is the same, resume on the kind of "
            "processor that started it, since another may round the features differently."
        )


def _limits(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in _CHANGEABLE_SETTINGS}
