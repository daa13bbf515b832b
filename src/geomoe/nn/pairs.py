"""Pairs of nodes, as a list or as a block, so that a model writes its distance once for both."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Manifold
from geomoe.nn.sparse import gather


@dataclass(frozen=True)
class Listed:
    """The columns of ``index``, which has shape ``(2, count)``. Results have shape ``(count,)``."""

    index: Tensor

    def ends(self, per_node: Tensor) -> tuple[Tensor, Tensor]:
        return gather(per_node, self.index[0]), gather(per_node, self.index[1])

    def distance(self, manifold: Manifold, points: Tensor) -> Tensor:
        return manifold.distance(*self.ends(points))


@dataclass(frozen=True)
class Block:
    """Each of some nodes with every node. Results have shape ``(rows, nodes)``."""

    rows: Tensor

    def ends(self, per_node: Tensor) -> tuple[Tensor, Tensor]:
        return per_node[self.rows, None], per_node[None]

    def distance(self, manifold: Manifold, points: Tensor) -> Tensor:
        precise = points.double()  # A matrix of distances cancels digits between close points.
        return manifold.distance_matrix(precise[self.rows], precise).to(points.dtype)


Pairs = Listed | Block

_HIDDEN = 64
_NODE_DROPOUT = 0.3


class PairDecoder(nn.Module):
    """A perceptron on a pair's structure and, unless their widths are 0, on what a network learned.

    That is each expert's squared distance and the two node vectors, in ways that do not depend on
    which comes first.
    """

    means: Tensor
    scales: Tensor

    def __init__(self, structure: int, distances: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(structure))
        self.register_buffer("scales", torch.ones(structure))
        self.of_structure = nn.Linear(structure, _HIDDEN)
        self.of_nodes = nn.Linear(distances + 3 * channels, _HIDDEN, False) if channels else None
        self.middle, self.out = nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, 1)
        self.direct = nn.Linear(structure, 1, bias=False)

    @torch.no_grad()
    def adapt_to(self, structure: Tensor) -> None:
        """Standardises. What did not vary in training is ignored ever after."""
        deviations, means = torch.std_mean(structure, 0, correction=0)
        self.means.copy_(means)
        self.scales.copy_(torch.where(deviations > 1e-6, 1 / deviations.clamp_min(0.05), 0))

    def forward(self, structure: Tensor, learned: tuple[Tensor, Tensor, Tensor] | None) -> Tensor:
        """``learned`` holds the distances and the two ends' vectors, with a row for each pair."""
        structure = (structure - self.means) * self.scales
        hidden = self.of_structure(structure)
        if self.of_nodes and learned:
            distances, first, second = learned
            nodes = [distances.log1p(), first * second, (first - second).abs(), first + second]
            hidden = hidden + self.of_nodes(
                dropout(torch.cat(nodes, 1), _NODE_DROPOUT, self.training)
            )
        hidden = nn.functional.silu(hidden)
        hidden = hidden + nn.functional.silu(self.middle(hidden))
        logits: Tensor = self.out(hidden) + self.direct(structure)
        return logits.squeeze(1)
