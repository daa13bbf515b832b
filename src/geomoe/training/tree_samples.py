"""The rows of features on which `BoostedTrees` are trained and validated."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from geomoe.data.batches import restrict_to_neighbourhood
from geomoe.data.observed_labels import LabelPropagation
from geomoe.nn.batch import Batch
from geomoe.nn.models.trees import BoostedTrees
from geomoe.tasks.base import LabelledNodes

# Each training node gets two rows, from a division into 8 folds and from another into 4. The trees
# then cannot fit the luck of one division.
_LABEL_FOLDS = (8, 4)
_SHARE_WITHOUT_LABELS = 0.4
MAX_TREE_NODES = 50_000  # The most training nodes that are used, and the most validation nodes.
_MAX_LOGITS, _MAX_CELLS = 500_000, 15_000_000  # These limit nodes * outputs, and nodes * features.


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
    limit = min(MAX_TREE_NODES, _MAX_LOGITS // num_outputs, _MAX_CELLS // width)
    rows = torch.from_numpy(np.sort(rng.permutation(len(nodes.train))[:limit]))
    train = nodes.train[rows]
    part = restrict_to_neighbourhood(batch, torch.cat([train, nodes.val]), model.num_hops)
    features = part.graph.propagate(model.graph_features, model.first_hop(part), 0).cpu()
    train_features, val_features = features.tensor_split([len(train)])
    if propagation is None or batch.nearby_labels is None:
        return TreeSamples(rows, train_features, val_features)
    # A fold is a share of all training nodes, so a small sample of them needs fewer folds.
    counts = [math.ceil(folds * len(rows) / len(nodes.train)) for folds in _LABEL_FOLDS]
    labels = [_out_of_fold_labels(propagation, train, count, rng) for count in counts]
    blind = torch.from_numpy(rng.permutation(len(rows))[: int(_SHARE_WITHOUT_LABELS * len(rows))])
    labels.append(torch.zeros(len(blind), model.label_channels))
    copies = torch.cat([torch.arange(len(rows)).repeat(len(_LABEL_FOLDS)), blind])
    val_labels = batch.nearby_labels[nodes.val.to(batch.nearby_labels.device)].flatten(1).cpu()
    return TreeSamples(
        rows[copies],
        torch.cat([train_features[copies], torch.cat(labels)], 1),
        torch.cat([val_features, val_labels], 1),
    )


def _out_of_fold_labels(
    propagation: LabelPropagation, nodes: Tensor, num_folds: int, rng: np.random.Generator
) -> Tensor:
    """Return the labels around each of `nodes`, as they are while its fold's labels are hidden."""
    order = torch.from_numpy(rng.permutation(len(nodes)))
    folds = nodes[order].to(propagation.prior.device).tensor_split(min(num_folds, len(nodes)))
    labels = [propagation.propagate_without([fold])[0][fold].flatten(1).cpu() for fold in folds]
    return torch.cat(labels)[order.argsort()]
