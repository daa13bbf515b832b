"""The interfaces that a target type implements. They know nothing of graphs or of levels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import expit
from torch import Tensor

from geomoe._util.errors import InputError
from geomoe.config.settings import Settings
from geomoe.data.labels import RawLabels
from geomoe.data.splits import Split
from geomoe.io.spellings import shortest_spellings
from geomoe.nn.network import Network
from geomoe.tasks.metrics import PerSampleScore, Scores
from geomoe.tasks.targets.class_names import class_positions

Labels = NDArray[Any]
Columns = dict[str, NDArray[Any]]

# Settings that only some target types use, each with the reason that the others give.
CLASS_SETTINGS = dict.fromkeys(
    ["class_weights", "threshold", "margin"], "it is for classifying nodes"
)
NUMBER_SETTINGS = dict.fromkeys(
    ["interval_coverage", "label_transform", "point_estimate"], "it is for regression"
)


class SampleOutputs(NamedTuple):
    """A model's uncalibrated logits, with a row per sample.

    The embedding and the degree help a regression to estimate the size of each sample's error.
    """

    logits: Tensor
    embedding: Tensor
    degrees: NDArray[np.int64]


class Calibration(BaseModel):
    """Turns a model's raw logits into predictions. It is saved with the run.

    Calibrated logits are `scale * raw + offsets`. This base class reads each one as the log odds
    of a separate outcome.
    """

    scale: float = 1.0
    offsets: list[float] = []

    def logits(self, raw: Tensor) -> NDArray[Any]:
        """Return the calibrated logits, in the precision of `raw`."""
        logits = self.scale * raw.cpu().numpy()
        return np.asarray(logits + np.array(self.offsets or 0, logits.dtype))

    def double_logits(self, raw: Tensor) -> Tensor:
        """Return the calibrated logits in float64, where a large offset hides no differences."""
        logits = raw.to(torch.float64, copy=True)
        return logits.mul_(self.scale).add_(logits.new_tensor(self.offsets or [0.0]))

    def activate(self, logits: NDArray[Any]) -> NDArray[Any]:
        """Return the probabilities for calibrated logits. A regression returns them unchanged."""
        return np.asarray(expit(logits))

    def probabilities(self, outputs: SampleOutputs) -> NDArray[Any]:
        """Return each sample's probability of each class or label."""
        return self.activate(self.logits(outputs.logits))

    def predict(self, outputs: SampleOutputs) -> Labels:
        """Return each sample's prediction, in the form in which the target type stores labels."""
        return self.probabilities(outputs) >= 0.5

    def differ(self, first: SampleOutputs, second: SampleOutputs) -> NDArray[np.bool_]:
        """Return, for each sample, whether two outputs give different predictions."""
        unequal = self.predict(first) != self.predict(second)
        return np.asarray(unequal.reshape(len(unequal), -1).any(axis=1))

    def to_learned_scale(self, labels: Labels) -> Labels:
        """Return labels on the scale of the logits, which for a regression may be logarithmic."""
        return labels

    def metric_name(self, metric: str) -> str:
        """Return the name under which a metric is reported if it is measured on that scale."""
        return metric

    def predicted_column(self, logits: NDArray[Any]) -> int:
        """Return which of one sample's calibrated logits its prediction is about."""
        return int(logits.argmax())

    def margin(self, logits: Tensor, column: int) -> Tensor:
        """Return one sample's log odds of the outcome in `column`, or a regression's value."""
        return logits[column]

    def from_margin(self, margin: float) -> float:
        """Return the probability, or the number in the label's units, that a margin stands for."""
        return float(expit(margin))


CalibrationT = TypeVar("CalibrationT", bound=Calibration)


@dataclass(frozen=True)
class Target(ABC, Generic[CalibrationT]):
    """What is predicted for each sample.

    Attributes:
        classes: The classes or labels, in the order of the logits. Other targets have none.
    """

    classes: Sequence[Any] = ()

    calibration_type: ClassVar[type[Calibration]]
    metrics: ClassVar[tuple[str, ...]]
    """The metrics that are reported. Validation follows the first unless `monitor` says not."""
    has_exclusive_classes: ClassVar[bool] = False
    """Whether each sample has exactly one of `classes`."""
    table_options: ClassVar[tuple[str, ...]] = ()
    """The keyword arguments that this target type adds to `Task.prediction_table`."""

    @abstractmethod
    def unused_settings(self) -> Mapping[str, str]:
        """Return the settings that have no effect on this target, each with the reason."""

    def validation_metric(self, settings: Settings) -> str:
        """Return the name of the score that is measured after each epoch."""
        return self.metrics[0]

    @abstractmethod
    def per_sample_score(self, logits: NDArray[Any], truth: Labels) -> PerSampleScore:
        """Return the score that diagnostics and importance use. Any ranking may serve as logits."""

    def beats_baseline(self, scores: Scores, baseline: Scores) -> bool:
        """Return whether the scores on one part of the split are better than the baseline's."""
        return bool(scores[self.metrics[0]] > baseline[self.metrics[0]])

    def saved_columns(self, calibration: CalibrationT, outputs: SampleOutputs) -> Columns:
        """Return the numeric arrays that a run keeps about its predictions, for the report."""
        return {}

    def fits_labels(self, labels: Labels | None) -> bool:
        """Return whether `classes` can be those that a saved run's labels were encoded with."""
        return not self.classes


class Criterion(ABC):
    """The loss and the validation score of a `LabelTarget`, under one network's settings.

    Attributes:
        train_targets: What the loss compares the training samples' logits with.
        val_targets: The same for the validation samples.
        offsets: What the loss adds to a model's logits.
    """

    train_targets: Tensor
    val_targets: Tensor
    offsets: Tensor | float = 0.0

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor, network: Network | None = None) -> Tensor:
        """Return the mean loss. A `network` may have its own loss, which is then used."""

    @abstractmethod
    def derivatives(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient of each sample's loss, and the curvature for a Newton step on it.

        Both have the shape of `logits`. Boosting fits its trees to them.
        """

    @abstractmethod
    def validation_score(self, logits: Tensor) -> Tensor:
        """Return the score of the validation samples' logits, without waiting for the device."""


class LabelTarget(Target[CalibrationT]):
    """A target whose answers the user supplies, as a column of labels or as a PyG `y`.

    Each subclass stores labels as an array in its own form, with a marker for a missing label.
    """

    baseline_name: ClassVar[str]
    """The name of the constant prediction that a model must beat."""
    is_multilabel: ClassVar[bool] = False
    """Whether a sample may have several labels. A split is then not stratified."""

    @classmethod
    @abstractmethod
    def fit(cls, raw: RawLabels, classes: Sequence[str]) -> tuple[Self, Labels, NDArray[np.int64]]:
        """Find the classes in the training labels, unless `classes` gives them, and say so.

        Returns:
            The target, the stored labels, and each sample's stratum, or -1 if it has no label.
        """

    @abstractmethod
    def encode(self, raw: RawLabels) -> tuple[Labels, NDArray[np.bool_]]:
        """Return a user's labels in the stored form, and which samples have a usable one."""

    def with_classes_in(self, raw: RawLabels) -> Self:
        """Return the target with any classes that only `raw` has, after its own."""
        return self

    def _with_classes(self, names: Iterable[str]) -> Self:
        distinct = sorted(set(shortest_spellings(set(names)).values()))
        is_new = class_positions(distinct, self.classes) < 0
        return replace(self, classes=[*self.classes, *compress(distinct, is_new)])

    @abstractmethod
    def decode(self, labels: Labels) -> NDArray[Any]:
        """Return stored labels as the user would write them, with `None` for a missing one."""

    @abstractmethod
    def to_vectors(self, labels: Labels, train_labels: Labels) -> NDArray[np.float32]:
        """Return labels as rows with a number for each logit, such as one-hot vectors."""

    def check_split(self, labels: Labels, split: Split) -> None:
        """Warn of a split that leaves too little to learn from, or refuse it."""

    @abstractmethod
    def criterion(
        self, train_labels: Labels, val_labels: Labels, settings: Settings, device: torch.device
    ) -> Criterion:
        """Return the criterion on `device`, and refuse settings that it cannot train with.

        The validation labels must be sorted by stratum.
        """

    @abstractmethod
    def initial_calibration(
        self, train_labels: Labels, settings: Settings, scale: float
    ) -> CalibrationT:
        """Return the calibration that the training labels alone determine."""

    @abstractmethod
    def calibrate(
        self,
        calibration: CalibrationT,
        outputs: SampleOutputs,
        labels: Labels,
        split: Split,
        settings: Settings,
    ) -> CalibrationT:
        """Return `calibration` with a threshold or intervals fitted on the validation samples."""

    @abstractmethod
    def scores(
        self, calibration: CalibrationT, outputs: SampleOutputs, labels: Labels, split: Split
    ) -> Scores:
        """Return the `val` and `test` scores, the baseline's, and any details."""

    @abstractmethod
    def default_score(self, predicted: Labels, truth: Labels) -> float:
        """Return the number that an estimator's `score` method gives."""

    @abstractmethod
    def result_columns(self, calibration: CalibrationT, outputs: SampleOutputs) -> Columns:
        """Return the columns of the prediction table, starting with `prediction`."""


def refuse_consistency_training(settings: Settings, task: str) -> None:
    """Raise `InputError` if a task without exclusive classes is asked for the consistency loss."""
    if settings.consistency_weight:
        raise InputError(f"consistency_weight is for classifying nodes, not for the task {task}.")
