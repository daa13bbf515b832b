"""The graph-aware gate (equations 5 and 6)."""

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.features import Features
from geomoe.nn.kernels.dense import dense
from geomoe.nn.models.experts import Branch

_INITIAL_LEAN = 3.0  # About nine tenths of the weight, among three experts.


class Gate(Branch):
    """A graph convolution and an MLP, giving logits of shape ``(experts, nodes)``."""

    def __init__(self, in_channels: int, hidden_channels: int, experts: int) -> None:
        super().__init__()
        self.conv = EuclideanGCNConv(in_channels, hidden_channels)
        self.hidden = nn.Linear(hidden_channels, hidden_channels)
        self.out = nn.Linear(hidden_channels, experts)

    def input_weights(self) -> list[tuple[Tensor, int]]:
        return [(self.conv.weight, 1)]

    def forward(
        self, x: Features, graph: MessageGraph, products: list[Tensor], later: int = 0
    ) -> Tensor:
        return graph.propagate(self._logits, products.pop(), later).T.contiguous()

    def _logits(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        return self.decide(self.conv.propagate(mapped, adjacency).relu())

    def decide(self, active: Tensor) -> Tensor:
        """The MLP, giving a row of logits for each node."""
        hidden = dense(active, self.hidden.weight, self.hidden.bias).relu()
        return dense(hidden, self.out.weight, self.out.bias)


class CurvatureLean(nn.Module):
    """Logits from a node's region and curvature, which equation 5 alone cannot see."""

    def __init__(self, experts: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(experts, experts + 1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        with torch.no_grad():
            nn.init.eye_(self.weight).mul_(_INITIAL_LEAN)

    def forward(self, curvature: Tensor, region: Tensor) -> Tensor:
        is_own = region == torch.arange(len(self.weight), device=region.device)[:, None]
        return self.weight @ torch.cat([is_own, curvature[None]]).to(self.weight.dtype)
