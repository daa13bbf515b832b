"""Keeps a run on disk while it trains, and resumes one that was stopped."""

import os
from dataclasses import dataclass
from pathlib import Path

from geomoe import runs
from geomoe.console import log
from geomoe.errors import InputError
from geomoe.training import checkpoint
from geomoe.training.loop import Trainer
from geomoe.training.settings import Settings

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Saving:
    """Where a run is kept while it trains."""

    out: PathLike | None
    resume: bool
    overwrite: bool

    def __post_init__(self) -> None:
        if self.resume and (self.out is None or self.overwrite):
            raise InputError("Resuming needs the run's folder (--out), and excludes --overwrite.")
        if self.out is not None and not self.resume:
            runs.check_free(Path(self.out), self.overwrite)

    def among(self, presets: list[Settings]) -> list[Settings]:
        """A run that is resumed keeps the preset that it chose."""
        if self.out is None or not self.resume:
            return presets
        chosen = runs.read_run(Path(self.out)).settings.preset
        return [settings for settings in presets if settings.preset == chosen] or presets[:1]


UNSAVED = Saving(None, resume=False, overwrite=False)


def train_and_save(trainer: Trainer, run: runs.Run, saving: Saving, progress: bool) -> None:
    """Runs the trainer, keeping ``run`` and its folder up to date."""
    folder = None if saving.out is None else Path(saving.out)

    def save() -> None:
        assert folder is not None
        run.history, run.best_epoch = trainer.history, trainer.best_epoch
        state = checkpoint.capture(trainer)
        runs.write_run(folder, run, {"weights": trainer.best_weights, "checkpoint": state})

    if folder and saving.resume:
        saved = runs.read_run(folder)
        _check_resumable(saved, run, folder)
        checkpoint.restore(trainer, runs.read_part(folder, saved, "checkpoint"))
        trainer.best_weights = runs.read_part(folder, saved, "weights")
        trainer.history, trainer.best_epoch = saved.history, saved.best_epoch
        log.info("Resuming after epoch %d.", len(saved.history))
    try:
        trainer.train(progress, save if folder else None)
    except KeyboardInterrupt:
        if folder and run.history:
            log.warning("The best model so far is in %s. Add --resume to carry on.", folder)
        raise
    trainer.network.load_state_dict(trainer.best_weights)
    run.history, run.best_epoch = trainer.history, trainer.best_epoch


def _check_resumable(saved: runs.Run, run: runs.Run, folder: Path) -> None:
    if saved.scores is not None:
        raise InputError(f"The run in {folder} has finished, so there is nothing to resume.")
    before, now = (
        r.settings.model_dump(exclude={"max_epochs", "patience"}) | {"seed": r.seed, "task": r.task}
        for r in (saved, run)
    )
    if changed := [f"{key}={value}" for key, value in before.items() if value != now[key]]:
        raise InputError(
            f"The run in {folder} was started with {', '.join(changed)}. Use the same."
        )
    if saved.data_fingerprint != run.data_fingerprint:
        raise InputError(f"The run in {folder} was started on other edges, features or labels.")
