"""Pairs of nodes, as a list or as a block, so that a model writes its distance once for both."""

from dataclasses import dataclass

from torch import Tensor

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
