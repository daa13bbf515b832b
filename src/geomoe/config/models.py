"""The registry of models.

A model is a class or function ``(in_channels, out_channels, *, ...) -> Network``. Its keyword
arguments say which settings it takes. Those that are named after no setting keep their defaults.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import nn

from geomoe._util.errors import InputError
from geomoe.graph import Graph
from geomoe.nn import GeometricLoss, GeoMoE, baselines
from geomoe.nn.layerwise import LayerwiseGeoMoE
from geomoe.nn.network import Network
from geomoe.nn.regions import GEOMETRIES

if TYPE_CHECKING:
    from geomoe.config.settings import Settings

OwnExperts = Mapping[str, Callable[[int, int], nn.Module]]


def _arguments(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters) - {
        "in_channels",
        "out_channels",
        "context_channels",
    }


@dataclass(frozen=True)
class Model:
    """An entry of the registry.

    Attributes:
        stacks: How many stacks of graph layers it runs, for the estimate of memory.
        tasks: Those that it can learn, if not all.
        no_batches: Why it cannot train in mini-batches, if it cannot.
        too_large: Says by what limit a graph is too large for it, if it is.
        is_transductive: Whether it has weights for each node, and so serves no other nodes.
        splits_width: Whether its heads, if it has any, share ``hidden_channels`` among them.
    """

    network: Callable[..., Network]
    stacks: int = 1
    tasks: tuple[str, ...] | None = None
    no_batches: str | None = None
    too_large: Callable[[Graph], str | None] | None = None
    is_transductive: bool = False
    splits_width: bool = True

    @property
    def takes(self) -> set[str]:
        """The settings of its own. Those of training and of the data apply to every model."""
        return _arguments(self.network)

    def check(self, settings: Settings, task: str, graph: Graph) -> None:
        """Refuses what it cannot train on, before any long work."""
        name = f"The model {settings.model}"
        if self.tasks and task not in self.tasks:
            raise InputError(f"{name} cannot do the task {task}, only: {', '.join(self.tasks)}.")
        self.check_size(settings.model, graph)
        if self.no_batches and isinstance(settings.batch_size, int):
            raise InputError(
                f"{name} cannot train in mini-batches: {self.no_batches}. Set batch_size=full."
            )

    def check_size(self, name: str, graph: Graph) -> None:
        if self.too_large and (limit := self.too_large(graph)):
            raise InputError(f"The model {name} needs memory that grows quadratically. {limit}")

    def build(
        self,
        settings: Settings,
        in_channels: int,
        out_channels: int,
        own_experts: OwnExperts,
        context_channels: int,
    ) -> Network:
        _check_replaced(own_experts, ())
        return self.network(in_channels, out_channels, **_values_for(self.network, settings))

    def geometric_loss(self, settings: Settings) -> GeometricLoss:
        return GeometricLoss(alignment_weight=0, contrastive_weight=0)

    def stacks_under(self, settings: Settings) -> int:
        return self.stacks


class Mixture(Model):
    """GeoMoE, whose experts may be the user's, and which has losses beside the task's."""

    @property
    def takes(self) -> set[str]:
        layers = {f"{geometry}_layer" for geometry in GEOMETRIES}
        others = _arguments(LayerwiseGeoMoE) | _arguments(GeometricLoss)
        return super().takes | others | layers | {"layerwise", "graph_positions"}

    def build(
        self,
        settings: Settings,
        in_channels: int,
        out_channels: int,
        own_experts: OwnExperts,
        context_channels: int,
    ) -> Network:
        if settings.layerwise:
            if own_experts:
                raise InputError("Experts of your own are whole networks, so set layerwise=false.")
            options = _values_for(LayerwiseGeoMoE, settings)
            options["experts"] = settings.layers
            sizes = in_channels, out_channels
            return LayerwiseGeoMoE(*sizes, context_channels=context_channels, **options)
        _check_replaced(own_experts, settings.experts)
        given = in_channels if settings.shared_hops is None else settings.hidden_channels
        own = {key: make(given, settings.hidden_channels) for key, make in own_experts.items()}
        options = _values_for(self.network, settings) | {"experts": {**settings.layers, **own}}
        return self.network(in_channels=in_channels, out_channels=out_channels, **options)

    def geometric_loss(self, settings: Settings) -> GeometricLoss:
        return GeometricLoss(**_values_for(GeometricLoss, settings))

    def stacks_under(self, settings: Settings) -> int:
        return len(settings.experts)


def _too_many_nodes(graph: Graph) -> str | None:
    is_over = graph.num_nodes > _MOST_NODES
    return (
        f"There are {graph.num_nodes:,} nodes; the limit is {_MOST_NODES:,}." if is_over else None
    )


def _too_many_near_pairs(graph: Graph) -> str | None:
    walks = np.append(0, (graph.degrees[graph.indices] + 1).cumsum())[graph.indptr]
    if (pairs := int(np.minimum(np.diff(walks), graph.num_nodes).sum())) <= _MOST_NEAR_PAIRS:
        return None
    return f"Up to {pairs:,} pairs lie within two hops; the limit is {_MOST_NEAR_PAIRS:,}."


_OF_NODES = ("node", "regression", "multilabel")
_MOST_NODES, _MOST_NEAR_PAIRS = 20_000, 100_000_000
_ATTENDS_TO_ALL, _REACHES_FAR = (
    "each node attends to all others",
    "its steps reach too far to sample",
)

MODELS: dict[str, Model] = {
    "geomoe": Mixture(GeoMoE),
    "mlp": Model(baselines.MLP),
    "gcn": Model(baselines.GCN),
    "gat": Model(baselines.GAT),
    "sgc": Model(baselines.SGC),
    "sgformer": Model(baselines.SGFormer),
    "graphcon": Model(baselines.GraphCON, no_batches=_REACHES_FAR, splits_width=False),
    "acmp": Model(baselines.ACMP, no_batches=_REACHES_FAR, splits_width=False),
    "nodeformer": Model(
        baselines.NodeFormer,
        no_batches=_ATTENDS_TO_ALL,
        too_large=_too_many_near_pairs,
        splits_width=False,
    ),
    "rncgln": Model(
        baselines.RNCGLN, tasks=("node",), no_batches=_ATTENDS_TO_ALL, too_large=_too_many_nodes
    ),
    "dgmae": Model(baselines.DGMAE, stacks=3, tasks=_OF_NODES),
    "hgnn": Model(baselines.HGNN),
    "hgcn": Model(baselines.HGCN),
    "hgat": Model(baselines.HGAT),
    "lgcn": Model(baselines.LGCN),
    "hybonet": Model(baselines.HyboNet),
    "lresnet": Model(baselines.LResNet),
    "gil": Model(baselines.GIL, stacks=3),
    "kappa-gcn": Model(baselines.KappaGCN),
    "motifrgc": Model(baselines.MotifRGC, stacks=5, tasks=_OF_NODES, is_transductive=True),
    "graphmore": Model(baselines.GraphMoRE, stacks=10),
}


STACKED_ONLY = _arguments(GeoMoE) - _arguments(LayerwiseGeoMoE)
"""The settings of a mixture in which each expert is a whole stack of layers."""


def own_settings() -> set[str]:
    """The settings that belong to one model or another."""
    return {name for model in MODELS.values() for name in model.takes}


def build_network(
    settings: Settings,
    in_channels: int,
    out_channels: int,
    own_experts: OwnExperts,
    context_channels: int = 0,
) -> Network:
    network = MODELS[settings.model].build(
        settings, in_channels, out_channels, own_experts, context_channels
    )
    network.link_length = settings.link_length
    return network


def _values_for(function: Callable[..., Any], settings: Settings) -> dict[str, Any]:
    names = _arguments(function)
    return {name: value for name, value in settings if name in names}


def _check_replaced(own_experts: OwnExperts, geometries: tuple[str, ...]) -> None:
    if unused := set(own_experts) - set(geometries):
        raise InputError(f"The model has no {min(unused)!r} expert for yours to replace.")
