"""The coupling between neighbours in the two models that follow a differential equation."""

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.sparse import SparseMatrix


class DotAttention(nn.Module):
    """Scaled dot-product attention over each node's neighbours and itself, averaged over heads."""

    def __init__(self, channels: int, heads: int, head_channels: int = 16) -> None:
        super().__init__()
        self.query = nn.Linear(channels, heads * head_channels)
        self.key = nn.Linear(channels, heads * head_channels)
        self.heads = heads

    def forward(self, x: Tensor, adjacency: Adjacency) -> SparseMatrix:
        pattern, queries, keys = adjacency.pattern, self.query(x), self.key(x)
        scale = (self.heads / queries.size(1)) ** 0.5
        heads = zip(queries.chunk(self.heads, 1), keys.chunk(self.heads, 1), strict=True)
        shares = [pattern.softmax(scale * pattern.dots(*own)) for own in heads]
        return adjacency.weighted(torch.stack(shares).mean(0))


def minus_identity(matrix: SparseMatrix) -> SparseMatrix:
    """Its pattern must hold the diagonal."""
    is_loop = matrix.pattern.rows == matrix.pattern.columns
    return matrix.with_values(matrix.values - is_loop.to(matrix.values))
