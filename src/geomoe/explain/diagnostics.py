"""The interface for the parts of a diagnosis that depend on the task, and their shared curves."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from geomoe.explain.findings import Comparison, Curve, Estimate, Verdict
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.perturbations import Nodes
from geomoe.explain.session import InferenceSession
from geomoe.tasks.base import Task
from geomoe.tasks.metrics import PerSampleScore

MAX_LISTED = 10  # The most rows in a table of suspicious labels or of links.
SUSPICIOUS_PROBABILITY = 0.1  # A true answer that the model finds less likely is suspicious.
NO_EDGES = "no edges"  # The name of the comparison with a model of the features alone.

_RECALL_GRID = np.linspace(0, 1, 41)
_CALIBRATION_BINS = 10


class Diagnostics(ABC):
    """The measurements on a trained model that depend on its task. Each task has a subclass.

    A subclass sets `part`, `logits` and `truth`, which describe the evaluation samples. Those are
    the test samples or, if there are none, the validation samples.

    Attributes:
        session: The model, on its training graph.
        task: The task that it was trained on.
        part: "test" or "validation".
        logits: The model's calibrated logits, with a row for each evaluation sample.
        truth: The true answers of those samples, on the scale that the model learned.
    """

    baseline_phrase: ClassVar[str]
    """What sentences call the baseline, with `{}` in the place of its name."""
    part: str
    logits: NDArray[Any]
    truth: NDArray[Any]

    def __init__(self, session: InferenceSession, task: Task) -> None:
        self.session, self.task = session, task

    @abstractmethod
    def held_out(self) -> HeldOutSamples:
        """Return the validation and the test samples together."""

    @abstractmethod
    def compare_with_baseline(self) -> Comparison:
        """Compare the model with a method that involves no learning."""

    @abstractmethod
    def compare_with_no_edges(self) -> Comparison:
        """Compare the model with one that is trained on the features alone."""

    @abstractmethod
    def examples(self) -> Iterator[tuple[str, Nodes]]:
        """Yield a few samples to explain, each as a remark on why it was chosen and its nodes."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """Return those optional fields of `Diagnosis` that apply to this task."""

    def estimate(self, score: PerSampleScore) -> Estimate:
        """Return a score with its interval. By default, the score lies between 0 and 1."""
        return Estimate.from_proportion(score.values, score.effective_size)

    def verdict(self) -> Verdict:
        """Score the model on the evaluation samples, and compare it with both baselines."""
        score = self.task.target.per_sample_score(self.logits, self.truth)
        return Verdict(
            metric=self.session.calibration.metric_name(score.metric),
            part=self.part,
            count=len(score.values),
            score=self.estimate(score),
            baseline=self.compare_with_baseline(),
            no_edges=self.compare_with_no_edges() if self.has_features() else None,
        )

    def has_features(self) -> bool:
        """Return whether a model with no edges would have anything to learn from."""
        return len(self.session.columns) > 0

    def compare(
        self, name: str, logits: NDArray[Any], other_logits: NDArray[Any], truth: NDArray[Any]
    ) -> Comparison:
        """Compare the model's `logits` with those of the method `name`, by paired differences."""
        model = self.task.target.per_sample_score(logits, truth)
        other = self.task.target.per_sample_score(other_logits, truth)
        gain = Estimate.from_mean(model.values - other.values, model.effective_size)
        return Comparison(name=name, score=other.values.mean(), gain=gain)

    def mean_score(self, logits: NDArray[Any], truth: NDArray[Any]) -> float:
        """Return the score of any method's logits, in the metric of the verdict."""
        return float(self.task.target.per_sample_score(logits, truth).values.mean())


def precision_recall_curve(
    name: str, truth: NDArray[np.bool_], probabilities: NDArray[Any]
) -> Curve:
    """Return the precision at the highest threshold that reaches each of a grid of recalls."""
    precision, recall, _ = metrics.precision_recall_curve(truth, probabilities)
    precision, recall = precision[-2::-1], recall[-2::-1]  # The last point has no threshold.
    points = recall.searchsorted(_RECALL_GRID).clip(max=len(recall) - 1)
    return Curve(name=name, x=_RECALL_GRID.round(3).tolist(), y=precision[points].round(4).tolist())


def calibration_curve(name: str, truth: NDArray[np.bool_], probabilities: NDArray[Any]) -> Curve:
    """Return the mean probability in each of ten equal bins, and the share that came true."""
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
    counts = np.bincount(bins)
    is_filled = counts > 0
    x, y = (
        (np.bincount(bins, values)[is_filled] / counts[is_filled]).round(4).tolist()
        for values in (probabilities, truth)
    )
    return Curve(name=name, x=x, y=y, counts=counts[is_filled].tolist())
