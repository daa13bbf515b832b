"""Protocols by which a baseline asks the training loop for special treatment."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from torch import Tensor

from geomoe.nn.network import Output


@runtime_checkable
class HasClassificationLoss(Protocol):
    """A model whose authors train it with another loss than cross-entropy."""

    def classification_loss(
        self, logits: Tensor, labels: Tensor, class_weights: Tensor | None = None
    ) -> Tensor:
        """Return the mean loss. The arguments are those of `cross_entropy`."""


@runtime_checkable
class SelfTraining(Protocol):
    """A model that learns from its own predictions."""

    def learn_from_best(self, epoch: int, predict: Callable[[], Output]) -> None:
        """Update the pseudo-labels, after an epoch with the best validation score so far.

        `predict` returns the model's output for the whole graph, in evaluation mode.
        """
