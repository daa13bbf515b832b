"""Every setting of a training run, by subject. The defaults are the paper as written."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from geomoe.config.models import MODELS
from geomoe.curvature.definition import AnyMethod

Geometry = Literal["euclidean", "hyperbolic", "spherical"]
Rate = Annotated[float, Field(ge=0, lt=1)]


def _split_on_commas(value: Any) -> Any:
    if isinstance(value, int):
        return [value]
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


_LISTED = BeforeValidator(_split_on_commas)
_OR_NONE = BeforeValidator(lambda value: None if str(value).lower() == "none" else value)


class Group(BaseModel):
    """A group's docstring is its heading in the docs, and a field's is its description."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Architecture(Group):
    """The model"""

    model: str = "geomoe"
    """The model to train: `geomoe`, or a baseline such as `gcn`."""
    preset: Annotated[str | None, _OR_NONE] = None
    """The recipe's preset to start from. `none` blends all that suit the graph."""
    hidden_channels: int = Field(16, ge=1, le=4096)
    """The width of hidden layers and of the embedding."""
    num_layers: int = Field(2, ge=1, le=64)
    """Graph layers, in each expert. Each lets a node see one hop further."""
    dropout: Rate = 0.5
    """The share of hidden values that each step sets to zero, against overfitting."""
    input_dropout: Annotated[Rate | None, _OR_NONE] = None
    """The same for the features. `none` follows `dropout`, or for `sgformer` means 0."""

    @field_validator("model")
    @classmethod
    def _is_registered(cls, name: str) -> str:
        if name not in MODELS:
            raise ValueError(f"It must be one of {', '.join(map(repr, MODELS))}")
        return name


class Optimisation(Group):
    """Training"""

    learning_rate: PositiveFloat = 0.01
    """The size of the optimiser's (Adam's) steps."""
    weight_decay: NonNegativeFloat = 5e-4
    """A penalty on the squares of the weights, against overfitting."""
    decoupled_weight_decay: bool = False
    """Beyond the paper: shrinks the weights directly instead, as AdamW does."""
    gradient_clip: Annotated[PositiveFloat | None, _OR_NONE] = None
    """The largest norm of a step's gradient. A larger one is scaled down."""
    anneal_learning_rate: bool = False
    """Beyond the paper: raises the rate for ten steps, and lowers it for the last 30% of epochs."""
    weight_averaging: Rate = 0.0
    """Beyond the paper: predicts by a running mean of the weights; this much stays each step."""
    max_epochs: PositiveInt = 1000
    """The most passes over the training data."""
    patience: PositiveInt = 100
    """Epochs without a better validation result before training stops."""
    validation_interval: PositiveInt = 1
    """Epochs between validation passes. The history repeats the last result in between."""
    monitor: Literal["score", "loss", "roc_auc"] = "score"
    """What picks the best epoch: `score` (the task's first), `loss` or `roc_auc`."""
    batch_size: Literal["auto", "full"] | PositiveInt = "auto"
    """Labelled nodes or edges in a step. `auto` is `full` if that fits in memory, or else 1,024."""
    fanouts: Annotated[tuple[PositiveInt, ...], _LISTED] = Field((10, 5, 3, 1), min_length=1)
    """In mini-batches: neighbours sampled at each hop, separated by commas. The last repeats."""


class Features(Group):
    """Features"""

    feature_scaling: Literal["auto", "none", "row", "standard"] = "auto"
    """For a matrix or words: `none`, `row` (each sums to 1), `standard`, or `auto` to suit."""
    feature_bins: int = Field(0, ge=0, le=256)
    """Beyond the paper: cuts a matrix's columns, or with `layerwise` any, into this many ranges."""
    structural_features: bool = False
    """Beyond the paper: adds degree and curvature features, as a graph with none always gets."""
    edge_weights: bool = False
    """Beyond the paper: weighs messages by the edges' weights. Attention does not use them."""


class Curvature(Group):
    """Curvature"""

    curvature_method: AnyMethod = "exact"
    """`exact`, `sinkhorn`, `jost-liu`, `jaccard`, or `forman`, also `augmented-` or `balanced-`."""
    idleness: float = Field(0.5, ge=0, le=1)
    """Curvature compares random steps from an edge's ends. This is the chance of staying (p)."""
    curvature_threshold: PositiveFloat = 1e-4
    """A node whose curvature is within this of zero counts as flat (θ)."""
    curvature_smoothing: PositiveFloat = 5e-5
    """The range of curvature over which the gate is asked to pass between two experts (η)."""
    leaves_follow_neighbour: bool = False
    """Beyond the paper: a leaf, whose edge is never negative, takes its neighbour's curvature."""


class Experts(Group):
    """Experts and their gate"""

    experts: Annotated[tuple[Geometry, ...], _LISTED] = Field(
        ("euclidean", "hyperbolic", "spherical"), min_length=1
    )
    """The geometries that get a network each, separated by commas. A gate mixes them per node."""
    euclidean_layer: str = "gcn"
    """The kind of graph layer in the Euclidean expert."""
    hyperbolic_layer: str = "hgat"
    """The kind of graph layer in the hyperbolic expert."""
    spherical_layer: str = "spherical-gcn"
    """The kind of graph layer in the spherical expert."""
    hyperbolic_curvature: float = Field(-1.0, lt=0)
    """How curved the hyperbolic space is. Near 0 it is almost flat."""
    spherical_curvature: PositiveFloat = 1.0
    """How curved the sphere is: one over its squared radius."""
    learn_curvature: bool = False
    """Whether layers learn how curved their space is."""
    gate_temperature: PositiveFloat = 1.0
    """Lower values make the gate put more of a node's weight on one expert (τ_g)."""


class Losses(Group):
    """Losses"""

    task_weight: NonNegativeFloat = 1.0
    """The weight of the loss on labels or links (alpha)."""
    alignment_weight: NonNegativeFloat = 0.1
    """The weight of the loss that asks the gate to follow each node's curvature (beta)."""
    contrastive_weight: NonNegativeFloat = 0.1
    """The weight of the loss that draws a node's embedding to its own expert's result (gamma)."""
    contrastive_temperature: PositiveFloat = 0.5
    """Lower values make that loss dwell on the most similar of the negatives (τ_c)."""
    negatives: int = Field(4, ge=2, le=1000)
    """What that loss pushes a node from: its other experts, and similar nodes up to this (K)."""
    negatives_from: Literal["other-geometries", "all"] = "other-geometries"
    """Which nodes may serve as those negatives: `other-geometries` or `all`."""
    mining_interval: PositiveInt = 10
    """Epochs between searches for those nodes."""
    mining_pool: Annotated[PositiveInt | None, _OR_NONE] = 512
    """The most nodes to search among; `none` searches all, in quadratic time."""


class MixtureAdditions(Group):
    """Additions to the mixture"""

    gate_sees_curvature: bool = False
    """Beyond the paper: gives the gate each node's curvature, by weights that do not decay."""
    residual: bool = False
    """Beyond the paper: adds a linear map of each expert layer's input to its output."""
    layer_norm: bool = False
    """Beyond the paper: normalises each node's values between the experts' layers."""
    shared_hops: Annotated[Annotated[int, Field(ge=0, le=64)] | None, _OR_NONE] = None
    """Beyond the paper: one input layer for all experts, averaged over up to this many hops."""
    expert_share: float = Field(1.0, gt=0, le=1)
    """With `shared_hops`: the share of each expert's result that is its own, not that layer's."""
    node_dropout: Rate = 0.0
    """With `shared_hops`: the share of nodes whose features that layer drops in training."""
    identity_mapping: float = Field(0.0, ge=0, le=1)
    """Beyond the paper: experts' square matrices are the identity plus this much of their own."""


class Layerwise(Group):
    """Mixing in every layer"""

    layerwise: bool = False
    """Beyond the paper: mixes the experts in every layer of one residual network."""
    feed_forward: bool = False
    """Beyond the paper: with `layerwise`, ends each layer with one more linear map."""
    label_inputs: bool = False
    """Beyond the paper: with `layerwise`, shows each node the training labels around it."""
    label_components: int = Field(0, ge=0, le=65536)
    """Beyond the paper: codes known labels in this many numbers. Very many classes turn it on."""
    graph_positions: bool = False
    """Beyond the paper: with `layerwise`, gives each node 32 numbers for where it lies."""
    feature_components: int = Field(0, ge=0, le=1024)
    """Beyond the paper: with `layerwise`, first reduces wide features to this many by SVD."""


class Decisions(Group):
    """From logits to predictions"""

    calibrate: bool = False
    """Scales the logits so that probabilities fit the validation nodes. A blend always does."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` makes each class count equally in the loss, and its probabilities too high."""
    threshold: Literal["half", "f1", "auto"] = "half"
    """When to say yes: at `half`, or at the best validation `f1`; `auto` is `f1` if it is rare."""
    interval_coverage: float = Field(0.9, gt=0, lt=1)
    """In regression, the share of nodes whose number should lie within their interval."""
    label_transform: Literal["auto", "none", "log"] = "auto"
    """In regression, the scale to learn on: `none`, `log`, or `auto` for `log` on a long tail."""
    point_estimate: Literal["auto", "mean", "median"] = "auto"
    """In regression, `mean` or `median`. `auto` is the median on a log scale, or else the mean."""


class Consistency(Group):
    """Learning from nodes without labels"""

    consistency_weight: NonNegativeFloat = 0.0
    """Beyond the paper: asks passes with different dropout to agree on every node's class."""
    consistency_views: int = Field(2, ge=1, le=16)
    """With `consistency_weight`: the passes in each step."""
    consistency_temperature: PositiveFloat = 0.5
    """With `consistency_weight`: lower values ask the passes to agree on a surer prediction."""
    consistency_warmup: int = Field(0, ge=0)
    """With `consistency_weight`: epochs over which it rises from 0, lest early errors set in."""


class Controls(Group):
    """Controls"""

    shuffle_curvature: bool = False
    """Beyond the paper: gives each node the curvature of a random other, to show what it buys."""


class Links(Group):
    """Links"""

    link_decoder: Literal["distance", "pairs", "learned"] = "distance"
    """What scores a pair: its `distance`, its structure (`pairs`), or all of it (`learned`)."""
    pair_curvature: bool = True
    """Whether a pair's structure includes the curvature that its edge would have."""
    link_length: Annotated[PositiveFloat | None, _OR_NONE] = None
    """Beyond the paper: scales embeddings to this length, so that only their angles count."""


class Baselines(Group):
    """Baselines"""

    activation: Literal["relu", "elu", "selu", "none"] = "relu"
    """The function between the layers of `gat` and of most curved baselines."""
    heads: PositiveInt = 1
    """Attention heads of the baselines. Most models divide `hidden_channels` among them."""
    margin: PositiveFloat = 1.0
    """How far `hybonet` and `lresnet` ask the right class's score to lead the others."""
    exchange_dropout: Rate = 0.0
    """Dropout on what `gil` passes from its hyperbolic state to its flat one."""
    edge_dropout: Rate = 0.0
    """The share of edges that `graphmore`'s classifier leaves out of each step."""
    distortion_weight: NonNegativeFloat = 1e-4
    """The weight of `graphmore`'s loss that asks an edge's ends to lie one unit apart."""
    pretrain_epochs: int = Field(0, ge=0)
    """Epochs of each stage without labels, in `dgmae`, `motifrgc` and `graphmore`."""
