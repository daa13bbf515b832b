"""The interface through which any predictor is trained, an epoch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from geomoe._util.console import progress_bar
from geomoe.data.prepared import PreparedGraph
from geomoe.training.predictor import Epoch, NetworkPredictor


@dataclass(frozen=True)
class Checkpoint:
    """A copy of everything that changes as a `Trainer` trains, from which it resumes exactly.

    Attributes:
        state: The trainer's own tensors, such as the latest weights and the optimiser's moments.
        best_weights: The weights of the best epoch, or the latest if none has been validated.
        history: The epochs so far.
        best_epoch: The number of the best of them.
    """

    state: dict[str, Tensor]
    best_weights: dict[str, Tensor]
    history: list[Epoch]
    best_epoch: int


class Trainer(ABC):
    """Trains one predictor on one graph, with early stopping.

    Attributes:
        predictor: The model in training, whose history this class extends.
        batch_size: The number of samples in a mini-batch, or `None` for the full batch.
    """

    batch_size: int | None = None

    def __init__(self, predictor: NetworkPredictor, prepared: PreparedGraph) -> None:
        self.predictor, self.prepared, self.settings = predictor, prepared, predictor.settings

    @abstractmethod
    def epoch(self, show: Callable[[float], None] = lambda _: None) -> None:
        """Make one pass over the training samples, and a validation pass if one is due.

        Args:
            show: Called now and then with the share of the epoch that is done.

        Raises:
            DivergenceError: If a loss is not finite.
        """

    @abstractmethod
    def finish(self) -> NetworkPredictor:
        """Give the predictor the weights of its best epoch, and return it."""

    @abstractmethod
    def checkpoint(self) -> Checkpoint:
        """Return a copy of the present state."""

    @abstractmethod
    def restore(self, checkpoint: Checkpoint) -> None:
        """Make this new trainer carry on from the checkpoint of one with the same settings."""

    def share_done(self, share_of_epoch: float = 0.0) -> float:
        """Return the epochs so far as a share of `max_epochs`, for a progress bar."""
        return (len(self.predictor.history) + share_of_epoch) / self.settings.max_epochs

    def train(self, stop: Callable[[], bool] = lambda: False) -> NetworkPredictor:
        """Train until early stopping ends it, or until `stop` says so before an epoch."""
        with progress_bar("Training", 1, self.prepared.progress) as update:
            while not (self.predictor.is_finished or stop()):
                self.epoch(lambda share: update(self.share_done(share), ""))
        return self.finish()

    @property
    def _is_validation_due(self) -> bool:
        """Whether the next epoch ends with a validation pass."""
        number = len(self.predictor.history) + 1
        is_regular = number % self.settings.validation_interval == 0
        return is_regular or number in (1, self.predictor.last_epoch)
