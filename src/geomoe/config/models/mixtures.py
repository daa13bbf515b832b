"""The settings and specs of the two mixtures of geometric experts.

In `GeoMoE`, the paper's model, each expert is a whole stack of layers and the gate mixes their
outputs once. In `LayerwiseGeoMoE` the gate mixes the experts in every layer.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from geomoe._util.errors import InputError
from geomoe.config.groups import (
    COMMA_SEPARATED,
    NONE_AS_TEXT,
    Candidates,
    CommonSettings,
    Consistency,
    Controls,
    Decisions,
    Links,
    Rate,
    SettingsGroup,
)
from geomoe.config.models.spec import (
    CustomExperts,
    ModelSpec,
    SearchSpace,
    UnusedSettings,
    check_custom_experts,
)
from geomoe.nn import GeometricLoss, GeoMoE
from geomoe.nn.conv import LAYERS
from geomoe.nn.models.layerwise import LayerwiseGeoMoE
from geomoe.nn.network import Network
from geomoe.nn.regions import GEOMETRIES

Geometry = Literal["euclidean", "hyperbolic", "spherical"]


class Experts(SettingsGroup):
    """The settings of the experts and the gate, in both mixtures."""

    experts: Annotated[tuple[Geometry, ...], COMMA_SEPARATED] = Field(
        ("euclidean", "hyperbolic", "spherical"), min_length=1
    )
    """The geometries that get an expert, separated by commas. A gate mixes them for each node."""
    euclidean_layer: str = "gcn"
    """The kind of graph layer in the Euclidean expert."""
    hyperbolic_layer: str = "hgat"
    """The kind of graph layer in the hyperbolic expert."""
    spherical_layer: str = "spherical-gcn"
    """The kind of graph layer in the spherical expert."""
    hyperbolic_curvature: float = Field(-1.0, lt=0)
    """The curvature of the hyperbolic space. Near 0, the space is almost flat."""
    spherical_curvature: PositiveFloat = 1.0
    """The curvature of the sphere, which is one over its squared radius."""
    learn_curvature: bool = False
    """Whether the layers learn the curvature of their space."""
    gate_temperature: PositiveFloat = 1.0
    """Lower values make the gate put more of a node's weight on one expert (τ_g)."""

    @property
    def layers(self) -> dict[str, str]:
        """The kind of graph layer of each expert in use, by geometry."""
        return {geometry: getattr(self, f"{geometry}_layer") for geometry in self.experts}

    @model_validator(mode="after")
    def _check_layers(self) -> Self:
        for geometry, layer in self.layers.items():
            if layer not in LAYERS[geometry]:
                raise ValueError(f"{geometry}_layer must be one of {', '.join(LAYERS[geometry])}")
        return self


class Losses(SettingsGroup):
    """The settings of the paper's three losses: task, alignment and contrastive."""

    task_weight: NonNegativeFloat = 1.0
    """The weight of the loss on the labels or links (alpha)."""
    alignment_weight: NonNegativeFloat = 0.1
    """The weight of the loss that makes the gate follow each node's curvature (beta)."""
    contrastive_weight: NonNegativeFloat = 0.1
    """The weight of the contrastive loss, which draws a node's embedding towards the output of
    the expert that matches its curvature (gamma)."""
    contrastive_temperature: PositiveFloat = 0.5
    """Lower values make the contrastive loss focus on the most similar negatives (τ_c)."""
    negatives: int = Field(4, ge=2, le=1000)
    """The number of negatives for each node in the contrastive loss (K). They are its other
    experts' outputs, and then similar nodes (hard negatives)."""
    negatives_from: Literal["other-geometries", "all"] = "other-geometries"
    """Which nodes may be hard negatives: those of `other-geometries`, or `all`."""
    mining_interval: PositiveInt = 10
    """The number of epochs between searches for hard negatives."""
    mining_pool: Annotated[PositiveInt | None, NONE_AS_TEXT] = 512
    """The maximum number of nodes that are searched for hard negatives. `none` searches all
    nodes, in quadratic time."""


class OpenChoices(SettingsGroup):
    """Choices that the paper leaves open, and that the recipe `paper` makes for `GeoMoE`."""

    graph_head: bool = False
    """Whether the classifier is a graph convolution instead of a linear layer.
    `num_layers` does not count it. It is like the Euclidean expert's layers, or else the
    hyperbolic one's, or else the spherical one's."""
    same_initial_weights: bool = False
    """Whether all experts start from the same random weight matrices.
    A channel then starts with the same meaning in every expert."""
    regularise_gate: bool = True
    """Whether weight decay and input dropout apply to the gate, which weighs the experts.
    With them, it tends to send every node to one expert."""
    deep_gate: bool = False
    """Whether the gate, which weighs the experts, is a larger network that can learn curvature.
    It then has standardised features, a bias before its aggregation and three hidden layers."""
    gate_warmup: int = Field(0, ge=0)
    """Beyond the paper: the number of optimiser steps that pre-train the gate to follow curvature.
    Only the gate trains in them, on the alignment loss."""


class MixtureAdditions(SettingsGroup):
    """Additions to the paper's model. All but `gate_sees_curvature` are for `GeoMoE` alone."""

    gate_sees_curvature: bool = False
    """Beyond the paper: feeds each node's curvature to the gate, through weights that are exempt
    from weight decay."""
    residual: bool = False
    """Beyond the paper: adds a linear map of each expert layer's input to its output."""
    layer_norm: bool = False
    """Beyond the paper: applies layer normalisation between the layers of each expert."""
    shared_hops: Annotated[Annotated[int, Field(ge=0, le=64)] | None, NONE_AS_TEXT] = None
    """Beyond the paper: gives all experts one shared input layer, whose output is averaged over
    up to this many hops."""
    expert_share: float = Field(1.0, gt=0, le=1)
    """With `shared_hops`, the fraction of an expert's output that comes from its own layers. The
    rest comes from the shared input layer."""
    node_dropout: Rate = 0.0
    """With `shared_hops`, the fraction of nodes whose features each training step drops."""
    identity_mapping: float = Field(0.0, ge=0, le=1)
    """Beyond the paper: makes each square weight matrix of an expert the identity plus this
    multiple of a learned matrix. 0 turns it off."""


class Layerwise(SettingsGroup):
    """The switch to `LayerwiseGeoMoE`, and the settings that only it has."""

    layerwise: bool = False
    """Beyond the paper: makes `geomoe` mix its experts in every layer of one residual network.
    The model `layerwise-geomoe` always does, and takes the settings marked "with `layerwise`"."""
    feed_forward: bool = False
    """Beyond the paper: with `layerwise`, ends each layer with one more linear map."""
    label_inputs: bool = False
    """Beyond the paper: with `layerwise`, gives each node the nearby training labels as input."""
    label_components: int = Field(0, ge=0, le=65536)
    """Beyond the paper: encodes each label of `label_inputs` in this many numbers, instead of one
    for each class. It is set automatically when there are very many classes."""
    graph_positions: bool = False
    """Beyond the paper: with `layerwise`, gives each node a positional encoding of 32 numbers."""
    feature_components: int = Field(0, ge=0, le=1024)
    """Beyond the paper: with `layerwise`, first reduces wide features to this many columns by
    SVD. 0 turns it off."""
    relations: bool = False
    """Beyond the paper: with `layerwise`, gives each direction, type and column of the edges
    messages of its own, and adds the known labels along short paths of them."""


class MixtureSettings(
    Candidates,
    Links,
    Controls,
    Consistency,
    Decisions,
    Layerwise,
    MixtureAdditions,
    OpenChoices,
    Losses,
    Experts,
    CommonSettings,
):
    """Every setting but the baselines'. The order of the bases is fixed: see `Settings`."""


_MIXTURE_ARGUMENTS = (
    "hidden_channels",
    "num_layers",
    "dropout",
    "input_dropout",
    "experts",
    "hyperbolic_curvature",
    "spherical_curvature",
    "learn_curvature",
    "curvature_threshold",
    "gate_temperature",
    "gate_sees_curvature",
)
_LAYERWISE_ARGUMENTS = ("feed_forward", "label_inputs", "label_components", "feature_components")
STACKED_ONLY = {*OpenChoices.model_fields, *MixtureAdditions.model_fields} - {"gate_sees_curvature"}
"""The settings that need each expert to be a whole stack of layers."""
_CONTRASTIVE_OPTIONS = (
    "contrastive_temperature",
    "negatives",
    "negatives_from",
    "mining_interval",
    "mining_pool",
)
_LOSS_OPTIONS = {
    "alignment_weight",
    "curvature_smoothing",
    "contrastive_weight",
    *_CONTRASTIVE_OPTIONS,
}

# The values to try for the settings that the paper does not specify.
LEFT_OPEN_BY_THE_PAPER: SearchSpace = {
    "idleness": [0.0, 0.5],
    "curvature_smoothing": [5e-5, 0.01, 0.1],
    "gate_temperature": [0.5, 1.0, 2.0],
    "alignment_weight": [0.01, 0.1, 1.0],
    "contrastive_weight": [0.01, 0.1, 1.0],
    "contrastive_temperature": [0.2, 0.5, 1.0],
}
# The values to try instead with `deep_gate`, which can follow curvature if that weighs enough.
LEFT_OPEN_WITH_DEEP_GATE: SearchSpace = LEFT_OPEN_BY_THE_PAPER | {
    "curvature_smoothing": [0.001, 0.01, 0.1, 0.3, 1.0, 2.0],
    "gate_temperature": [0.5, 1.0, 2.0, 5.0, 20.0],
    "alignment_weight": [1.0, 10.0, 100.0, 1000.0, 10000.0],
    "contrastive_weight": [0.001, 0.01, 0.03, 0.1, 0.3, 1.0],
    "contrastive_temperature": [0.1, 0.2, 0.5, 1.0],
}


class MixtureSpec(ModelSpec[MixtureSettings]):
    """What the two mixtures have in common: experts, a gate, and the geometric losses."""

    @property
    def setting_names(self) -> set[str]:
        layers = {f"{geometry}_layer" for geometry in GEOMETRIES}
        return self.network_arguments | layers | _LOSS_OPTIONS | {"trees"}

    def geometric_loss(self, settings: MixtureSettings) -> GeometricLoss:
        return GeometricLoss(**settings.model_dump(include={"curvature_threshold", *_LOSS_OPTIONS}))

    def relative_memory(self, settings: MixtureSettings) -> int:
        return len(settings.experts)

    def unused_settings(self, settings: MixtureSettings) -> UnusedSettings:
        if not settings.contrastive_weight:
            yield _CONTRASTIVE_OPTIONS, "contrastive_weight is 0"
        if not settings.alignment_weight:
            yield ["curvature_smoothing"], "alignment_weight is 0"
        if settings.num_layers == 1:
            yield ["layer_norm"], "it acts between layers, and num_layers is 1"
        for absent in set(GEOMETRIES) - set(settings.experts):
            yield [f"{absent}_layer", f"{absent}_curvature"], f"there is no {absent} expert"
        if len(settings.layers) == 1:
            gate_options = ["gate_temperature", "gate_sees_curvature", *_LOSS_OPTIONS]
            yield gate_options, "a single expert has no gate"

    def _network_options(self, settings: MixtureSettings) -> dict[str, Any]:
        return settings.model_dump(include=self.network_arguments) | {"experts": settings.layers}


class StackedSpec(MixtureSpec):
    """The spec of `GeoMoE`, whose experts are whole stacks of layers that the user may replace."""

    @property
    def setting_names(self) -> set[str]:
        # The name `geomoe` also reaches the other mixture, through the setting `layerwise`.
        return super().setting_names | Layerwise.model_fields.keys()

    def build(
        self,
        settings: MixtureSettings,
        in_channels: int,
        out_channels: int,
        custom_experts: CustomExperts,
        dense_channels: int,
    ) -> Network:
        check_custom_experts(custom_experts, settings.experts)
        options = self._network_options(settings)
        if not settings.alignment_weight:
            options["gate_warmup"] = 0
        expert_inputs = in_channels if settings.shared_hops is None else settings.hidden_channels
        for geometry, make_expert in custom_experts.items():
            options["experts"][geometry] = make_expert(expert_inputs, settings.hidden_channels)
        return self.network(in_channels=in_channels, out_channels=out_channels, **options)

    def unused_settings(self, settings: MixtureSettings) -> UnusedSettings:
        yield [*_LAYERWISE_ARGUMENTS, "graph_positions", "relations"], "it needs layerwise"
        if settings.shared_hops is None:
            yield ["expert_share", "node_dropout"], "it needs shared_hops"
        if not settings.alignment_weight:
            yield ["gate_warmup"], "alignment_weight is 0"
        if len(settings.layers) == 1:
            yield ["regularise_gate", "deep_gate", "gate_warmup"], "a single expert has no gate"
            yield ["same_initial_weights"], "there is only one expert"
        yield from super().unused_settings(settings)

    def search_space(
        self, settings: MixtureSettings, general: SearchSpace, as_the_paper: bool
    ) -> SearchSpace:
        if as_the_paper:
            left_open = LEFT_OPEN_WITH_DEEP_GATE if settings.deep_gate else LEFT_OPEN_BY_THE_PAPER
            return general | left_open
        space = general | {
            "input_dropout": [0.0, 0.2, 0.5],
            "idleness": [0.0, 0.5],
            "contrastive_weight": [0.001, 0.01, 0.1],
        }
        if settings.shared_hops is None:
            space |= {"residual": [False, True], "layer_norm": [False, True]}
        else:
            space |= {"shared_hops": [0, 2, 4, 8], "expert_share": [0.1, 0.3, 0.5, 1.0]}
        if settings.consistency_weight:
            space["consistency_weight"] = [0.3, 0.7, 1.0]
            space["consistency_temperature"] = [0.2, 0.3, 0.5]
        return space


class LayerwiseSpec(MixtureSpec):
    """The spec of `LayerwiseGeoMoE`."""

    takes_dense_x = True

    @property
    def setting_names(self) -> set[str]:
        return super().setting_names | {"layerwise", "graph_positions", "relations"}

    def build(
        self,
        settings: MixtureSettings,
        in_channels: int,
        out_channels: int,
        custom_experts: CustomExperts,
        dense_channels: int,
    ) -> Network:
        if custom_experts:
            fix = "set layerwise=false" if settings.model == "geomoe" else "use the model geomoe"
            raise InputError(f"Experts of your own are whole networks, so {fix}.")
        options = self._network_options(settings) | {"dense_channels": dense_channels}
        return self.network(in_channels=in_channels, out_channels=out_channels, **options)

    def unused_settings(self, settings: MixtureSettings) -> UnusedSettings:
        yield STACKED_ONLY, "it is for layerwise=false"
        if not settings.layerwise:
            yield ["layerwise"], "the model layerwise-geomoe always mixes in every layer"
        if not settings.label_inputs:
            yield ["label_components"], "it needs label_inputs"
        yield from super().unused_settings(settings)

    def search_space(
        self, settings: MixtureSettings, general: SearchSpace, as_the_paper: bool
    ) -> SearchSpace:
        """Return a space of its own, because the paper's grid was made for the other mixture."""
        return {
            "learning_rate": [0.005, 0.01, 0.02],
            "dropout": [0.0, 0.1, 0.2, 0.3, 0.5],
            "input_dropout": [0.0, 0.2, 0.5, 0.7],
            "weight_decay": [0.0, 0.01, 0.1],
            "num_layers": [1, 2, 3, 5],
            "hidden_channels": [32, 48, 64, 96],
            "feature_bins": [0, 8, 32, 128],
            "feature_components": [0, 32, 64, 128],
            "feed_forward": [False, True],
        }


GEOMOE = StackedSpec(GeoMoE, (*_MIXTURE_ARGUMENTS, *STACKED_ONLY, "curvature_smoothing"))
LAYERWISE_GEOMOE = LayerwiseSpec(LayerwiseGeoMoE, (*_MIXTURE_ARGUMENTS, *_LAYERWISE_ARGUMENTS))
