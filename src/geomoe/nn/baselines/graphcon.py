"""GraphCON (Rusch et al. 2022): nodes as coupled, damped oscillators."""

import torch
from torch import Tensor, nn

from geomoe.nn.baselines.dot_attention import DotAttention, minus_identity
from geomoe.nn.batch import Batch
from geomoe.nn.features import affine, drop_features
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.network import Network, Output
from geomoe.nn.sparse import SparseMatrix


class GraphCON(Network):
    r"""The linear variant that its authors use on citation graphs. Each layer is a step of

    .. math::
        Y &\leftarrow Y + (1 - b)(P X - X - Y) + b X_0 \\
        X &\leftarrow X + (1 - c)\, a Y + c X_0

    where :math:`P` is attention, computed once, and :math:`a, b, c` are learned shares.

    Example:
        >>> import torch
        >>> model = GraphCON(8, 3, hidden_channels=16, num_layers=4, dropout=0.2, input_dropout=0.5)
        >>> model(torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])).shape
        torch.Size([3, 3])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 80,
        num_layers: int = 18,
        dropout: float = 0.17,
        input_dropout: float | None = 0.5,
        heads: int = 8,
    ) -> None:
        super().__init__(num_hops=num_layers)
        self.input = nn.Linear(in_channels, hidden_channels)
        self.attention = DotAttention(hidden_channels, heads)
        self.shares = nn.Parameter(torch.zeros(3))
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.dropout = dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout

    def encode(self, batch: Batch) -> Output:
        x, graph = batch.x, batch.graph
        x = drop_features(x, self.input_dropout, self.training)
        start = affine(x, self.input)
        position = self.oscillate(start, self.attention(start, graph.whole))
        logits = self.classifier(dropout(position.relu(), self.dropout, self.training))
        return Output(logits, position)

    def oscillate(self, start: Tensor, coupling: SparseMatrix) -> Tensor:
        a, b, c = self.shares.sigmoid()
        position = velocity = start
        push, drift = b * start.detach(), c * start.detach()
        pull = coupling.with_values((1 - b) * minus_identity(coupling).values)
        for _ in range(self.num_hops):
            velocity = push.addcmul(b, velocity).add_(pull @ position)
            position = (position + drift).addcmul_((1 - c) * a, velocity)
        return position
