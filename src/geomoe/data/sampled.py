"""A graph that is never in a network whole: samples for training, and chunks for exact results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geomoe._util.ranks import Ranks
from geomoe.data.sampler import ALL, Sample, Sampler
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.features import Features, StoredFeatures, as_tuple, by_chunks, leading, stack_rows
from geomoe.nn.message_graph import MessageGraph, Result
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

_ENTRIES_AT_ONCE = 1 << 16  # Small enough that a chunk's rows stay in a CPU's cache.
_ENTRIES_AT_ONCE_ON_GPU = 1 << 22


class SampledGraph(MessageGraph):
    """One batch's sample, on the device and in the dtype of ``like``."""

    def __init__(self, sample: Sample, like: Tensor) -> None:
        self.sample = sample
        indptr, columns = (
            torch.from_numpy(array).to(like.device) for array in (sample.indptr, sample.columns)
        )
        self.weights = torch.from_numpy(sample.weights).to(like)
        self.pattern = Pattern(indptr, columns, len(sample.nodes))
        self._blocks: dict[int, Adjacency] = {}

    @property
    def nodes(self) -> Tensor:
        return torch.from_numpy(self.sample.nodes)

    def within(self, hops: int) -> int:
        return self.sample.within[hops]

    def propagate(
        self, step: Callable[..., Result], x: Features, later: int, *own: Tensor
    ) -> Result:
        if later not in self._blocks:
            rows = self.within(later)
            entries = int(self.sample.indptr[rows])
            pattern = self.pattern.first_rows(rows, entries, self.within(later + 1))
            self._blocks[later] = _weighted(pattern, self.weights[:, :entries])
        kept = (leading(rows, self.within(later)) for rows in own)
        return step(leading(x, self.within(later + 1)), self._blocks[later], *kept)

    @cached_property
    def whole(self) -> Adjacency:
        """The outermost nodes, which were not expanded, get themselves as their only neighbour."""
        indptr, columns, nodes = self.pattern.indptr, self.pattern.columns, self.pattern.width
        outer = torch.arange(self.pattern.height, nodes).to(columns)
        ends = outer + (len(columns) + 1 - self.pattern.height)
        pattern = Pattern(torch.cat([indptr, ends]), torch.cat([columns, outer]), nodes)
        return _weighted(pattern, functional.pad(self.weights, (0, len(outer)), value=1))


def _weighted(pattern: Pattern, weights: Tensor) -> Adjacency:
    return Adjacency(pattern, SparseMatrix(pattern, weights[0]), SparseMatrix(pattern, weights[1]))


@dataclass(frozen=True)
class ChunkedGraph(MessageGraph):
    """The whole graph, without gradients. Each layer serves every node before the next begins.

    So the work is linear in the edges, however far the model reaches. Ranks share the chunks.
    """

    sampler: Sampler
    like: Tensor
    ranks: Ranks

    spares_memory = True

    def within(self, hops: int) -> int:
        return self.sampler.graph.num_nodes

    def propagate(
        self, step: Callable[..., Result], x: Features, later: int, *own: Tensor
    ) -> Result:
        def result(start: int, stop: int) -> Result:
            chunk = self._chunk(start, stop)
            nodes = torch.from_numpy(chunk.sample.nodes)
            if isinstance(x, StoredFeatures):
                rows = x.rows(nodes)
            else:
                rows = gather(x.to_dense(), nodes.to(self.like.device))
            return chunk.propagate(step, rows, 0, *(tensor[start:stop] for tensor in own))

        cuts = self._own_cuts
        results = stack_rows(starmap(result, pairwise(cuts)), len(x), cuts[0])
        for tensor in as_tuple(results):
            self.ranks.add_up(tensor)
        return results

    def map_rows(self, function: Callable[..., Result], *rows: Any) -> Result:
        return by_chunks(function, *rows)

    @cached_property
    def whole(self) -> Adjacency:
        return self._chunk(0, self.within(0)).whole

    @cached_property
    def _own_cuts(self) -> list[int]:
        """The bounds of this rank's chunks. A hub may leave a chunk empty."""
        graph, ranks = self.sampler.graph, self.ranks
        entries = graph.indptr + np.arange(graph.num_nodes + 1)
        at_once = _ENTRIES_AT_ONCE if self.like.is_cpu else _ENTRIES_AT_ONCE_ON_GPU
        each = int(entries[-1]) // (at_once * ranks.size) + 1
        cuts = entries.searchsorted(np.linspace(0, entries[-1], each * ranks.size + 1))
        own: list[int] = cuts[each * ranks.rank : each * (ranks.rank + 1) + 1].tolist()
        return own

    def _chunk(self, start: int, stop: int) -> SampledGraph:
        unused = np.random.default_rng(0)
        return SampledGraph(self.sampler.sample(np.arange(start, stop), [ALL], unused), self.like)
