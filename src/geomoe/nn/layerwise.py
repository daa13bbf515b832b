"""GeoMoE with its experts mixed in every layer."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.context import LABEL_RANGES, Context
from geomoe.nn.conv import make_layer
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import Features, drop_features, leading, linear, spaced_rows
from geomoe.nn.fused.dropout import dropout
from geomoe.nn.fused.fusion import fuse
from geomoe.nn.gate import CurvatureLean, Gate
from geomoe.nn.manifolds import Manifold
from geomoe.nn.message_graph import MessageGraph
from geomoe.nn.network import Output, Routing
from geomoe.nn.routed import RoutedNetwork

_GATE_WIDTH = 8
_ROWS_DECOMPOSED = 20_000
_VOTE_RATE = 5  # Lets the votes' weights grow within a few steps.
_LEAST_SHARE = 0.01


class Block(nn.Module):
    r"""A residual layer that keeps a node's own state apart from what its neighbours send.

    .. math:: h_i' = h_i + f(U z_i + \sum_m \omega_i^m \mathrm{Expert}^m(z)_i), \quad z = LN(h)

    The experts share one linear map, so they differ only in the space where they average.
    """

    def __init__(self, layers: list[ManifoldConv], dropout: float, feed_forward: bool) -> None:
        super().__init__()
        width, self.dropout = layers[0].out_channels, dropout
        self.norm, self.own = nn.LayerNorm(width), nn.Linear(width, width)
        self.out = nn.Linear(width, width) if feed_forward else nn.Identity()
        self.layers = nn.ModuleList(layers)
        self._sharing = [layer for layer in layers if isinstance(layer, TangentConv)]
        for layer in self._sharing:
            layer.weight = self._sharing[0].weight

    def forward(
        self, state: Tensor, graph: MessageGraph, later: int, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The new state, and each expert's result."""
        normed, rows = self.norm(state), graph.within(later)
        mapped = linear(normed, self._sharing[0].weight) if self._sharing else normed
        results = [
            graph.take(layer.propagate, mapped, later)
            if isinstance(layer, TangentConv)
            else graph.take(layer.in_tangent_space, normed, later)
            for layer in self.layers
            if isinstance(layer, ManifoldConv)
        ]
        experts = torch.stack(results)
        change = fuse(experts, weights[:, :rows]) + self.own(leading(normed, rows))
        change = self.out(dropout(change.relu(), self.dropout, self.training))
        return leading(state, rows) + change, experts


class Votes(nn.Module):
    """Adds each target's share among nearby labels to its own logit.

    Its few weights serve all targets, so a class with two labelled nodes gains as much as any.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2 * LABEL_RANGES, width))
        self.bias = nn.Parameter(torch.zeros(2 * LABEL_RANGES))

    def forward(self, state: Tensor, labels: Tensor, prior: Tensor | None) -> Tensor:
        votes = leading(labels, len(state))[..., :-1]
        if prior is not None:
            ratios = ((votes + prior).clamp_min(0) + _LEAST_SHARE) / (prior + _LEAST_SHARE)
            votes = torch.cat([votes, ratios.log() / 4], 1)
        trust = functional.linear(state, self.weight, _VOTE_RATE * self.bias)
        return (trust[:, : votes.size(1), None] * votes).sum(1)


class LayerwiseGeoMoE(RoutedNetwork):
    """An input layer, residual blocks that each mix the experts by one gate, and a small head.

    The arguments are the settings of their names. ``context_channels`` is the width of the
    context's numbers, and ``in_channels`` may be 0.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        context_channels: int,
        hidden_channels: int,
        num_layers: int,
        experts: Mapping[str, str],
        dropout: float,
        input_dropout: float | None,
        gate_temperature: float,
        hyperbolic_curvature: float,
        spherical_curvature: float,
        learn_curvature: bool,
        gate_sees_curvature: bool,
        curvature_threshold: float,
        feed_forward: bool,
        feature_components: int,
        label_inputs: bool,
    ) -> None:
        super().__init__(num_layers, experts, gate_temperature, curvature_threshold)
        width, count = hidden_channels, len(self.geometries)
        self.dropout = dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout
        self.components: Tensor | None
        is_reduced = 0 < feature_components < in_channels
        components = torch.zeros(feature_components, in_channels) if is_reduced else None
        self.register_buffer("components", components)
        taken = feature_components if is_reduced else in_channels
        self.of_features = nn.Linear(taken, width, bias=False) if taken else None
        label_channels = label_inputs * LABEL_RANGES * (out_channels + 1)
        with warnings.catch_warnings(action="ignore"):  # With no context, it is a bias alone.
            self.of_context = nn.Linear(context_channels + label_channels, width)

        def layer(geometry: str) -> ManifoldConv:
            curvature = spherical_curvature if geometry == "spherical" else hyperbolic_curvature
            return make_layer(experts[geometry], width, width, curvature, learn_curvature)

        blocks = [
            Block([*map(layer, self.geometries)], dropout, feed_forward) for _ in range(num_layers)
        ]
        self.blocks = nn.ModuleList(blocks)
        self.gate = Gate(width, _GATE_WIDTH, count) if count > 1 else None
        self.gate_lean = CurvatureLean(count) if count > 1 and gate_sees_curvature else None
        self.norm = nn.LayerNorm(width)
        self.head_in, self.head_out = nn.Linear(width, width), nn.Linear(width, width)
        self.classifier = nn.Linear(width, out_channels)
        self.classifier.weight.data *= 0.1
        self.votes = Votes(width) if label_inputs else None

    @torch.no_grad()
    def adapt_to(self, x: Features) -> None:
        if self.components is None:
            return
        rows, count = spaced_rows(x, _ROWS_DECOMPOSED), len(self.components)
        asked = min(count + 10, *rows.shape)
        directions = torch.svd_lowrank(rows, asked, niter=4)[2][:, :count]
        deviation = (rows @ directions).var(0, correction=0).mean().sqrt().clamp_min(1e-6)
        self.components[: directions.size(1)] = directions.T / deviation

    def spaces(self) -> list[Manifold]:
        last: Any = self.blocks[-1]
        return [layer.manifold for layer in last.layers]

    def encode_in_context(
        self, x: Features, graph: MessageGraph, curvature: Tensor | None, context: Context
    ) -> Output:
        state = self._input(x, context)
        if self.gate:
            # The gate follows curvature. Its loss would only disturb the input layer.
            mapped = linear(state.detach(), self.gate.conv.weight)
            gate_logits = self.gate(state, graph, [mapped], self.reach - 1)
        else:
            gate_logits = state.new_zeros(1, graph.within(self.reach - 1))
        log_weights = self.log_weights(gate_logits, curvature)
        weights = log_weights.exp()
        for depth, block in enumerate(self.blocks, 1):
            state, experts = block(state, graph, self.reach - depth, weights)
        state = self.norm(state)
        hidden = dropout(self.head_in(state).relu(), self.dropout, self.training)
        state = state + self.head_out(hidden)
        logits = self.classifier(state)
        if self.votes and context.labels is not None:
            logits = logits + self.votes(state, context.labels, context.prior)
        return Output(
            logits, state, Routing(self.geometries, experts, log_weights[:, : len(state)])
        )

    def _input(self, x: Features, context: Context) -> Tensor:
        weight, width = self.of_context.weight, context.numbers.size(1)
        state = functional.linear(context.numbers, weight[:, :width], self.of_context.bias)
        if context.labels is not None:
            state = state + functional.linear(context.labels.flatten(1), weight[:, width:])
        if self.of_features:
            x = drop_features(x, self.input_dropout, self.training)
            x = x if self.components is None else linear(x, self.components)
            state = state + linear(x, self.of_features.weight)
        return dropout(state.relu(), self.dropout, self.training)
