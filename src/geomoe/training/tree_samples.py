"""The rows of features on which `BoostedTrees` are trained and validated."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from geomoe.data.message_graphs import ChunkedGraph, SampledGraph
from geomoe.data.observed_labels import LabelPropagation
from geomoe.data.sampler import ALL_NEIGHBOURS
from geomoe.nn.batch import Batch
from geomoe.nn.models.trees import BoostedTrees
from geomoe.tasks.base import LabelledNodes

# Each training node gets two rows, from a division into 8 folds and from another into 4. The trees
# then cannot fit the luck of one division.
_LABEL_FOLDS = (8, 4)
_SHARE_WITHOUT_LABELS = 0.4
# The limits on the training nodes, on nodes times outputs, and on nodes times features.
_MAX_NODES, _MAX_LOGITS, _MAX_CELLS = 50_000, 500_000, 15_000_000
_NODES_PER_CHUNK = 2048


class TreeSamples(NamedTuple):
    """Features in the layout that `BoostedTrees.linear` takes, on the CPU.

    Attributes:
        train_rows: For each row of `train_features`, its node's position among the training nodes.
            A node may have several rows.
        train_features: The features to train on.
        val_features: The features of the validation nodes.
    """

    train_rows: Tensor
    train_features: Tensor
    val_features: Tensor


def tree_samples(
    model: BoostedTrees,
    batch: Batch,
    propagation: LabelPropagation | None,
    nodes: LabelledNodes,
    rng: np.random.Generator,
) -> TreeSamples:
    """Return the features of the validation nodes, and of the training nodes or a sample of them.

    A training node's label features are computed out of fold, with the labels of its whole fold
    hidden. Hiding its own label alone would not do: of two nodes with the same neighbours, each
    would then see a little less of its own class, and trees can read that difference.

    Some nodes get a further row with no observed labels, so that the trees also serve a new graph.

    Args:
        model: The model whose features are wanted.
        batch: The whole graph, prepared for processing in chunks.
        propagation: What spreads the observed labels, or `None` if the model takes none.
        nodes: The training and the validation nodes.
        rng: The source of the sample and of the folds.
    """
    num_outputs, width = model.linear.weight.shape
    limit = min(_MAX_NODES, _MAX_LOGITS // num_outputs, _MAX_CELLS // width)
    rows = torch.from_numpy(np.sort(rng.permutation(len(nodes.train))[:limit]))
    train, first_hop = nodes.train[rows], model.first_hop(batch)
    train_features, val_features = (
        _graph_features(model, batch, first_hop, part) for part in (train, nodes.val)
    )
    if propagation is None or batch.nearby_labels is None:
        return TreeSamples(rows, train_features, val_features)
    labels = [_out_of_fold_labels(propagation, train, folds, rng) for folds in _LABEL_FOLDS]
    blind = torch.from_numpy(rng.permutation(len(rows))[: int(_SHARE_WITHOUT_LABELS * len(rows))])
    labels.append(torch.zeros(len(blind), model.label_channels))
    copies = torch.cat([torch.arange(len(rows)).repeat(len(_LABEL_FOLDS)), blind])
    val_labels = batch.nearby_labels[nodes.val.to(batch.nearby_labels.device)].flatten(1).cpu()
    return TreeSamples(
        rows[copies],
        torch.cat([train_features[copies], torch.cat(labels)], 1),
        torch.cat([val_features, val_labels], 1),
    )


def _graph_features(model: BoostedTrees, batch: Batch, first_hop: Tensor, nodes: Tensor) -> Tensor:
    """Return the model's `graph_features` of some nodes, computed a chunk of nodes at a time."""
    assert isinstance(batch.graph, ChunkedGraph)
    sampler, unused_rng, chunks = batch.graph.sampler, np.random.default_rng(0), []
    for chunk in nodes.split(_NODES_PER_CHUNK):
        graph = SampledGraph(sampler.sample(chunk.numpy(), [ALL_NEIGHBOURS], unused_rng), first_hop)
        sources = first_hop[graph.nodes.to(first_hop.device)]
        chunks.append(graph.propagate(model.graph_features, sources, 0).cpu())
    return torch.cat(chunks)


def _out_of_fold_labels(
    propagation: LabelPropagation, nodes: Tensor, num_folds: int, rng: np.random.Generator
) -> Tensor:
    """Return the labels around each of `nodes`, as they are while its fold's labels are hidden."""
    order = torch.from_numpy(rng.permutation(len(nodes)))
    folds = nodes[order].to(propagation.prior.device).tensor_split(min(num_folds, len(nodes)))
    labels = [propagation.propagate_without([fold])[0, fold].flatten(1).cpu() for fold in folds]
    return torch.cat(labels)[order.argsort()]
