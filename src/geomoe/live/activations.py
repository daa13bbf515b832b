"""Stores what every node sends in each layer, so that a few nodes can be computed alone.

These are the *historical embeddings* of GNNAutoScale (Fey et al. 2021). The cost of a node is then
its degree in each layer, and not the size of its whole neighbourhood, which hubs make huge.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from geomoe.live.arrays import GrowingArray, Journal, Rows
from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.features import Features, Result


class Neighbourhood(NamedTuple):
    """Some rows of an adjacency matrix.

    Attributes:
        nodes: The nodes of the rows, in ascending order.
        others: Their other neighbours. The columns are `nodes` and then `others`.
        arcs: Each entry's position in the matrix that the rows were taken from.
    """

    nodes: Rows
    others: Rows
    arcs: Rows

    @property
    def columns(self) -> Rows:
        """The node of each column."""
        return np.concatenate([self.nodes, self.others])


class ActivationCache:
    """The values that the nodes send in each step of one computation."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._steps = journal, list[GrowingArray]()

    def record(self, values: Tensor) -> Tensor:
        """Store all nodes' values in the next step, and return them."""
        self._steps.append(GrowingArray(values.cpu().numpy(), self._journal))
        return values

    def replay(self, neighbourhood: Neighbourhood) -> Callable[[Tensor], Tensor]:
        """Return a function to call at each step of that computation, for a few nodes alone.

        It stores their new values, and returns them followed by their neighbours' stored values.
        """
        (nodes, others, _), steps = neighbourhood, iter(self._steps)

        def with_senders(values: Tensor) -> Tensor:
            stored = next(steps)
            stored[nodes] = values.cpu().numpy()
            return torch.cat([values, torch.from_numpy(stored[others]).to(values.device)])

        return with_senders


class RecordingGraph(MessageGraph):
    """The whole graph, which records the input of each layer.

    Attributes:
        is_replayable: Whether the model has so far passed all its messages by `propagate`.
    """

    def __init__(self, graph: MessageGraph, cache: ActivationCache) -> None:
        self._graph, self._cache, self.is_replayable = graph, cache, True
        vars(self)["is_chunked"] = graph.is_chunked

    @property
    def full_adjacency(self) -> Adjacency:
        self.is_replayable = False
        return self._graph.full_adjacency

    def num_nodes_within(self, hops: int) -> int:
        return self._graph.num_nodes_within(hops)

    def propagate(
        self, step: Callable[..., Result], x: Features, remaining_hops: int, /, *row_inputs: Tensor
    ) -> Result:
        self._cache.record(x.to_dense())
        return self._graph.propagate(step, x, remaining_hops, *row_inputs)

    def map_rows(self, function: Callable[..., Result], *inputs: Any) -> Result:
        return self._graph.map_rows(function, *inputs)


class ReplayingGraph(MessageGraph):
    """Some nodes' rows of the graph, in which their other neighbours send what was recorded.

    Args:
        rows: Those rows, as one hop whose first columns are the nodes themselves.
        with_senders: The result of `ActivationCache.replay`.
    """

    def __init__(self, rows: MessageGraph, with_senders: Callable[[Tensor], Tensor]) -> None:
        self._rows, self._with_senders = rows, with_senders

    @property
    def full_adjacency(self) -> Adjacency:
        raise NotImplementedError

    def num_nodes_within(self, hops: int) -> int:
        return self._rows.num_nodes_within(0)

    def propagate(
        self, step: Callable[..., Result], x: Features, remaining_hops: int, /, *row_inputs: Tensor
    ) -> Result:
        return self._rows.propagate(step, self._with_senders(x.to_dense()), 0, *row_inputs)
