"""One network on the surroundings of some nodes, which are all that their results depend on."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geomoe.data.context_encoding import KNOWN_LABELS, STRUCTURE
from geomoe.data.inputs import Inputs
from geomoe.data.sampled import ChunkedGraph, SampledGraph
from geomoe.data.sampler import ALL, Sample, Sampler
from geomoe.explain.bench import Bench
from geomoe.explain.changes import Block, Change, Nodes, Rows, in_best_form
from geomoe.explain.label_cuts import LabelCuts
from geomoe.nn.context import Context
from geomoe.nn.features import StoredFeatures
from geomoe.nn.network import Output
from geomoe.nn.routed import RoutedNetwork
from geomoe.nn.sparse import SparseMatrix
from geomoe.training.blend import Member

_MOST_NODES, _MOST_ENTRIES, _MOST_CELLS = 50_000, 1_000_000, 50_000_000
_WIDEST_DENSE = 4096
_FANOUTS = (ALL, 100, 30, 10, 5, 3, 2, 1)


class Surroundings:
    """Results are the whole graph's if ``is_whole``. Otherwise neighbours had to be sampled."""

    def __init__(
        self, bench: Bench, member: Member, inputs: Inputs, cuts: LabelCuts | None, ends: Nodes
    ) -> None:
        assert isinstance(inputs.graph, ChunkedGraph)
        self.member, self.inputs, self.ends, self.like = member, inputs, ends, inputs.graph.like
        self.sampler, self.cuts = inputs.graph.sampler, cuts
        self.sample, self.is_whole = _sample(self.sampler, member, ends)
        self.graph = SampledGraph(self.sample, self.like)
        self.blocks = _blocks(bench, member, inputs, self.sample.nodes)

    @cached_property
    def tensors(self) -> list[Any]:
        return [self._tensor(block.rows) for block in self.blocks]

    @cached_property
    def unchanged(self) -> Output:
        return self.run(self.tensors)

    def output(self, change: Change) -> Output:
        rows, graph = [block.changed(change) for block in self.blocks], self.graph
        if change.cut:
            graph = SampledGraph(_without(self.sample, change.cut), self.like)
            if self.cuts:
                labels = self.cuts.without(change.cut, torch.from_numpy(self.sample.nodes))
                rows[-1] = labels.flatten(1).cpu().numpy()
        are_same = [new is block.rows for new, block in zip(rows, self.blocks, strict=True)]
        if all(are_same) and not (change.cut or change.unrouted):
            return self.unchanged
        each = zip(are_same, self.tensors, rows, strict=True)
        tensors = [old if is_same else self._tensor(new) for is_same, old, new in each]
        network = self.member.network
        is_unrouted = change.unrouted and isinstance(network, RoutedNetwork)
        with network.unrouted() if is_unrouted else nullcontext():  # type: ignore[operator]
            return self.run(tensors, graph)

    def run(self, tensors: Sequence[Any], graph: SampledGraph | None = None) -> Output:
        """Takes a tensor for each of the blocks."""
        x, curvature, *rest = tensors
        context = None
        if whole := self.inputs.context:
            labels = None if whole.labels is None else rest[1].unflatten(1, whole.labels.shape[1:])
            context = Context(rest[0], labels, whole.prior)
        output = self.member.network.eval().run(x, graph or self.graph, curvature[:, 0], context)
        return output.first(len(self.ends))

    def _tensor(self, rows: Rows) -> Tensor | SparseMatrix:
        if not sparse.issparse(rows):
            return torch.from_numpy(rows).to(self.like)
        matrix = SparseMatrix.from_csr(rows.indptr, rows.indices, rows.data, rows.shape[1])
        return matrix.to(self.like)


def _sample(sampler: Sampler, member: Member, ends: Nodes) -> tuple[Sample, bool]:
    """As many neighbours as are affordable, and for one node or pair all of its own."""
    rng, network, count = np.random.default_rng(0), member.network, sampler.graph.num_nodes
    most = min(_MOST_NODES, _MOST_CELLS // min(member.encoding.width + 1, _WIDEST_DENSE))
    if network.sees_all:
        others = rng.permutation(np.setdiff1d(np.arange(count), ends))
        ends = np.concatenate([ends, others[: most if count <= most else most // 4]])
    for fanout in _FANOUTS:
        fanouts = [ALL if len(ends) <= 2 else fanout, *[fanout] * network.num_hops]
        sample = sampler.sample(ends, fanouts[: network.num_hops], rng)
        if len(sample.nodes) <= most and len(sample.columns) <= _MOST_ENTRIES:
            break
    return sample, fanout == ALL and (len(ends) == count or not network.sees_all)


def _blocks(bench: Bench, member: Member, inputs: Inputs, nodes: Nodes) -> list[Block]:
    """The features, the curvature, and then any numbers and labels of a context."""
    encoding, pool, read = member.encoding, bench.pool, partial(_features, inputs)

    def block(of_all: Tensor, origins: Any, is_zero_typical: bool = False) -> Block:
        rows, pooled = (_array(of_all, own).reshape(len(own), -1) for own in (nodes, pool))
        return Block(nodes, rows, pooled, np.broadcast_to(origins, rows.shape[1:]), is_zero_typical)

    pooled, rows = in_best_form(*(bench.data.scattered(read, own) for own in (pool, nodes)))
    blocks = [Block(nodes, rows, pooled, encoding.origins), block(inputs.curvature, STRUCTURE)]
    if (context := inputs.context) and encoding.context:
        origins = encoding.context.origins(encoding.columns, encoding.x_width)
        blocks.append(block(context.numbers, origins))
        if context.labels is not None:
            blocks.append(block(context.labels, KNOWN_LABELS, is_zero_typical=True))
    return blocks


def _features(inputs: Inputs, nodes: Nodes) -> Rows:
    assert isinstance(inputs.x, StoredFeatures)
    x = inputs.x.rows(torch.from_numpy(nodes))
    if isinstance(x, Tensor):
        return x.cpu().numpy()
    entries = (own.cpu().numpy() for own in (x.values, x.pattern.columns, x.pattern.indptr))
    return sparse.csr_array(tuple(entries), (len(x), x.pattern.width))


def _array(of_all: Tensor, nodes: Nodes) -> NDArray[Any]:
    return of_all[torch.from_numpy(nodes).to(of_all.device)].cpu().numpy()


def _without(sample: Sample, edge: tuple[int, int]) -> Sample:
    """The weights of what is left grow as they would in a graph that never had the edge."""
    rows, columns = (
        np.repeat(np.arange(len(sample.indptr) - 1), np.diff(sample.indptr)),
        sample.columns,
    )
    is_end = np.isin(sample.nodes, edge)
    is_cut = is_end[rows] & is_end[columns] & (rows != columns)
    growth = np.ones(len(sample.nodes), np.float32)
    growth[rows[is_cut]] = 1 / np.maximum(1 - sample.weights[1, is_cut], 1e-6)
    weights = sample.weights * np.stack([np.sqrt(growth[rows] * growth[columns]), growth[rows]])
    indptr = np.append(0, (~is_cut).cumsum())[sample.indptr].astype(np.int32)
    return sample._replace(indptr=indptr, columns=columns[~is_cut], weights=weights[:, ~is_cut])
