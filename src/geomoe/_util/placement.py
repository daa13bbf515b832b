"""Tells the parts that do not import PyTorch how to run a pretrained model."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple


class Placement(NamedTuple):
    device: str | None = None
    """The model's device. ``None`` leaves the choice to its library."""
    private_random_state: Callable[[], AbstractContextManager[None]] = nullcontext
    """Keeps the draws that initialise the model's layers from every other generator."""


_placement: ContextVar[Placement] = ContextVar("placement")


def current_placement() -> Placement:
    return _placement.get(Placement())


@contextmanager
def placed(placement: Placement) -> Iterator[None]:
    """Sets the placement for this thread. ``Runtime.in_use`` does so for an estimator's calls."""
    token = _placement.set(placement)
    try:
        yield
    finally:
        _placement.reset(token)
