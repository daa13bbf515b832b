"""Experts: graph networks whose results are tangent vectors at the origin (equation 3)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import Features, linear
from geomoe.nn.fused.dropout import dropout
from geomoe.nn.manifolds import Manifold
from geomoe.nn.network import FLAT


class Branch(nn.Module):
    """A part of a mixture that reads the features.

    It names the matrices that it would multiply them by, so that one product serves all branches.
    """

    @property
    def space(self) -> Manifold:
        """The manifold that its results are tangent to."""
        return FLAT

    def input_weights(self) -> list[Tensor]:
        return []

    def forward(self, x: Features, adjacency: Adjacency, products: Sequence[Tensor]) -> Tensor:
        """``products`` holds ``x`` times each of :meth:`input_weights`."""
        raise NotImplementedError


def shared_products(x: Features, branches: Sequence[Branch]) -> list[list[Tensor]]:
    """Each branch's ``products``, from a single pass over ``x``."""
    asked = [branch.input_weights() for branch in branches]
    weights = [weight for group in asked for weight in group]
    if not weights:
        return asked
    parts = iter(linear(x, torch.cat(weights)).split([len(weight) for weight in weights], 1))
    return [[next(parts) for _ in group] for group in asked]


class SharedInput(nn.Linear):
    """A linear map, averaged over walks of 0 to ``hops`` steps as in GRAND, then ReLU."""

    def __init__(self, in_channels: int, out_channels: int, hops: int, node_dropout: float) -> None:
        super().__init__(in_channels, out_channels)
        self.hops, self.node_dropout = hops, node_dropout

    def forward(self, x: Features, adjacency: Adjacency) -> Tensor:  # type: ignore[override]
        mapped = linear(x, self.weight)
        if self.node_dropout:
            kept = dropout(mapped.new_ones(len(x), 1), self.node_dropout, self.training)
            mapped = mapped * (kept * (1 - self.node_dropout))
        total = reached = mapped
        for _ in range(self.hops):
            reached = adjacency.symmetric @ reached
            total = total + reached
        return torch.add(self.bias, total, alpha=1 / (self.hops + 1)).relu()


class Expert(Branch):
    """A stack of graph layers. All that stands between them acts in the tangent space."""

    def __init__(
        self,
        layers: Sequence[ManifoldConv],
        dropout: float = 0.0,
        residual: bool = False,
        layer_norm: bool = False,
        activation: Callable[[Tensor], Tensor] = torch.relu,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        sizes = [(layer.in_channels, layer.out_channels) for layer in layers]
        self.skips = nn.ModuleList(nn.Linear(*size, bias=False) for size in sizes if residual)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _, width in sizes[:-1] if layer_norm)
        self.dropout, self.activation = dropout, activation

    @property
    def space(self) -> Manifold:
        last = self.layers[-1]
        assert isinstance(last, ManifoldConv)
        return last.manifold

    def input_weights(self) -> list[Tensor]:
        first = self.layers[0]
        own = [first.matrix()] if isinstance(first, TangentConv) else []
        return own + [skip.get_parameter("weight") for skip in self.skips[:1]]

    def forward(self, x: Features, adjacency: Adjacency, products: Sequence[Tensor]) -> Tensor:
        first, *later = (layer for layer in self.layers if isinstance(layer, ManifoldConv))
        if isinstance(first, TangentConv):
            hidden = first.propagate(products[0], adjacency)
        else:
            hidden = first.in_tangent_space(x, adjacency)
        if self.skips:
            hidden = hidden + products[-1]
        for depth, layer in enumerate(later):
            normed = self.norms[depth](hidden) if self.norms else hidden
            active = dropout(self.activation(normed), self.dropout, self.training)
            hidden = layer.in_tangent_space(active, adjacency)
            if self.skips:
                hidden = hidden + self.skips[depth + 1](active)
        return hidden


class OwnExpert(Branch):
    """A user's module, called as ``module(x, edge_index)``.

    If it has a ``manifold``, it is given points on it and returns such; otherwise plain vectors.
    """

    def __init__(self, module: nn.Module, width: int) -> None:
        super().__init__()
        self.module, self.width = module, width

    @property
    def space(self) -> Manifold:
        manifold = getattr(self.module, "manifold", None)
        return manifold if isinstance(manifold, Manifold) else FLAT

    def forward(self, x: Features, adjacency: Adjacency, products: Sequence[Tensor]) -> Tensor:
        out = self.space.log0(self.module(self.space.exp0(x.to_dense()), adjacency.edge_index))
        if out.shape != (len(x), self.width):
            raise ValueError(
                f"{type(self.module).__name__} gave shape {tuple(out.shape)}, and an expert must "
                f"give {(len(x), self.width)}: one row of hidden_channels per node."
            )
        return out
