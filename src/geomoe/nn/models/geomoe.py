"""GeoMoE as in its paper: one whole graph network for each geometry, mixed once at the end."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.conv import LAYERS, check_layer_name, layer_sizes, make_layer
from geomoe.nn.conv.base import TangentConv
from geomoe.nn.features import Features, drop_features, first_rows
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Manifold
from geomoe.nn.models.base import MixtureOfExperts, expert_curvatures, fuse
from geomoe.nn.models.experts import Branch, CustomExpert, LayerStack, SharedInput, project_inputs
from geomoe.nn.models.gate import CurvaturePrior, Gate
from geomoe.nn.network import Output, Routing
from geomoe.nn.regions import GEOMETRIES


class GeoMoE(MixtureOfExperts):
    r"""Euclidean, hyperbolic and spherical graph networks, mixed node by node.

    $$h_i = \omega_i^E h_i^E + \omega_i^H \log_0(h_i^H) + \omega_i^S \log_0(h_i^S)$$

    A gate gives the weights $\omega_i$, and a linear classifier reads $h_i$. Calling the model
    gives logits. `run` also gives the routing, which `GeometricLoss` needs. The defaults are the
    paper's.

    Args:
        in_channels: The number of features of each node.
        hidden_channels: The width of the experts, the gate and the embedding.
        out_channels: The number of logits of each node.
        num_layers: The number of graph layers in each expert.
        experts: Any of `"euclidean"`, `"hyperbolic"` and `"spherical"`, or a mapping from those to
            the name of a layer or to a module of your own.
        dropout: The dropout rate between layers, and before the classifier.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        gate_temperature: The temperature $\tau_g$ of the gate's softmax.
        hyperbolic_curvature: The curvature of the hyperbolic expert's space, which is negative.
        spherical_curvature: The curvature of the spherical expert's space, which is positive.
        learn_curvature: Whether each layer learns the magnitude of its curvature.
        gate_sees_curvature: Whether the gate reads each node's curvature, which every call must
            then pass.
        curvature_threshold: Such a gate counts curvature within this distance $\theta$ of zero as
            flat.
        residual: Whether to add a linear map of each layer's input to its output.
        layer_norm: Whether to normalise between layers.
        shared_hops: If given, one input layer comes before all experts and the gate, and averages
            the features over walks of up to this many hops. With few labels, separate input layers
            overfit.
        expert_share: With `shared_hops`, the fraction of each expert's output that is its own. The
            rest is the shared layer's output.
        node_dropout: With `shared_hops`, the fraction of nodes whose features are dropped in
            training.
        identity_mapping: If not 0, each square matrix of an expert is the identity plus this
            multiple of a learned one, as in GCNII, and has no bias. Under consistency training,
            freer experts learn to tell a node's class from its region alone.

    Raises:
        ValueError: If an expert is unknown, `num_layers` is below 1, or a curvature has the wrong
            sign.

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
        if num_layers < 1:
            raise ValueError("num_layers must be positive.")
        curvatures = expert_curvatures(hyperbolic_curvature, spherical_curvature)
        self.dropout = dropout
        self.input_dropout = dropout if input_dropout is None else input_dropout
        self.shared, self.expert_share = None, expert_share
        if shared_hops is not None:
            self.shared = SharedInput(in_channels, hidden_channels, shared_hops, node_dropout)
            in_channels = hidden_channels

        def make_expert(geometry: str) -> Branch:
            choice = experts[geometry] if isinstance(experts, Mapping) else LAYERS[geometry][0]
            if isinstance(choice, nn.Module):
                return CustomExpert(choice, hidden_channels)
            check_layer_name(geometry, choice)
            layers = [
                make_layer(choice, *size, curvatures[geometry], learn_curvature)
                for size in layer_sizes(in_channels, hidden_channels, num_layers)
            ]
            for layer in layers:
                is_square = layer.in_channels == layer.out_channels
                if identity_mapping and is_square and isinstance(layer, TangentConv):
                    layer.use_identity_mapping(identity_mapping)
            return LayerStack(layers, dropout, residual, layer_norm)

        count = len(self.geometries)
        self.experts = nn.ModuleDict({name: make_expert(name) for name in self.geometries})
        self.gate = Gate(in_channels, hidden_channels, count) if count > 1 else None
        self.gate_lean = CurvaturePrior(count) if count > 1 and gate_sees_curvature else None
        self.classifier = nn.Linear(hidden_channels, out_channels)
        # A user's module may count degrees, which are wrong at the rim of a subgraph.
        self.is_exact_on_subgraph = not any(
            isinstance(expert, CustomExpert) for expert in self._experts
        )

    @property
    def _experts(self) -> list[Branch]:
        return [expert for expert in self.experts.values() if isinstance(expert, Branch)]

    def manifolds(self) -> list[Manifold]:
        return [expert.manifold for expert in self._experts]

    def encode(self, batch: Batch) -> Output:
        x, graph = drop_features(batch.x, self.input_dropout, self.training), batch.graph
        if self.shared:
            x = self.shared(x, graph, self.num_hops - self.shared.num_hops)
        if graph.is_chunked and not self.needs_expert_outputs:
            fused, log_weights = self._fuse_one_at_a_time(x, graph, batch.curvature)
            experts = fused.new_empty(len(self.experts), len(x), 0)
        else:
            experts, gate_logits = self._run_branches(x, graph)
            log_weights = self.log_weights(gate_logits, batch.curvature)
            experts = self._mix_with_shared(x, experts)
            fused = fuse(experts, log_weights.exp())
        logits = self.classifier(dropout(fused, self.dropout, self.training))
        return Output(logits, fused, Routing(self.geometries, experts, log_weights))

    def _run_branches(self, x: Features, graph: MessageGraph) -> tuple[Tensor, Tensor]:
        """Return the experts' stacked outputs, and the gate's logits."""
        branches = [*self._experts, self.gate] if self.gate else self._experts
        # Popping drops the last reference to each projection once its branch has used it.
        projections = project_inputs(x, graph, branches)
        outputs = [branch(x, graph, projections.pop(0)) for branch in branches]
        gate_logits = (
            outputs.pop() if self.gate else outputs[0].new_zeros(1, graph.num_nodes_within(0))
        )
        return torch.stack(outputs), gate_logits

    def _fuse_one_at_a_time(
        self, x: Features, graph: MessageGraph, curvature: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the embedding and the log weights, holding only one expert's output at a time."""
        if self.gate:
            gate_logits = self.gate.run(x, graph)
        else:
            gate_logits = self.classifier.bias.new_zeros(1, len(x))
        log_weights = self.log_weights(gate_logits, curvature)
        first, *others = self._experts[:1] if self._uses_first_expert_only else self._experts
        fused = first.run(x, graph) * log_weights[0, :, None].exp()
        for index, expert in enumerate(others, 1):
            fused.addcmul_(expert.run(x, graph), log_weights[index, :, None].exp())
        return self._mix_with_shared(x, fused), log_weights

    def _mix_with_shared(self, shared_output: Features, outputs: Tensor) -> Tensor:
        """Interpolate by `expert_share` from the shared layer's output, if the model has one."""
        if not self.shared:
            return outputs
        start = first_rows(shared_output, outputs.size(-2)).to_dense()
        return torch.lerp(start, outputs, self.expert_share)
