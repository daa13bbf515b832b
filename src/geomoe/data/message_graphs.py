"""Message passing on a graph that is too large to hold in a network at once.

Training uses a `SampledGraph` for each mini-batch. Prediction uses the exact `ChunkedGraph`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from geomoe._util.chunks import large_zeros, node_spans
from geomoe.data.sampler import ALL_NEIGHBOURS, Sample, Sampler
from geomoe.graph import Graph
from geomoe.graph.simplify import arcs_from
from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.features import Features, Result, StoredFeatures, by_chunks, first_rows, stack_rows
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

# In entries of the adjacency matrix. On a CPU, a chunk's rows should stay in the cache.
_CHUNK_ENTRIES, _CHUNK_ENTRIES_ON_GPU = 1 << 16, 1 << 22


def adjacency_tensor(
    graph: Graph, arc_weights: NDArray[Any] | None, width: int | None = None
) -> SparseMatrix:
    """Return the adjacency without self-loops or normalisation. A large one stays on disk."""
    if arc_weights is None:
        arc_weights = large_zeros(graph.indices.shape, np.float32)
        arc_weights[:] = 1
    return SparseMatrix.from_csr(graph.indptr, graph.indices, arc_weights, width or graph.num_nodes)


class SampledGraph(MessageGraph):
    """The sampled neighbourhoods of a mini-batch, on the device and in the dtype of `like`."""

    def __init__(self, sample: Sample, like: Tensor) -> None:
        self.sample = sample
        indptr, columns = (
            torch.from_numpy(array).to(like.device) for array in (sample.indptr, sample.columns)
        )
        self.weights = torch.from_numpy(sample.weights).to(like)
        self.pattern = Pattern(indptr, columns, len(sample.nodes))
        self._adjacencies: dict[int, Adjacency] = {}  # By the number of remaining hops.

    @property
    def nodes(self) -> Tensor:
        return torch.from_numpy(self.sample.nodes)

    def num_nodes_within(self, hops: int) -> int:
        return self.sample.num_within_hops[hops]

    def propagate(
        self, step: Callable[..., Result], x: Features, remaining_hops: int, *row_inputs: Tensor
    ) -> Result:
        num_targets, num_sources = (
            self.num_nodes_within(remaining_hops),
            self.num_nodes_within(remaining_hops + 1),
        )
        if remaining_hops not in self._adjacencies:
            entries = int(self.sample.indptr[num_targets])
            pattern = self.pattern.first_rows(num_targets, entries, num_sources)
            adjacency = _adjacency(pattern, self.weights[:, :entries])
            self._adjacencies[remaining_hops] = replace(adjacency, column_nodes=self.sample.nodes)
        target_inputs = (first_rows(rows, num_targets) for rows in row_inputs)
        return step(first_rows(x, num_sources), self._adjacencies[remaining_hops], *target_inputs)

    @cached_property
    def full_adjacency(self) -> Adjacency:
        """The square adjacency of the sample. Nodes of the last hop have only their self-loops."""
        indptr, columns, num_nodes = self.pattern.indptr, self.pattern.columns, self.pattern.width
        last_hop = torch.arange(self.pattern.height, num_nodes).to(columns)
        row_ends = last_hop + (len(columns) + 1 - self.pattern.height)
        pattern = Pattern(torch.cat([indptr, row_ends]), torch.cat([columns, last_hop]), num_nodes)
        return _adjacency(pattern, functional.pad(self.weights, (0, len(last_hop)), value=1))


def _adjacency(pattern: Pattern, weights: Tensor) -> Adjacency:
    return Adjacency(pattern, SparseMatrix(pattern, weights[0]), SparseMatrix(pattern, weights[1]))


class KHopNodes(NamedTuple):
    """The nodes within some hops of the seed nodes, without a copy of their edges.

    Attributes:
        nodes: The seed nodes, then the nodes that are one hop from them, and so on.
        num_within_hops: How many of `nodes` lie within 0, 1, 2 and more hops of the seed nodes.
        positions: For each node of the graph that is in `nodes`, its position there.
    """

    nodes: NDArray[np.int64]
    num_within_hops: list[int]
    positions: NDArray[np.int64]

    @classmethod
    def search(cls, graph: Graph, seeds: NDArray[np.int64], num_hops: int) -> "KHopNodes":
        """Find the neighbourhood of distinct seed nodes by a breadth-first search."""
        is_reached, frontiers = np.zeros(graph.num_nodes, bool), [seeds]
        is_reached[seeds] = True
        for _ in range(num_hops):
            was_reached, frontier = is_reached.copy(), frontiers[-1]
            for span in node_spans(np.append(0, graph.degrees[frontier].cumsum())):
                is_reached[graph.indices[arcs_from(graph.indptr, frontier[span])]] = True
            frontiers.append(np.flatnonzero(is_reached & ~was_reached))
        nodes, positions = np.concatenate(frontiers), np.zeros(graph.num_nodes, np.int64)
        positions[nodes] = np.arange(len(nodes))
        return cls(nodes, np.cumsum([*map(len, frontiers)]).tolist(), positions)


@dataclass(frozen=True)
class ChunkedGraph(MessageGraph):
    """A graph for layer-wise inference, without gradients.

    Each layer is computed for all nodes, one chunk at a time, before the next layer begins. So the
    work is linear in the edges however deep the model is. A large result is mapped from disk. Under
    `torchrun`, the processes divide the chunks among them.

    Attributes:
        sampler: Finds the neighbours of a chunk.
        like: A tensor with the network's device and dtype.
        neighbourhood: If given, the graph has only these nodes, in their order. As in a sample,
            each layer then computes only the nodes that the remaining hops can reach.
    """

    sampler: Sampler
    like: Tensor
    neighbourhood: KHopNodes | None = None

    is_chunked = True

    def num_nodes_within(self, hops: int) -> int:
        if self.neighbourhood:
            return self.neighbourhood.num_within_hops[hops]
        return self.sampler.graph.num_nodes

    def propagate(
        self, step: Callable[..., Result], x: Features, remaining_hops: int, *row_inputs: Tensor
    ) -> Result:
        def propagate_chunk(rows: slice) -> Result:
            chunk = self._chunk(rows)
            senders = chunk.nodes
            if self.neighbourhood:
                senders = torch.from_numpy(self.neighbourhood.positions[chunk.sample.nodes])
            if isinstance(x, StoredFeatures):
                sources = x.rows(senders)
            else:
                sources = gather(x.to_dense(), senders.to(self.like.device))
            return chunk.propagate(step, sources, 0, *(values[rows] for values in row_inputs))

        return stack_rows(propagate_chunk, self._spans(self.num_nodes_within(remaining_hops)))

    def map_rows(self, function: Callable[..., Result], *rows: Any) -> Result:
        return by_chunks(function, *rows)

    @cached_property
    def full_adjacency(self) -> Adjacency:
        assert self.neighbourhood is None
        return self._chunk(slice(0, self.num_nodes_within(0))).full_adjacency

    def _nodes(self, rows: slice) -> NDArray[np.int64]:
        if self.neighbourhood:
            return self.neighbourhood.nodes[rows]
        return np.arange(rows.start, rows.stop)

    def _spans(self, num_rows: int) -> list[slice]:
        """Divide the first rows into chunks that have about equally many edges."""
        sizes = self.sampler.graph.degrees[self._nodes(slice(0, num_rows))] + 1  # With self-loops.
        entries = np.append(0, sizes.cumsum())
        chunk_entries = _CHUNK_ENTRIES if self.like.is_cpu else _CHUNK_ENTRIES_ON_GPU
        bounds = entries.searchsorted(np.linspace(0, entries[-1], entries[-1] // chunk_entries + 2))
        return [slice(*ends) for ends in pairwise(np.unique(bounds).tolist())]

    def _chunk(self, rows: slice) -> SampledGraph:
        """Return some rows' nodes with all their neighbours. The generator has no effect."""
        sample = self.sampler.sample(self._nodes(rows), [ALL_NEIGHBOURS], np.random.default_rng(0))
        return SampledGraph(sample, self.like)
