"""The one training loop (algorithm 1)."""

import copy
import math
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from geomoe._util.chunks import let_go
from geomoe._util.console import progress_bar
from geomoe._util.errors import DivergenceError
from geomoe.config.settings import Settings
from geomoe.data.inputs import Inputs
from geomoe.nn.network import Network, Stage
from geomoe.tasks.base import Exercise, Loss, Task
from geomoe.training.interrupts import interrupts_deferred
from geomoe.training.lessons import Syllabus
from geomoe.training.objective import Objective
from geomoe.training.random_stream import RandomStream
from geomoe.training.runtime import Runtime
from geomoe.training.validation import Validation

_SECONDS_BETWEEN_SAVES = 1.0
_MOST_TIME_SAVING = 0.05
_WARM_UP_STEPS, _ANNEALED_SHARE = 10, 0.3


class Epoch(NamedTuple):
    """One line of a run's history. Both losses are the task's alone."""

    train_loss: float
    val_loss: float
    val_score: float

    @property
    def merit(self) -> tuple[float, float]:
        """Higher is better: the score, with ties going to the lower loss."""
        return self.val_score, -self.val_loss


def last_epoch(settings: Settings, best_epoch: int) -> int:
    """Unless a better one comes."""
    return min(settings.max_epochs, best_epoch + settings.patience)


class Trainer:
    """Takes a network through its own stages and then its task, and keeps its best weights."""

    def __init__(
        self,
        network: Network,
        inputs: Inputs,
        task: Task,
        practice: Sequence[tuple[Exercise, Inputs]],
        settings: Settings,
        random: RandomStream,
        runtime: Runtime,
    ) -> None:
        self.network, self.inputs, self.task, self.settings = network, inputs, task, settings
        self.random, self.ranks, self.progress = random, runtime.ranks, runtime.progress
        self.metric = task.validation_metric(settings)
        self.objective = Objective(network, settings)
        self.pretrained = 0  # Epochs of the network's own stages, which the history leaves out.
        self.steps = 0
        self.syllabi = [
            Syllabus(*own, settings, network.num_hops, random.seed, self.ranks) for own in practice
        ]
        # The network that is validated, and whose best weights are kept.
        self.judged = copy.deepcopy(network) if settings.weight_averaging else network
        # Listing a network's weights walks all its modules, which on a small graph counts.
        self._weights: list[Tensor] = [*network.parameters()]
        self._judged_weights: list[Tensor] = [*self.judged.parameters()]
        self._validation = Validation.of(task, inputs, self.judged, settings)
        network.train()  # A user's expert may come in the other mode.
        self.history: list[Epoch] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}
        self.enter_stage()

    def enter_stage(self) -> None:
        """Finds the stage that is due, or else the task, and gives it an optimiser of its own."""
        self.stage: Stage | None = None
        self._stage_end = 0
        for stage in self.network.stages():
            self._stage_end += stage.epochs
            if self.pretrained < self._stage_end:
                self.stage = stage
                break
            for parameter in stage.freezes if stage.epochs else ():
                parameter.requires_grad, parameter.grad = False, None
        self.optimiser = _adam(self.network, self.settings, self.stage)
        self._shared_objective: nn.Module = self.objective
        if self.ranks.size > 1:  # A stage or a task may leave some weights unused.
            self._shared_objective = DistributedDataParallel(
                self.objective, find_unused_parameters=True
            )

    @property
    def finished(self) -> bool:
        return len(self.history) >= last_epoch(self.settings, self.best_epoch)

    @property
    def best(self) -> Epoch:
        return self.history[self.best_epoch - 1]

    def train(self, title: str, save: Callable[[], None] | None, pause: Callable[[], bool]) -> None:
        """Trains to the end, or until ``pause`` says so. ``save`` is called now and then."""
        next_save, is_batched = 0.0, self.inputs.batch_size is not None
        pretraining = sum(stage.epochs for stage in self.network.stages())
        bar = progress_bar(title, pretraining + self.settings.max_epochs, self.progress)
        with bar as update, interrupts_deferred(is_batched) as interrupted:

            def show(share_of_epoch: float) -> None:
                score = f"{self.metric} {self.best.val_score:.3f}" if self.history else "-"
                status = self.stage.name if self.stage else f"validation {score}"
                update(self.pretrained + len(self.history) + share_of_epoch, status)

            while not (self.finished or pause()):
                self.epoch(show)
                stopping, start = interrupted.is_set(), monotonic()
                if save and (stopping or start >= next_save):
                    save()
                    spent = monotonic() - start
                    next_save = start + max(_SECONDS_BETWEEN_SAVES, spent / _MOST_TIME_SAVING)
                if stopping:
                    raise KeyboardInterrupt

    def epoch(self, show: Callable[[float], None] = lambda _: None) -> None:
        """One pass over the training examples and, when one is due, a validation pass."""
        if self.stage:
            self._mean_terms(show, validate=False)
            self.pretrained += 1
            if self.pretrained == self._stage_end:
                self.enter_stage()
            return
        number, settings = len(self.history) + 1, self.settings
        due = number % settings.validation_interval == 0 or number in (
            1,
            last_epoch(self.settings, self.best_epoch),
        )
        values = self._mean_terms(show, due)
        if not due:
            self.history.append(self.history[-1]._replace(train_loss=values["task"]))
            return
        self.history.append(Epoch(values["task"], values["validation"], values["score"]))
        if self._is_best(self.history[-1]):
            self.best_epoch = number
            self.best_weights = {k: v.clone() for k, v in self.judged.state_dict().items()}
            with torch.no_grad():
                self.network.learn_from_best(
                    number, lambda: self.inputs.through(self.judged.eval())
                )

    def _mean_terms(self, show: Callable[[float], None], validate: bool) -> dict[str, float]:
        """Takes an epoch's steps. Returns each loss and score, as its mean over steps and ranks."""
        number, first_step = self.pretrained + len(self.history) + 1, self.steps
        sums: dict[str, Tensor] = {}  # Small tensors kept for each step would fragment the heap.
        with self.random.in_use(redirect=False):
            if self.ranks.size > 1:  # Each rank needs dropout and samples of its own.
                self.random.branch(number, self.ranks.rank)
            syllabus = self.syllabi[number % len(self.syllabi)]
            for done, inputs, loss in syllabus.lessons(number, self.steps, self.stage):
                show(done)
                self._set_rate(len(self.history) + done)
                terms = self.step(inputs, loss)
                sums = {name: own + terms[name] for name, own in sums.items()} or terms
            measured = {name: own / (self.steps - first_step) for name, own in sums.items()}
            measured |= self.validate() if validate else {}
        totals = torch.stack([*measured.values()])
        self.ranks.add_up(totals)  # So all ranks keep the same epoch, and stop together.
        # In a full batch, this is the epoch's only wait on the device.
        values = dict(zip(measured, (totals / self.ranks.size).tolist(), strict=True))
        if diverged := [name for name, value in values.items() if not math.isfinite(value)]:
            raise DivergenceError(
                f"Training diverged: the {diverged[0]} loss is not finite in epoch {number}.",
                number,
            )
        return values

    def _set_rate(self, epochs_done: float) -> None:
        settings = self.settings
        if settings.anneal_learning_rate and not (self.stage and self.stage.learning_rate):
            left = (1 - epochs_done / settings.max_epochs) / _ANNEALED_SHARE
            factor = min(1, (self.steps + 1) / _WARM_UP_STEPS, left)
            for group in self.optimiser.param_groups:
                group["lr"] = factor * settings.learning_rate

    def step(self, inputs: Inputs, task_loss: Loss | Stage) -> dict[str, Tensor]:
        """Minimises equation 12. Returns its terms."""
        if not self.network.training:
            self.network.train()
        total, terms = self._shared_objective(inputs, task_loss, len(self.history) + 1)
        for weight in self._weights:
            weight.grad = None
        torch.autograd.backward(total)
        if self.settings.gradient_clip:
            nn.utils.clip_grad_norm_(self._weights, self.settings.gradient_clip)
        self.optimiser.step()
        self.steps += 1
        if self.judged is not self.network:  # At first the mean is short, to forget the start.
            share = max(1 - self.settings.weight_averaging, 2 / (self.steps + 1))
            with torch.no_grad():
                torch._foreach_lerp_(self._judged_weights, self._weights, share)
        return dict(terms)

    @torch.no_grad()
    def validate(self) -> dict[str, Tensor]:
        let_go(self.task.data.matrix)  # Or a rank that only waits would keep what its steps read.
        if self.judged is not self.network:  # Such as the statistics of a user's batch norm.
            for own, latest in zip(self.judged.buffers(), self.network.buffers(), strict=True):
                if own.shape == latest.shape:
                    own.copy_(latest)
        output = self._validation.output()
        loss, score = self.task.validate(self.judged, output, self.metric)
        return {"validation": loss, "score": score}

    def _is_best(self, epoch: Epoch) -> bool:
        if not self.best_epoch:
            return True
        if self.settings.monitor == "loss":
            return epoch.val_loss < self.best.val_loss
        return epoch.merit > self.best.merit


def _adam(network: Network, settings: Settings, stage: Stage | None) -> torch.optim.Adam:
    spared = network.spared_from_decay()
    decayed = [p for p in network.parameters() if not any(p is other for other in spared)]
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": spared, "weight_decay": 0.0}]
    rate, decay = settings.learning_rate, settings.weight_decay
    if stage:
        rate = stage.learning_rate or rate
        decay = decay if stage.weight_decay is None else stage.weight_decay
    return torch.optim.Adam(
        groups,
        rate,
        weight_decay=decay,
        decoupled_weight_decay=settings.decoupled_weight_decay,
        fused=True,
    )
