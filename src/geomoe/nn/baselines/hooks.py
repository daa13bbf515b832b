"""Hooks that only a few baselines need.

The training loop checks for the two protocols with `isinstance`, so a model opts in to one by
defining its method.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, runtime_checkable

from torch import Tensor, nn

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


class OutputWithExtra(Output):
    """An output that carries one more tensor to the model's `penalty`.

    The tensor is an attribute and not a field, so the output still unpacks into three values.
    """

    extra: Tensor


def resize_on_load(module: nn.Module, *names: str) -> None:
    """Let the named parameters or buffers load a saved state with any number of rows.

    A tensor with a row for each node needs this, since a new model does not know its graph.
    """
    module.register_load_state_dict_pre_hook(partial(_resize, names))


def _resize(
    names: tuple[str, ...], module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    """Give each named tensor as many rows as it has in the `state` that is about to load."""
    for name in names:
        if (saved := state.get(prefix + name)) is not None:
            tensor = getattr(module, name)
            tensor.data = tensor.new_zeros(len(saved), *tensor.shape[1:])
