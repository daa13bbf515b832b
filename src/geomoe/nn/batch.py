"""The input of a model, for a whole graph or for a sample of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from torch import Tensor

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.features import Features
from geomoe.nn.readout import Membership
from geomoe.nn.relations import RelationWeights


class SeedNodes(NamedTuple):
    """The only nodes of a whole graph whose logits the caller will read.

    Attributes:
        nodes: The nodes' indices, in ascending order.
        adjacency: The nodes' rows of the graph's adjacency.
    """

    nodes: Tensor
    adjacency: Adjacency


class GraphSource(Protocol):
    """The graphs of a collection, from which a network's batches are made."""

    def join(self, rows: Tensor) -> "Batch":
        """Return the disjoint union of the graphs at some positions."""

    def subset(self, rows: Tensor) -> Self:
        """Return a source whose `run` covers only the graphs at some positions."""

    def run(self, network: Any) -> Any:
        """Return a `Network`'s `Output` with a row for each graph, computed in chunks."""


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
        graphs: If each node stands for a whole graph, those graphs. A network is then not given
            this batch, but those that `graphs` makes.
        membership: In such a union of graphs, which graph each node is in.
    """

    x: Features
    graph: MessageGraph
    curvature: Tensor | None = None
    dense_x: Tensor | None = None
    nearby_labels: Tensor | None = None
    label_prior: Tensor | None = None
    relations: RelationWeights | None = None
    seeds: SeedNodes | None = None
    graphs: GraphSource | None = None
    membership: Membership | None = None
