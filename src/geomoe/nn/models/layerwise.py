"""GeoMoE with its experts mixed in every layer."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.batch import Batch, SeedNodes
from geomoe.nn.conv import make_layer
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import Features, LinearOrBias, drop_features, leading, linear, spaced_rows
from geomoe.nn.kernels.dense import dense, normed_maps
from geomoe.nn.kernels.dispatch import is_fusable
from geomoe.nn.kernels.dropout import relu_dropout
from geomoe.nn.kernels.fusion import fuse
from geomoe.nn.kernels.three_spaces import are_three_spaces, mixed_spaces
from geomoe.nn.label_inputs import LABEL_RANGES, label_codes
from geomoe.nn.manifolds import Manifold
from geomoe.nn.models.base import RoutedNetwork
from geomoe.nn.models.gate import CurvatureLean, Gate
from geomoe.nn.network import Output, Routing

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
        self, state: Tensor, graph: MessageGraph, later: int, weights: Tensor, keeps_experts: bool
    ) -> tuple[Tensor, Tensor]:
        """The new state, and each expert's result, which may have no width unless it is kept."""
        if not self.is_fused(state):
            return self._layer_by_layer(state, graph, later, weights)
        shared, rows = self._sharing[0].weight, graph.within(later)
        mapped, own, state = graph.map_rows(
            lambda some: normed_maps(some, self.norm, shared, self.own, rows), state
        )

        def step(sent: Tensor, adjacency: Adjacency, *of_rows: Tensor) -> tuple[Tensor, Tensor]:
            own, state, weights = of_rows
            rate = self.dropout * self.training
            change, experts = mixed_spaces(self.layers, adjacency, sent, own, weights.T, rate)
            kept = experts if keeps_experts else experts[..., :0]
            return self._added(state, change), kept.transpose(0, 1)

        state, experts = graph.propagate(step, mapped, later, own, state, weights.T)
        return state, experts.transpose(0, 1)

    def is_fused(self, state: Tensor) -> bool:
        return is_fusable(state) and self.dropout < 1 and are_three_spaces(self.layers)

    def at(self, focus: SeedNodes, state: Tensor, weights: Tensor) -> Tensor:
        """Some nodes' new state alone. The block must be fused."""
        nodes, adjacency = focus
        mapped = normed_maps(state, self.norm, self._sharing[0].weight, self.own, 0)[0]
        _, own, state = normed_maps(
            state.index_select(0, nodes), self.norm, None, self.own, len(nodes)
        )
        weights, rate = weights.index_select(1, nodes), self.dropout * self.training
        change, _ = mixed_spaces(self.layers, adjacency, mapped, own, weights, rate, nodes)
        return self._added(state, change)

    def _layer_by_layer(
        self, state: Tensor, graph: MessageGraph, later: int, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For any layers, device and dtype."""
        normed, rows = self.norm(state), graph.within(later)
        mapped = linear(normed, self._sharing[0].weight) if self._sharing else normed
        results = [
            graph.propagate(layer.propagate, mapped, later)
            if isinstance(layer, TangentConv)
            else graph.propagate(layer.in_tangent_space, normed, later)
            for layer in self.layers
            if isinstance(layer, ManifoldConv)
        ]
        experts = torch.stack(results)
        change = fuse(experts, weights[:, :rows]) + self.own(leading(normed, rows))
        change = relu_dropout(change, self.dropout, self.training)
        return self._added(leading(state, rows), change), experts

    def _added(self, state: Tensor, change: Tensor) -> Tensor:
        if isinstance(self.out, nn.Linear):
            return dense(change, self.out.weight, self.out.bias, state)
        return state + change


class Votes(nn.Module):
    """Adds each target's share among nearby labels to its own logit.

    Its few weights serve all targets, so a class with two labelled nodes gains as much as any.
    With ``codes``, from :func:`label_codes`, the nearby labels come as means of those.
    """

    def __init__(self, width: int, codes: NDArray[np.float32] | None) -> None:
        super().__init__()
        self.codes: Tensor | None
        self.register_buffer("codes", None if codes is None else torch.from_numpy(codes), False)
        self.weight = nn.Parameter(torch.zeros(2 * LABEL_RANGES, width))
        self.bias = nn.Parameter(torch.zeros(2 * LABEL_RANGES))

    def forward(self, state: Tensor, labels: Tensor, prior: Tensor | None) -> Tensor:
        labels = leading(labels, len(state))
        if prior is not None:
            # On whole rows, which is quicker. The counts' column is dropped below.
            usual = functional.pad(prior, (0, 1)).repeat(LABEL_RANGES)
            shares = (labels.flatten(1) + usual).clamp_min(0)
            ratios = (shares + _LEAST_SHARE) / (usual + _LEAST_SHARE)
            labels = torch.cat([labels, (ratios.log() / 4).view_as(labels)], 1)
        elif self.codes is not None:
            # Like the log ratios above, directions let a few distant labels count too.
            lengths = labels[..., :-1].norm(dim=2, keepdim=True)
            labels = torch.cat([labels, labels / (lengths + _LEAST_SHARE)], 1)
        trust = dense(state, self.weight, _VOTE_RATE * self.bias)
        votes = torch.bmm(trust[:, None, : labels.size(1)], labels)[:, 0, :-1]
        return votes if self.codes is None else votes @ self.codes.T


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
        label_components: int,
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
        codes = label_codes(out_channels, label_components)
        label_width = out_channels if codes is None else label_components
        label_channels = label_inputs * LABEL_RANGES * (label_width + 1)
        self.of_context = LinearOrBias(context_channels + label_channels, width)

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
        self.votes = Votes(width, codes) if label_inputs else None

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
        layers: Any = self._blocks[-1].layers
        return [layer.manifold for layer in layers]

    @property
    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def encode(self, batch: Batch) -> Output:
        x, graph, curvature = batch.x, batch.graph, batch.curvature
        state = graph.map_rows(self._input, x, batch.dense_x, batch.nearby_labels)
        if gate := self.gate:
            # The gate follows curvature. Its loss would only disturb the input layer.
            mapped = graph.map_rows(partial(dense, weight=gate.conv.weight), state.detach())
            gate_logits = gate(state, graph, [mapped], self.num_hops - 1)
        else:
            gate_logits = state.new_zeros(1, graph.within(self.num_hops - 1))
        log_weights = self.log_weights(gate_logits, curvature)
        weights, keeps_experts = log_weights.exp(), self.measures_pairs or not graph.spares_memory
        for depth, block in enumerate(self._blocks, 1):
            if depth == self.num_hops and batch.seeds and block.is_fused(state):
                return self._in_focus(batch, batch.seeds, state, log_weights)
            state, experts = block(state, graph, self.num_hops - depth, weights, keeps_experts)
        logits, state = graph.map_rows(
            partial(self._head, batch.label_prior), state, batch.nearby_labels
        )
        return Output(
            logits, state, Routing(self.geometries, experts, log_weights[:, : len(state)])
        )

    def _in_focus(
        self, batch: Batch, focus: SeedNodes, state: Tensor, log_weights: Tensor
    ) -> Output:
        """The last block and the head. Other nodes' logits are 0, and no vector has any width."""
        nodes, labels, nothing = focus.nodes, batch.nearby_labels, state.detach()[:, :0]
        state = self._blocks[-1].at(focus, state, log_weights.exp())
        own, _ = self._head(
            batch.label_prior, state, labels if labels is None else labels[nodes], nodes
        )
        logits = own.new_zeros(len(nothing), own.size(1)).index_copy(0, nodes, own)
        experts = nothing.expand(len(log_weights), -1, -1)
        return Output(logits, nothing, Routing(self.geometries, experts, log_weights))

    def _input(self, x: Features, numbers: Tensor, labels: Tensor | None) -> Tensor:
        weight, width = self.of_context.weight, numbers.size(1)
        state = dense(numbers, weight[:, :width], self.of_context.bias)
        if labels is not None:
            state = dense(labels.flatten(1), weight[:, width:], onto=state)
        if self.of_features:
            x = drop_features(x, self.input_dropout, self.training)
            x = x if self.components is None else linear(x, self.components)
            weight = self.of_features.weight
            state = (
                dense(x, weight, onto=state) if isinstance(x, Tensor) else state + linear(x, weight)
            )
        return relu_dropout(state, self.dropout, self.training)

    def _head(
        self,
        prior: Tensor | None,
        state: Tensor,
        labels: Tensor | None,
        nodes: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        state, hidden, _ = normed_maps(state, self.norm, None, self.head_in, len(state))
        hidden = relu_dropout(hidden, self.dropout, self.training, nodes)
        state = dense(hidden, self.head_out.weight, self.head_out.bias, state)
        votes = self.votes(state, labels, prior) if self.votes and labels is not None else None
        return dense(state, self.classifier.weight, self.classifier.bias, votes), state
