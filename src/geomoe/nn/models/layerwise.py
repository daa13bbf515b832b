"""GeoMoE as one residual network, whose experts are mixed in every layer."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.batch import Batch, SeedNodes
from geomoe.nn.conv import check_layer_name, make_layer
from geomoe.nn.conv.base import ManifoldConv, TangentConv
from geomoe.nn.features import Features, drop_features, first_rows, linear, svd_components
from geomoe.nn.kernels.dispatch import can_use_kernels
from geomoe.nn.kernels.dropout import relu_dropout
from geomoe.nn.kernels.mixture import fused_mixture, supports_fused_mixture
from geomoe.nn.label_inputs import LABEL_RANGES, LabelVotes, label_codes, with_known_labels
from geomoe.nn.manifolds import Manifold
from geomoe.nn.models.base import MixtureOfExperts, expert_curvatures, fuse
from geomoe.nn.models.gate import CurvaturePrior, Gate
from geomoe.nn.network import Output, Routing
from geomoe.nn.regions import GEOMETRIES
from geomoe.nn.relations import RelationConv

_DEFAULT_LAYERS = {"euclidean": "gcn", "hyperbolic": "hgcn", "spherical": "spherical-gcn"}
_GATE_CHANNELS = 8
_CLASSIFIER_INIT_SCALE = 0.1


class ResidualBlock(nn.Module):
    r"""A residual layer that maps a node's own state separately from its neighbours' messages.

    $$h_i' = h_i + f(U z_i + \sum_m \omega_i^m \mathrm{Expert}^m(z)_i), \quad z = LN(h)$$

    Here $f$ is ReLU and dropout, and with `feed_forward` one more linear map. Experts that begin
    with a linear map share it, so they differ only in the space where they average.
    """

    def __init__(self, layers: list[ManifoldConv], dropout: float, feed_forward: bool) -> None:
        super().__init__()
        width, self.dropout = layers[0].out_channels, dropout
        # `root` is the equation's U, which maps a node's own state, as in PyG's `SAGEConv`.
        self.norm, self.root = nn.LayerNorm(width), nn.Linear(width, width)
        self.feed_forward = nn.Linear(width, width) if feed_forward else nn.Identity()
        self.layers = nn.ModuleList(layers)
        self._tied_layers = [layer for layer in layers if isinstance(layer, TangentConv)]
        for layer in self._tied_layers:
            layer.weight = self._tied_layers[0].weight

    def is_fused(self, state: Tensor) -> bool:
        """Return whether one CPU kernel can compute all the experts for this state."""
        return can_use_kernels(state) and self.dropout < 1 and supports_fused_mixture(self.layers)

    def forward(
        self,
        state: Tensor,
        graph: MessageGraph,
        remaining_hops: int,
        gate_weights: Tensor,
        keep_experts: bool,
    ) -> tuple[Tensor, Tensor]:
        """Return the new state, and the experts' outputs with shape `(experts, nodes, channels)`.

        `gate_weights` has shape `(experts, nodes)`. Without `keep_experts`, the experts' outputs
        may come with 0 channels, to save memory.
        """
        if not (self.is_fused(state) and graph.has_constant_weights):
            return self._forward_unfused(state, graph, remaining_hops, gate_weights)

        # `propagate` slices along the first axis, so here the nodes come first in every tensor.
        def step(
            messages: Tensor,
            adjacency: Adjacency,
            state: Tensor,
            weights: Tensor,
            normed: Tensor | None = None,
        ) -> tuple[Tensor, Tensor]:
            root = self.root(self.norm(state) if normed is None else normed)
            rate = self.dropout * self.training
            update, experts = fused_mixture(self.layers, adjacency, messages, root, weights.T, rate)
            experts = experts if keep_experts else experts[..., :0]
            return self._add_update(state, update), experts.transpose(0, 1)

        row_inputs = [state, gate_weights.T]
        if graph.is_chunked:  # Normalising twice costs less than storing the result for all nodes.
            messages = graph.map_rows(lambda rows: self._messages(self.norm(rows)), state)
        else:
            row_inputs.append(self.norm(state))
            messages = self._messages(row_inputs[-1])
        state, experts = graph.propagate(step, messages, remaining_hops, *row_inputs)
        return state, experts.transpose(0, 1)

    def forward_seeds(self, seeds: SeedNodes, state: Tensor, gate_weights: Tensor) -> Tensor:
        """Return the new state of the seed nodes alone. The block must be fused."""
        (nodes, adjacency), normed = seeds, self.norm(state)
        messages, root = self._messages(normed), self.root(normed.index_select(0, nodes))
        weights, rate = gate_weights.index_select(1, nodes), self.dropout * self.training
        update, _ = fused_mixture(self.layers, adjacency, messages, root, weights, rate, nodes)
        return self._add_update(state.index_select(0, nodes), update)

    def _forward_unfused(
        self, state: Tensor, graph: MessageGraph, remaining_hops: int, gate_weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Compute `forward` one expert at a time, for any layers, device and dtype."""
        normed, num_rows = self.norm(state), graph.num_nodes_within(remaining_hops)
        messages = self._messages(normed)
        outputs = [
            graph.propagate(layer.propagate, messages, remaining_hops)
            if isinstance(layer, TangentConv)
            else graph.propagate(layer.in_tangent_space, normed, remaining_hops)
            for layer in self.layers
            if isinstance(layer, ManifoldConv)
        ]
        experts = torch.stack(outputs)
        update = fuse(experts, gate_weights[:, :num_rows]) + self.root(first_rows(normed, num_rows))
        update = relu_dropout(update, self.dropout, self.training)
        return self._add_update(first_rows(state, num_rows), update), experts

    def _messages(self, normed: Tensor) -> Tensor:
        """Apply the linear map that the experts share, if they have one."""
        return linear(normed, self._tied_layers[0].weight) if self._tied_layers else normed

    def _add_update(self, state: Tensor, update: Tensor) -> Tensor:
        mapped_update: Tensor = self.feed_forward(update)
        return state + mapped_update


class LinearOrBias(nn.Linear):
    """A linear layer that may have no inputs, and is then a bias that starts at zero.

    `nn.Linear` would warn of its empty weight, and silencing that warning is not thread-safe.
    """

    def reset_parameters(self) -> None:
        if self.in_features:
            super().reset_parameters()
        else:
            nn.init.uniform_(self.bias, 0, 0)  # This advances the generator as `nn.Linear` does.


class LayerwiseGeoMoE(MixtureOfExperts):
    r"""A residual network that mixes flat, hyperbolic and spherical averaging in every layer.

    An input layer gives each node a state $h_i$, from which a gate gives its weights $\omega_i$
    once for all layers. Each layer then computes

    $$h_i' = h_i + \mathrm{ReLU}(U z_i + \sum_m \omega_i^m \mathrm{Expert}^m(z)_i),
    \quad z = \mathrm{LayerNorm}(h)$$

    and a small MLP gives the logits. A layer's experts share one linear map, and differ only in the
    space where they average the neighbours. The task's loss does not reach the input layer through
    the gate.

    This is the network in most of the default presets. It is called as `GeoMoE` is, and
    `GeometricLoss` takes the result of its `run`.

    Args:
        in_channels: The number of features of each node. It may be 0.
        hidden_channels: The width of the states and of the embedding.
        out_channels: The number of logits of each node.
        num_layers: The number of residual graph layers.
        experts: Any of `"euclidean"`, `"hyperbolic"` and `"spherical"`, whose layers are then
            `gcn`, `hgcn` and `spherical-gcn`, or a mapping from those to the name of a layer.
        dropout: The dropout rate after each ReLU.
        input_dropout: The dropout rate on the features. `None` follows `dropout`.
        gate_temperature: The temperature of the gate's softmax.
        hyperbolic_curvature: The curvature of the hyperbolic space, which is negative. A normalised
            state has a length near the root of `hidden_channels`, so the default is small.
        spherical_curvature: The curvature of the sphere, which is positive, and small likewise.
        learn_curvature: Whether each layer learns the magnitude of its curvature.
        gate_sees_curvature: Whether the gate reads each node's curvature, which every call must
            then pass.
        curvature_threshold: Such a gate counts curvature within this distance of zero as flat.
        feed_forward: Whether each layer ends with one more linear map.
        feature_components: If between 0 and `in_channels`, the features are first projected onto
            this many leading singular vectors. These are fitted to the `x` of the first call.
        label_inputs: Whether the model also reads the known labels around each node. Pass them to
            `run_with_labels`.
        label_components: If between 0 and `out_channels`, known labels are coded in this many
            numbers and not one-hot. That saves memory when there are very many classes.
        dense_channels: The width of `Batch.dense_x`, the further features that the estimators
            pass. Leave it at 0 in a loop of your own.

    Raises:
        ValueError: If an expert is unknown, `num_layers` is below 1, or a curvature has the wrong
            sign.

    Example:
        >>> import torch
        >>> model = LayerwiseGeoMoE(in_channels=8, hidden_channels=16, out_channels=3)
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> model(x, edge_index, edge_weight=torch.tensor([2.0, 2.0, 0.5, 0.5])).shape
        torch.Size([3, 3])
        >>> model.run(x, edge_index).routing.weights.shape  # A weight for each node and expert.
        torch.Size([3, 3])
    """

    components: Tensor | None
    is_exact_on_subgraph = True

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        *,
        num_layers: int = 2,
        experts: Sequence[str] | Mapping[str, str] = GEOMETRIES,
        dropout: float = 0.5,
        input_dropout: float | None = None,
        gate_temperature: float = 1.0,
        hyperbolic_curvature: float = -0.025,
        spherical_curvature: float = 0.025,
        learn_curvature: bool = False,
        gate_sees_curvature: bool = False,
        curvature_threshold: float = 1e-4,
        feed_forward: bool = False,
        feature_components: int = 0,
        label_inputs: bool = False,
        label_components: int = 0,
        dense_channels: int = 0,
    ) -> None:
        super().__init__(num_layers, experts, gate_temperature, curvature_threshold)
        if num_layers < 1:
            raise ValueError("num_layers must be positive.")
        curvatures = expert_curvatures(hyperbolic_curvature, spherical_curvature)
        width, count = hidden_channels, len(self.geometries)
        self.dropout, self.dense_channels = dropout, dense_channels
        self.input_dropout = dropout if input_dropout is None else input_dropout

        if in_channels < 0:
            raise ValueError(
                f"in_channels must be given, since it is not inferred; got {in_channels}."
            )
        is_reduced = 0 < feature_components < in_channels
        components = torch.zeros(feature_components, in_channels) if is_reduced else None
        # The leading singular vectors of the features. They are zero until `init_from_data`.
        self.register_buffer("components", components)
        feature_channels = feature_components if is_reduced else in_channels
        self.feature_map = nn.Linear(feature_channels, width, bias=False) if in_channels else None
        codes = label_codes(out_channels, label_components)
        label_width = out_channels if codes is None else label_components
        label_channels = LABEL_RANGES * (label_width + 1) if label_inputs else 0
        # This maps `Batch.dense_x` and the nearby labels, and holds the input layer's bias.
        self.dense_map = LinearOrBias(dense_channels + label_channels, width)

        def make_expert(geometry: str) -> ManifoldConv:
            name = (experts if isinstance(experts, Mapping) else _DEFAULT_LAYERS)[geometry]
            check_layer_name(geometry, name)
            return make_layer(name, width, width, curvatures[geometry], learn_curvature)

        self.blocks = nn.ModuleList(
            ResidualBlock([*map(make_expert, self.geometries)], dropout, feed_forward)
            for _ in range(num_layers)
        )
        self.gate = Gate(width, _GATE_CHANNELS, count) if count > 1 else None
        self.gate_lean = CurvaturePrior(count) if count > 1 and gate_sees_curvature else None

        self.norm = nn.LayerNorm(width)
        # The two layers of the residual MLP that turns the last state into the embedding.
        self.head_in, self.head_out = nn.Linear(width, width), nn.Linear(width, width)
        self.classifier = nn.Linear(width, out_channels)
        self.classifier.weight.data *= _CLASSIFIER_INIT_SCALE
        self.label_votes = LabelVotes(width, codes) if label_inputs else None
        self.relation_convs = nn.ModuleList()

    def add_relations(self, num_relations: int, num_label_paths: int) -> None:
        """Give each layer a `RelationConv` beside its experts, and read the labels along paths."""
        width = self.dense_map.out_features
        self.relation_convs.extend(
            RelationConv(width, num_relations, self.dropout) for _ in self.blocks
        )
        if votes := self.label_votes:
            label_channels = self.dense_map.in_features - self.dense_channels
            added = label_channels // LABEL_RANGES * num_label_paths
            self.dense_map = LinearOrBias(self.dense_map.in_features + added, width)
            codes = None if votes.codes is None else votes.codes.numpy()
            self.label_votes = LabelVotes(width, codes, LABEL_RANGES + num_label_paths)

    def reset_parameters(self) -> None:
        """Initialise all weights afresh, and forget any fitted `feature_components`."""
        super().reset_parameters()
        self.classifier.weight.data *= _CLASSIFIER_INIT_SCALE
        if self.components is not None:
            self.components.zero_()

    @torch.no_grad()
    def init_from_data(self, x: Features) -> None:
        """Fit `feature_components` by a randomised SVD, scaled to a mean variance of 1."""
        if self.components is None:
            return
        components = svd_components(x, len(self.components))
        self.components[: len(components)] = components

    def run_with_labels(
        self,
        x: Features,
        edge_index: Tensor | Adjacency,
        known_labels: Tensor,
        curvature: Tensor | None = None,
        *,
        edge_weight: Tensor | None = None,
    ) -> Output:
        """Do as `run` does, and show each node the known labels around it.

        The model must have `label_inputs=True`. A node's label can travel back to it, so in each
        training step hide the labels of the nodes that the loss is computed on.

        Args:
            x: The node features, as in `forward`.
            edge_index: The edges, as in `forward`.
            known_labels: Each node's class, of shape `(nodes,)`, with -1 where it is not known.
            curvature: Each node's curvature, as in `forward`.
            edge_weight: Each edge's weight, as in `forward`. The labels spread along the weighted
                edges, but no gradient flows to the weights from that spreading.

        Returns:
            A named tuple of `logits`, `embedding` and `routing`, as from `run`.

        Raises:
            ValueError: If the model has no `label_inputs`, or `known_labels` is not as described.

        Example:
            >>> import torch
            >>> from torch.nn.functional import cross_entropy
            >>> from geomoe.datasets import load_dataset
            >>> data = load_dataset("demo")
            >>> model = LayerwiseGeoMoE(data.num_features, 16, 4, label_inputs=True)
            >>> hidden = data.train_mask & (torch.rand(data.num_nodes) < 0.3)  # New in each step.
            >>> known_labels = data.y.masked_fill(~data.train_mask | hidden, -1)
            >>> logits = model.run_with_labels(data.x, data.edge_index, known_labels).logits
            >>> cross_entropy(logits[hidden], data.y[hidden]).backward()
        """
        if self.label_votes is None:
            raise ValueError("To pass known labels, build the model with label_inputs=True.")
        batch = self._make_batch(x, edge_index, curvature, edge_weight)
        num_classes, dtype = self.classifier.out_features, self.classifier.weight.dtype
        return self.run_batch(
            with_known_labels(batch, known_labels, num_classes, self.label_votes.codes, dtype)
        )

    def _make_batch(
        self,
        x: Features,
        edge_index: Tensor | Adjacency,
        curvature: Tensor | None,
        edge_weight: Tensor | None,
    ) -> Batch:
        batch = super()._make_batch(x, edge_index, curvature, edge_weight)
        if self.components is not None and not self.components.any():
            self.init_from_data(batch.x)
        return batch

    @property
    def _blocks(self) -> list[ResidualBlock]:
        return [block for block in self.blocks if isinstance(block, ResidualBlock)]

    def manifolds(self) -> list[Manifold]:
        layers = self._blocks[-1].layers
        return [layer.manifold for layer in layers if isinstance(layer, ManifoldConv)]

    def encode(self, batch: Batch) -> Output:
        graph, labels, dense_x = batch.graph, batch.nearby_labels, batch.dense_x
        if dense_x is None:
            if self.dense_channels:
                raise ValueError(
                    f"This model also takes {self.dense_channels} dense_channels. Predict "
                    "through its estimator, or pass them to run_batch as Batch.dense_x."
                )
            dense_x = self.classifier.bias.new_empty(len(batch.x), 0)
        state = graph.map_rows(self._input_layer, batch.x, dense_x, labels)
        log_weights = self.log_weights(self._gate_logits(state, graph), batch.curvature)
        weights, keep_experts = log_weights.exp(), self.needs_expert_outputs or not graph.is_chunked
        for depth, block in enumerate(self._blocks, 1):
            remaining_hops = self.num_hops - depth
            if batch.seeds and not remaining_hops and block.is_fused(state):
                return self._finish_at_seeds(batch, batch.seeds, state, log_weights)
            previous = state
            state, experts = block(state, graph, remaining_hops, weights, keep_experts)
            if self.relation_convs and batch.relations:
                conv = partial(self.relation_convs[depth - 1], batch.relations)
                update = graph.propagate(conv, previous, remaining_hops)
                state = graph.map_rows(torch.add, state, update)
        logits, embedding = graph.map_rows(partial(self._head, batch.label_prior), state, labels)
        routing = Routing(self.geometries, experts, log_weights[:, : len(embedding)])
        return Output(logits, embedding, routing)

    def _input_layer(self, x: Features, dense_x: Tensor, labels: Tensor | None) -> Tensor:
        """Return the first state. One matrix holds the weights of `dense_x` and of the labels."""
        weight, width = self.dense_map.weight, dense_x.size(1)
        state = functional.linear(dense_x, weight[:, :width], self.dense_map.bias)
        if labels is not None:
            state = state.addmm(labels.flatten(1), weight[:, width:].T)
        if self.feature_map:
            x = drop_features(x, self.input_dropout, self.training)
            x = x if self.components is None else linear(x, self.components)
            state = state + linear(x, self.feature_map.weight)
        return relu_dropout(state, self.dropout, self.training)

    def _gate_logits(self, state: Tensor, graph: MessageGraph) -> Tensor:
        """Return logits of shape `(experts, nodes)`, for the nodes that the first block serves."""
        if self.gate is None:
            return state.new_zeros(1, graph.num_nodes_within(self.num_hops - 1))
        # The gate learns to follow curvature, and that loss would only disturb the input layer.
        projected = graph.map_rows(partial(linear, weight=self.gate.conv.weight), state.detach())
        logits: Tensor = self.gate(state, graph, [projected], self.num_hops - 1)
        return logits

    def _head(
        self,
        prior: Tensor | None,
        state: Tensor,
        labels: Tensor | None,
        nodes: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the logits and the embedding.

        If the rows are those of `nodes`, dropout drops the values that it would in the whole graph.
        """
        normed = self.norm(state)
        hidden = relu_dropout(self.head_in(normed), self.dropout, self.training, nodes)
        embedding = normed + self.head_out(hidden)
        logits = self.classifier(embedding)
        if self.label_votes and labels is not None:
            logits = logits + self.label_votes(embedding, labels, prior)
        return logits, embedding

    def _finish_at_seeds(
        self, batch: Batch, seeds: SeedNodes, state: Tensor, log_weights: Tensor
    ) -> Output:
        """Run the last block and the head for the seed nodes alone.

        The other nodes' logits are 0, and the embedding and the experts' outputs have 0 channels.
        """
        nodes, empty = seeds.nodes, state.detach()[:, :0]
        seed_state = self._blocks[-1].forward_seeds(seeds, state, log_weights.exp())
        labels = None if batch.nearby_labels is None else batch.nearby_labels[nodes]
        seed_logits, _ = self._head(batch.label_prior, seed_state, labels, nodes)
        logits = state.new_zeros(len(state), seed_logits.size(1)).index_copy(0, nodes, seed_logits)
        experts = empty.expand(len(log_weights), -1, -1)
        return Output(logits, empty, Routing(self.geometries, experts, log_weights))
