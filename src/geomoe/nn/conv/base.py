"""The base classes of the graph layers."""

from collections import ChainMap
from inspect import get_annotations

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, AdjacencyCache
from geomoe.nn.features import Features, linear
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Manifold


class ManifoldConv(nn.Module):
    """A graph layer that maps points on a manifold to points on it, with no activation.

    Channels count the manifold's dimensions, so points on a sphere or a hyperboloid have one more
    coordinate. Use `layer.manifold.exp0(x)` to turn features into points. A subclass implements
    `in_tangent_space`, and annotates `manifold` with the class of manifold that it accepts.
    """

    manifold: Manifold

    def __init__(self, in_channels: int, out_channels: int, manifold: Manifold) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise ValueError("Channel counts must be positive; they are not inferred from -1.")
        annotations = ChainMap(*map(get_annotations, type(self).__mro__))
        accepted = annotations["manifold"]
        if isinstance(accepted, type) and not isinstance(manifold, accepted):
            raise TypeError(f"{type(self).__name__} needs a {accepted.__name__}, not {manifold}.")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.manifold = manifold
        self.prepare = AdjacencyCache()

    def reset_parameters(self) -> None:
        """Initialise the weights afresh, and the curvature if it is learned."""
        self.manifold.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Tensor | Adjacency, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Pass messages along the edges, and along a self-loop that is added for each node.

        Args:
            x: A point on `manifold` for each node.
            edge_index: The edges, of shape `(2, edges)`, from the first row to the second.
            edge_weight: A weight of 0 or more for each edge, of shape `(edges,)`. Gradients flow
                to it. The weights of a repeated edge add up; without weights it counts once. A
                self-loop that is not listed weighs 1. A layer with attention multiplies each
                edge's attention by its weight, before normalising over the neighbours.

        Returns:
            A point on `manifold` for each node.

        Raises:
            ValueError: If a shape is wrong, or a weight is negative or not finite.
        """
        return self._convolve(x, self.prepare(edge_index, len(x), edge_weight))

    def _convolve(self, x: Tensor, adjacency: Adjacency) -> Tensor:
        """Apply the layer to points. A layer that uses no tangent space overrides this."""
        return self.manifold.exp0(self.in_tangent_space(self.manifold.log0(x), adjacency))

    def in_tangent_space(self, v: Features, adjacency: Adjacency) -> Tensor:
        """Apply the layer to tangent vectors at the origin, and return such vectors."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}"


class TangentConv(ManifoldConv):
    """A layer that starts with a linear map in the tangent space at the origin.

    A stack of such layers can skip each `log0(exp0(v))`, keep sparse features sparse, and share one
    matrix product with other layers. A subclass implements `propagate`. `dropout` acts on the
    entries of the weight matrix, and without `bias` the bias stays at zero.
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
        self.dropout, self.identity_mapping = dropout, 0.0
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels))
        self.bias = nn.Parameter(torch.empty(out_channels), requires_grad=bias)
        TangentConv.reset_parameters(self)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def in_tangent_space(self, v: Features, adjacency: Adjacency) -> Tensor:
        return self.propagate(linear(v, self.matrix()), adjacency)

    def use_identity_mapping(self, strength: float) -> None:
        """Make the linear map $I + sW$ for the given strength $s$, and freeze the biases at zero.

        Weight decay cannot then make the map vanish. This is GCNII's identity mapping.
        """
        self.identity_mapping = strength
        for name, parameter in self.named_parameters():
            parameter.requires_grad &= not name.endswith("bias")

    def matrix(self) -> Tensor:
        """Return the matrix of the linear map, after dropout and any identity mapping."""
        weight = dropout(self.weight, self.dropout, self.training)
        if not self.identity_mapping:
            return weight
        identity = torch.eye(*weight.shape, dtype=weight.dtype, device=weight.device)
        return identity + self.identity_mapping * weight

    def propagate(self, mapped: Tensor, adjacency: Adjacency) -> Tensor:
        """Aggregate vectors that the linear map has been applied to, and return tangent vectors."""
        raise NotImplementedError
