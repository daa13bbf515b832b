"""How a network reaches neighbours: in the whole graph, in a sample of it, or chunk by chunk."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:
    from geomoe.nn.adjacency import Adjacency
    from geomoe.nn.features import Features

# A graph layer: a row for each column of the adjacency in, and one for each of its rows out.
Step = Callable[[Any, "Adjacency"], Tensor]


class MessageGraph(ABC):
    """A network passes each graph layer through :meth:`take`, saying how many hops follow it.

    A sample lists its nodes by their distance from its batch. So each layer need only serve the
    leading nodes, which are within that many hops, and the last layer serves the batch alone.
    """

    @property
    @abstractmethod
    def whole(self) -> Adjacency:
        """All the nodes at once, for a model that cannot go hop by hop."""

    @property
    def nodes(self) -> Tensor | None:
        """For a sample, each node's position in the graph that it came from."""
        return None

    @abstractmethod
    def take(self, step: Step, x: Features, later: int) -> Tensor:
        """The step's result for the first ``within(later)`` nodes."""

    @abstractmethod
    def within(self, hops: int) -> int:
        """How many nodes lie within so many hops of those whose results are wanted."""


def average(x: Tensor, adjacency: Adjacency) -> Tensor:
    """The step of a GCN without its weights."""
    return adjacency.symmetric @ x
