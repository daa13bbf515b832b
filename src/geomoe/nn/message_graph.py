"""How a network reaches neighbours: in the whole graph, in a sample of it, or chunk by chunk."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from torch import Tensor

if TYPE_CHECKING:
    from geomoe.nn.adjacency import Adjacency
    from geomoe.nn.features import Features

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])


class MessageGraph(ABC):
    """A network passes each graph layer through :meth:`propagate`, saying how many hops follow it.

    A sample lists its nodes by their distance from its batch. So each layer need only serve the
    leading nodes, which are within that many hops, and the last layer serves the batch alone.
    """

    spares_memory: ClassVar[bool] = False
    """Whether a network should hold as few results for all nodes as it can. It is not training."""

    @property
    @abstractmethod
    def whole(self) -> Adjacency:
        """All the nodes at once, for a model that cannot go hop by hop."""

    @property
    def nodes(self) -> Tensor | None:
        """For a sample, each node's position in the graph that it came from."""
        return None

    @abstractmethod
    def propagate(
        self, step: Callable[..., Result], x: Features, later: int, *own: Tensor
    ) -> Result:
        """``step(x, adjacency, *own)`` for the first ``within(later)`` nodes.

        The step is a graph layer. It gets a row of ``x`` for each column of the adjacency, and one
        of each of ``own`` for each of its rows.
        """

    def map_rows(self, function: Callable[..., Result], *rows: Any) -> Result:
        """``function(*rows)``, which treats each node's row apart from the others."""
        return function(*rows)

    @abstractmethod
    def within(self, hops: int) -> int:
        """How many nodes lie within so many hops of those whose results are wanted."""


def average(x: Tensor, adjacency: Adjacency) -> Tensor:
    """The step of a GCN without its weights."""
    return adjacency.symmetric @ x
