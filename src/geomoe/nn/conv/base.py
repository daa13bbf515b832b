"""What the graph layers share."""

from inspect import get_annotations

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, AdjacencyCache
from geomoe.nn.features import Features, linear
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Manifold


class ManifoldConv(nn.Module):
    """A graph layer from points on a manifold to points on it. It applies no activation.

    Channels count the manifold's dimensions, so points on a sphere or a hyperboloid have one more
    coordinate. Use ``layer.manifold.exp0(x)`` to turn features into points.
    """

    manifold: Manifold

    def __init__(self, in_channels: int, out_channels: int, manifold: Manifold) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise ValueError("Channel counts must be positive; they are not inferred from -1.")
        # A layer names the manifold that it works on by annotating this attribute.
        kind = next(
            own["manifold"] for own in map(get_annotations, type(self).__mro__) if "manifold" in own
        )
        if isinstance(kind, type) and not isinstance(manifold, kind):
            raise TypeError(f"{type(self).__name__} needs a {kind.__name__}, not {manifold}.")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.manifold = manifold
        self.prepare = AdjacencyCache()

    def reset_parameters(self) -> None:
        """Starts the weights, and a curvature that is learned, afresh."""
        self.manifold.reset_parameters()

    def forward(self, x: Tensor, edge_index: Tensor | Adjacency) -> Tensor:
        """Takes a point on ``manifold`` for each node, and edges of shape ``(2, m)``."""
        adjacency = self.prepare(edge_index, len(x))
        return self.manifold.exp0(self.in_tangent_space(self.manifold.log0(x), adjacency))

    def in_tangent_space(self, v: Features, adjacency: Adjacency) -> Tensor:
        """The layer between ``exp0`` and ``log0``: from tangent vectors at the origin to such."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}"


class TangentConv(ManifoldConv):
    """A layer that starts with a linear map in the tangent space at the origin.

    That lets a stack of them skip each ``log0(exp0(v))``, keep sparse features sparse, and share
    one product with other layers. Subclasses write :meth:`propagate`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        manifold: Manifold,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, manifold)
        self.dropout, self.departure = dropout, 0.0
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels))
        self.bias = nn.Parameter(torch.empty(out_channels), requires_grad=bias)
        TangentConv.reset_parameters(self)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def in_tangent_space(self, v: Features, adjacency: Adjacency) -> Tensor:
        return self.propagate(linear(v, self.matrix()), adjacency)

    def stay_near_identity(self, departure: float) -> None:
        """Makes the map ``I + departure * W``, with no bias. Weight decay cannot make it vanish."""
        self.departure = departure
        for name, parameter in self.named_parameters():
            parameter.requires_grad &= not name.endswith("bias")

    def matrix(self) -> Tensor:
        weight = self.dropped(self.weight)
        if not self.departure:
            return weight
        identity = torch.eye(*weight.shape, dtype=weight.dtype, device=weight.device)
        return identity + self.departure * weight

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        """All that follows the linear map, ending in the tangent space at the origin."""
        raise NotImplementedError

    def dropped(self, values: Tensor) -> Tensor:
        return dropout(values, self.dropout, self.training)
