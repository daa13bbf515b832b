"""Message passing on a graph that is too large to hold in a network at once.

Training uses a `SampledGraph` for each mini-batch. Prediction uses the exact `ChunkedGraph`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geomoe._util.ranks import all_reduce, rank_and_world_size
from geomoe.data.sampler import ALL_NEIGHBOURS, Sample, Sampler
from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.features import (
    Features,
    Result,
    StoredFeatures,
    as_tuple,
    by_chunks,
    first_rows,
    stack_rows,
)
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

# In entries of the adjacency matrix. On a CPU, a chunk's rows should stay in the cache.
_CHUNK_ENTRIES, _CHUNK_ENTRIES_ON_GPU = 1 << 16, 1 << 22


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


@dataclass(frozen=True)
class ChunkedGraph(MessageGraph):
    """The whole graph for layer-wise inference, without gradients.

    Each layer is computed for all nodes, one chunk at a time, before the next layer begins. So the
    work is linear in the edges however deep the model is. Under `torchrun`, the processes divide
    the chunks among them.
    """

    sampler: Sampler
    like: Tensor

    is_chunked = True

    def num_nodes_within(self, hops: int) -> int:
        return self.sampler.graph.num_nodes

    def propagate(
        self, step: Callable[..., Result], x: Features, remaining_hops: int, *row_inputs: Tensor
    ) -> Result:
        def propagate_chunk(start: int, stop: int) -> Result:
            chunk = self._chunk(start, stop)
            if isinstance(x, StoredFeatures):
                sources = x.rows(chunk.nodes)
            else:
                sources = gather(x.to_dense(), chunk.nodes.to(self.like.device))
            return chunk.propagate(step, sources, 0, *(rows[start:stop] for rows in row_inputs))

        bounds = self._chunk_bounds()
        results = stack_rows(starmap(propagate_chunk, pairwise(bounds)), len(x), bounds[0])
        for tensor in as_tuple(results):
            all_reduce(tensor)  # The rows of other processes' chunks are zero here.
        return results

    def map_rows(self, function: Callable[..., Result], *rows: Any) -> Result:
        return by_chunks(function, *rows)

    @cached_property
    def full_adjacency(self) -> Adjacency:
        return self._chunk(0, self.num_nodes_within(0)).full_adjacency

    def _chunk_bounds(self) -> list[int]:
        """Return the node ranges of this process's chunks, which have about equally many edges."""
        graph, (rank, world_size) = self.sampler.graph, rank_and_world_size()
        entries = graph.indptr + np.arange(graph.num_nodes + 1)  # With the self-loops.
        chunk_entries = _CHUNK_ENTRIES if self.like.is_cpu else _CHUNK_ENTRIES_ON_GPU
        per_rank = int(entries[-1]) // (chunk_entries * world_size) + 1
        bounds = entries.searchsorted(np.linspace(0, entries[-1], per_rank * world_size + 1))
        return [*bounds[per_rank * rank : per_rank * (rank + 1) + 1].tolist()]

    def _chunk(self, start: int, stop: int) -> SampledGraph:
        """Return a range of nodes with all their neighbours. The generator has no effect."""
        sample = self.sampler.sample(
            np.arange(start, stop), [ALL_NEIGHBOURS], np.random.default_rng(0)
        )
        return SampledGraph(sample, self.like)
