"""Experts: graph networks whose results are tangent vectors at the origin (equation 3)."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph, average
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import Features, leading, linear
from geomoe.nn.kernels.dropout import dropout, relu_dropout
from geomoe.nn.manifolds import Manifold
from geomoe.nn.network import FLAT
from geomoe.nn.randomness import redirect_draws


class Branch(nn.Module):
    """A part of a mixture that reads the features.

    It names the matrices that it would multiply them by, so that one product serves all branches.
    """

    @property
    def space(self) -> Manifold:
        """The manifold that its results are tangent to."""
        return FLAT

    def input_weights(self) -> list[tuple[Tensor, int]]:
        """Each matrix, and over how many hops its product will travel within the branch."""
        return []

    def forward(
        self, x: Features, graph: MessageGraph, products: list[Tensor], later: int = 0
    ) -> Tensor:
        """``products`` holds ``x`` times each of :meth:`input_weights`, and is used up."""
        raise NotImplementedError

    def alone(self, x: Features, graph: MessageGraph, later: int = 0) -> Tensor:
        """For a branch that shares its pass over ``x`` with no other."""
        out: Tensor = self(x, graph, *shared_products(x, graph, [self], later), later)
        return out


def shared_products(
    x: Features, graph: MessageGraph, branches: Sequence[Branch], later: int = 0
) -> list[list[Tensor]]:
    """Each branch's ``products``. Matrices that need the same rows of ``x`` share one pass."""
    asked = [
        [(weight, graph.within(travel + later)) for weight, travel in branch.input_weights()]
        for branch in branches
    ]
    groups: dict[int, list[Tensor]] = {}
    for weight, rows in chain(*asked):
        groups.setdefault(rows, []).append(weight)
    parts = {
        rows: iter(linear(leading(x, rows), torch.cat(group)).split([*map(len, group)], 1))
        for rows, group in groups.items()
    }
    return [[next(parts[rows]) for _, rows in own] for own in asked]


class SharedInput(nn.Linear):
    """A linear map, averaged over walks of 0 to ``length`` steps as in GRAND, then ReLU."""

    def __init__(
        self, in_channels: int, out_channels: int, length: int, node_dropout: float
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.length, self.node_dropout = length, node_dropout

    def forward(self, x: Features, graph: MessageGraph, later: int) -> Tensor:  # type: ignore[override]
        reached = linear(x, self.weight)
        if self.node_dropout:
            kept = dropout(reached.new_ones(len(x), 1), self.node_dropout, self.training)
            reached = reached * (kept * (1 - self.node_dropout))
        total = leading(reached, graph.within(later))
        for left in reversed(range(self.length)):
            reached = graph.propagate(average, reached, left + later)
            total = total + leading(reached, len(total))
        return torch.add(self.bias, total, alpha=1 / (self.length + 1)).relu()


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

    def input_weights(self) -> list[tuple[Tensor, int]]:
        first, depth = self.layers[0], len(self.layers)
        own = [(first.matrix(), depth)] if isinstance(first, TangentConv) else []
        return own + [(skip.get_parameter("weight"), depth - 1) for skip in self.skips[:1]]

    def forward(
        self, x: Features, graph: MessageGraph, products: list[Tensor], later: int = 0
    ) -> Tensor:
        later += len(self.layers)
        sent = products.pop(0) if isinstance(self.layers[0], TangentConv) else x
        hidden = graph.propagate(partial(self._layer, 0), sent, later - 1, *products)
        products.clear()
        for depth in range(1, len(self.layers)):
            del sent  # On a large graph, each of these is a good part of the memory.
            sent, *kept = graph.map_rows(partial(self._between, depth), hidden)
            del hidden
            hidden = graph.propagate(partial(self._layer, depth), sent, later - depth - 1, *kept)
        return hidden

    def _between(self, depth: int, hidden: Tensor) -> tuple[Tensor, ...]:
        """What each node sends in the next layer, and what it keeps for a skip."""
        layer, normed = self.layers[depth], self.norms[depth - 1](hidden) if self.norms else hidden
        if self.activation is torch.relu:
            active = relu_dropout(normed, self.dropout, self.training)
        else:
            active = dropout(self.activation(normed), self.dropout, self.training)
        sent = linear(active, layer.matrix()) if isinstance(layer, TangentConv) else active
        return (sent, active) if self.skips else (sent,)

    def _layer(self, depth: int, sent: Any, adjacency: Adjacency, *kept: Tensor) -> Tensor:
        layer = self.layers[depth]
        assert isinstance(layer, ManifoldConv)
        step = layer.propagate if isinstance(layer, TangentConv) else layer.in_tangent_space
        hidden = step(sent, adjacency)
        if not kept:
            return hidden
        skipped: Tensor = self.skips[depth](*kept) if depth else kept[0]
        return hidden + skipped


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

    def forward(
        self, x: Features, graph: MessageGraph, products: list[Tensor], later: int = 0
    ) -> Tensor:
        edge_index = graph.whole.edge_index
        if len(x) < graph.whole.pattern.height:  # A shared layer has used up the outer hops.
            edge_index = edge_index[:, edge_index.amax(0) < len(x)]
        points = self.space.exp0(x.to_dense())
        with redirect_draws():
            points = self.module(points, edge_index)
        out = self.space.log0(points)
        if out.shape != (len(x), self.width):
            raise ValueError(
                f"{type(self.module).__name__} gave shape {tuple(out.shape)}, and an expert must "
                f"give {(len(x), self.width)}: one row of hidden_channels per node."
            )
        return leading(out, graph.within(later))
