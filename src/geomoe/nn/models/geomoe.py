"""The geometric mixture of experts."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.conv import LAYERS, make_layer
from geomoe.nn.conv.base import TangentConv
from geomoe.nn.features import Features, drop_features, leading
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.kernels.fusion import fuse
from geomoe.nn.lockstep import Lockstep
from geomoe.nn.manifolds import Manifold
from geomoe.nn.models.base import RoutedNetwork
from geomoe.nn.models.experts import Branch, Expert, OwnExpert, SharedInput, shared_products
from geomoe.nn.models.gate import CurvatureLean, Gate
from geomoe.nn.network import Output, Routing
from geomoe.nn.regions import GEOMETRIES


class GeoMoE(RoutedNetwork):
    r"""Euclidean, hyperbolic and spherical graph networks, mixed node by node.

    .. math:: h_i = \omega_i^E h_i^E + \omega_i^H \log_0(h_i^H) + \omega_i^S \log_0(h_i^S)

    Calling it gives logits. :meth:`run` also gives the routing, which :class:`GeometricLoss` needs.
    The defaults are the paper's.

    Args:
        in_channels: Features per node.
        hidden_channels: The width of the experts, the gate and the embedding.
        out_channels: Logits per node.
        num_layers: Graph layers in each expert.
        experts: Any of ``"euclidean"``, ``"hyperbolic"`` and ``"spherical"``; or a mapping from
            those to a layer's name or to a module of your own.
        dropout: Between layers, and before the classifier.
        input_dropout: On the features. By default the same as ``dropout``.
        gate_temperature: :math:`\tau_g`.
        hyperbolic_curvature, spherical_curvature: Of the two curved spaces.
        learn_curvature: Whether each layer learns its curvature's magnitude.
        gate_sees_curvature: Gives the gate each node's curvature, which calls must then pass.
        curvature_threshold: :math:`\theta`, for such a gate.
        residual: Adds a linear map of each layer's input to its output.
        layer_norm: Normalises between layers.
        shared_hops: Puts one layer before all experts and the gate, which averages the features
            over walks of up to this many hops. With few labels, separate input layers overfit.
        expert_share: With such a layer, each expert gives this share of its own result, and the
            rest is that layer's.
        node_dropout: With such a layer, the share of nodes whose features it drops in training.
        identity_mapping: If not 0, each square matrix of an expert is the identity plus this
            multiple of a learned one, as in GCNII, and has no bias. Under consistency training,
            freer experts learn to tell a node's class from its region alone.

    Shapes:
        ``x`` is ``(nodes, in_channels)``, dense or sparse; ``edge_index`` is ``(2, edges)``;
        ``curvature`` is ``(nodes,)``. The logits are ``(nodes, out_channels)``.

    Example:
        >>> import torch
        >>> model = GeoMoE(in_channels=8, hidden_channels=16, out_channels=2)
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> model(x, edge_index).shape
        torch.Size([3, 2])
        >>> routing = model.run(x, edge_index).routing
        >>> routing.geometries
        ('euclidean', 'hyperbolic', 'spherical')
        >>> routing.weights.detach().sum(dim=1).round(decimals=2)  # Each node's add up to 1.
        tensor([1., 1., 1.])
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        *,
        num_layers: int = 2,
        experts: Sequence[str] | Mapping[str, str | nn.Module] = GEOMETRIES,
        dropout: float = 0.5,
        input_dropout: float | None = None,
        gate_temperature: float = 1.0,
        hyperbolic_curvature: float = -1.0,
        spherical_curvature: float = 1.0,
        learn_curvature: bool = False,
        gate_sees_curvature: bool = False,
        curvature_threshold: float = 1e-4,
        residual: bool = False,
        layer_norm: bool = False,
        shared_hops: int | None = None,
        expert_share: float = 1.0,
        node_dropout: float = 0.0,
        identity_mapping: float = 0.0,
    ) -> None:
        num_hops = (shared_hops or 0) + num_layers
        super().__init__(num_hops, experts, gate_temperature, curvature_threshold)
        if num_layers < 1 or not hyperbolic_curvature < 0 < spherical_curvature:
            raise ValueError("num_layers must be positive, and each curvature of its own sign.")
        self.dropout = dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout
        self.shared, self.expert_share = None, expert_share
        if shared_hops is not None:
            self.shared = SharedInput(in_channels, hidden_channels, shared_hops, node_dropout)
            in_channels = hidden_channels

        def make_expert(geometry: str) -> Branch:
            choice = experts[geometry] if isinstance(experts, Mapping) else LAYERS[geometry][0]
            if isinstance(choice, nn.Module):
                return OwnExpert(choice, hidden_channels)
            if choice not in LAYERS[geometry]:
                raise ValueError(
                    f"A {geometry} expert is one of {LAYERS[geometry]}, not {choice!r}."
                )
            curvature = spherical_curvature if geometry == "spherical" else hyperbolic_curvature
            widths = pairwise([in_channels] + [hidden_channels] * num_layers)
            layers = [make_layer(choice, *size, curvature, learn_curvature) for size in widths]
            for layer in layers if identity_mapping else []:
                if isinstance(layer, TangentConv) and layer.in_channels == layer.out_channels:
                    layer.stay_near_identity(identity_mapping)
            return Expert(layers, dropout, residual, layer_norm)

        count = len(self.geometries)
        self.experts = nn.ModuleDict({name: make_expert(name) for name in self.geometries})
        self.gate = Gate(in_channels, hidden_channels, count) if count > 1 else None
        self.gate_lean = CurvatureLean(count) if count > 1 and gate_sees_curvature else None
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.is_local = not any(isinstance(own, OwnExpert) for own in self.experts.values())

    def reset_parameters(self) -> None:
        for module in self.modules():
            if module is not self and hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]

    def spaces(self) -> list[Manifold]:
        return [expert.space for expert in self.experts.values() if isinstance(expert, Branch)]

    def encode(self, batch: Batch) -> Output:
        x, graph, curvature = batch.x, batch.graph, batch.curvature
        x = drop_features(x, self.input_dropout, self.training)
        if self.shared:
            x = self.shared(x, graph, self.num_hops - self.shared.length)
        if graph.spares_memory and not self.measures_pairs:
            fused, experts, log_weights = self._in_turn(x, graph, curvature)
        else:
            lockstep = Lockstep.of([*self.experts.values()], self.gate, graph)
            experts, gate_logits = (lockstep.run if lockstep else self._side_by_side)(x, graph)
            log_weights = self.log_weights(gate_logits, curvature)
            experts = self._with_shared(x, experts)
            fused = fuse(experts, log_weights.exp())
        logits = self.classifier(dropout(fused, self.dropout, self.training))
        return Output(logits, fused, Routing(self.geometries, experts, log_weights))

    def _side_by_side(self, x: Features, graph: MessageGraph) -> tuple[Tensor, Tensor]:
        """The experts' results and the gate's logits, for any layers, device and dtype."""
        branches = [b for b in (*self.experts.values(), self.gate) if isinstance(b, Branch)]
        products = shared_products(x, graph, branches)
        results = [branch(x, graph, products.pop(0)) for branch in branches]
        gate_logits = results.pop() if self.gate else results[0].new_zeros(1, graph.within(0))
        return torch.stack(results), gate_logits

    def _in_turn(
        self, x: Features, graph: MessageGraph, curvature: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Adds each expert's result to the sum before the next begins, and keeps none of them."""
        bias, experts = self.classifier.bias, self.experts.values()
        gate_logits = self.gate.alone(x, graph) if self.gate else bias.new_zeros(1, len(x))
        log_weights = self.log_weights(gate_logits, curvature)
        serving = [e for e in experts if isinstance(e, Branch)][: 1 if self._is_unrouted else None]
        fused = serving[0].alone(x, graph) * log_weights[0, :, None].exp()
        for place, expert in enumerate(serving[1:], 1):
            fused.addcmul_(expert.alone(x, graph), log_weights[place, :, None].exp())
        return self._with_shared(x, fused), bias.new_empty(len(experts), len(x), 0), log_weights

    def _with_shared(self, x: Features, results: Tensor) -> Tensor:
        if not self.shared:
            return results
        return torch.lerp(leading(x, results.size(-2)).to_dense(), results, self.expert_share)
