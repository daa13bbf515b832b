"""What the loop, the store, the estimators and the report ask of a task."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from scipy.special import expit
from torch import Tensor

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe._util.seeds import check_seed
from geomoe.config.recipes import Facts
from geomoe.config.settings import Settings
from geomoe.config.unused import unused_settings
from geomoe.data.encoding import Encoding
from geomoe.data.graph_data import GraphData, read_data, table_is_words
from geomoe.data.known import Evidence
from geomoe.data.labels import Targets
from geomoe.data.memory import Memory
from geomoe.data.supplied import with_labels
from geomoe.features.columns import ColumnEncoding, ColumnPlan, plan_columns
from geomoe.graph import Graph
from geomoe.nn.network import Network, Output
from geomoe.tasks.credit import Credit
from geomoe.tasks.error_scale import ErrorScale
from geomoe.tasks.log_scale import LogScale, MeanShift

Scores = dict[str, Any]
Loss = Callable[[Network, Output], Tensor]

WhichLabels = Literal["trained", "given", "none"]

NO_TARGETS = Targets()
FOR_CLASSES = dict.fromkeys(["class_weights", "threshold", "margin"], "it is for classifying nodes")
FOR_NUMBERS = dict.fromkeys(
    ["interval_coverage", "label_transform", "point_estimate"], "it is for regression"
)

_BYTES_AT_ONCE = 1 << 26
_MOST_DENSE_CELLS = 100_000_000
_SMALL, _LARGE = 30_000, 1_000_000  # Nodes and edges together.


class Readout(BaseModel):
    """How logits become results: times ``scale``, plus ``offsets``.

    Attributes:
        threshold: The probability from which a label is given; of two classes, the ``positive``.
        log_scale: The scale on which a regression learned a long-tailed label.
        point_estimate: What a regression predicts of each node's possible labels.
        mean_shift: How far the mean lies from the median, if the mean is wanted on a log scale.
        sign: 1 if a regression's training labels were never negative, and -1 if never positive.
        half_width: The typical half-width of a regression's intervals, on its learned scale.
        error_scale: The factor by which each node's interval differs from the typical one.
        chance_slope: The slope of the Platt scaling of a suggested link's ``chance``.
        chance_recall: The share of missing links that each node's top 20 suggestions hold.
    """

    scale: float = 1.0
    offsets: list[float] = []
    threshold: float | None = None
    positive: Literal[0, 1] = 1
    log_scale: LogScale | None = None
    point_estimate: Literal["mean", "median"] = "mean"
    mean_shift: MeanShift | None = None
    sign: Literal[-1, 0, 1] = 0
    half_width: float | None = None
    error_scale: ErrorScale | None = None
    chance_slope: float = 1.0
    chance_recall: float | None = None

    def learned_metric(self, metric: str) -> str:
        """Name a metric that was measured on the scale that the network learned."""
        return f"log_{metric}" if self.log_scale else metric


@dataclass(frozen=True)
class Inference:
    """A run's output on one graph. ``network`` is its first, and the logits are its blend's."""

    network: Network
    settings: Settings
    encoding: Encoding
    data: GraphData
    curvature: NDArray[np.float64]
    output: Output
    classes: Sequence[Any]
    readout: Readout
    memory: Memory | None
    remembered_rows: NDArray[np.int64]

    @cached_property
    def logits(self) -> NDArray[Any]:
        logits = self.readout.scale * self.output.logits.cpu().numpy()
        return np.asarray(logits + np.array(self.readout.offsets or 0, logits.dtype))

    @property
    def graph(self) -> Graph:
        return self.data.graph

    @property
    def embedding(self) -> NDArray[Any]:
        return self.output.embedding.cpu().numpy()

    def expert_weights(self) -> dict[str, NDArray[Any]]:
        routing = self.output.routing
        if routing is None:
            return {}
        return dict(zip(routing.geometries, routing.weights.T.cpu().numpy(), strict=True))

    def routing_columns(self) -> dict[str, NDArray[Any]]:
        weights = {f"weight_{name}": own for name, own in self.expert_weights().items()}
        return {"curvature": self.curvature} | weights

    def embedding_columns(self) -> dict[str, NDArray[Any]]:
        return {f"embedding_{n}": values for n, values in enumerate(self.embedding.T)}


class Exercise(ABC):
    """Examples to train on, and the graph that the network is shown for them."""

    data: GraphData

    @property
    @abstractmethod
    def examples(self) -> int:
        """How many there are."""

    @property
    def scored(self) -> Tensor | None:
        """The nodes whose logits are all that :meth:`loss` reads, if it is so."""
        return None

    @abstractmethod
    def loss(self, network: Network, output: Output) -> Tensor:
        """Of a step on the whole graph."""

    @abstractmethod
    def batch(self, positions: Tensor) -> tuple[Tensor, Loss]:
        """The distinct nodes that some examples need, and their loss on an output led by those."""

    def among_all(self, positions: Tensor) -> tuple[Tensor, Loss]:
        """As :meth:`batch`, for an output on all nodes. Only label inputs need it."""
        raise NotImplementedError


class Task(ABC):
    """A graph, and what is to be learned on it: the targets, split, head, loss, scores and results.

    An instance holds one graph's answers. What a saved run needs without them is on the class.
    The methods that training calls return tensors, and never wait on the device.
    """

    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, str]]
    """The title of each score. The first is the one that validation follows."""
    metrics_in_units: ClassVar[tuple[str, ...]] = ()
    """Those that are no shares."""
    blends: ClassVar[bool] = False
    """Whether its networks' logits can be added up."""
    ignores: ClassVar[Mapping[str, str]] = {}
    """Settings that have no effect on this task, each with the reason."""
    edges_seen: ClassVar[str] = "edges"
    """What the report calls the edges of :attr:`data`."""
    predicts_numbers: ClassVar[bool] = False
    """Or else its logits are log odds."""
    report_sections: ClassVar[tuple[str, ...]] = ()
    """The report's optional sections that :meth:`outcome` has the arrays for."""

    data: GraphData
    """All that the network may see."""
    classes: Sequence[Any] = ()
    answer_columns: Sequence[int] = ()
    """Columns of the node table that must not become features."""

    def __init__(self, data: GraphData, targets: Targets, split_seed: int) -> None:
        self.data, self.targets, self.split_seed = data, targets, split_seed

    @classmethod
    def read(
        cls,
        data: Any,
        nodes: Any = None,
        targets: Targets = NO_TARGETS,
        split_seed: int = 0,
        **reading: Any,
    ) -> Self:
        """Takes the data as :func:`read_data` does."""
        check_seed(split_seed)
        if reading.get("time") is not None:
            raise InputError('`time=` is for `task="link"`.')
        if targets.values is None:
            return cls(read_data(data, nodes, label=targets.label, **reading), targets, split_seed)
        return cls(*with_labels(read_data(data, nodes, **reading), targets, nodes), split_seed)

    def under(self, settings: Settings, device: torch.device) -> Self:
        """A copy with its tensors on the device. It refuses settings that it cannot train with."""
        task = copy.copy(self)
        vars(task).update({k: v.to(device) for k, v in vars(self).items() if isinstance(v, Tensor)})
        return task

    @property
    def facts(self) -> Facts:
        """What a recipe may know."""
        data, graph = self.data, self.data.graph
        size = graph.num_nodes + graph.num_edges
        return Facts(
            self.name,
            data.dataset,
            bag_of_words=data.has_words(self.columns),
            large=size > _LARGE,
            small=size <= _SMALL,
            must_stay_sparse=data.x is not None and data.x.numel() > _MOST_DENSE_CELLS,
            weighted=graph.weights is not None or graph.weight_fault is not None,
            weight_is_named=data.options.weight is not None,
        )

    @cached_property
    def plan(self) -> ColumnPlan:
        nodes, plan = self.data.nodes, ColumnPlan([], [])
        if nodes is not None:
            reserved = {nodes.id_index, *self.answer_columns}
            plan = plan_columns(nodes.table, reserved, self.data.choices)
        if not plan.encodings and self.data.x is None:
            log.info("There are no features, so nodes are described by degree and curvature.")
        return plan

    @property
    def columns(self) -> list[ColumnEncoding]:
        """The node table's columns that become features."""
        return self.plan.encodings

    @cached_property
    def cells(self) -> sparse.coo_array | None:
        """Those columns, encoded."""
        return self.data.encoded(self.columns) if self.columns else None

    def inspect(self) -> None:
        """Says how the columns are used, and warns of what looks wrong in the data."""
        _ = self.columns

    @cached_property
    def fingerprint(self) -> str:
        """Tells whether work that is resumed has the data that it started with."""
        return self.digest()

    def digest(self) -> str:
        """Of the data as it is now. A matrix is not copied, so its owner may have changed it."""
        data, arrays = self.data, self.answers()
        if (cells := self.cells) is not None:
            arrays += [*cells.coords, cells.data]
        if (x := data.x) is not None and x.is_sparse:
            arrays += [x.indices().numpy(), x.values().numpy()]
        dense = [] if x is None or x.is_sparse else data.chunks(x)
        digest = hashlib.sha256(data.graph.fingerprint().encode())
        for array in chain(arrays, map(Tensor.numpy, dense)):
            for block in np.array_split(array, array.nbytes // _BYTES_AT_ONCE + 1):
                digest.update(np.ascontiguousarray(block).data)
        return digest.hexdigest()

    def unused_settings(self, settings: Settings) -> dict[str, str]:
        """Those that have no effect on this task and data, or under the others, with reasons."""
        reasons = unused_settings(settings) | dict(self.ignores)
        data, has_matrix = self.data, self.data.x is not None
        if not has_matrix and not table_is_words(self.columns):
            reasons["feature_scaling"] = (
                "it is for a matrix or for words, and this graph has neither"
            )
        if not has_matrix and not settings.has_context:
            reasons["feature_bins"] = "without layerwise, it is for a matrix, and there is none"
        if not (has_matrix or self.columns or settings.structural_features):
            reasons["structural_features"] = "a graph without features always gets them"
        if data.graph.weights is None:
            reasons["edge_weights"] = "the edges have no weights (`weight=`)"
        return reasons

    def warn_of_unused(self, names: Iterable[str], presets: Sequence[Settings]) -> list[str]:
        """Warns of the settings that no preset has a use for, and returns the others."""
        reasons, used = [self.unused_settings(settings) for settings in presets], []
        for name in names:
            if all(name in unused for unused in reasons):
                log.warning("The setting %s has no effect: %s.", name, reasons[0][name])
            else:
                used.append(name)
        return used

    @abstractmethod
    def answers(self) -> list[NDArray[Any]]:
        """The targets and the split, for :attr:`fingerprint`."""

    @staticmethod
    @abstractmethod
    def out_channels(settings: Settings, classes: Sequence[Any]) -> int:
        """The width of the network's head."""

    @staticmethod  # noqa: B027
    def add_head(network: Network, settings: Settings) -> None:
        """Gives the network any weights that the task needs beyond those."""

    @abstractmethod
    def exercises(self, network: Network, settings: Settings) -> Sequence[Exercise]:
        """What training takes in turn, an epoch each. It is asked once, before validation is."""

    @classmethod
    def validation_metric(cls, settings: Settings) -> str:
        return next(iter(cls.metrics))

    @property
    def validated(self) -> Tensor | None:
        """The nodes whose logits are all that :meth:`validate` reads, if it is so."""
        return None

    @abstractmethod
    def validate(self, network: Network, output: Output, metric: str) -> tuple[Tensor, Tensor]:
        """The loss and the score on the validation data. Any :attr:`validated` are all the rows."""

    def remembered(self) -> dict[str, NDArray[Any]]:
        """The ``label`` and ``part`` of the run's :class:`Memory`."""
        return {}

    @classmethod
    def evidence(
        cls,
        memory: Memory,
        rows: NDArray[np.int64],
        data: GraphData,
        which: WhichLabels,
        label: str | None,
        classes: Sequence[Any],
        readout: Readout,
        components: int,
    ) -> Evidence | None:
        """The labels that a network may see in ``data``, whose nodes have ``rows`` in memory.

        ``components`` is the setting ``label_components``.
        """
        return None

    def needs_validation_logits(self, settings: Settings) -> bool:
        """Whether :meth:`readout` would use them."""
        return False

    def validation_logits(self, output: Output) -> Tensor:
        """For a task that ``blends``."""
        raise NotImplementedError

    def validation_loss(self, logits: Tensor) -> Tensor:
        raise NotImplementedError

    def readout(self, settings: Settings, scale: float, logits: Tensor | None) -> Readout:
        """Takes the blend's scale, and its validation logits before that, once there are any."""
        return Readout(scale=scale)

    def calibrated_readout(self, inference: Inference) -> Readout:
        """Return the readout, with what can only be fitted to the finished model's predictions."""
        return inference.readout

    @classmethod
    def on_learned_scale(cls, label: NDArray[Any], readout: Readout) -> NDArray[Any]:
        """Return labels as the logits predict them, which for a regression may be a log scale."""
        return label

    @classmethod
    def in_label_units(cls, support: float, readout: Readout) -> float:
        """Turn what :meth:`support` gives into a probability, or for a regression a number."""
        return float(expit(support))

    @abstractmethod
    def scores(self, inference: Inference) -> Scores:
        """``val`` and ``test``, and under ``baseline`` the same for a method with no learning."""

    @classmethod
    def beats_baseline(cls, scores: Scores, baseline: Scores) -> bool:
        metric = next(iter(cls.metrics))
        return bool(scores[metric] > baseline[metric])

    @classmethod
    @abstractmethod
    def credit(cls, logits: NDArray[Any], truth: NDArray[Any]) -> Credit:
        """The score that verdicts and importance go by. Any ranking may stand in for logits."""

    @classmethod
    def foremost(cls, logits: NDArray[Any], readout: Readout) -> int:
        """Which of one example's logits its prediction is about."""
        return int(logits.argmax())

    @classmethod
    def support(cls, logits: Tensor, place: int) -> Tensor:
        """For one example: the log odds of the class, label or link at ``place``, or the number."""
        return logits[place]

    @classmethod
    def decisions(cls, inference: Inference) -> NDArray[Any]:
        """What is predicted for each node, by a task that ``blends``."""
        raise NotImplementedError

    @classmethod
    def differ(cls, first: Inference, second: Inference) -> NDArray[np.bool_]:
        """For each node, whether two predictions differ."""
        unequal = cls.decisions(first) != cls.decisions(second)
        differs: NDArray[np.bool_] = unequal.reshape(len(unequal), -1).any(axis=1)
        return differs

    def outcome(self, inference: Inference) -> dict[str, NDArray[Any]]:
        """Arrays with a row per node, which the run keeps for its report."""
        return {}

    @classmethod
    def fits_outcome(cls, classes: Sequence[Any], outcome: Mapping[str, NDArray[Any]]) -> bool:
        """Whether a saved run's classes can be those that it was trained with."""
        return not classes

    @classmethod
    @abstractmethod
    def results(cls, inference: Inference) -> pd.DataFrame:
        """The table of predictions. A task adds its own options as keyword arguments."""

    @classmethod
    @abstractmethod
    def subject(cls, label: str | None) -> str:
        """What was learned, for a heading."""

    @classmethod
    def shown_score(cls, metric: str, value: float) -> str:
        if metric not in cls.metrics_in_units:
            return f"{value:z.1%}"
        return f"{value:,.0f}" if 1000 <= value < 1e15 else f"{value:.4g}"

    @classmethod
    def rivals(cls, scores: Scores) -> dict[str, Scores]:
        """The methods with no learning, by name."""
        return {**scores.get("heuristics", {}), scores["baseline"]["name"]: scores["baseline"]}

    @classmethod
    def score_rows(cls, scores: Scores, model: str) -> list[list[str]]:
        """A header, then the model and its rivals on each held-out part of the data."""
        shown = [metric for metric in cls.metrics if metric in scores["val"]]
        rows = [["", *(cls.metrics[metric] for metric in shown)]]
        for role, title in [("val", "Validation"), ("test", "Test")]:
            for name, own in [(model, scores), *cls.rivals(scores).items()]:
                if found := own[role]:
                    cells = (cls.shown_score(m, found[m]) if m in found else "-" for m in shown)
                    rows.append([f"{title}: {name}", *cells])
        return rows


def refuse_class_settings(settings: Settings, task: str) -> None:
    if settings.consistency_weight:
        raise InputError(f"consistency_weight is for classifying nodes, not for the task {task}.")
