"""The gate, which weighs the experts for each node (equations 5 and 6 of the GeoMoE paper)."""

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.features import Features
from geomoe.nn.models.experts import Branch

_INITIAL_PRIOR = 3.0  # Among three experts, this logit takes about nine tenths of the weight.


class Gate(Branch):
    """A graph convolution and an MLP, which give logits of shape `(experts, nodes)`."""

    def __init__(self, in_channels: int, hidden_channels: int, num_experts: int) -> None:
        super().__init__()
        self.conv = EuclideanGCNConv(in_channels, hidden_channels)
        self.hidden = nn.Linear(hidden_channels, hidden_channels)
        self.out = nn.Linear(hidden_channels, num_experts)

    def input_weights(self) -> list[tuple[Tensor, int]]:
        return [(self.conv.weight, 1)]

    def forward(
        self, x: Features, graph: MessageGraph, projections: list[Tensor], remaining_hops: int = 0
    ) -> Tensor:
        return graph.propagate(self._logits, projections.pop(), remaining_hops).T.contiguous()

    def _logits(self, projected: Tensor, adjacency: Adjacency) -> Tensor:
        aggregated = self.conv.propagate(projected, adjacency).relu()
        logits: Tensor = self.out(self.hidden(aggregated).relu())
        return logits


class CurvaturePrior(nn.Module):
    """A term of the gate's logits that is linear in a node's one-hot region and its curvature.

    The paper's gate sees only features, from which it cannot tell a node's region. This term starts
    out favouring the expert of that region.
    """

    def __init__(self, num_experts: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(num_experts, num_experts + 1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Favour each region's own expert, whatever the size of the curvature."""
        with torch.no_grad():
            nn.init.eye_(self.weight).mul_(_INITIAL_PRIOR)

    def forward(self, curvature: Tensor, region: Tensor) -> Tensor:
        """Return logits of shape `(experts, nodes)`. Both arguments have shape `(nodes,)`."""
        one_hot = region == torch.arange(len(self.weight), device=region.device)[:, None]
        return self.weight @ torch.cat([one_hot, curvature[None]]).to(self.weight.dtype)
