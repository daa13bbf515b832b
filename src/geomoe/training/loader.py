"""Produces the steps of each epoch: what the network is shown, and which loss it minimises.

A *sample* is one labelled example of the task: a node, or a pair of nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from geomoe._util.ranks import rank_and_world_size
from geomoe.config.settings import Settings
from geomoe.data.batches import as_unseen_graph, hide_labels, sample_neighbourhoods, with_seed_nodes
from geomoe.data.observed_labels import LabelPropagation
from geomoe.nn.batch import Batch
from geomoe.nn.network import Stage
from geomoe.nn.randomness import random_integers
from geomoe.tasks.base import Loss, TrainingSet

_LABEL_FOLDS = 4
_UNSEEN_GRAPH_INTERVAL = 3


class TrainStep(NamedTuple):
    """One optimiser step.

    Attributes:
        batch: The network's input.
        loss: The task's loss on that batch. In pre-training it is the `Stage`, which has one.
        progress: The share of the epoch that was done before this step.
    """

    batch: Batch
    loss: Loss | Stage
    progress: float = 0.0


@dataclass(frozen=True)
class BatchLoader:
    """Yields the steps of one training set, as full batches or as sampled mini-batches.

    A model that takes labels as input must not be asked for a label that it can see. So the
    training nodes are divided into folds, and a step hides one fold's labels and learns on it.

    Every third step instead hides all labels and all positional encodings (eigenvectors of the
    graph), because a new graph has neither. The model then works on new graphs too, and it loses
    no accuracy on the training graph.

    Attributes:
        training_set: The samples to train on, and their loss.
        batch: The network's input for the whole graph.
        batch_size: The number of samples in a mini-batch, or `None` for the full batch.
        propagation: Recomputes `Batch.nearby_labels` without the hidden labels. It is `None` if
            the model takes no labels.
        position_width: The number of columns of `Batch.dense_x` that are positional encodings.
        num_hops: The depth of the neighbourhoods that the network needs.
        settings: The network's settings.
        seed: The seed for shuffling, which is the same on every rank.
    """

    training_set: TrainingSet
    batch: Batch
    batch_size: int | None
    propagation: LabelPropagation | None
    position_width: int
    num_hops: int
    settings: Settings
    seed: int
    _planned: dict[int, TrainStep] = field(default_factory=dict, init=False)  # See `_plan_folds`.

    def steps(self, epoch: int, steps_done: int, stage: Stage | None) -> Iterator[TrainStep]:
        """Yield one step for the full batch, or else one for each mini-batch of the epoch.

        Args:
            epoch: The epoch's number, from 1, which decides how the samples are shuffled.
            steps_done: The number of steps in earlier epochs.
            stage: The current stage of pre-training, if any. All nodes are then samples.
        """
        if self.batch_size is None:
            yield self._full_batch_step(epoch, stage)
            return
        num_samples = len(self.batch.x) if stage else len(self.training_set)
        hides_labels = self.propagation is not None and not stage
        num_folds = min(_LABEL_FOLDS, num_samples) if hides_labels else 1
        for number, fold in enumerate(self._shuffled(num_samples, epoch).tensor_split(num_folds)):
            whole = self.batch
            if hides_labels:
                fold_nodes, _ = self.training_set.mini_batch(fold)
                [whole] = hide_labels(whole, self.propagation, [fold_nodes])
            batches = split_into_batches(fold, self.batch_size)
            for index, samples in enumerate(batches):
                nodes, loss = (samples, stage) if stage else self.training_set.mini_batch(samples)
                if self.settings.consistency_weight and not stage:
                    # The consistency loss also learns from unlabelled nodes, so random ones join.
                    others = random_integers(len(whole.x), nodes).unique()
                    nodes = torch.cat([nodes, others[~torch.isin(others, nodes)]])
                batch = sample_neighbourhoods(whole, nodes, self._fanouts)
                steps_done += 1
                if steps_done % _UNSEEN_GRAPH_INTERVAL == 0:
                    batch = as_unseen_graph(batch, self.position_width)
                yield TrainStep(batch, loss, (number + index / len(batches)) / num_folds)

    @property
    def _fanouts(self) -> list[int]:
        """The fan-out of each hop. The last one of the settings repeats."""
        fanouts = self.settings.fanouts
        return [*fanouts, *fanouts[-1:] * self.num_hops][: self.num_hops]

    def _full_batch_step(self, epoch: int, stage: Stage | None) -> TrainStep:
        if stage:
            return TrainStep(as_unseen_graph(self.batch, self.position_width), stage)
        if epoch % _UNSEEN_GRAPH_INTERVAL == 0:
            batch = as_unseen_graph(self._batch_of_all_samples, self.position_width)
            return TrainStep(batch, self.training_set.loss)
        if self.propagation is None:
            return TrainStep(self._batch_of_all_samples, self.training_set.loss)
        if epoch not in self._planned:
            self._plan_folds(epoch // _LABEL_FOLDS)
        return self._planned.pop(epoch)

    def _plan_folds(self, cycle: int) -> None:
        """Divide the samples into folds, and store the next epochs' steps in `_planned`.

        Each step hides another fold's labels. They are made together, because one label
        propagation then serves all of them.
        """
        num_samples = len(self.training_set)
        folds = self._shuffled(num_samples, cycle).tensor_split(min(_LABEL_FOLDS, num_samples))
        epochs = range(cycle * _LABEL_FOLDS, (cycle + 1) * _LABEL_FOLDS)
        subsets = {
            epoch: self.training_set.subset(folds[epoch % len(folds)])
            for epoch in epochs
            if epoch % _UNSEEN_GRAPH_INTERVAL
        }
        batches = hide_labels(
            self.batch, self.propagation, [nodes for nodes, _ in subsets.values()]
        )
        for (epoch, (nodes, loss)), batch in zip(subsets.items(), batches, strict=True):
            self._planned[epoch] = TrainStep(self._restricted(batch, nodes), loss)

    @cached_property
    def _batch_of_all_samples(self) -> Batch:
        return self._restricted(self.batch, self.training_set.nodes)

    def _restricted(self, batch: Batch, nodes: Tensor | None) -> Batch:
        """Let the network compute only the logits of `nodes`, unless a loss reads every node."""
        reads_all = self.settings.contrastive_weight or self.settings.consistency_weight
        return batch if reads_all else with_seed_nodes(batch, nodes)

    def _shuffled(self, num_samples: int, key: int) -> Tensor:
        return torch.from_numpy(np.random.default_rng([self.seed, key]).permutation(num_samples))


def split_into_batches(samples: Tensor, batch_size: int) -> list[Tensor]:
    """Return this rank's share of each mini-batch. Every rank gets the same number of steps."""
    rank, world_size = rank_and_world_size()
    batches = samples.tensor_split(-(-len(samples) // batch_size))
    return [batch[rank % len(batch) :: world_size] for batch in batches]
