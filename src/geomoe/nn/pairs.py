"""Pairs of nodes for link prediction, and the decoder that turns a pair into a logit.

`PairList` and `PairBlock` have the same two methods, so that a model defines its distance once for
both.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Manifold
from geomoe.nn.sparse import gather

_HIDDEN_CHANNELS = 64
_NODE_DROPOUT = 0.3


@dataclass(frozen=True)
class PairList:
    """The pairs in the columns of `index`, of shape `(2, pairs)`. Results have shape `(pairs,)`."""

    index: Tensor

    def ends(self, per_node: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows of `per_node` for the first and for the second node of each pair."""
        return gather(per_node, self.index[0]), gather(per_node, self.index[1])

    def distance(self, manifold: Manifold, points: Tensor) -> Tensor:
        """Return the distance between the two nodes of each pair, given a point for each node."""
        return manifold.distance(*self.ends(points))


@dataclass(frozen=True)
class PairBlock:
    """The pairs of each node in `rows` with every node. Results have shape `(rows, nodes)`."""

    rows: Tensor

    def ends(self, per_node: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows of `per_node` for the first and second nodes, shaped to broadcast."""
        return per_node[self.rows, None], per_node[None]

    def distance(self, manifold: Manifold, points: Tensor) -> Tensor:
        """Return the distance between the two nodes of each pair, given a point for each node."""
        precise = points.double()  # A matrix of distances cancels digits between close points.
        return manifold.distance_matrix(precise[self.rows], precise).to(points.dtype)


NodePairs = PairList | PairBlock


class PairDecoder(nn.Module):
    """An MLP that gives the logit of a link, whichever of its two nodes comes first.

    Args:
        structure_channels: The number of structural features of a pair, such as common neighbours.
        num_distances: The number of squared distances that the network gives, one for each expert.
        node_channels: The width of the network's node vectors. At 0, only the structure is read.
    """

    means: Tensor
    scales: Tensor

    def __init__(self, structure_channels: int, num_distances: int, node_channels: int) -> None:
        super().__init__()
        width, learned_channels = _HIDDEN_CHANNELS, num_distances + 3 * node_channels
        # `means` and `scales` standardise the structural features.
        self.register_buffer("means", torch.zeros(structure_channels))
        self.register_buffer("scales", torch.ones(structure_channels))
        self.structure_map = nn.Linear(structure_channels, width)
        self.node_map = nn.Linear(learned_channels, width, bias=False) if node_channels else None
        self.middle, self.out = nn.Linear(width, width), nn.Linear(width, 1)
        # A skip connection from the structural features to the logit.
        self.direct = nn.Linear(structure_channels, 1, bias=False)

    @torch.no_grad()
    def init_from_data(self, structure: Tensor) -> None:
        """Fit the standardisation of the structural features. A constant one is ignored."""
        deviations, means = torch.std_mean(structure, 0, correction=0)
        self.means.copy_(means)
        self.scales.copy_(torch.where(deviations > 1e-6, 1 / deviations.clamp_min(0.05), 0))

    def forward(self, structure: Tensor, learned: tuple[Tensor, Tensor, Tensor] | None) -> Tensor:
        """Return a logit for each pair.

        Args:
            structure: The structural features, with a row for each pair.
            learned: The squared distances, the first nodes' vectors and the second nodes' vectors,
                each with a row for each pair.
        """
        structure = (structure - self.means) * self.scales
        hidden = self.structure_map(structure)
        if self.node_map and learned:
            distances, first, second = learned
            symmetric = [distances.log1p(), first * second, (first - second).abs(), first + second]
            node_inputs = dropout(torch.cat(symmetric, 1), _NODE_DROPOUT, self.training)
            hidden = hidden + self.node_map(node_inputs)
        hidden = functional.silu(hidden)
        hidden = hidden + functional.silu(self.middle(hidden))
        logits: Tensor = self.out(hidden) + self.direct(structure)
        return logits.squeeze(1)
