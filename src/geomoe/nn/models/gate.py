"""The gate, which weighs the experts for each node (equations 5 and 6 of the GeoMoE paper)."""

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.features import Features, evenly_spaced_rows
from geomoe.nn.models.experts import Branch

_INITIAL_PRIOR = 3.0  # Among three experts, this logit takes about nine tenths of the weight.
_DEEP_GATE_LAYERS = 3
_MAX_STANDARDISED_ROWS = 20_000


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


class DeepGate(Branch):
    """A GCN layer and a deep MLP that give each node a logit for each expert.

    Unlike `Gate`, it can learn each node's curvature from the features and the edges.
    It standardises the features, whose common mean otherwise slows learning many times over. It
    adds a bias before the aggregation too. A GCN's weights sum to more at a node whose degree
    exceeds its neighbours', and this bias reveals that sum. Its MLP is deeper, and uses GELU,
    because many of so few ReLUs would die.
    """

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, in_channels: int, hidden_channels: int, num_experts: int) -> None:
        super().__init__()
        self.conv = EuclideanGCNConv(in_channels, hidden_channels)
        self.message_bias = nn.Parameter(torch.empty(hidden_channels))
        self.mlp = nn.Sequential(nn.GELU())
        for _ in range(_DEEP_GATE_LAYERS):
            self.mlp.extend([nn.Linear(hidden_channels, hidden_channels), nn.GELU()])
        self.mlp.append(nn.Linear(hidden_channels, num_experts))
        self.register_buffer("feature_mean", torch.zeros(in_channels))
        self.register_buffer("feature_scale", torch.ones(()))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the bias before the aggregation afresh. The layers reset themselves."""
        nn.init.normal_(self.message_bias)

    @torch.no_grad()
    def init_from_data(self, x: Features) -> None:
        """Store the features' mean, and a scale that makes their variances sum to the width."""
        rows = evenly_spaced_rows(x, _MAX_STANDARDISED_ROWS)
        mean = rows.sum(0).to_dense() / len(rows)
        variance = rows.square().sum() / len(rows) - mean.square().sum()
        self.feature_mean.copy_(mean)
        if variance > 1e-6 * mean.square().sum():  # Below this, it is only rounding error.
            self.feature_scale.copy_((self.conv.out_channels / variance).sqrt())

    def input_weights(self) -> list[tuple[Tensor, int]]:
        return [(self.conv.weight, 1)]

    def forward(
        self, x: Features, graph: MessageGraph, projections: list[Tensor], remaining_hops: int = 0
    ) -> Tensor:
        # Standardising after the linear map gives the same result, and keeps sparse features so.
        offset = self.message_bias - self.feature_scale * (self.conv.weight @ self.feature_mean)
        messages = torch.addcmul(offset, projections.pop(), self.feature_scale)
        return graph.propagate(self._logits, messages, remaining_hops).T.contiguous()

    def _logits(self, messages: Tensor, adjacency: Adjacency) -> Tensor:
        logits: Tensor = self.mlp(self.conv.propagate(messages, adjacency))
        return logits


class CurvaturePrior(nn.Module):
    """A term of the gate's logits that is linear in a node's one-hot region and its curvature.

    The paper's gate must learn each node's region from its features. This term starts out
    favouring the expert of that region, on any graph.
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
