"""Keeps a run on disk while it trains, so that stopping at any moment loses little."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from geomoe._util.console import log
from geomoe._util.errors import DivergenceError, InputError, OutputError
from geomoe._util.files import PathLike, locked_folder, reporting_write_errors
from geomoe._util.ranks import current_ranks, is_main_process, on_main_process
from geomoe.config.recipes import Procedure
from geomoe.config.settings import Settings
from geomoe.store.disk import MANIFEST, REPLACEMENT, check_free, remove_run
from geomoe.store.folder import SavedRun, open_run, write_run
from geomoe.store.manifest import read_run
from geomoe.store.pipelines import to_saved_run
from geomoe.store.resuming import StoppedRun
from geomoe.training.candidate import Candidate
from geomoe.training.ensemble import Ensemble
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.predictor import Predictor
from geomoe.training.trainer import Checkpoint


@dataclass
class CheckpointManager:
    """Holds the lock on a run's folder, and saves checkpoints and the result. Only rank 0 writes.

    Attributes:
        folder: Where the finished run goes.
        checkpoint_folder: Where the run is saved until it finishes. That is `folder` itself, or
            its subfolder `REPLACEMENT` if `folder` holds an earlier run.
        stopped: The unfinished run that is being resumed, if any.
        has_saved: Whether this training has saved a checkpoint that it has not yet superseded.
    """

    folder: Path
    checkpoint_folder: Path
    stopped: StoppedRun | None = None
    has_saved: bool = False

    @classmethod
    @contextmanager
    def claim(cls, out: PathLike, resume: bool, overwrite: bool) -> Iterator[Self]:
        """Lock `out` and check what it holds. Tidy up after Ctrl-C or a divergence."""
        folder, is_restart = Path(out), current_ranks().is_restart
        with ExitStack() as lock:

            def lock_and_inspect() -> tuple[Path, StoppedRun | None]:
                lock.enter_context(locked_folder(folder))
                replacement = folder / REPLACEMENT
                latest = replacement if (replacement / MANIFEST).is_file() else folder
                if resume and read_run(latest).scores is not None:
                    raise InputError(
                        f"The run in {folder} has finished, so there is nothing to resume."
                    )
                # torchrun restarts a job with its original command, which did not ask to resume.
                if resume or (is_restart and _is_unfinished(latest)):
                    return latest, StoppedRun(folder, open_run(latest))
                if not overwrite:
                    check_free(folder)
                return replacement if (folder / MANIFEST).exists() else folder, None

            manager = cls(folder, *on_main_process(lock_and_inspect))
            try:
                yield manager
            except KeyboardInterrupt:
                manager._say_how_to_resume()
                raise
            except DivergenceError:
                manager._remove_untrained_model()
                raise

    def save_checkpoint(
        self,
        ensemble_trainer: EnsembleTrainer,
        procedure: Procedure,
        fingerprint: str,
        candidates: Sequence[Candidate],
    ) -> None:
        """Save the finished candidates, and the latest checkpoints of those in training."""
        members, checkpoints, untried = _progress(candidates)
        if not checkpoints:
            return
        calibration = ensemble_trainer.task.initial_calibration(members[0].settings)
        unweighted = Ensemble(members, [1 / len(members)] * len(members), calibration)
        run, files = saved = to_saved_run(
            ensemble_trainer, unweighted, procedure, fingerprint, checkpoints
        )
        run.untried, files["checkpoint"] = untried, {}
        for index, checkpoint in checkpoints.items():
            # A candidate in training is saved with its best weights. The checkpoint has its latest.
            files["weights"] |= {f"{index}/{k}": t for k, t in checkpoint.best_weights.items()}
            files["checkpoint"] |= {f"{index}/{k}": t for k, t in checkpoint.state.items()}
        try:
            with reporting_write_errors(self.checkpoint_folder):
                self.checkpoint_folder.mkdir(exist_ok=True)
            write_run(self.checkpoint_folder, saved)
            self.has_saved = True
        except OutputError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            # Windows refuses to replace a file that another program is reading.
            log.warning("%s Training goes on, and will try again.", error)

    def save(self, saved: SavedRun) -> None:
        """Write the run to `folder`, and remove the checkpoints that it supersedes."""
        on_main_process(lambda: write_run(self.folder, saved))
        if self._owns_checkpoints and self.checkpoint_folder != self.folder:
            self._remove_checkpoints()
        self.has_saved = False

    @property
    def _owns_checkpoints(self) -> bool:
        """Whether this is rank 0, and this training has saved or resumed a checkpoint."""
        return is_main_process() and (self.has_saved or self.stopped is not None)

    def _remove_checkpoints(self) -> None:
        remove_run(self.checkpoint_folder)
        if self.checkpoint_folder != self.folder:
            with suppress(OSError):  # The user may have put other files there.
                self.checkpoint_folder.rmdir()

    def _remove_untrained_model(self) -> None:
        """After a divergence, keep the checkpoint only if it is better than an untrained model."""
        if not self._owns_checkpoints:
            return
        records = read_run(self.checkpoint_folder).members
        members = [record for record in records if record.history and not record.settings.is_trees]
        if any(m.history[m.best_epoch - 1].val_loss < m.history[0].train_loss for m in members):
            log.warning(
                "The best model from before the divergence is in %s.", self.checkpoint_folder
            )
        else:
            self._remove_checkpoints()

    def _say_how_to_resume(self) -> None:
        if not self.has_saved:
            return
        if self.checkpoint_folder != self.folder:
            log.warning("The earlier run in %s is unchanged.", self.folder)
        log.warning(
            "The best model so far is in %s. Add `resume=True` to carry on.", self.checkpoint_folder
        )


def _progress(
    candidates: Sequence[Candidate],
) -> tuple[list[Predictor], dict[int, Checkpoint], list[Settings]]:
    """Return the predictors to save, the checkpoints by their position, and the untried presets.

    Networks are judged against those before them, so they must resume in their order. A network
    that has got ahead of one without a checkpoint is therefore listed as untried.
    """
    members, checkpoints, untried = list[Predictor](), {}, list[Settings]()
    for candidate in (c for c in candidates if c.state in ("unfinished", "finished")):
        predictor, checkpoint = candidate.predictor, candidate.checkpoint  # A worker may be busy.
        is_ahead = not candidate.settings.is_trees and any(not s.is_trees for s in untried)
        if predictor is None or is_ahead or not (checkpoint or candidate.state == "finished"):
            untried.append(candidate.settings)
        elif checkpoint:
            checkpoints[len(members)] = checkpoint
            history, best_epoch = checkpoint.history, checkpoint.best_epoch
            members.append(replace(predictor, history=history, best_epoch=best_epoch))
        else:
            members.append(predictor)
    return members, checkpoints, untried


def _is_unfinished(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and read_run(folder).scores is None
