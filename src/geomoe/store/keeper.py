"""Keeps a run on disk while it trains, and resumes one that was stopped."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from geomoe._util.console import log
from geomoe._util.errors import InputError, OutputError
from geomoe._util.files import PathLike, claimed_folder
from geomoe._util.ranks import Ranks
from geomoe.config.models import OwnExperts
from geomoe.data.memory import Memory
from geomoe.features.columns import ColumnPlan
from geomoe.store.blends import saved_members, to_saved
from geomoe.store.disk import MANIFEST, TensorFile, check_free
from geomoe.store.folder import Tensors, open_run, write_run
from geomoe.store.manifest import Run, read_run
from geomoe.tasks.base import Task
from geomoe.training.candidates import Candidate, Job, Progress, Resumption
from geomoe.training.checkpoint import Checkpoint

_MAY_CHANGE = {"max_epochs", "patience"}


@dataclass
class RunKeeper:
    """Holds the lock on a run's folder, if there is one. The leader alone writes."""

    folder: Path | None
    ranks: Ranks
    stopped: tuple[Run, dict[TensorFile, Tensors]] | None = None
    can_resume: bool = False

    @classmethod
    @contextmanager
    def claim(
        cls, out: PathLike | None, resume: bool, overwrite: bool, ranks: Ranks
    ) -> Iterator[Self]:
        if resume and (out is None or overwrite):
            raise InputError(
                "Resuming needs the run's folder (`out=`), and excludes `overwrite=True`."
            )
        if out is None:
            yield cls(None, ranks)
            return
        folder = Path(out)
        with ExitStack() as held:

            def inspect() -> tuple[Run, dict[TensorFile, Tensors]] | None:
                if resume and read_run(folder).scores is not None:
                    raise InputError(
                        f"The run in {folder} has finished, so there is nothing to resume."
                    )
                held.enter_context(claimed_folder(folder))
                # torchrun restarts a job with the command that first started it.
                if resume or (ranks.is_restart and _is_unfinished(folder)):
                    return open_run(folder)
                if not overwrite:
                    check_free(folder)
                return None

            keeper = cls(folder, ranks, ranks.from_leader(inspect))
            try:
                yield keeper
            except KeyboardInterrupt:
                if keeper.can_resume:
                    log.warning(
                        "The best model so far is in %s. Add `resume=True` to carry on.", folder
                    )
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
        before["preset"] = (run.members or [run])[0].settings.preset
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
        # A later version may use a table in another way.
        task.plan = ColumnPlan(run.encoding.columns, run.column_uses)
        if run.data_fingerprint != task.fingerprint:
            raise InputError(
                f"The run in {self.folder} was started on other edges, features or labels."
            )
        _, *finished = saved_members(self.folder, run, files, device, own_experts)
        settings, *untried = (s.model_copy(update=limits) for s in (run.settings, *run.untried))
        checkpoint = Checkpoint(files["checkpoint"], files["weights"], run.history, run.best_epoch)
        memory = Memory.from_tensors(files["outcome"]) if "outcome" in files else None
        return Resumption(Progress(finished, untried), settings, run.encoding, checkpoint), memory

    def save_progress(self, job: Job, candidate: Candidate, progress: Progress) -> None:
        if self.folder is None or not self.ranks.leads:
            return
        checkpoint = Checkpoint.capture(candidate.trainer)
        readout = job.task.readout(candidate.settings, 1.0, None)
        run, files = to_saved(job, [candidate.so_far(), *progress.members], readout)
        run.untried = list(progress.untried)
        files |= {"weights": checkpoint.best_weights, "checkpoint": checkpoint.state}
        try:
            write_run(self.folder, run, files)
            self.can_resume = True
        except OutputError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            log.warning("%s Training goes on, and will try again.", error)  # A reader, on Windows.

    def save(self, run: Run, files: Mapping[TensorFile, Tensors]) -> None:
        if (folder := self.folder) is not None:
            self.ranks.from_leader(lambda: write_run(folder, run, files))
            self.can_resume = False


def _is_unfinished(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and read_run(folder).scores is None
