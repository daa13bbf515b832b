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
from geomoe.nn.network import Network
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


class Trainer:
    """Trains a network on a task, and keeps the weights of its best epoch."""

    def __init__(self, network: Network, inputs: Inputs, task: Task, settings: Settings) -> None:
        self.network, self.inputs, self.task, self.settings = network, inputs, task, settings
        self.geometric_loss = build_geometric_loss(settings)
        self.optimiser = _adam(network, settings)
        self.history: list[Epoch] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}

    @property
    def finished(self) -> bool:
        epochs = len(self.history)
        return epochs >= min(self.settings.max_epochs, self.best_epoch + self.settings.patience)

    def fit(self, progress: bool = False, save: Callable[[], None] | None = None) -> None:
        """Trains to the end and restores the best epoch. ``save`` is called now and then."""
        next_save = 0.0
        bar = progress_bar("Training", self.settings.max_epochs, progress)
        with bar as update, _interrupts_deferred() as interrupted:
            while not self.finished:
                self.epoch()
                best = self.history[self.best_epoch - 1].val_score
                update(len(self.history), f"validation {self.task.score_name} {best:.3f}")
                stopping, start = interrupted.is_set(), monotonic()
                if save and (stopping or start >= next_save):
                    save()
                    spent = monotonic() - start
                    next_save = start + max(_SECONDS_BETWEEN_SAVES, spent / _MOST_TIME_SAVING)
                if stopping:
                    raise KeyboardInterrupt
        self.network.load_state_dict(self.best_weights)

    def epoch(self) -> None:
        """One optimiser step and one validation pass."""
        measured = self.step() | self.validate()
        # The epoch's only wait on the device.
        values = dict(zip(measured, torch.stack([*measured.values()]).tolist(), strict=True))
        if diverged := [name for name, value in values.items() if not math.isfinite(value)]:
            raise DivergenceError(
                f"Training diverged: the {diverged[0]} loss is not finite in epoch "
                f"{len(self.history) + 1}. Lower learning_rate, or set feature_scaling=standard."
            )
        self.history.append(Epoch(values["task"], values["validation"], values["score"]))
        if self._is_best(self.history[-1]):
            self.best_epoch = len(self.history)
            self.best_weights = {k: v.clone() for k, v in self.network.state_dict().items()}

    def step(self) -> dict[str, Tensor]:
        """Minimises equation 12. Returns its terms."""
        network, settings = self.network.train(), self.settings
        output = self.inputs.through(network)
        task_loss = self.task.loss(network, output)
        extra = self.geometric_loss.terms(output, self.inputs.curvature)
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
        best = self.history[self.best_epoch - 1]
        if self.settings.monitor == "loss" or epoch.val_score == best.val_score:
            return epoch.val_loss < best.val_loss
        return epoch.val_score > best.val_score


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
