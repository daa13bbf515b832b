"""What a diagnosis asks about a model, which nodes and links answer in their own ways."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from geomoe.explain.bench import Bench
from geomoe.explain.findings import Comparison, Curve, Estimate
from geomoe.explain.probe import Probe

LISTED = 10
NO_EDGES = "no edges"

_RECALLS = np.linspace(0, 1, 41)
_BINS = 10


class Exam(ABC):
    """``logits`` and ``truth`` are of the test examples or, without any, of the validation's."""

    bench: Bench
    part: str
    logits: NDArray[Any]
    truth: NDArray[Any]

    @abstractmethod
    def held_out(self) -> tuple[Probe, NDArray[Any]]:
        """Of validation and test examples together."""

    @abstractmethod
    def baseline(self) -> Comparison: ...

    @abstractmethod
    def no_edges(self) -> Comparison: ...

    @abstractmethod
    def worked_examples(self) -> Iterator[tuple[str, Probe]]:
        """Each with why it was chosen."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The fields of a diagnosis that only some tasks have."""

    def compared(
        self, name: str, ours: NDArray[Any], theirs: NDArray[Any], truth: NDArray[Any]
    ) -> Comparison:
        model, rival = (self.bench.blend.task.credit(own, truth) for own in (ours, theirs))
        gain = Estimate.of_mean(model.values - rival.values, model.cases)
        return Comparison(name=name, score=rival.values.mean(), gain=gain)


def precision_recall(name: str, truth: NDArray[np.bool_], chances: NDArray[Any]) -> Curve:
    """The precision at the highest threshold that reaches each recall."""
    precision, recall, _ = (own[-2::-1] for own in precision_recall_curve(truth, chances))
    reached = recall.searchsorted(_RECALLS).clip(max=len(recall) - 1)
    return Curve(name=name, x=_RECALLS.round(3).tolist(), y=precision[reached].round(4).tolist())


def calibration(name: str, came_true: NDArray[np.bool_], chances: NDArray[Any]) -> Curve:
    """The mean probability in each of ten ranges, and the share that came true."""
    bins = np.minimum(chances * _BINS, _BINS - 1).astype(np.int64)
    counts = np.bincount(bins)
    said, met = (
        np.bincount(bins, own)[counts > 0] / counts[counts > 0] for own in (chances, came_true)
    )
    return Curve(
        name=name,
        x=said.round(4).tolist(),
        y=met.round(4).tolist(),
        counts=counts[counts > 0].tolist(),
    )
