"""An epoch's steps: what the network is shown in each, and what it is asked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from geomoe._util.ranks import Ranks
from geomoe.config.settings import Settings
from geomoe.data.inputs import Inputs
from geomoe.nn.network import Stage
from geomoe.nn.randomness import random_integers
from geomoe.tasks.base import Exercise, Loss
from geomoe.training.batches import deal, fanouts

_FOLDS = 4
_UNFAMILIAR_EVERY = 3


class Lesson(NamedTuple):
    done: float
    """The share of the epoch that lies before it."""
    inputs: Inputs
    loss: Loss | Stage


@dataclass(frozen=True)
class Syllabus:
    """Where labels are inputs, a step learns only on nodes whose labels it has hidden.

    One step in three then hides all that the run remembers, so that the model also serves graphs
    that it has never seen. It does no worse on its own graph for that.
    """

    exercise: Exercise
    inputs: Inputs
    settings: Settings
    num_hops: int
    seed: int
    ranks: Ranks
    _planned: dict[int, Lesson] = field(default_factory=dict, init=False)  # By epoch.

    def lessons(self, epoch: int, steps_done: int, stage: Stage | None) -> Iterator[Lesson]:
        inputs, size = self.inputs, self.inputs.batch_size
        examples = len(inputs.x) if stage else self.exercise.examples
        if size is None:
            yield self._whole(epoch, stage)
            return
        order = _shuffled(examples, self.seed, epoch)
        hides = inputs.known is not None and not stage
        folds = order.tensor_split(min(_FOLDS, examples) if hides else 1)
        for number, fold in enumerate(folds):
            shown = inputs.hiding(self.exercise.batch(fold)[0])[0] if hides else inputs
            batches = deal(fold, size, self.ranks)
            for place, positions in enumerate(batches):
                nodes, loss = (positions, stage) if stage else self.exercise.batch(positions)
                if self.settings.consistency_weight and not stage:  # It needs no labels.
                    others = random_integers(len(inputs.x), nodes).unique()
                    nodes = torch.cat([nodes, others[~torch.isin(others, nodes)]])
                sample, steps_done = shown.around(nodes, self._fanouts), steps_done + 1
                sample = sample if steps_done % _UNFAMILIAR_EVERY else sample.unfamiliar()
                yield Lesson((number + place / len(batches)) / len(folds), sample, loss)

    @property
    def _fanouts(self) -> list[int]:
        return fanouts(self.settings, self.num_hops)

    def _whole(self, epoch: int, stage: Stage | None) -> Lesson:
        if stage:
            return Lesson(0, self.inputs.unfamiliar(), stage)
        if not epoch % _UNFAMILIAR_EVERY:
            return Lesson(0, self._for_all_examples.unfamiliar(), self.exercise.loss)
        if self.inputs.known is None:
            return Lesson(0, self._for_all_examples, self.exercise.loss)
        if epoch not in self._planned:
            self._plan(epoch // _FOLDS)
        return self._planned.pop(epoch)

    def _plan(self, turn: int) -> None:
        """The lessons of the few epochs that share one shuffle."""
        examples = self.exercise.examples
        folds = _shuffled(examples, self.seed, turn).tensor_split(min(_FOLDS, examples))
        epochs = [n for n in range(turn * _FOLDS, (turn + 1) * _FOLDS) if n % _UNFAMILIAR_EVERY]
        nodes, losses = zip(
            *(self.exercise.among_all(folds[n % len(folds)]) for n in epochs), strict=True
        )
        for place, inputs in enumerate(self.inputs.hiding(*nodes)):
            focused = self._focused(inputs, nodes[place])
            self._planned[epochs[place]] = Lesson(0, focused, losses[place])

    @cached_property
    def _for_all_examples(self) -> Inputs:
        return self._focused(self.inputs, self.exercise.scored)

    def _focused(self, inputs: Inputs, nodes: Tensor | None) -> Inputs:
        reads_all = self.settings.contrastive_weight or self.settings.consistency_weight
        return inputs if reads_all else inputs.focused(nodes)


def _shuffled(examples: int, seed: int, turn: int) -> Tensor:
    """Alike on every rank."""
    return torch.from_numpy(np.random.default_rng([seed, turn]).permutation(examples))
