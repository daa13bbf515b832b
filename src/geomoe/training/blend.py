"""Trained networks that predict together."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.config.models import MODELS
from geomoe.config.settings import Settings
from geomoe.data.encoding import Encoding
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import Targets
from geomoe.data.memory import Memory
from geomoe.graph import Graph
from geomoe.nn.network import Network, Output
from geomoe.nn.routed import RoutedNetwork
from geomoe.tasks.base import Inference, Readout, Task, WhichLabels
from geomoe.training.loop import Epoch, last_epoch
from geomoe.training.preparation import MeasuredGraph, Scene
from geomoe.training.runtime import Runtime

_LEAST_SHARE = 0.05
_MOST_WEIGHT = 20.0
_PRIOR_NODES = 2.0  # How many validation nodes the belief in equal, unscaled shares is worth.


@dataclass(frozen=True)
class Member:
    """A trained network, and its share of the blend's logits."""

    settings: Settings
    encoding: Encoding
    network: Network
    history: list[Epoch]
    best_epoch: int
    share: float = 1.0

    @property
    def best(self) -> Epoch:
        return self.history[self.best_epoch - 1]

    @property
    def is_finished(self) -> bool:
        return len(self.history) >= last_epoch(self.settings, self.best_epoch)

    @torch.no_grad()
    def outputs(self, scene: Scene) -> Iterator[Output]:
        """Its output and then, if that is asked for, the one without routing."""
        network = self.network.eval()
        inputs = MeasuredGraph(scene, self.settings).inputs(self.encoding, network)
        yield inputs.through(network)
        with network.unrouted() if isinstance(network, RoutedNetwork) else nullcontext():
            unrouted = inputs.through(network)
        yield unrouted


@dataclass(frozen=True)
class Blend:
    """All that predicts. The first member has the largest share, and gives the embedding."""

    task: type[Task]
    members: Sequence[Member]
    readout: Readout
    memory: Memory | None
    classes: Sequence[Any]
    targets: Targets
    seed: int

    @classmethod
    def of(cls, task: Task, members: Sequence[Member], scene: Scene, memory: Memory) -> Self:
        """Weighs the members on validation data, which also calibrates them."""
        settings, scale, logits = members[0].settings, 1.0, None
        task = task.under(settings, torch.device("cpu"))
        if not task.blends:
            members = [max(members, key=lambda member: member.best.merit)]
        elif len(members) > 1 or task.needs_validation_logits(settings):
            each = torch.stack([task.validation_logits(next(m.outputs(scene))) for m in members])
            weights = np.ones(1)
            if len(members) > 1 or settings.calibrate:
                weights = scene.runtime.ranks.from_leader(lambda: _weights(task, each))
            scale = float(weights.sum())
            logits = torch.tensordot(torch.tensor(weights / scale).to(each), each, 1)
            order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
            members = [replace(members[n], share=float(weights[n] / scale)) for n in order]
        readout = task.readout(settings, scale, logits)
        return cls(type(task), members, readout, memory, task.classes, task.targets, scene.seed)

    def scene(
        self, data: GraphData, runtime: Runtime, known_labels: WhichLabels
    ) -> tuple[Scene, NDArray[np.int64]]:
        """A graph with what is remembered of it, and each node's row in that memory or -1."""
        memory, takes_labels = self.memory, any(m.settings.takes_labels for m in self.members)
        self._check(data.graph)
        scene = Scene(data, self.seed, runtime, len(self.classes))
        rows, encoding = np.full(data.graph.num_nodes, -1), self.members[0].encoding
        if memory is not None and (memory.label is not None or memory.positions is not None):
            rows = memory.rows_for(data.graph, data.sketch(encoding.columns, encoding.x_width > 0))
            scene = replace(scene, positions=memory.positions_in(data.graph, rows))
        if memory is not None and takes_labels:
            if known_labels == "given" and self.targets.came_apart:
                raise InputError(
                    '`known_labels="given"` reads labels from the data, and this model\'s were '
                    "passed apart from it. Train with them as a column, or as y."
                )
            label_coding = self.readout, self.members[0].settings.label_components
            evidence = self.task.evidence(
                memory, rows, data, known_labels, self.targets.label, self.classes, *label_coding
            )
            scene = replace(scene, evidence=evidence)
            _say_what_is_known(int(evidence.is_known.sum()) if evidence else 0, known_labels)
        elif known_labels == "given":
            log.warning("This model takes no labels as input, so `known_labels=` has no effect.")
        return scene, rows

    def _check(self, graph: Graph) -> None:
        name, memory = self.members[0].settings.model, self.memory
        MODELS[name].check_size(name, graph)
        if not (MODELS[name].is_transductive and memory and memory.label is not None):
            return
        nodes = len(memory.label)  # Such models are for labels alone, and each node has a row.
        if not np.array_equal(memory.rows_by_edges(graph), np.arange(nodes)):
            raise InputError(
                f"The model {name} has weights for each node, so it needs the graph that it was "
                "trained on, with the nodes in their order. A node table (`nodes=`) sets that."
            )

    def inferences(
        self, scene: Scene, rows: NDArray[np.int64], count: int = 1
    ) -> Iterator[Inference]:
        """With a ``count`` of 2, the second is without routing."""
        lead, outputs = self.members[0], []
        for member in self.members:
            for place, output in zip(range(count), member.outputs(scene), strict=False):
                logits = member.share * output.logits
                if member is lead:
                    outputs.append(output._replace(logits=logits))
                else:
                    outputs[place].logits.add_(logits)
        curvature = MeasuredGraph(scene, lead.settings).curvature
        for output in outputs:
            yield Inference(
                lead.network,
                lead.settings,
                lead.encoding,
                scene.data,
                curvature,
                output,
                self.classes,
                self.readout,
                self.memory,
                rows,
            )


def _weights(task: Task, logits: Tensor) -> NDArray[np.float64]:
    """Non-negative factors for each member's logits. Those that hardly count get 0."""
    kept = np.ones(len(logits), bool)
    while True:
        weights = np.zeros(len(logits))
        weights[kept] = _least_loss(task, logits[torch.from_numpy(kept)])
        if (weights[kept] >= _LEAST_SHARE * weights.sum()).all():
            return weights
        kept[np.flatnonzero(kept)[weights[kept].argmin()]] = False


def _least_loss(task: Task, logits: Tensor) -> NDArray[np.float64]:
    equal = np.full(len(logits), 1 / len(logits))

    def loss_and_gradient(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        with torch.enable_grad():
            weights = torch.tensor(values, dtype=logits.dtype, requires_grad=True)
            total = weights.sum()
            doubt = (weights / total - 1 / len(logits)).square().sum() + total.log().square()
            loss = task.validation_loss(torch.tensordot(weights, logits, 1))
            loss = loss + _PRIOR_NODES * doubt / logits.size(1)
            return loss.item(), torch.autograd.grad(loss, weights)[0].double().numpy()

    bounds = [(1e-4, _MOST_WEIGHT)] * len(logits)
    found: NDArray[np.float64] = minimize(loss_and_gradient, equal, jac=True, bounds=bounds).x
    return found


def _say_what_is_known(count: int, which: WhichLabels) -> None:
    offer = 'To offer all the labels in this data, use `known_labels="given"`.'
    if count:
        source = f"that it was trained on. {offer}" if which == "trained" else "in this data."
        log.info("The model is shown the %s labels %s", f"{count:,}", source)
    elif which == "trained":
        log.warning(
            "By its edges or its features, this is not the graph that the model was trained on. "
            "So it predicts with no known labels, and may do worse. %s",
            offer,
        )
    else:
        log.warning("The model predicts with no known labels, and may do worse.")
