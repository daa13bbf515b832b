"""GeoMoE as in its paper: one whole graph network for each geometry, mixed once at the end."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.conv import LAYERS, WEIGHT_DROPOUT_LAYERS, check_layer_name, layer_sizes, make_layer
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import Features, drop_features, first_rows
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.losses import alignment_loss
from geomoe.nn.manifolds import Manifold
from geomoe.nn.models.base import MixtureOfExperts, expert_curvatures, fuse
from geomoe.nn.models.experts import Branch, CustomExpert, LayerStack, SharedInput, project_inputs
from geomoe.nn.models.gate import CurvaturePrior, DeepGate, Gate
from geomoe.nn.models.head import GraphHead
from geomoe.nn.network import Output, Routing, Stage
from geomoe.nn.regions import GEOMETRIES, log_targets


class GeoMoE(MixtureOfExperts):
    r"""Euclidean, hyperbolic and spherical graph networks, mixed node by node.

    $$h_i = \omega_i^E h_i^E + \omega_i^H \log_0(h_i^H) + \omega_i^S \log_0(h_i^S)$$

    A gate gives the weights $\omega_i$, and a classifier reads $h_i$. Calling the model gives
    logits. `run` also gives the routing, which `GeometricLoss` needs. The defaults are the simplest
    reading of the paper's equations. The recipe `paper` also sets `graph_head`,
    `same_initial_weights`, `regularise_gate`, `deep_gate` and `gate_warmup`.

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
        graph_head: Whether the classifier is one more graph layer, instead of a linear map. The
            layer is like those of the Euclidean expert, or else of the hyperbolic or the spherical
            one, and is a GCN layer if that expert is a module of yours. Each expert then uses
            dropout as its baseline does, so that a single `gcn` expert is exactly `GCN` with one
            more layer. A single `hgat` expert is `HGAT` with one head, ReLU and input dropout.
        same_initial_weights: Whether all experts start from the same random matrices.
        regularise_gate: Whether input dropout applies to the gate. If not, `no_decay_parameters`
            also exempts the gate from weight decay.
        deep_gate: Whether the gate standardises the features, adds a bias before aggregating, and
            has three hidden GELU layers instead of one ReLU layer. Call `init_from_data(x)` before
            training, to fit the standardisation.
        gate_warmup: The number of steps in which only the gate trains, as `stages` describes.
        curvature_smoothing: The smoothing $\eta$ of the gate's targets in those steps.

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
        graph_head: bool = False,
        same_initial_weights: bool = False,
        regularise_gate: bool = True,
        deep_gate: bool = False,
        gate_warmup: int = 0,
        curvature_smoothing: float = 5e-5,
    ) -> None:
        num_hops = (shared_hops or 0) + num_layers + graph_head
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

        def choice(geometry: str) -> str | nn.Module:
            return experts[geometry] if isinstance(experts, Mapping) else LAYERS[geometry][0]

        def new_layer(geometry: str, name: str, inputs: int, outputs: int) -> ManifoldConv:
            rate = dropout if graph_head else 0.0
            return make_layer(name, inputs, outputs, curvatures[geometry], learn_curvature, rate)

        def hidden_dropout(name: str) -> float:
            return 0.0 if graph_head and name in WEIGHT_DROPOUT_LAYERS else dropout

        def make_expert(geometry: str) -> Branch:
            if isinstance(name := choice(geometry), nn.Module):
                return CustomExpert(name, hidden_channels)
            check_layer_name(geometry, name)
            sizes = layer_sizes(in_channels, hidden_channels, num_layers)
            layers = [new_layer(geometry, name, *size) for size in sizes]
            for layer in layers:
                is_square = layer.in_channels == layer.out_channels
                if identity_mapping and is_square and isinstance(layer, TangentConv):
                    layer.use_identity_mapping(identity_mapping)
            return LayerStack(layers, hidden_dropout(name), residual, layer_norm)

        def make_head(geometry: str) -> GraphHead:
            name = layer if isinstance(layer := choice(geometry), str) else "gcn"
            is_flat, new = name in LAYERS["euclidean"], partial(new_layer, geometry, name)
            return GraphHead(new, hidden_channels, out_channels, is_flat, hidden_dropout(name))

        count, gate_class = len(self.geometries), DeepGate if deep_gate else Gate
        self.experts = nn.ModuleDict({name: make_expert(name) for name in self.geometries})
        self.gate = gate_class(in_channels, hidden_channels, count) if count > 1 else None
        self.gate_lean = CurvaturePrior(count) if count > 1 and gate_sees_curvature else None
        self.classifier = (
            make_head(self.geometries[0])
            if graph_head
            else nn.Linear(hidden_channels, out_channels)
        )
        self.head_hops, self.same_initial_weights = int(graph_head), same_initial_weights
        self.regularise_gate, self.gate_warmup = regularise_gate, gate_warmup
        self.curvature_smoothing = curvature_smoothing
        self._copy_initial_weights()
        # A user's module may count degrees, which are wrong at the rim of a subgraph.
        self.is_exact_on_subgraph = not any(
            isinstance(expert, CustomExpert) for expert in self._experts
        )

    def reset_parameters(self) -> None:
        """Initialise all weights afresh, as in a new model."""
        super().reset_parameters()
        self._copy_initial_weights()

    @torch.no_grad()
    def _copy_initial_weights(self) -> None:
        """With `same_initial_weights`, copy the first expert's weight matrices to the others."""
        if not self.same_initial_weights:
            return
        stacks = [expert.layers for expert in self._experts if isinstance(expert, LayerStack)]
        for layers in zip(*stacks, strict=True):
            matrices = [layer.weight for layer in layers if isinstance(layer, TangentConv)]
            for matrix in matrices[1:]:
                matrix.copy_(matrices[0])

    def init_from_data(self, x: Features) -> None:
        """Measure the mean and scale of the node features `x`, for the gate to standardise them.

        Call it once before training. It does nothing without `deep_gate`, or with `shared_hops`.
        """
        if isinstance(self.gate, DeepGate) and not self.shared:
            self.gate.init_from_data(x)

    def no_decay_parameters(self) -> list[nn.Parameter]:
        exempt = super().no_decay_parameters()
        if self.gate and not self.regularise_gate:
            exempt += self.gate.parameters()
        return exempt

    def stages(self) -> Sequence[Stage]:
        """List the model's stages of pre-training.

        Returns:
            With `gate_warmup`, the stage `"alignment"`, whose loss is equation 8 and needs the
            curvature. It freezes nothing. Otherwise there is no stage.
        """
        if not (self.gate and self.gate_warmup):
            return []
        return [Stage("alignment", self.gate_warmup, self._alignment_loss, counts_steps=True)]

    def _alignment_loss(self, x: Features, graph: MessageGraph, curvature: Tensor | None) -> Tensor:
        if curvature is None:
            raise ValueError(
                "The gate learns from curvature: pass each node's as the third argument."
            )
        assert self.gate is not None
        if self.shared or self.regularise_gate:  # Otherwise the gate reads the plain features.
            _, x = self._inputs(x, graph)
        log_weights = self.log_weights(self.gate.run(x, graph), curvature)
        curvature = curvature[: log_weights.size(1)]
        threshold, smoothing = self.curvature_threshold, self.curvature_smoothing
        return alignment_loss(
            log_weights, log_targets(curvature, threshold, smoothing, self.geometries)
        )

    @property
    def _experts(self) -> list[Branch]:
        return [expert for expert in self.experts.values() if isinstance(expert, Branch)]

    def manifolds(self) -> list[Manifold]:
        return [expert.manifold for expert in self._experts]

    def encode(self, batch: Batch) -> Output:
        graph = batch.graph
        x, gate_input = self._inputs(batch.x, graph)
        if graph.is_chunked and not self.needs_expert_outputs:
            fused, log_weights = self._fuse_one_at_a_time(x, gate_input, graph, batch.curvature)
            experts = fused.new_empty(len(self.experts), len(x), 0)
        else:
            experts, gate_logits = self._run_branches(x, gate_input, graph)
            log_weights = self.log_weights(gate_logits, batch.curvature)
            experts = self._mix_with_shared(x, experts)
            fused = fuse(experts, log_weights.exp())
        routing = Routing(self.geometries, experts, log_weights)
        if isinstance(self.classifier, GraphHead):
            logits = self.classifier(fused, graph)
            # In a sampled neighbourhood, the head read the rows of one more hop than it returns.
            return Output(logits, fused, routing).first_rows(len(logits))
        return Output(self.classifier(dropout(fused, self.dropout, self.training)), fused, routing)

    def _inputs(self, x: Features, graph: MessageGraph) -> tuple[Features, Features]:
        """Return the experts' input and the gate's, after dropout and any shared layer."""
        dropped = drop_features(x, self.input_dropout, self.training)
        if self.shared:
            shared = self.shared(dropped, graph, self.num_hops - self.shared.num_hops)
            return shared, shared
        return dropped, dropped if self.regularise_gate else x

    def _run_branches(
        self, x: Features, gate_input: Features, graph: MessageGraph
    ) -> tuple[Tensor, Tensor]:
        """Return the experts' stacked outputs, and the gate's logits."""
        hops, gate = self.head_hops, self.gate
        branches = [*self._experts, gate] if gate and gate_input is x else self._experts
        # Popping drops the last reference to each projection once its branch has used it.
        projections = project_inputs(x, graph, branches, hops)
        outputs = [branch(x, graph, projections.pop(0), hops) for branch in branches]
        if gate is None:
            gate_logits = outputs[0].new_zeros(1, len(outputs[0]))
        else:
            gate_logits = outputs.pop() if gate_input is x else gate.run(gate_input, graph, hops)
        return torch.stack(outputs), gate_logits

    def _fuse_one_at_a_time(
        self, x: Features, gate_input: Features, graph: MessageGraph, curvature: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the embedding and the log weights, holding only one expert's output at a time."""
        hops = self.head_hops
        if self.gate:
            gate_logits = self.gate.run(gate_input, graph, hops)
        else:
            gate_logits = next(self.parameters()).new_zeros(1, len(x))
        log_weights = self.log_weights(gate_logits, curvature)
        first, *others = self._experts[:1] if self._uses_first_expert_only else self._experts
        fused = first.run(x, graph, hops) * log_weights[0, :, None].exp()
        for index, expert in enumerate(others, 1):
            fused.addcmul_(expert.run(x, graph, hops), log_weights[index, :, None].exp())
        return self._mix_with_shared(x, fused), log_weights

    def _mix_with_shared(self, shared_output: Features, outputs: Tensor) -> Tensor:
        """Interpolate by `expert_share` from the shared layer's output, if the model has one."""
        if not self.shared:
            return outputs
        start = first_rows(shared_output, outputs.size(-2)).to_dense()
        return torch.lerp(start, outputs, self.expert_share)
