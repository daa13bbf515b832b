"""The input of a model, for a whole graph or for a sample of it."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.features import Features
from geomoe.nn.relations import RelationWeights


class SeedNodes(NamedTuple):
    """The only nodes of a whole graph whose logits the caller will read.

    Attributes:
        nodes: The nodes' indices, in ascending order.
        adjacency: The nodes' rows of the graph's adjacency.
    """

    nodes: Tensor
    adjacency: Adjacency


@dataclass(frozen=True)
class Batch:
    """Everything that a model receives. Each model reads the fields that it has a use for.

    Attributes:
        x: The node features, of shape `(nodes, in_channels)`.
        graph: The edges, prepared for message passing.
        curvature: Each node's Ricci curvature, of shape `(nodes,)`.
        dense_x: Further dense features, such as structure and positions, of shape
            `(nodes, dense_channels)`. Input dropout and `feature_components` skip them.
        nearby_labels: The known labels around each node, as `label_inputs.nearby_labels` summarises
            them, of shape `(nodes, ranges, targets + 1)`.
        label_prior: Each target's mean over the training nodes, if the targets are proportions,
            as one-hot classes are.
        relations: The types and the columns of the whole graph's edges, as weights.
        seeds: If given, a model may skip any work that does not reach these nodes' logits. The
            other nodes' logits, and all embeddings, are then meaningless.
    """

    x: Features
    graph: MessageGraph
    curvature: Tensor | None = None
    dense_x: Tensor | None = None
    nearby_labels: Tensor | None = None
    label_prior: Tensor | None = None
    relations: RelationWeights | None = None
    seeds: SeedNodes | None = None
