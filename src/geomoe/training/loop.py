"""The one training loop of all networks, which is algorithm 1 of the paper."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from geomoe._util.chunks import release_pages
from geomoe._util.errors import DivergenceError
from geomoe._util.ranks import all_reduce, rank_and_world_size
from geomoe.config.models import model_spec
from geomoe.config.settings import Settings
from geomoe.data.batches import run_network
from geomoe.data.prepared import PreparedGraph
from geomoe.nn.baselines.hooks import SelfTraining
from geomoe.nn.features import first_rows
from geomoe.nn.losses import consistency_loss
from geomoe.nn.network import Network, Stage
from geomoe.tasks.base import Task, TrainingSet
from geomoe.training.loader import BatchLoader, TrainStep
from geomoe.training.predictor import Epoch, NetworkPredictor
from geomoe.training.random_stream import RandomStream
from geomoe.training.trainer import Checkpoint, Trainer
from geomoe.training.validation import Validator

_COUNTERS = ("pretrained", "steps")
_WARM_UP_STEPS, _ANNEALED_SHARE = 10, 0.3


class Objective(nn.Module):
    """The total loss of a step: equation 12 of the paper, and any terms beyond it.

    It is a module because `DistributedDataParallel` needs all use of the network in one call.
    """

    def __init__(self, network: Network, settings: Settings) -> None:
        super().__init__()
        self.network, self.settings = network, settings
        self.geometric_loss = model_spec(settings).geometric_loss(settings)

    def forward(self, step: TrainStep, epoch: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the total to minimise, and its detached terms by name."""
        network, settings, (batch, task_loss, _) = self.network, self.settings, step
        assert batch.curvature is not None
        if isinstance(task_loss, Stage):
            total = task_loss.loss(batch.x, batch.graph, batch.curvature)
            return total, {task_loss.name: total.detach()}
        num_seeds = batch.graph.num_nodes_within(0)
        outputs = [run_network(network, batch) for _ in range(settings.num_views)]
        views = [output.first_rows(num_seeds) for output in outputs]
        task = torch.stack([task_loss(network, view) for view in views]).mean()
        extra = self.geometric_loss.terms(views[0], first_rows(batch.curvature, num_seeds))
        if settings.consistency_weight:
            loss = consistency_loss(
                [view.logits for view in views], settings.consistency_temperature
            )
            ramp = min(1, epoch / max(settings.consistency_warmup, 1))
            extra["consistency"] = ramp * settings.consistency_weight * loss
        if (penalty := network.penalty(outputs[0], batch.graph)) is not None:
            extra["model's own"] = penalty
        terms = {name: loss.detach() for name, loss in {"task": task, **extra}.items()}
        return sum(extra.values(), settings.task_weight * task), terms


class NetworkTrainer(Trainer):
    """Trains a network through any pre-training stages and then on its task, with early stopping.

    Attributes:
        batch: The network's input for the whole graph.
        averaged: The network that is validated and kept. It is a running average of the weights
            if `weight_averaging` is set, and otherwise the network itself.
        best_weights: The weights of `averaged` at the best epoch so far.
        pretrained: How much of the stages' total length is done. The history leaves this out.
        steps: The number of optimiser steps done.
    """

    def __init__(
        self, predictor: NetworkPredictor, task: Task, prepared: PreparedGraph, random: RandomStream
    ) -> None:
        super().__init__(predictor, prepared)
        network, settings = predictor.network, predictor.settings
        self.network, self.random = network, random
        self.batch_size = predictor.batch_size(prepared)
        with random.in_use():
            self.batch = predictor.batch(prepared, self.batch_size is not None)
            predictor.init_from_data(prepared, self.batch)
        training_sets, validation = task.training_data(
            prepared, network, settings, predictor.like.device
        )
        self.loaders = [self._loader(training_set) for training_set in training_sets]
        self.objective = Objective(network, settings)
        self.averaged = copy.deepcopy(network) if settings.weight_averaging else network
        # Listing a network's weights walks all its modules, which on a small graph is noticeable.
        self._weights: list[Tensor] = [*network.parameters()]
        self._averaged_weights: list[Tensor] = [*self.averaged.parameters()]
        weights = prepared.arc_weights(settings)
        self.validator = Validator(validation, self.averaged, self.batch, prepared.graph, weights)
        self.best_weights: dict[str, Tensor] = {}
        self.pretrained = self.steps = 0
        network.train()  # A user's own expert may arrive in evaluation mode.
        self.enter_stage()

    def _loader(self, training_set: TrainingSet) -> BatchLoader:
        """Return the loader of a training set, which may have a graph with fewer edges."""
        predictor, prepared, batch, size = (
            self.predictor,
            training_set.prepared,
            self.batch,
            self.batch_size,
        )
        if prepared is not self.prepared:
            size = predictor.batch_size(prepared)
            batch = predictor.batch(prepared, size is not None)
            depends_on_edges = predictor.encoder.structure or prepared.preprocessor.relational
            if not depends_on_edges and (size is None) == (self.batch_size is None):
                batch = replace(batch, x=self.batch.x)  # It is the same, so one copy will do.
        labels = prepared.propagated_labels(self.settings, predictor.like, size is not None)
        return BatchLoader(
            training_set,
            batch,
            size,
            propagation=labels[0] if labels else None,
            position_width=predictor.encoder.dense.position_width if predictor.encoder.dense else 0,
            num_hops=self.network.num_hops,
            settings=self.settings,
            seed=self.random.seed,
        )

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Begin with the weights of a trained network, which needs no pre-training."""
        self.network.load_state_dict(weights)
        self.averaged.load_state_dict(weights)
        self.pretrained = sum(stage.epochs for stage in self.network.stages())
        self.enter_stage()

    def enter_stage(self) -> None:
        """Select the pre-training stage that is due, or else the task, with a fresh optimiser."""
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
        self._parallel_objective: nn.Module = self.objective
        if rank_and_world_size()[1] > 1:  # A stage or a task may leave some weights unused.
            self._parallel_objective = DistributedDataParallel(
                self.objective, find_unused_parameters=True
            )

    def share_done(self, share_of_epoch: float = 0.0) -> float:
        total = sum(stage.epochs for stage in self.network.stages()) + self.settings.max_epochs
        return (self.pretrained + len(self.predictor.history) + share_of_epoch) / total

    def finish(self) -> NetworkPredictor:
        if self.best_weights:
            self.network.load_state_dict(self.best_weights)
        self.network.zero_grad()
        return self.predictor

    def checkpoint(self) -> Checkpoint:
        is_full_batch = self.batch_size is None  # A mini-batch mines its own negatives.
        groups = {
            "weights": self.network.state_dict(),
            "mining": self.objective.geometric_loss.mining_state() if is_full_batch else {},
            "random": self.random.state_dict(),
            "counts": {name: torch.tensor(getattr(self, name)) for name in _COUNTERS},
            "averaged": {} if self.averaged is self.network else self.averaged.state_dict(),
        }
        for index, moments in self.optimiser.state_dict()["state"].items():
            groups[f"adam{index}"] = moments
        state = {
            f"{group}/{name}": tensor.clone()
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }
        weights = self.best_weights or {
            name: state[f"weights/{name}"] for name in groups["weights"]
        }
        return Checkpoint(state, weights, list(self.predictor.history), self.predictor.best_epoch)

    def restore(self, checkpoint: Checkpoint) -> None:
        groups: dict[str, dict[str, Tensor]] = {"mining": {}}
        for key, tensor in checkpoint.state.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor.clone()  # The optimiser would change it.
        self.predictor.history = list(checkpoint.history)
        self.predictor.best_epoch = checkpoint.best_epoch
        self.best_weights, counts = checkpoint.best_weights, groups.pop("counts")
        self.pretrained, self.steps = (int(counts[name]) for name in _COUNTERS)
        if averaged := groups.pop("averaged", None):
            self.averaged.load_state_dict(averaged)
        self.enter_stage()
        self.network.load_state_dict(groups.pop("weights"))
        self.random.load_state_dict(groups.pop("random"))
        mining, curvature = groups.pop("mining"), self.batch.curvature
        if self.batch_size is None and curvature is not None:
            self.objective.geometric_loss.restore_mining(mining, curvature)
        moments = {int(group.removeprefix("adam")): tensors for group, tensors in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def epoch(self, show: Callable[[float], None] = lambda _: None) -> None:
        if self.stage:
            first_step = self.steps
            self._run_steps(show, validate=False)
            done = self.steps - first_step if self.stage.counts_steps else 1
            self.pretrained = min(self.pretrained + done, self._stage_end)
            if self.pretrained == self._stage_end:
                self.enter_stage()
            return
        predictor, is_due = self.predictor, self._is_validation_due
        means = self._run_steps(show, is_due)
        if not is_due:
            predictor.record(predictor.history[-1]._replace(train_loss=means["task"]))
        elif predictor.record(Epoch(means["task"], means["validation"], means["score"])):
            self.best_weights = {k: v.clone() for k, v in self.averaged.state_dict().items()}
            if isinstance(self.network, SelfTraining):
                with torch.no_grad():
                    self.network.learn_from_best(
                        predictor.best_epoch, lambda: run_network(self.averaged.eval(), self.batch)
                    )

    def _run_steps(self, show: Callable[[float], None], validate: bool) -> dict[str, float]:
        """Take an epoch's steps, and return each loss and score, averaged over steps and ranks."""
        epochs_done, first_step = len(self.predictor.history), self.steps
        number, (rank, world_size) = self.pretrained + epochs_done + 1, rank_and_world_size()
        # A list of small tensors from each step would fragment the heap, so they are summed.
        sums: dict[str, Tensor] = {}
        with self.random.in_use(redirect=False):
            if world_size > 1:  # Each rank needs its own dropout and samples.
                self.random.branch(number, rank)
            for step in self.loaders[number % len(self.loaders)].steps(
                number, self.steps, self.stage
            ):
                show(step.progress)
                self._set_learning_rate(epochs_done + step.progress)
                terms = self.step(step)
                sums = {name: total + terms[name] for name, total in sums.items()} or terms
            means = {name: total / (self.steps - first_step) for name, total in sums.items()}
            means |= self.validate() if validate else {}
        totals = torch.stack([*means.values()])
        all_reduce(totals)  # So that all ranks keep the same epoch, and stop together.
        # In a full batch, this is the only point in an epoch that waits for the device.
        values = dict(zip(means, (totals / world_size).tolist(), strict=True))
        if diverged := [name for name, value in values.items() if not math.isfinite(value)]:
            raise DivergenceError(
                f"Training diverged: the {diverged[0]} loss is not finite in epoch {number}.",
                number,
            )
        return values

    def _set_learning_rate(self, epochs_done: float) -> None:
        """Apply the linear warm-up and the final linear decay, if the settings ask for them."""
        settings = self.settings
        if settings.anneal_learning_rate and not (self.stage and self.stage.learning_rate):
            decay = (1 - epochs_done / settings.max_epochs) / _ANNEALED_SHARE
            factor = min(1, (self.steps + 1) / _WARM_UP_STEPS, decay)
            for group in self.optimiser.param_groups:
                group["lr"] = factor * settings.learning_rate

    def step(self, step: TrainStep) -> dict[str, Tensor]:
        """Take one optimiser step, and return the terms of its loss."""
        if not self.network.training:
            self.network.train()
        total, terms = self._parallel_objective(step, len(self.predictor.history) + 1)
        for weight in self._weights:
            weight.grad = None
        torch.autograd.backward(total)
        if self.settings.gradient_clip:
            nn.utils.clip_grad_norm_(self._weights, self.settings.gradient_clip)
        self.optimiser.step()
        self.steps += 1
        if self.averaged is not self.network:
            # The average is short at first, so that it forgets the initial weights.
            share = max(1 - self.settings.weight_averaging, 2 / (self.steps + 1))
            with torch.no_grad():
                torch._foreach_lerp_(self._averaged_weights, self._weights, share)
        return dict(terms)

    @torch.no_grad()
    def validate(self) -> dict[str, Tensor]:
        """Return the `validation` loss and the `score` of the averaged weights."""
        if matrix := self.prepared.features.matrix:
            # Sampling maps pages of a memory-mapped matrix, which would otherwise pile up.
            release_pages(matrix.source)
        if self.averaged is not self.network:  # Buffers, such as a batch norm's, are not averaged.
            for averaged, latest in zip(
                self.averaged.buffers(), self.network.buffers(), strict=True
            ):
                if averaged.shape == latest.shape:
                    averaged.copy_(latest)
        loss, score = self.validator.evaluate()
        return {"validation": loss, "score": score}


def _adam(network: Network, settings: Settings, stage: Stage | None) -> torch.optim.Adam:
    undecayed = network.no_decay_parameters()
    decayed = [p for p in network.parameters() if not any(p is other for other in undecayed)]
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": undecayed, "weight_decay": 0.0}]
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
