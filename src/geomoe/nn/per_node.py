"""Weights with a row for each node, whose number is known only once there is a graph."""

from functools import partial
from typing import Any

from torch import Tensor, nn


def resized_on_load(module: nn.Module, *names: str) -> None:
    """Lets these parameters or buffers take a saved state with any number of rows."""
    module.register_load_state_dict_pre_hook(partial(_resize, names))


def _resize(
    names: tuple[str, ...], module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    for name in names:
        if (saved := state.get(prefix + name)) is not None:
            own = getattr(module, name)
            own.data = own.new_zeros(len(saved), *own.shape[1:])
