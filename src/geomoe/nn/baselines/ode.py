"""Baselines that follow a differential equation, whose nodes are coupled by attention."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.batch import Batch
from geomoe.nn.features import affine, drop_features
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.network import Network, Output
from geomoe.nn.sparse import SparseMatrix

# The pull of ACMP's double well stops growing here, or a fixed step would overshoot for ever.
_MAX_WELL_INPUT = 10.0
_HEAD_CHANNELS = 16


class DotAttention(nn.Module):
    """Scaled dot-product attention over each node's neighbours and itself, averaged over heads."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.query = nn.Linear(channels, heads * _HEAD_CHANNELS)
        self.key = nn.Linear(channels, heads * _HEAD_CHANNELS)
        self.heads = heads

    def forward(self, x: Tensor, adjacency: Adjacency) -> SparseMatrix:
        """Return the attention matrix, which has the adjacency's pattern."""
        pattern, queries, keys = adjacency.pattern, self.query(x), self.key(x)
        scale = (self.heads / queries.size(1)) ** 0.5
        heads = zip(queries.chunk(self.heads, 1), keys.chunk(self.heads, 1), strict=True)
        attention = [adjacency.softmax(scale * pattern.dots(query, key)) for query, key in heads]
        return adjacency.weighted(torch.stack(attention).mean(0))


def minus_identity(matrix: SparseMatrix) -> SparseMatrix:
    """Subtract the identity from a matrix whose pattern includes the diagonal."""
    is_loop = matrix.pattern.rows == matrix.pattern.columns
    return matrix.with_values(matrix.values - is_loop.to(matrix.values))


class GraphCON(Network):
    r"""Nodes as coupled, damped oscillators (Rusch et al. 2022).

    This is the linear variant that the authors use on citation graphs. Each step is

    $$\begin{aligned}
    Y &\leftarrow Y + (1 - b)(P X - X - Y) + b X_0 \\
    X &\leftarrow X + (1 - c)\, a Y + c X_0
    \end{aligned}$$

    where $P$ is attention, computed once, and $a$, $b$ and $c$ are learned between 0 and 1.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of each node's state.
        num_layers: The number of steps.
        dropout: The dropout rate before the classifier.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        heads: The number of attention heads, which are averaged.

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
        # The logits of the equation's a, b and c.
        self.shares = nn.Parameter(torch.zeros(3))
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.dropout = dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout

    def encode(self, batch: Batch) -> Output:
        x, graph = drop_features(batch.x, self.input_dropout, self.training), batch.graph
        start = affine(x, self.input)
        position = self._oscillate(start, self.attention(start, graph.full_adjacency))
        logits = self.classifier(dropout(position.relu(), self.dropout, self.training))
        return Output(logits, position)

    def _oscillate(self, start: Tensor, coupling: SparseMatrix) -> Tensor:
        """Return the positions $X$ after all steps, given $X_0$ and the attention $P$."""
        a, b, c = self.shares.sigmoid()
        position = velocity = start
        velocity_source, position_source = b * start.detach(), c * start.detach()
        pull = coupling.with_values((1 - b) * minus_identity(coupling).values)
        for _ in range(self.num_hops):
            velocity = velocity_source.addcmul(b, velocity).add_(pull @ position)
            position = (position + position_source).addcmul_((1 - c) * a, velocity)
        return position


class ACMP(Network):
    r"""Allen-Cahn message passing (Wang et al. 2022): diffusion under a double-well potential.

    $$\dot x_i = \alpha \Big(\sum_j (a_{ij} - \beta) x_j - x_i\Big) + \delta x_i (1 - x_i^2)
    + \gamma x_i(0)$$

    The attention $a_{ij}$ is computed once, and $\alpha$, $\delta$ and $\gamma$ are learned.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of each node's state.
        num_layers: The units of time to integrate for, each in one Runge-Kutta step.
        dropout: The dropout rate before the classifier.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        repulsion: The threshold $\beta$. Neighbours whose attention is below it push apart.
        heads: The number of attention heads, which are averaged.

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
        # In the equation, `diffusion` is the logit of alpha, `well` is the logit of delta, and
        # `source` is gamma.
        self.diffusion = nn.Parameter(torch.zeros(hidden_channels))
        self.well = nn.Parameter(torch.full((hidden_channels,), -10.0))
        self.source = nn.Parameter(torch.zeros(()))
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.steps, self.repulsion, self.dropout = num_layers, repulsion, dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout

    def encode(self, batch: Batch) -> Output:
        x, graph = drop_features(batch.x, self.input_dropout, self.training), batch.graph
        state = affine(x, self.input)
        slope = self._dynamics(state, self.attention(state, graph.full_adjacency))
        for _ in range(self.steps):
            # This is one step of the classical fourth-order Runge-Kutta method.
            k1 = slope(state)
            k2 = slope(state.add(k1, alpha=0.5))
            k3 = slope(state.add(k2, alpha=0.5))
            k4 = slope(state + k3)
            state = state.add((k1 + k4).add(k2 + k3, alpha=2), alpha=1 / 6)
        return Output(self.classifier(dropout(state.relu(), self.dropout, self.training)), state)

    def _dynamics(self, start: Tensor, attention: SparseMatrix) -> Callable[[Tensor], Tensor]:
        """Return the function from a state to its time derivative, by the class's equation."""
        coupling = minus_identity(attention.with_values(attention.values - self.repulsion))
        alpha, delta, source = self.diffusion.sigmoid(), self.well.sigmoid(), self.source * start

        def derivative(state: Tensor) -> Tensor:
            clipped = functional.hardtanh(state, -_MAX_WELL_INPUT, _MAX_WELL_INPUT)
            pull = clipped.addcmul(clipped, clipped * clipped, value=-1)
            return source.addcmul(alpha, coupling @ state).addcmul_(delta, pull)

        return derivative
