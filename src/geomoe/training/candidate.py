"""One candidate for an ensemble, from before its training starts until it ends."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Literal

from geomoe._util.errors import DivergenceError
from geomoe.config.settings import Settings
from geomoe.data.encoder import InputEncoder
from geomoe.features.scaling import Standardiser
from geomoe.training.predictor import NetworkPredictor
from geomoe.training.pruning import LearningCurve, rungs
from geomoe.training.trainer import Checkpoint, Trainer

StartTrainer = Callable[[Settings, InputEncoder | None], Trainer]


@dataclass(eq=False)
class Candidate:
    """A preset of the recipe or a variation of one, and how far its training has got.

    Attributes:
        settings: What it is trained with.
        state: A candidate is `unfinished` until it is `finished`, `skipped` or `diverged`.
        predictor: The model, once training has started.
        checkpoint: The latest copy of an unfinished training, to save or to resume from.
        trainer: The trainer, while it exists. It holds the model's inputs.
        seconds: The time that its training has taken in this process.
        epoch_seconds: The time of its latest epoch.
        checkpoint_time: When `checkpoint` was made in this process, by `time.monotonic`.
    """

    settings: Settings
    state: Literal["unfinished", "finished", "skipped", "diverged"] = "unfinished"
    predictor: NetworkPredictor | None = None
    checkpoint: Checkpoint | None = None
    trainer: Trainer | None = None
    seconds: float = 0.0
    epoch_seconds: float = 0.0
    checkpoint_time: float = -math.inf

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def curve(self) -> LearningCurve:
        """The epochs so far. Another thread may be adding to them."""
        is_done = self.state != "unfinished"
        return LearningCurve(
            self.settings, self.predictor.history if self.predictor else [], is_done
        )

    def advance(
        self,
        start: StartTrainer,
        should_pause: Callable[[], bool],
        show: Callable[[float], None],
        wants_checkpoint: bool,
    ) -> bool:
        """Train for at least one epoch, and until the end, `should_pause`, or one of the `rungs`.

        The rungs are the epochs after which the scheduler may stop a hopeless network.

        Returns:
            Whether the history has grown, which it does not in pre-training.

        Raises:
            DivergenceError: If training diverges. The message has advice on the settings.
        """
        began = monotonic()
        if self.trainer is None:
            trainer = start(self.settings, self.predictor.encoder if self.predictor else None)
            if self.checkpoint:
                trainer.restore(self.checkpoint)
            self.trainer, self.predictor = trainer, trainer.predictor
        trainer, pauses = self.trainer, rungs(self.settings)
        num_epochs = len(trainer.predictor.history)
        while not trainer.predictor.is_finished:
            epoch_began = monotonic()
            try:
                trainer.epoch(show)
            except DivergenceError as error:
                raise _with_advice(error, trainer) from None
            # A first full-batch epoch is mostly set-up, which says nothing of the later ones.
            if trainer.batch_size or len(trainer.predictor.history) > 1:
                self.epoch_seconds = monotonic() - epoch_began
            if should_pause() or len(trainer.predictor.history) in pauses:
                break
        if wants_checkpoint:
            self.checkpoint, self.checkpoint_time = trainer.checkpoint(), monotonic()
        self.seconds += monotonic() - began
        return len(trainer.predictor.history) > num_epochs

    def end(self, state: Literal["finished", "skipped", "diverged"]) -> None:
        """Free the trainer. A finished predictor gets the weights of its best epoch."""
        if state == "finished" and self.trainer:
            self.trainer.finish()
        self.state, self.trainer, self.checkpoint = state, None, None


def _with_advice(error: DivergenceError, trainer: Trainer) -> DivergenceError:
    encoder = trainer.predictor.encoder
    has_matrix = encoder.includes_matrix(trainer.prepared.preprocessor)
    could_scale = has_matrix and not isinstance(encoder.matrix_scaling, Standardiser)
    advice = ", or set feature_scaling=standard" if could_scale else ""
    return DivergenceError(f"{error} Lower learning_rate{advice}.", error.epoch)
