"""ACMP (Wang et al. 2022): diffusion under an Allen-Cahn double well."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.baselines.dot_attention import DotAttention, minus_identity
from geomoe.nn.batch import Batch
from geomoe.nn.features import affine, drop_features
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.network import Network, Output
from geomoe.nn.sparse import SparseMatrix

_FURTHEST = 10.0  # The well's pull stops growing here, or a fixed step would overshoot for ever.


class ACMP(Network):
    r"""Follows this equation for ``num_layers`` units of time, by a Runge-Kutta step for each.

    .. math::
        \dot x_i = \alpha \Big(\sum_j (a_{ij} - \beta) x_j - x_i\Big) + \delta x_i (1 - x_i^2)
        + \gamma x_i(0)

    Neighbours whose attention :math:`a_{ij}` is under the ``repulsion`` :math:`\beta` push apart.

    Example:
        >>> import torch
        >>> model = ACMP(8, 3, hidden_channels=16, num_layers=4, dropout=0.1, input_dropout=0.5)
        >>> model(torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 20,
        num_layers: int = 8,
        dropout: float = 0.047,
        input_dropout: float | None = 0.5,
        repulsion: float = 0.0,
        heads: int = 8,
    ) -> None:
        super().__init__(num_hops=4 * num_layers)
        self.input = nn.Linear(in_channels, hidden_channels)
        self.attention = DotAttention(hidden_channels, heads)
        self.diffusion = nn.Parameter(torch.zeros(hidden_channels))
        self.well = nn.Parameter(torch.full((hidden_channels,), -10.0))
        self.source = nn.Parameter(torch.zeros(()))
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.steps, self.repulsion, self.dropout = num_layers, repulsion, dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout

    def encode(self, batch: Batch) -> Output:
        x, graph = batch.x, batch.graph
        x = drop_features(x, self.input_dropout, self.training)
        state = affine(x, self.input)
        slope = self.slope(state, self.attention(state, graph.whole))
        for _ in range(self.steps):
            first = slope(state)
            second = slope(state.add(first, alpha=0.5))
            third = slope(state.add(second, alpha=0.5))
            outer = first + slope(state + third)
            state = state.add(outer.add(second + third, alpha=2), alpha=1 / 6)
        return Output(self.classifier(dropout(state.relu(), self.dropout, self.training)), state)

    def slope(self, start: Tensor, attention: SparseMatrix) -> Callable[[Tensor], Tensor]:
        coupling = minus_identity(attention.with_values(attention.values - self.repulsion))
        alpha, delta, source = self.diffusion.sigmoid(), self.well.sigmoid(), self.source * start

        def at(state: Tensor) -> Tensor:
            near = functional.hardtanh(state, -_FURTHEST, _FURTHEST)
            pull = near.addcmul(near, near * near, value=-1)
            return source.addcmul(alpha, coupling @ state).addcmul_(delta, pull)

        return at
