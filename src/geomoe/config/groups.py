"""The settings that are not tied to one model, grouped by subject.

The defaults are the simplest reading of the paper. Recipe files and tuning journals store only what
differs from the defaults, so a default must never change: change a recipe instead.
"""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from geomoe.curvature.definition import AnyMethod


def _split_on_commas(value: Any) -> Any:
    if isinstance(value, int):
        return [value]
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


# The command line gives every value as text, and TOML has no null.
COMMA_SEPARATED = BeforeValidator(_split_on_commas)
NONE_AS_TEXT = BeforeValidator(lambda value: None if str(value).lower() == "none" else value)
Rate = Annotated[float, Field(ge=0, lt=1)]


class SettingsGroup(BaseModel):
    """The base class of related settings. Each field's docstring is its text in the manual."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Architecture(SettingsGroup):
    """The choice of model, and the settings that nearly every network takes."""

    model: str = "geomoe"
    """The model to train: `geomoe`, `layerwise-geomoe`, `trees`, or a baseline such as `gcn`."""
    preset: Annotated[str | None, NONE_AS_TEXT] = None
    """The one preset to train. `none` trains an ensemble of all presets that suit the graph."""
    hidden_channels: int = Field(16, ge=1, le=4096)
    """The width of the hidden layers and of the embedding."""
    num_layers: int = Field(2, ge=1, le=64)
    """The number of graph layers. Each layer lets a node see one hop further."""
    dropout: Rate = 0.5
    """The fraction of hidden values that each training step sets to zero."""
    input_dropout: Annotated[Rate | None, NONE_AS_TEXT] = None
    """The dropout rate of the input features. `none` means `dropout`, or 0 for `sgformer`.
    With `layerwise`, it applies only to wide features, such as words."""


class Optimisation(SettingsGroup):
    """The settings of the optimiser, of early stopping and of mini-batches."""

    learning_rate: PositiveFloat = 0.01
    """The step size of the Adam optimiser."""
    weight_decay: NonNegativeFloat = 5e-4
    """The strength of the L2 penalty on the weights."""
    decoupled_weight_decay: bool = False
    """Beyond the paper: applies `weight_decay` directly to the weights, as AdamW does."""
    gradient_clip: Annotated[PositiveFloat | None, NONE_AS_TEXT] = None
    """The maximum norm of the gradient. A larger gradient is scaled down to it."""
    anneal_learning_rate: bool = False
    """Beyond the paper: warms the learning rate up for ten steps, and lowers it during the last
    30% of the epochs."""
    weight_averaging: Rate = 0.0
    """Beyond the paper: predicts with an exponential moving average of the weights, which has
    this decay per step. 0 turns it off."""
    max_epochs: PositiveInt = 1000
    """The maximum number of passes over the training data."""
    patience: PositiveInt = 100
    """Training stops after this many epochs without a better validation result."""
    validation_interval: PositiveInt = 1
    """The number of epochs between validations. The history repeats the last result in between."""
    monitor: Literal["score", "loss", "roc_auc"] = "score"
    """The validation metric that picks the best epoch: `score` (the task's main metric), `loss`
    or `roc_auc`."""
    batch_size: Literal["auto", "full"] | PositiveInt = "auto"
    """The number of labelled nodes or edges in a step, or `full` for all of them. `auto` means
    `full` if that fits in memory, and otherwise 1,024."""
    fanouts: Annotated[tuple[PositiveInt, ...], COMMA_SEPARATED] = Field(
        (10, 5, 3, 1), min_length=1
    )
    """The number of neighbours that a mini-batch samples at each hop, separated by commas. The
    last number also applies to any further hops."""


class Features(SettingsGroup):
    """The settings that turn a dataset into a network's inputs."""

    feature_scaling: Literal["auto", "none", "row", "standard"] = "auto"
    """How a feature matrix or bag of words is scaled: `none`, `row` (each row sums to 1),
    `standard` (each column is standardised), or `auto` to choose from the data."""
    feature_bins: int = Field(0, ge=0, le=256)
    """Beyond the paper: cuts each column of a feature matrix into this many bins. With
    `layerwise`, it also applies to a table's columns. 0 turns it off."""
    structural_features: bool = False
    """Beyond the paper: adds features made from degree and curvature. A graph without features
    always gets them."""
    edge_weights: bool = False
    """Beyond the paper: scales messages by the edges' weights. Attention layers ignore them."""


class Curvature(SettingsGroup):
    """The settings that measure the graph's curvature and assign nodes to geometries."""

    curvature_method: AnyMethod = "exact"
    """How edge curvature is computed: `exact`, `sinkhorn`, `jost-liu`, `jaccard`, `forman`,
    `augmented-forman` or `balanced-forman`."""
    idleness: float = Field(0.5, ge=0, le=1)
    """The probability that the random walk of Ollivier-Ricci curvature stays at its node (p)."""
    curvature_threshold: PositiveFloat = 1e-4
    """A node whose curvature is within this distance of zero counts as flat (θ)."""
    curvature_smoothing: PositiveFloat = 5e-5
    """The range of curvature over which the gate's target shifts between two experts (η)."""
    leaves_follow_neighbour: bool = False
    """Beyond the paper: gives a leaf its neighbour's curvature, because a leaf's only edge is
    never negatively curved."""


class CommonSettings(Curvature, Features, Optimisation, Architecture):
    """The settings that any model's `ModelSpec` may read."""


class Decisions(SettingsGroup):
    """The settings that turn logits into probabilities, classes and numbers."""

    calibrate: bool = False
    """Scales the logits so that the probabilities fit the validation nodes. An ensemble is always
    calibrated."""
    class_weights: Literal["none", "balanced"] = "none"
    """`balanced` makes every class count equally in the loss. It makes the probabilities of rare
    classes too high."""
    threshold: Literal["half", "f1", "auto"] = "half"
    """The probability above which a yes-or-no label is predicted: `half`, or `f1` for the value
    with the best validation F1. `auto` means `f1` if the label is rare."""
    interval_coverage: float = Field(0.9, gt=0, lt=1)
    """In regression, the fraction of true values that should lie within their predicted
    interval."""
    label_transform: Literal["auto", "none", "log"] = "auto"
    """In regression, the scale on which the label is learned: `none` or `log`. `auto` means `log`
    if the label has a long tail."""
    point_estimate: Literal["auto", "mean", "median"] = "auto"
    """In regression, whether to predict the `mean` or the `median`. `auto` means the median if
    the label is learned on a log scale, and otherwise the mean."""


class Consistency(SettingsGroup):
    """The settings of consistency regularisation, as in GRAND (Feng et al. 2020)."""

    consistency_weight: NonNegativeFloat = 0.0
    """Beyond the paper: the weight of a loss that makes forward passes with different dropout
    agree on the class of every node."""
    consistency_views: int = Field(2, ge=1, le=16)
    """With `consistency_weight`, the number of forward passes in each step."""
    consistency_temperature: PositiveFloat = 0.5
    """With `consistency_weight`, lower values sharpen the prediction that the passes must
    agree on."""
    consistency_warmup: int = Field(0, ge=0)
    """The number of epochs over which `consistency_weight` rises from 0, so that early mistakes
    are not reinforced."""


class Candidates(SettingsGroup):
    """The settings that decide which candidates are trained for an ensemble, and for how long."""

    trees: bool = True
    """Whether the recipe `auto` trains boosted trees beside its networks."""
    stop_hopeless: bool = True
    """Whether a network stops early if its validation loss is unlikely to reach another's."""


class Controls(SettingsGroup):
    """The settings of control experiments."""

    shuffle_curvature: bool = False
    """Beyond the paper: shuffles curvature among the nodes, to measure what curvature adds."""


class Links(SettingsGroup):
    """The settings of link prediction."""

    link_decoder: Literal["distance", "pairs", "learned"] = "distance"
    """What a pair of nodes is scored from: the `distance` between their embeddings, the graph's
    structure around them (`pairs`), or both and the embeddings themselves (`learned`)."""
    pair_curvature: bool = True
    """Whether a pair's structural features include the curvature that an edge between its nodes
    would have. The shipped recipes turn it off, because it brought no measurable gain."""
    link_length: Annotated[PositiveFloat | None, NONE_AS_TEXT] = None
    """Beyond the paper: the `distance` decoder scales embeddings to this length, so that only
    their angles count."""
