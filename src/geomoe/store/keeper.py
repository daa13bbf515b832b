"""Keeps a run on disk while it trains, and resumes one that was stopped."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from geomoe._util.console import log
from geomoe._util.errors import DivergenceError, InputError, OutputError
from geomoe._util.files import PathLike, claimed_folder, writing_to
from geomoe._util.ranks import Ranks
from geomoe.config.models import OwnExperts
from geomoe.config.recipes import Procedure
from geomoe.config.settings import Settings
from geomoe.data.memory import Memory
from geomoe.features.columns import ColumnPlan
from geomoe.store.blends import saved_members, to_saved
from geomoe.store.disk import MANIFEST, REPLACEMENT, TensorFile, check_free, remove_run
from geomoe.store.folder import Tensors, open_run, write_run
from geomoe.store.manifest import Run, read_run
from geomoe.tasks.base import Task
from geomoe.training.candidates import Candidate, Job, Progress, Resumption
from geomoe.training.checkpoint import Checkpoint

Stopped = tuple[Run, dict[TensorFile, Tensors]]

_MAY_CHANGE = {"max_epochs", "patience"}


@dataclass
class RunKeeper:
    """Locks a run's folder and saves checkpoints and the result in it. Only rank 0 writes.

    Attributes:
        checkpoints: Where the run is saved until it finishes. That is ``folder`` itself, or its
            subfolder ``REPLACEMENT`` if it holds an earlier run.
        stopped: The unfinished run that is being resumed.
    """

    folder: Path | None
    ranks: Ranks
    checkpoints: Path | None = None
    stopped: Stopped | None = None
    can_resume: bool = False

    @classmethod
    @contextmanager
    def claim(
        cls, out: PathLike | None, resume: bool, overwrite: bool, ranks: Ranks
    ) -> Iterator[Self]:
        if resume and out is None:
            raise InputError("Resuming needs the run's folder (`out=`).")
        if out is None:
            yield cls(None, ranks)
            return
        folder = Path(out)
        with ExitStack() as held:

            def inspect() -> tuple[Path, Stopped | None]:
                held.enter_context(claimed_folder(folder))
                replacement = folder / REPLACEMENT
                latest = replacement if (replacement / MANIFEST).is_file() else folder
                if resume and read_run(latest).scores is not None:
                    raise InputError(
                        f"The run in {folder} has finished, so there is nothing to resume."
                    )
                # torchrun restarts a job with the command that first started it.
                if resume or (ranks.is_restart and _is_unfinished(latest)):
                    return latest, open_run(latest)
                if not overwrite:
                    check_free(folder)
                return replacement if (folder / MANIFEST).exists() else folder, None

            keeper = cls(folder, ranks, *ranks.from_leader(inspect))
            try:
                yield keeper
            except KeyboardInterrupt:
                keeper._say_how_to_resume()
                raise
            except DivergenceError:
                keeper._keep_only_what_learned()
                raise

    def resumption(
        self,
        task: Task,
        seed: int,
        chosen: Mapping[str, Any],
        device: torch.device,
        own_experts: OwnExperts,
    ) -> tuple[Resumption | None, Memory | None]:
        """Where to carry on from, once it is sure that this training is the one that was stopped.

        It goes on under the settings that were saved, which those ``chosen`` now must agree with.
        """
        if self.stopped is None or self.folder is None:
            return None, None
        run, files = self.stopped
        split_seed = run.seed if run.split_seed is None else run.split_seed
        before = dict(run.settings) | {"task": run.task, "seed": run.seed, "split_seed": split_seed}
        now = {"task": task.name, "seed": seed, "split_seed": task.split_seed, **chosen}
        before["preset"] = _first_settings(run).preset
        before["experts of your own"], now["experts of your own"] = (
            run.own_experts,
            sorted(own_experts),
        )
        limits = {name: now.pop(name) for name in _MAY_CHANGE & now.keys()}
        if changed := [
            f"{key}={before[key]}" for key, value in now.items() if value != before[key]
        ]:
            raise InputError(
                f"The run in {self.folder} was started with {', '.join(changed)}. Use the same."
            )
        # A later version may use a table or a matrix in another way.
        if task.data.x_ranges != run.encoding.x_ranges:
            task.data = replace(task.data, trained_ranges=run.encoding.x_ranges)
        task.plan = ColumnPlan(run.encoding.columns, run.column_uses)
        vars(task).pop("cells", None)
        if run.data_fingerprint != task.fingerprint:
            cause = "was started on other edges, features or labels"
            if run.has_legacy_split:
                cause += ", or by an earlier version that read them differently (see the changelog)"
            raise InputError(f"The run in {self.folder} {cause}.")
        _, *finished = saved_members(self.folder, run, files, device, own_experts)
        settings, *untried = (s.model_copy(update=limits) for s in (run.settings, *run.untried))
        checkpoint = Checkpoint(files["checkpoint"], files["weights"], run.history, run.best_epoch)
        memory = Memory.from_tensors(files["outcome"]) if "outcome" in files else None
        return Resumption(Progress(finished, untried), settings, run.encoding, checkpoint), memory

    @property
    def architecture(self) -> dict[str, Any]:
        """The settings by which a resumed run chose its architecture, or none for a new run."""
        if self.stopped is None:
            return {}
        return _first_settings(self.stopped[0]).model_dump(include={"layerwise", "link_decoder"})

    def procedure(self, asked: Procedure) -> Procedure:
        """Return the procedure to record. A resumed run keeps its own, apart from new limits."""
        if self.stopped is None:
            return asked
        original = self.stopped[0].procedure
        limits = {name: asked.settings[name] for name in _MAY_CHANGE & asked.settings.keys()}
        return original.model_copy(update={"settings": original.settings | limits})

    def save_progress(
        self, job: Job, procedure: Procedure, candidate: Candidate, progress: Progress
    ) -> None:
        if self.checkpoints is None or not self.ranks.leads:
            return
        checkpoint = Checkpoint.capture(candidate.trainer)
        readout = job.task.readout(candidate.settings, 1.0, None)
        run, files = to_saved(job, procedure, [candidate.so_far(), *progress.members], readout)
        run.untried = list(progress.untried)
        files |= {"weights": checkpoint.best_weights, "checkpoint": checkpoint.state}
        try:
            with writing_to(self.checkpoints):
                self.checkpoints.mkdir(exist_ok=True)
            write_run(self.checkpoints, run, files)
            self.can_resume = True
        except OutputError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            log.warning("%s Training goes on, and will try again.", error)  # A reader, on Windows.

    def save(self, run: Run, files: Mapping[TensorFile, Tensors]) -> None:
        if (folder := self.folder) is None:
            return
        self.ranks.from_leader(lambda: write_run(folder, run, files))
        if self._has_checkpoints and self.checkpoints != folder:
            self._remove_checkpoints()
        self.can_resume = False

    @property
    def _has_checkpoints(self) -> bool:
        """Return whether this training has saved or resumed a checkpoint, on rank 0 only."""
        return self.ranks.leads and (self.can_resume or self.stopped is not None)

    def _remove_checkpoints(self) -> None:
        assert self.checkpoints is not None
        remove_run(self.checkpoints)
        if self.checkpoints != self.folder:
            with suppress(OSError):  # The user may have put files of their own there.
                self.checkpoints.rmdir()

    def _keep_only_what_learned(self) -> None:
        """After a divergence, remove a model that is no better than an untrained one."""
        if self.checkpoints is None or not self._has_checkpoints:
            return
        run = read_run(self.checkpoints)
        if run.history and run.history[run.best_epoch - 1].val_loss < run.history[0].train_loss:
            log.warning("The best model from before the divergence is in %s.", self.checkpoints)
        else:
            self._remove_checkpoints()

    def _say_how_to_resume(self) -> None:
        if not self.can_resume:
            return
        if self.checkpoints != self.folder:
            log.warning("The earlier run in %s is unchanged.", self.folder)
        log.warning(
            "The best model so far is in %s. Add `resume=True` to carry on.", self.checkpoints
        )


def _is_unfinished(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and read_run(folder).scores is None


def _first_settings(run: Run) -> Settings:
    """Return the settings of the first model that a run lists."""
    return (run.members or [run])[0].settings
