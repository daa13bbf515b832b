"""The one training loop (algorithm 1)."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, NamedTuple

import torch
from torch import Tensor

from geomoe.console import progress_bar
from geomoe.errors import DivergenceError
from geomoe.nn.losses import consistency_loss
from geomoe.nn.network import Network
from geomoe.training.devices import RandomStream
from geomoe.training.inputs import Inputs
from geomoe.training.models import build_geometric_loss
from geomoe.training.settings import Settings
from geomoe.training.tasks import Task

_SECONDS_BETWEEN_SAVES = 1.0
_MOST_TIME_SAVING = 0.05


class Epoch(NamedTuple):
    """One line of a run's history. Both losses are the task's alone."""

    train_loss: float
    val_loss: float
    val_score: float

    @property
    def merit(self) -> tuple[float, float]:
        """Higher is better: the score, with ties going to the lower loss."""
        return self.val_score, -self.val_loss


class Trainer:
    """Trains a network on a task, and keeps the weights of its best epoch."""

    def __init__(
        self, network: Network, inputs: Inputs, task: Task, settings: Settings, random: RandomStream
    ) -> None:
        self.network, self.inputs, self.task, self.settings = network, inputs, task, settings
        self.random = random
        self.geometric_loss = build_geometric_loss(settings)
        self.optimiser = _adam(network, settings)
        self.history: list[Epoch] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}

    @property
    def finished(self) -> bool:
        return len(self.history) >= self._last_epoch

    @property
    def _last_epoch(self) -> int:
        """Unless a better one comes."""
        return min(self.settings.max_epochs, self.best_epoch + self.settings.patience)

    @property
    def best(self) -> Epoch:
        return self.history[self.best_epoch - 1]

    def train(
        self,
        progress: bool = False,
        save: Callable[[], None] | None = None,
        pause: Callable[[], bool] = lambda: False,
        title: str = "Training",
    ) -> None:
        """Trains to the end, or until ``pause`` says so. ``save`` is called now and then."""
        next_save = 0.0
        bar = progress_bar(title, self.settings.max_epochs, progress)
        with bar as update, _interrupts_deferred() as interrupted:
            while not (self.finished or pause()):
                self.epoch()
                status = f"validation {self.task.score_name} {self.best.val_score:.3f}"
                update(len(self.history), status)
                stopping, start = interrupted.is_set(), monotonic()
                if save and (stopping or start >= next_save):
                    save()
                    spent = monotonic() - start
                    next_save = start + max(_SECONDS_BETWEEN_SAVES, spent / _MOST_TIME_SAVING)
                if stopping:
                    raise KeyboardInterrupt

    def epoch(self) -> None:
        """One optimiser step and, when one is due, a validation pass."""
        number, settings = len(self.history) + 1, self.settings
        due = number % settings.validation_interval == 0 or number in (1, self._last_epoch)
        with self.random.in_use():
            measured = self.step() | (self.validate() if due else {})
        # The epoch's only wait on the device.
        values = dict(zip(measured, torch.stack([*measured.values()]).tolist(), strict=True))
        if diverged := [name for name, value in values.items() if not math.isfinite(value)]:
            raise DivergenceError(
                f"Training diverged: the {diverged[0]} loss is not finite in epoch {number}. "
                "Lower learning_rate, or set feature_scaling=standard."
            )
        if not due:
            self.history.append(self.history[-1]._replace(train_loss=values["task"]))
            return
        self.history.append(Epoch(values["task"], values["validation"], values["score"]))
        if self._is_best(self.history[-1]):
            self.best_epoch = number
            self.best_weights = {k: v.clone() for k, v in self.network.state_dict().items()}

    def step(self) -> dict[str, Tensor]:
        """Minimises equation 12. Returns its terms."""
        network, settings = self.network.train(), self.settings
        count = settings.consistency_views if settings.consistency_weight else 1
        output, *_ = views = [self.inputs.through(network) for _ in range(count)]
        task_loss = torch.stack([self.task.loss(network, view) for view in views]).mean()
        extra = self.geometric_loss.terms(output, self.inputs.curvature)
        if settings.consistency_weight:
            gap = consistency_loss(
                [view.logits for view in views], settings.consistency_temperature
            )
            extra["consistency"] = settings.consistency_weight * gap
        if (penalty := network.penalty(output, self.inputs.adjacency)) is not None:
            extra["model's own"] = penalty
        self.optimiser.zero_grad()
        torch.autograd.backward(sum(extra.values(), settings.task_weight * task_loss))
        if settings.gradient_clip:
            torch.nn.utils.clip_grad_norm_(network.parameters(), settings.gradient_clip)
        self.optimiser.step()
        return {name: loss.detach() for name, loss in {"task": task_loss, **extra}.items()}

    @torch.no_grad()
    def validate(self) -> dict[str, Tensor]:
        loss, score = self.task.validate(self.network, self.inputs.through(self.network.eval()))
        return {"validation": loss, "score": score}

    def _is_best(self, epoch: Epoch) -> bool:
        if not self.best_epoch:
            return True
        if self.settings.monitor == "loss":
            return epoch.val_loss < self.best.val_loss
        return epoch.merit > self.best.merit


def _adam(network: Network, settings: Settings) -> torch.optim.Adam:
    spared = network.spared_from_decay()
    decayed = [p for p in network.parameters() if not any(p is other for other in spared)]
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": spared, "weight_decay": 0.0}]
    rate, decay = settings.learning_rate, settings.weight_decay
    return torch.optim.Adam(
        groups,
        rate,
        weight_decay=decay,
        decoupled_weight_decay=settings.decoupled_weight_decay,
        fused=True,
    )


@contextmanager
def _interrupts_deferred() -> Iterator[threading.Event]:
    """Holds the first Ctrl-C back, so that no epoch is left half done. A second acts at once."""
    interrupted = threading.Event()
    usual = signal.default_int_handler
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not usual
    ):
        yield interrupted
        return

    def defer(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, defer)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, usual)
