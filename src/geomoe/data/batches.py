"""Operations on a `Batch` of the whole graph: running a network, hiding inputs and sampling."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from geomoe._util.ranks import once_per_machine
from geomoe.data.message_graphs import ChunkedGraph, KHopNodes, SampledGraph
from geomoe.data.observed_labels import LabelPropagation
from geomoe.nn.batch import Batch, SeedNodes
from geomoe.nn.features import StoredFeatures, by_chunks
from geomoe.nn.network import Network, Output
from geomoe.nn.randomness import current_generator

Value = TypeVar("Value")


def compute_once_if_large(compute: Callable[[], Value], like: Tensor, in_chunks: bool) -> Value:
    """Return `compute()`, which has a row for every node and lies on the device of `like`.

    A graph that must be processed in chunks is large. So on the CPU, the processes of a machine
    share one copy of the result.
    """
    return once_per_machine(compute) if in_chunks and like.is_cpu else compute()


def run_network(network: Network, batch: Batch) -> Output:
    """Return the network's output on a batch of any kind."""
    if batch.graphs:
        output: Output = batch.graphs.run(network)
        return output
    if isinstance(batch.graph, ChunkedGraph):
        return compute_once_if_large(lambda: network.run_batch(batch), batch.graph.like, True)
    return network.run_batch(batch)


def hide_labels(
    batch: Batch, propagation: LabelPropagation | None, groups: Sequence[Tensor]
) -> list[Batch]:
    """Return a batch for each group of nodes, in which that group's labels were never observed."""
    if propagation is None:
        return [batch] * len(groups)
    in_chunks = isinstance(batch.graph, ChunkedGraph)
    nearby = compute_once_if_large(
        lambda: propagation.propagate_without(groups), propagation.prior, in_chunks
    )
    return [replace(batch, nearby_labels=labels) for labels in nearby]


def as_unseen_graph(batch: Batch, position_width: int) -> Batch:
    """Return the batch as on a graph that the model was not trained on.

    Such a graph has no observed labels and no positions. The positions are the last
    `position_width` columns of `dense_x`.
    """
    dense_x, labels = batch.dense_x, batch.nearby_labels
    if dense_x is not None and position_width:
        dense_x = dense_x.clone()
        dense_x[:, -position_width:] = 0
    labels = None if labels is None else torch.zeros_like(labels)
    return replace(batch, dense_x=dense_x, nearby_labels=labels)


def with_seed_nodes(batch: Batch, nodes: Tensor | None) -> Batch:
    """Tell the network that only the logits of `nodes` will be read, so that it can skip work."""
    # Only the model that takes `dense_x` uses seed nodes. A GPU would have to wait for their rows.
    if nodes is None or batch.dense_x is None or batch.relations or not nodes.is_cpu:
        return batch
    nodes = nodes.sort().values
    return replace(batch, seeds=SeedNodes(nodes, batch.graph.full_adjacency.select_rows(nodes)))


def restrict_to_neighbourhood(batch: Batch, nodes: Tensor, num_hops: int) -> Batch:
    """Restrict a full-graph batch to the `num_hops`-hop subgraph around `nodes`.

    `nodes` must have no repeats. The batch and the result have a `ChunkedGraph`. A network that
    `is_exact_on_subgraph` then computes only the outputs of `nodes`, in their order.
    """
    graph, x = batch.graph, batch.x
    assert isinstance(graph, ChunkedGraph)
    assert isinstance(x, StoredFeatures)
    neighbourhood = KHopNodes.search(graph.sampler.graph, nodes.cpu().numpy(), num_hops)
    reached = torch.from_numpy(neighbourhood.nodes)

    def rows(values: Tensor | None) -> Tensor | None:
        if values is None:
            return None
        select = partial(by_chunks, values.__getitem__, reached.to(values.device))
        selected: Tensor = compute_once_if_large(select, values, in_chunks=True)
        return selected

    return replace(
        batch,
        x=StoredFeatures(lambda positions: x.rows(reached[positions]), len(reached)),
        graph=replace(graph, neighbourhood=neighbourhood),
        curvature=rows(batch.curvature),
        dense_x=rows(batch.dense_x),
        nearby_labels=rows(batch.nearby_labels),
    )


def sample_neighbourhoods(batch: Batch, seed_nodes: Tensor, fanouts: list[int]) -> Batch:
    """Return a mini-batch of distinct seed nodes and a random sample of their neighbourhoods.

    Args:
        batch: The whole graph, prepared for processing in chunks.
        seed_nodes: The nodes whose outputs are wanted. They come first in the mini-batch.
        fanouts: The most neighbours to sample for each node, at each hop.
    """
    if batch.graphs:  # The seed nodes stand for whole graphs.
        return batch.graphs.join(seed_nodes)
    assert isinstance(batch.graph, ChunkedGraph)
    assert isinstance(batch.x, StoredFeatures)
    rng = np.random.default_rng(int(torch.randint(1 << 62, (), generator=current_generator())))
    sample = batch.graph.sampler.sample(seed_nodes.cpu().numpy(), fanouts, rng)
    nodes = torch.from_numpy(sample.nodes)
    nodes_on_device = nodes.to(batch.graph.like.device)

    def rows(values: Tensor | None) -> Tensor | None:
        return None if values is None else values.index_select(0, nodes_on_device)

    return Batch(
        batch.x.rows(nodes),
        SampledGraph(sample, batch.graph.like),
        curvature=rows(batch.curvature),
        dense_x=rows(batch.dense_x),
        nearby_labels=rows(batch.nearby_labels),
        label_prior=batch.label_prior,
        relations=batch.relations,
    )
