"""The settings and specs of the models that GeoMoE is compared with.

The values that their authors chose for these settings are in `recipes/baselines.toml`.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from geomoe.config.groups import Rate, SettingsGroup
from geomoe.config.models.spec import ModelSpec
from geomoe.graph import Graph
from geomoe.nn import baselines

# The limits of the models whose memory grows quadratically: RNCGLN and NodeFormer.
MAX_NODES = 20_000
MAX_TWO_HOP_PAIRS = 100_000_000


class BaselineLayers(SettingsGroup):
    """The settings of layers that many baselines have."""

    activation: Literal["relu", "elu", "selu", "none"] = "relu"
    """The activation function between the layers of `gat` and of most curved baselines."""
    heads: PositiveInt = 1
    """The number of attention heads in a baseline. Most divide `hidden_channels` among them."""


class Pretraining(SettingsGroup):
    """The setting of the baselines that first train without labels."""

    pretrain_epochs: int = Field(0, ge=0)
    """The number of epochs in each pre-training stage of `dgmae`, `motifrgc` and `graphmore`."""


class MarginSettings(SettingsGroup):
    """The setting of the Lorentz networks that train with a margin loss."""

    margin: PositiveFloat = 1.0
    """The margin by which `hybonet` and `lresnet` train the true class to outscore the others."""


class GILSettings(SettingsGroup):
    """The setting that only GIL has."""

    exchange_dropout: Rate = 0.0
    """The dropout rate of what `gil` passes from its hyperbolic branch to its Euclidean branch."""


class GraphMoRESettings(SettingsGroup):
    """The settings that only GraphMoRE has."""

    edge_dropout: Rate = 0.0
    """The fraction of edges that the classifier of `graphmore` drops in each training step."""
    distortion_weight: NonNegativeFloat = 1e-4
    """The weight of the loss with which `graphmore` puts the ends of each edge one unit apart."""
    freeze_experts: bool = False
    """Whether the experts and the gate of `graphmore` stop training after its pre-training."""


class HGNNSettings(SettingsGroup):
    """The setting that only HGNN has."""

    centroid_head: bool = True
    """Whether `hgnn` classifies by distances to learned centroids, or else by a linear map."""


class RNCGLNSettings(SettingsGroup):
    """The settings that only RNCGLN has."""

    input_norm: bool = True
    """Whether `rncgln` applies layer normalisation to each node's features."""
    double_softmax: bool = True
    """Whether `rncgln` takes the cross-entropy of its probabilities, instead of its logits."""


def _check_heads_divide_width(settings: Any) -> None:
    if settings.hidden_channels % settings.heads:
        raise ValueError(f"{settings.heads} heads must divide hidden_channels evenly")


def _node_limit(graph: Graph) -> str | None:
    """Return a sentence naming the limit if the graph has too many nodes."""
    if graph.num_nodes <= MAX_NODES:
        return None
    return f"There are {graph.num_nodes:,} nodes; the limit is {MAX_NODES:,}."


def _two_hop_limit(graph: Graph) -> str | None:
    """Return a sentence naming the limit if too many pairs of nodes may lie within two hops."""
    # Walks of one or two steps are cheap to count, and bound the nodes that they reach.
    cumulative_walks = np.append(0, (graph.degrees[graph.indices] + 1).cumsum())
    walks_per_node = np.diff(cumulative_walks[graph.indptr])
    pairs = int(np.minimum(walks_per_node, graph.num_nodes).sum())
    if pairs <= MAX_TWO_HOP_PAIRS:
        return None
    return f"Up to {pairs:,} pairs lie within two hops; the limit is {MAX_TWO_HOP_PAIRS:,}."


Spec = ModelSpec[Any]

# The second argument of each spec names the shared settings that its network's constructor takes.
_SIZE_AND_DROPOUT = ("hidden_channels", "num_layers", "dropout")
_WITH_CURVATURE = (*_SIZE_AND_DROPOUT, "hyperbolic_curvature", "learn_curvature")
_NODE_TASKS = ("node", "regression", "multilabel")
# Reasons why a model cannot train in mini-batches.
_GLOBAL_ATTENTION = "each node attends to all others"
_MANY_HOPS = "it takes so many hops that a sampled neighbourhood would be the whole graph"

# Euclidean message passing.
MLP = Spec(baselines.MLP, (*_SIZE_AND_DROPOUT, "input_dropout"))
GCN = Spec(baselines.GCN, (*_SIZE_AND_DROPOUT, "input_dropout"))
SGC = Spec(baselines.SGC, ("num_layers",))
GAT = Spec(
    baselines.GAT,
    (*_SIZE_AND_DROPOUT, "input_dropout", "activation", "heads"),
    validate=_check_heads_divide_width,
)
DGMAE = Spec(
    baselines.DGMAE,
    (*_SIZE_AND_DROPOUT, "heads", "pretrain_epochs"),
    validate=_check_heads_divide_width,
    memory_factor=3,
    tasks=_NODE_TASKS,
)

# Differential equations on the graph.
GRAPHCON = Spec(
    baselines.GraphCON, (*_SIZE_AND_DROPOUT, "input_dropout", "heads"), full_batch_reason=_MANY_HOPS
)
ACMP = Spec(
    baselines.ACMP, (*_SIZE_AND_DROPOUT, "input_dropout", "heads"), full_batch_reason=_MANY_HOPS
)

# Graph transformers.
SGFORMER = Spec(baselines.SGFormer, (*_SIZE_AND_DROPOUT, "input_dropout"))
NODEFORMER = Spec(
    baselines.NodeFormer,
    (*_SIZE_AND_DROPOUT, "heads"),
    full_batch_reason=_GLOBAL_ATTENTION,
    size_limit=_two_hop_limit,
)
RNCGLN = Spec(
    baselines.RNCGLN,
    (*_SIZE_AND_DROPOUT, "heads"),
    RNCGLNSettings,
    validate=_check_heads_divide_width,
    tasks=("node",),
    full_batch_reason=_GLOBAL_ATTENTION,
    size_limit=_node_limit,
)

# Networks in one curved space.
HGNN = Spec(baselines.HGNN, (*_SIZE_AND_DROPOUT, "activation"), HGNNSettings)
HGCN = Spec(baselines.HGCN, (*_WITH_CURVATURE, "input_dropout", "activation"))
HGAT = Spec(
    baselines.HGAT,
    (*_WITH_CURVATURE, "input_dropout", "activation", "heads"),
    validate=_check_heads_divide_width,
)
LGCN = Spec(baselines.LGCN, (*_WITH_CURVATURE, "input_dropout", "activation"))
HYBONET = Spec(baselines.HyboNet, (*_WITH_CURVATURE, "activation"), MarginSettings)
LRESNET = Spec(baselines.LResNet, (*_WITH_CURVATURE, "activation"), MarginSettings)
KAPPA_GCN = Spec(baselines.KappaGCN, _WITH_CURVATURE)

# Networks in several spaces.
GIL = Spec(
    baselines.GIL,
    (*_WITH_CURVATURE, "activation", "heads"),
    GILSettings,
    validate=_check_heads_divide_width,
    memory_factor=3,
)
MOTIFRGC = Spec(
    baselines.MotifRGC,
    ("hidden_channels", "dropout", "pretrain_epochs"),
    memory_factor=5,
    tasks=_NODE_TASKS,
    is_transductive=True,
)
GRAPHMORE = Spec(
    baselines.GraphMoRE,
    ("hidden_channels", "dropout", "input_dropout", "pretrain_epochs"),
    GraphMoRESettings,
    memory_factor=10,
)
