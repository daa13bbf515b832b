"""Runs one network on the k-hop neighbourhood of some nodes, which determines their outputs."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geomoe.data.dense_encoder import OBSERVED_LABELS, STRUCTURE
from geomoe.data.message_graphs import ChunkedGraph, SampledGraph
from geomoe.data.sampler import ALL_NEIGHBOURS, Sample, Sampler
from geomoe.explain.perturbations import InputBlock, Matrix, Nodes, Perturbation, to_same_format
from geomoe.explain.session import InferenceSession, MemberInputs
from geomoe.nn.batch import Batch
from geomoe.nn.features import StoredFeatures
from geomoe.nn.models.base import MixtureOfExperts
from geomoe.nn.network import Network, Output
from geomoe.nn.sparse import SparseMatrix

# A subgraph may have this many nodes, entries in its adjacency matrix, and cells in `Batch.x`.
_MAX_NODES, _MAX_ENTRIES, _MAX_CELLS = 50_000, 1_000_000, 50_000_000
_MAX_COUNTED_WIDTH = 4096  # A wider input is sparse, so its size does not grow with its width.
# These numbers of neighbours per hop are tried in turn until the subgraph fits.
_FANOUTS = (ALL_NEIGHBOURS, 100, 30, 10, 5, 3, 2, 1)


class KHopSubgraph:
    """One network's inputs for some seed nodes, and for all nodes within its `num_hops` of them.

    Attributes:
        neighbourhood: The subgraph's nodes, with the seed nodes first, and its edges.
        is_exact: Whether the seed nodes' outputs equal those on the whole graph. They do not if
            the neighbourhood was too large, so that it had to be sampled.
        blocks: The inputs that can be perturbed, by the name of their field in `Batch`.
        like: A tensor with the device and the dtype that the network's inputs must have.
    """

    def __init__(self, session: InferenceSession, member: MemberInputs, seed_nodes: Nodes) -> None:
        assert isinstance(member.batch.graph, ChunkedGraph)
        self.member, self.network = member, member.predictor.network
        self.num_seeds = len(seed_nodes)
        self.sampler, self.like = member.batch.graph.sampler, member.batch.graph.like
        width = member.predictor.encoder.width(session.prepared.preprocessor)
        self.neighbourhood, self.is_exact = _neighbourhood(
            self.sampler, self.network, width, seed_nodes
        )
        self.graph = SampledGraph(self.neighbourhood, self.like)
        self.blocks = _input_blocks(session, member, self.neighbourhood.nodes)

    @cached_property
    def inputs(self) -> dict[str, Tensor | SparseMatrix]:
        """The values of `blocks`, on the network's device."""
        return {name: self._to_device(block.values) for name, block in self.blocks.items()}

    @cached_property
    def unperturbed(self) -> Output:
        """The seed nodes' output without any perturbation."""
        return self.run(self.inputs)

    def output(self, perturbation: Perturbation) -> Output:
        """Return the seed nodes' output under a perturbation."""
        graph, changed = self.graph, {}
        for name, block in self.blocks.items():
            if (values := block.perturbed(perturbation)) is not block.values:
                changed[name] = self._to_device(values)
        if edge := perturbation.removed_edge:
            graph = SampledGraph(_without_edge(self.neighbourhood, edge), self.like)
            if self.member.labels:
                nodes = torch.from_numpy(self.neighbourhood.nodes)
                changed["nearby_labels"] = self.member.labels.without_edge(edge, nodes).flatten(1)
        if not (changed or edge or perturbation.without_routing):
            return self.unperturbed
        if perturbation.without_routing and isinstance(self.network, MixtureOfExperts):
            with self.network.first_expert_only():
                return self.run(self.inputs | changed, graph)
        return self.run(self.inputs | changed, graph)

    def run(self, inputs: dict[str, Any], graph: SampledGraph | None = None) -> Output:
        """Return the seed nodes' output for other `inputs`, and perhaps for other edges."""
        whole, labels = self.member.batch, None
        if whole.nearby_labels is not None:
            labels = inputs["nearby_labels"].unflatten(1, whole.nearby_labels.shape[1:])
        batch = Batch(
            inputs["x"],
            graph or self.graph,
            curvature=inputs["curvature"][:, 0],
            dense_x=inputs.get("dense_x"),
            nearby_labels=labels,
            label_prior=whole.label_prior,
            relations=whole.relations,
        )
        return self.network.eval().run_batch(batch).first_rows(self.num_seeds)

    def _to_device(self, values: Matrix) -> Tensor | SparseMatrix:
        if not sparse.issparse(values):
            return torch.from_numpy(values).to(self.like)
        matrix = SparseMatrix.from_csr(values.indptr, values.indices, values.data, values.shape[1])
        return matrix.to(self.like)


def _neighbourhood(
    sampler: Sampler, network: Network, width: int, seeds: Nodes
) -> tuple[Sample, bool]:
    """Return as much of the seed nodes' neighbourhood as fits, and whether that is all of it."""
    rng, num_nodes = np.random.default_rng(0), sampler.graph.num_nodes
    max_nodes = min(_MAX_NODES, _MAX_CELLS // min(width + 1, _MAX_COUNTED_WIDTH))
    if network.has_global_attention:  # It reads every node, so as many as fit become seeds.
        others = rng.permutation(np.setdiff1d(np.arange(num_nodes), seeds))
        num_others = max_nodes if num_nodes <= max_nodes else max_nodes // 4
        seeds = np.concatenate([seeds, others[:num_others]])
    for fanout in _FANOUTS:
        # A single node or pair keeps all its neighbours, since any of them may be a reason.
        fanouts = [ALL_NEIGHBOURS if len(seeds) <= 2 else fanout, *[fanout] * network.num_hops]
        sample = sampler.sample(seeds, fanouts[: network.num_hops], rng)
        if len(sample.nodes) <= max_nodes and len(sample.columns) <= _MAX_ENTRIES:
            break
    lacks_distant_nodes = network.has_global_attention and len(seeds) != num_nodes
    return sample, fanout == ALL_NEIGHBOURS and not lacks_distant_nodes


def _input_blocks(
    session: InferenceSession, member: MemberInputs, nodes: Nodes
) -> dict[str, InputBlock]:
    """Return a block for each field of the member's batch that has a row per node."""
    batch, encoder, features = member.batch, member.predictor.encoder, session.prepared.features
    node_groups: Sequence[Nodes] = session.background_nodes, nodes

    def dense_block(tensor: Tensor, sources: Any, has_zero_reference: bool = False) -> InputBlock:
        background, values = (_dense_rows(tensor, group) for group in node_groups)
        sources = np.broadcast_to(sources, values.shape[1:])
        return InputBlock(nodes, values, background, sources, has_zero_reference)

    assert isinstance(batch.x, StoredFeatures)
    assert batch.curvature is not None
    read_x = partial(_feature_rows, batch.x)
    background, x = to_same_format(*(features.read_rows(read_x, group) for group in node_groups))
    blocks = {
        "x": InputBlock(nodes, x, background, encoder.sources(features.preprocessor)),
        "curvature": dense_block(batch.curvature, STRUCTURE),
    }
    if encoder.dense and batch.dense_x is not None:
        blocks["dense_x"] = dense_block(batch.dense_x, encoder.dense.sources(features.preprocessor))
    if batch.nearby_labels is not None:
        blocks["nearby_labels"] = dense_block(batch.nearby_labels, OBSERVED_LABELS, True)
    return blocks


def _feature_rows(features: StoredFeatures, nodes: Nodes) -> Matrix:
    """Return the rows of `Batch.x` for some nodes, as an array or a CSR array."""
    x = features.rows(torch.from_numpy(nodes))
    if isinstance(x, Tensor):
        return x.cpu().numpy()
    entries = (tensor.cpu().numpy() for tensor in (x.values, x.pattern.columns, x.pattern.indptr))
    return sparse.csr_array(tuple(entries), (len(x), x.pattern.width))


def _dense_rows(tensor: Tensor, nodes: Nodes) -> NDArray[Any]:
    """Return the rows of a tensor for some nodes, as an array with exactly two dimensions."""
    return tensor[torch.from_numpy(nodes).to(tensor.device)].cpu().numpy().reshape(len(nodes), -1)


def _without_edge(sample: Sample, edge: tuple[int, int]) -> Sample:
    """Return a neighbourhood without an edge, normalised as if the graph had never had it."""
    rows = np.repeat(np.arange(len(sample.indptr) - 1), np.diff(sample.indptr))
    columns, is_end = sample.columns, np.isin(sample.nodes, edge)
    is_removed = is_end[rows] & is_end[columns] & (rows != columns)
    # The two rows of `weights` are the symmetric and the mean normalisation. An end's other
    # weights grow, so that those of the mean still add up to 1.
    growth = np.ones(len(sample.nodes), np.float32)
    growth[rows[is_removed]] = 1 / np.maximum(1 - sample.weights[1, is_removed], 1e-6)
    weights = sample.weights * np.stack([np.sqrt(growth[rows] * growth[columns]), growth[rows]])
    is_kept = ~is_removed
    indptr = np.append(0, is_kept.cumsum())[sample.indptr].astype(np.int32)
    return sample._replace(indptr=indptr, columns=columns[is_kept], weights=weights[:, is_kept])
