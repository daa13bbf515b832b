"""The experts of GeoMoE: graph networks that output tangent vectors at the origin (equation 3)."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import Adjacency, MessageGraph, average
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import Features, first_rows, linear
from geomoe.nn.kernels.dropout import dropout, relu_dropout
from geomoe.nn.manifolds import Manifold
from geomoe.nn.network import EUCLIDEAN
from geomoe.nn.randomness import redirect_draws


class Branch(nn.Module):
    """A part of a model that reads the features, such as an expert or the gate.

    Multiplying wide features by a first weight matrix is a large part of a step's cost. A branch
    therefore lists those matrices, and `project_inputs` multiplies for all branches in one pass.
    """

    @property
    def manifold(self) -> Manifold:
        """The manifold that the branch's output is tangent to."""
        return EUCLIDEAN

    def input_weights(self) -> list[tuple[Tensor, int]]:
        """Return each matrix that the features are multiplied by, and the hops that follow it."""
        return []

    def forward(
        self, x: Features, graph: MessageGraph, projections: list[Tensor], remaining_hops: int = 0
    ) -> Tensor:
        """Compute the branch's output.

        Args:
            x: The features.
            graph: The graph.
            projections: `x` times each of `input_weights`. The list is emptied, to free memory.
            remaining_hops: How many hops the model takes after this branch.
        """
        raise NotImplementedError

    def run(self, x: Features, graph: MessageGraph, remaining_hops: int = 0) -> Tensor:
        """Compute the output of a branch that shares its pass over `x` with no other."""
        [projections] = project_inputs(x, graph, [self], remaining_hops)
        out: Tensor = self(x, graph, projections, remaining_hops)
        return out


def project_inputs(
    x: Features, graph: MessageGraph, branches: Sequence[Branch], remaining_hops: int = 0
) -> list[list[Tensor]]:
    """Return, for each branch, `x` times each of its `input_weights`.

    Matrices that need the same number of rows of `x` are concatenated, and share one product.
    """
    requests = [
        [
            (weight, graph.num_nodes_within(hops + remaining_hops))
            for weight, hops in branch.input_weights()
        ]
        for branch in branches
    ]
    weights_by_rows: dict[int, list[Tensor]] = {}
    for weight, rows in chain(*requests):
        weights_by_rows.setdefault(rows, []).append(weight)
    products = {
        rows: iter(linear(first_rows(x, rows), torch.cat(weights)).split([*map(len, weights)], 1))
        for rows, weights in weights_by_rows.items()
    }
    return [[next(products[rows]) for _, rows in request] for request in requests]


class SharedInput(nn.Linear):
    """An input layer for all experts: a linear map, averaged over hops, and then ReLU.

    The mean is over walks of 0 to `num_hops` steps, and `node_dropout` drops whole nodes before it,
    both as in GRAND (Feng et al. 2020).
    """

    def __init__(
        self, in_channels: int, out_channels: int, num_hops: int, node_dropout: float
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.num_hops, self.node_dropout = num_hops, node_dropout

    def forward(self, x: Features, graph: MessageGraph, remaining_hops: int) -> Tensor:  # type: ignore[override]
        """Return the output for the nodes that the model's remaining hops can reach."""
        hidden = linear(x, self.weight)
        if self.node_dropout:
            mask = dropout(hidden.new_ones(len(x), 1), self.node_dropout, self.training)
            hidden = hidden * (mask * (1 - self.node_dropout))
        total = first_rows(hidden, graph.num_nodes_within(remaining_hops))
        for hops_left in reversed(range(self.num_hops)):
            hidden = graph.propagate(average, hidden, hops_left + remaining_hops)
            total = total + first_rows(hidden, len(total))
        return torch.add(self.bias, total, alpha=1 / (self.num_hops + 1)).relu()


class LayerStack(Branch):
    """A stack of graph layers, which serves as an expert and as the body of several baselines.

    Normalisation, activation and dropout come between the layers, in the tangent space.

    Args:
        layers: The graph layers, in order.
        dropout: The dropout rate between layers.
        residual: Whether to add a linear map of each layer's input to its output.
        layer_norm: Whether to normalise between layers.
        activation: The activation between layers.
    """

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
    def manifold(self) -> Manifold:
        last = self.layers[-1]
        assert isinstance(last, ManifoldConv)
        return last.manifold

    def input_weights(self) -> list[tuple[Tensor, int]]:
        first, depth = self.layers[0], len(self.layers)
        weights = [(first.matrix(), depth)] if isinstance(first, TangentConv) else []
        return weights + [(skip.get_parameter("weight"), depth - 1) for skip in self.skips[:1]]

    def forward(
        self, x: Features, graph: MessageGraph, projections: list[Tensor], remaining_hops: int = 0
    ) -> Tensor:
        hops = remaining_hops + len(self.layers) - 1
        messages = projections.pop(0) if isinstance(self.layers[0], TangentConv) else x
        hidden = graph.propagate(partial(self._aggregate, 0), messages, hops, *projections)
        projections.clear()
        for depth in range(1, len(self.layers)):
            del messages  # On a large graph, each of these tensors is a good part of the memory.
            messages, *skip = graph.map_rows(partial(self._transform, depth), hidden)
            del hidden
            hidden = graph.propagate(partial(self._aggregate, depth), messages, hops - depth, *skip)
        return hidden

    def _transform(self, depth: int, hidden: Tensor) -> tuple[Tensor, ...]:
        """Return the messages for layer `depth`, and the input of its skip connection, if any."""
        layer, normed = self.layers[depth], self.norms[depth - 1](hidden) if self.norms else hidden
        if self.activation is torch.relu:
            active = relu_dropout(normed, self.dropout, self.training)
        else:
            active = dropout(self.activation(normed), self.dropout, self.training)
        messages = linear(active, layer.matrix()) if isinstance(layer, TangentConv) else active
        return (messages, active) if self.skips else (messages,)

    def _aggregate(
        self, depth: int, messages: Any, adjacency: Adjacency, skip: Tensor | None = None
    ) -> Tensor:
        """Pass the messages through layer `depth`, and add its skip connection."""
        layer = self.layers[depth]
        assert isinstance(layer, ManifoldConv)
        step = layer.propagate if isinstance(layer, TangentConv) else layer.in_tangent_space
        hidden = step(messages, adjacency)
        if skip is None:
            return hidden
        # The first layer's skip arrives mapped, since its matrix is among the `input_weights`.
        mapped_skip: Tensor = self.skips[depth](skip) if depth else skip
        return hidden + mapped_skip


class CustomExpert(Branch):
    """An expert that wraps a user's module, which is called as `module(x, edge_index)`.

    A module with a `manifold` takes and returns points on it, and any other takes plain vectors.
    If the model is called with `edge_weight`, the module gets it by that keyword.
    """

    def __init__(self, module: nn.Module, out_channels: int) -> None:
        super().__init__()
        self.module, self.out_channels = module, out_channels

    @property
    def manifold(self) -> Manifold:
        manifold = getattr(self.module, "manifold", None)
        return manifold if isinstance(manifold, Manifold) else EUCLIDEAN

    def forward(
        self, x: Features, graph: MessageGraph, projections: list[Tensor], remaining_hops: int = 0
    ) -> Tensor:
        name, adjacency = type(self.module).__name__, graph.full_adjacency
        edge_index, keywords = adjacency.edge_index, {}
        if len(x) < adjacency.pattern.height:  # A shared layer has used up a sample's outer hops.
            edge_index = edge_index[:, edge_index.amax(0) < len(x)]
        if adjacency.edge_weight is not None:
            if "edge_weight" not in inspect.signature(self.module.forward).parameters:
                raise ValueError(f"The expert {name} has no argument edge_weight to pass it to.")
            keywords["edge_weight"] = adjacency.edge_weight
        points = self.manifold.exp0(x.to_dense())
        with redirect_draws():
            points = self.module(points, edge_index, **keywords)
        out = self.manifold.log0(points)
        if out.shape != (len(x), self.out_channels):
            raise ValueError(
                f"{name} gave shape {tuple(out.shape)}, and an expert must "
                f"give {(len(x), self.out_channels)}: one row of hidden_channels per node."
            )
        return first_rows(out, graph.num_nodes_within(remaining_hops))
