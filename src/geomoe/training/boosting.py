"""Fits `BoostedTrees`: first their linear model, and then a round of boosting in each epoch."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.ranks import on_main_process, once_per_machine
from geomoe.data.prepared import PreparedGraph
from geomoe.nn.models.trees import BoostedTrees
from geomoe.tasks.base import LabelledNodes
from geomoe.training.predictor import Epoch, NetworkPredictor
from geomoe.training.random_stream import RandomStream
from geomoe.training.ridge import fit_linear_logits
from geomoe.training.trainer import Checkpoint, Trainer
from geomoe.training.tree_samples import TreeSamples, tree_samples

# These were chosen on validation data. With one thread, a seed always gives the same trees.
_LIGHTGBM_PARAMETERS = {
    "objective": "none",  # The criterion supplies the gradients.
    "metric": "none",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 2.0,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
_SHARED_TREES_PARAMETERS = {"learning_rate": 0.1, "num_leaves": 15, "feature_fraction": 0.4}
_FOREST_PARAMETERS = {
    "num_leaves": 600,
    "feature_fraction": 0.15,
    "feature_fraction_bynode": 0.3,
    "lambda_l2": 0.0,
    "min_sum_hessian_in_leaf": 1e-6,
    "min_data_in_leaf": 1,
    "min_data_in_bin": 1,
    "max_bin": 31,
}
# A leaf has at least this many rows, unless a tree could then not have this many leaves.
_MIN_ROWS_PER_LEAF, _MIN_LEAVES = 30, 10
_CELLS_PER_CHUNK = 1 << 16
_RANDOM_STREAM = 3  # The seed alone would repeat the draws of the train and test split.


class _Inputs(NamedTuple):
    """The samples, `Batch.label_prior` on the CPU, and the seed for LightGBM."""

    samples: TreeSamples
    prior: Tensor | None
    seed: int


class _Boosting(NamedTuple):
    """A LightGBM model in training, with the validation samples' tree inputs and latest logits."""

    booster: Any
    train_targets: Tensor
    initial_logits: NDArray[np.float64]
    val_inputs: NDArray[np.float32]
    val_logits: Tensor


_this_thread = threading.local()


def _silence_lightgbm() -> None:
    """Stop LightGBM's printing to standard output in this thread, since each has its own level."""
    from lightgbm import Dataset

    if not getattr(_this_thread, "is_silent", False):
        Dataset(np.zeros((1, 1)), params={"verbose": -1}).construct()
        _this_thread.is_silent = True


class TreeTrainer(Trainer):
    """Boosts trees on the task's own loss. Under `torchrun`, only the main process boosts."""

    def __init__(
        self,
        predictor: NetworkPredictor,
        nodes: LabelledNodes,
        prepared: PreparedGraph,
        random: RandomStream,
        speed_up: float = 1.0,
        ridge_penalty: float | None = None,
    ) -> None:
        """A warm start multiplies the learning rate by `speed_up`, and reuses a `ridge_penalty`."""
        super().__init__(predictor, prepared)
        assert isinstance(predictor.network, BoostedTrees)
        self.model, self.nodes, self.random = predictor.network, nodes, random
        self.speed_up, self.ridge_penalty = speed_up, ridge_penalty
        self._validated_rounds, self._train_loss = 0, 0.0
        self._inputs: _Inputs | None = None
        self._has_stalled = False  # Whether a round has found no split at all.

    def epoch(self, show: Callable[[float], None] = lambda _: None) -> None:
        show(0.0)
        if not self.predictor.history:
            self._inputs = self._compute_inputs()  # All ranks take part in this.
        self.predictor.record(on_main_process(self._boost))
        self._inputs = None  # LightGBM has its own copy.

    def finish(self) -> NetworkPredictor:
        self.model.load_state_dict(on_main_process(self._best_weights))
        return self.predictor

    def checkpoint(self) -> Checkpoint:
        predictor = self.predictor
        return Checkpoint({}, self._best_weights(), list(predictor.history), predictor.best_epoch)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Do nothing: LightGBM cannot save its random state, and starting again is quick."""

    @torch.no_grad()
    def _compute_inputs(self) -> _Inputs:
        with self.random.in_use():
            batch = self.predictor.batch(self.prepared, in_chunks=True)
            self.predictor.init_from_data(self.prepared, batch)
        labels = self.prepared.propagated_labels(self.settings, self.predictor.like, in_chunks=True)
        prior = None if batch.label_prior is None else batch.label_prior.cpu()

        def sample() -> _Inputs:
            rng = np.random.default_rng([self.random.seed, _RANDOM_STREAM])
            propagation = labels[0] if labels else None
            samples = tree_samples(self.model, batch, propagation, self.nodes, rng)
            return _Inputs(samples, prior, int(rng.integers(2**31)))

        return once_per_machine(sample)

    @cached_property
    @torch.no_grad()
    def _boosting(self) -> _Boosting:
        """Fit the linear model, and set LightGBM up."""
        from lightgbm import Booster, Dataset  # It is imported only by a job that has trees.

        assert self._inputs is not None
        model, criterion, (samples, prior, seed) = self.model, self.nodes.criterion, self._inputs
        targets = criterion.train_targets[samples.train_rows]
        weight, bias, train_logits, self.predictor.ridge_penalty = fit_linear_logits(
            samples, targets, criterion, model.linear.out_features, self.ridge_penalty
        )
        model.linear.load_state_dict({"weight": weight, "bias": bias})
        val_logits = samples.val_features @ weight.T + bias
        parameters: dict[str, Any] = _LIGHTGBM_PARAMETERS | {"seed": seed}
        if model.shares_trees:
            parameters |= _SHARED_TREES_PARAMETERS
        else:
            parameters["num_class"] = len(bias)
        parameters["learning_rate"] *= self.speed_up
        inputs = model.tree_inputs(samples.train_features, train_logits, prior).numpy()
        min_rows = min(_MIN_ROWS_PER_LEAF, len(inputs) // _MIN_LEAVES + 1)
        parameters |= {"min_data_in_leaf": min_rows, "min_data_in_bin": min_rows}
        if model.is_forest:  # The sum of the trees is then their mean.
            parameters |= _FOREST_PARAMETERS | {"learning_rate": 1 / self.settings.max_epochs}
        initial = train_logits.double().numpy().reshape(len(inputs), -1).squeeze()
        dataset = Dataset(inputs, init_score=initial, params=parameters).construct()
        if all(dataset.feature_num_bin(index) < 2 for index in range(inputs.shape[1])):
            # LightGBM fails if no feature varies. It gets one that does, and may not split on it.
            inputs[:, 0], parameters["min_gain_to_split"] = np.arange(len(inputs)), 1e30
            dataset = Dataset(inputs, init_score=initial, params=parameters)
        booster = Booster(parameters, dataset)
        val_inputs = model.tree_inputs(samples.val_features, val_logits, prior).numpy()
        return _Boosting(booster, targets, initial, val_inputs, val_logits)

    @torch.no_grad()
    def _boost(self) -> Epoch:
        """Add a round of trees, and return its line of the history."""
        booster, _, _, val_inputs, val_logits = self._boosting
        _silence_lightgbm()  # An epoch may run on any worker thread.
        self._has_stalled |= booster.update(fobj=self._gradients_and_hessians)
        if not self._is_validation_due:
            return self.predictor.history[-1]._replace(train_loss=self._train_loss)
        if booster.current_iteration() > self._validated_rounds:  # A round may find no split.
            gains = booster.predict(
                val_inputs, start_iteration=self._validated_rounds, raw_score=True, num_threads=1
            )
            val_logits += torch.from_numpy(gains).view_as(val_logits)
            self._validated_rounds = booster.current_iteration()
        criterion = self.nodes.criterion
        loss = criterion.loss(val_logits, criterion.val_targets)
        return Epoch(self._train_loss, float(loss), float(criterion.validation_score(val_logits)))

    def _gradients_and_hessians(
        self, raw: NDArray[np.float64], _: Any
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the loss's first and second derivatives, in the shape of LightGBM's `raw`."""
        criterion, targets = self.nodes.criterion, self._boosting.train_targets
        if self.model.is_forest:  # Each of its trees corrects the linear model alone.
            raw = self._boosting.initial_logits
        rows = raw.reshape(len(targets), -1)
        gradients, hessians = np.empty((2, *rows.shape), np.float32)
        self._train_loss, size = 0.0, _CELLS_PER_CHUNK // rows.shape[1] + 1
        # Large temporary tensors would fragment the heap, which then grew with every round.
        for chunk in (slice(start, start + size) for start in range(0, len(rows), size)):
            logits = torch.from_numpy(rows[chunk].astype(np.float32, order="C"))
            gradients[chunk], hessians[chunk] = criterion.derivatives(logits, targets[chunk])
            share = len(logits) / len(rows)
            self._train_loss += share * float(criterion.loss(logits, targets[chunk]))
        if self._has_stalled:
            # LightGBM estimates a leaf's rows from its Hessians. So it refuses to split off rows
            # that are already predicted with confidence, and could never correct the others.
            np.maximum(hessians, hessians.mean(), out=hessians)
        return gradients.reshape(raw.shape), hessians.reshape(raw.shape)

    def _best_weights(self) -> dict[str, Tensor]:
        text = self._boosting.booster.model_to_string(self.predictor.best_epoch)
        return self.model.state_dict() | {"_extra_state": BoostedTrees.text_to_state(text)}
