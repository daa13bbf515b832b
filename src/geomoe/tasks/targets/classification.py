"""The target type that gives each sample one of several classes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from torch import Tensor
from torch.nn import functional

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.config.settings import Settings
from geomoe.data.labels import RawLabels
from geomoe.data.splits import Split
from geomoe.io.cells import as_text, blank
from geomoe.io.spellings import match_spellings
from geomoe.io.split_words import TRAIN, VAL
from geomoe.nn.baselines.hooks import HasClassificationLoss
from geomoe.nn.network import Network
from geomoe.tasks.metrics import (
    PerSampleScore,
    Scores,
    best_threshold,
    calibration_error,
    evaluation_mask,
    held_out_scores,
    per_class_scores,
    per_sample_auc,
    roc_auc,
)
from geomoe.tasks.targets.base import (
    NUMBER_SETTINGS,
    Calibration,
    Columns,
    Criterion,
    Labels,
    LabelTarget,
    SampleOutputs,
)
from geomoe.tasks.targets.class_names import class_array, class_cells, find_classes

_RARE_SHARE = 0.1  # With `threshold=auto`, a class under this share gets a tuned threshold.
_MIN_TRAINING_NODES = 5  # A class with fewer gets a warning.


class ClassCalibration(Calibration):
    """Applies a softmax, and predicts the likeliest class unless there is a threshold.

    Attributes:
        threshold: With two classes, the probability from which `positive` is predicted.
        positive: The class that the threshold is about.
    """

    threshold: float | None = None
    positive: Literal[0, 1] = 1

    def activate(self, logits: NDArray[Any]) -> NDArray[Any]:
        return torch.from_numpy(logits).softmax(1).numpy()

    def decide(self, probabilities: NDArray[Any]) -> Labels:
        """Return the predicted class for each row of probabilities."""
        if self.threshold is None:
            return np.asarray(probabilities.argmax(1))
        is_positive = probabilities[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def predict(self, outputs: SampleOutputs) -> Labels:
        return self.decide(self.probabilities(outputs))

    def predicted_column(self, logits: NDArray[Any]) -> int:
        return int(self.decide(self.activate(logits[None]))[0])

    def margin(self, logits: Tensor, column: int) -> Tensor:
        return logits[column] - torch.cat([logits[:column], logits[column + 1 :]]).logsumexp(0)


class ClassTarget(LabelTarget[ClassCalibration]):
    """A stored label is the class's position in `classes`, or -1."""

    calibration_type = ClassCalibration
    metrics = ("accuracy", "macro_f1", "roc_auc", "average_precision")
    has_exclusive_classes = True
    table_options = ("probabilities",)
    baseline_name = "majority class"

    @classmethod
    def fit(cls, raw: RawLabels, classes: Sequence[str]) -> tuple[Self, Labels, NDArray[np.int64]]:
        names, codes = find_classes(class_cells(raw), raw.samples)
        return cls(names), codes.astype(np.int16), codes

    def encode(self, raw: RawLabels) -> tuple[Labels, NDArray[np.bool_]]:
        cells = class_cells(raw)
        code_of = {text: code for code, text in enumerate(as_text(np.array(self.classes, object)))}
        matches = match_spellings(set(texts := as_text(cells)), code_of)
        codes = np.array([code_of[matches[text]] if text in matches else -1 for text in texts])
        codes[blank(cells)] = -1
        if new := dict.fromkeys(as_text(cells[~blank(cells) & (codes < 0)])):
            log.warning("The model has no class %s, so those labels are not used.", examples(new))
        return codes, codes >= 0

    def with_classes_in(self, raw: RawLabels) -> Self:
        cells = class_cells(raw)
        return self._with_classes(as_text(cells[~blank(cells)]))

    def decode(self, labels: Labels) -> NDArray[Any]:
        return np.asarray(np.array([*self.classes, None], object)[labels])

    def to_vectors(self, labels: Labels, train_labels: Labels) -> NDArray[np.float32]:
        return np.asarray(labels[:, None] == np.arange(len(self.classes)), np.float32)

    def fits_labels(self, labels: Labels | None) -> bool:
        count = len(self.classes) if labels is None else int(labels.max()) + 1
        return len(set(map(repr, self.classes))) == len(self.classes) == count > 1

    def check_split(self, labels: Labels, split: Split) -> None:
        counts = zip(self.classes, self._counts(labels[split == TRAIN]), strict=True)
        if rare := [f"{name} ({count})" for name, count in counts if count < _MIN_TRAINING_NODES]:
            log.warning(
                "Rare classes, with under %d training nodes, will be hard to learn or to "
                "score: %s.",
                _MIN_TRAINING_NODES,
                examples(rare, 10),
            )

    def unused_settings(self) -> Mapping[str, str]:
        binary_only = {"threshold": "it needs two classes"} if len(self.classes) > 2 else {}
        return NUMBER_SETTINGS | binary_only

    def validation_metric(self, settings: Settings) -> str:
        return "roc_auc" if settings.monitor == "roc_auc" else "accuracy"

    def criterion(
        self, train_labels: Labels, val_labels: Labels, settings: Settings, device: torch.device
    ) -> Criterion:
        return _CrossEntropy(train_labels, val_labels, len(self.classes), settings, device)

    def initial_calibration(
        self, train_labels: Labels, settings: Settings, scale: float
    ) -> ClassCalibration:
        return ClassCalibration(scale=scale)

    def calibrate(
        self,
        calibration: ClassCalibration,
        outputs: SampleOutputs,
        labels: Labels,
        split: Split,
        settings: Settings,
    ) -> ClassCalibration:
        """With two classes, tune the threshold of the rarer one for F1, if the settings ask."""
        counts, val_labels = self._counts(labels[split == TRAIN]), labels[split == VAL]
        is_rare = counts.min() < _RARE_SHARE * counts.sum()
        is_wanted = settings.threshold == "f1" or (settings.threshold == "auto" and is_rare)
        if len(self.classes) > 2 or not is_wanted or 0 in self._counts(val_labels):
            return calibration
        rarer = _rarer_class(counts)
        probabilities = calibration.probabilities(outputs)[split == VAL, rarer]
        threshold = best_threshold(val_labels == rarer, probabilities)
        log.info(
            "Predicting %r from a probability of %.2f, for the best F1 on validation nodes.",
            self.classes[rarer],
            threshold,
        )
        return calibration.model_copy(update={"threshold": threshold, "positive": rarer})

    def scores(
        self, calibration: ClassCalibration, outputs: SampleOutputs, labels: Labels, split: Split
    ) -> Scores:
        counts, logits = self._counts(labels[split == TRAIN]), calibration.logits(outputs.logits)
        rarer, scored = _rarer_class(counts), evaluation_mask(split)

        def scores_of(logits: NDArray[Any], predicted: Labels) -> Scores:
            return held_out_scores(
                split, lambda rows: _measure(labels[rows], predicted[rows], logits, rows, rarer)
            )

        predicted, majority = calibration.predict(outputs), np.full(len(labels), counts.argmax())
        baseline = scores_of(np.broadcast_to(counts, logits.shape), majority)
        probabilities, truth = calibration.activate(logits[scored]), labels[scored]
        is_right, one_hot = probabilities.argmax(1) == truth, np.eye(len(self.classes), dtype=bool)
        return scores_of(logits, predicted) | {
            "baseline": {"name": self.baseline_name, **baseline},
            "per_class": per_class_scores(self.classes, one_hot[truth], one_hot[predicted[scored]]),
            "calibration_error": calibration_error(probabilities.max(1), is_right),
        }

    def beats_baseline(self, scores: Scores, baseline: Scores) -> bool:
        if "roc_auc" in scores:  # With a rare class, a useful model may have a lower accuracy.
            return bool(scores["macro_f1"] > baseline["macro_f1"] and scores["roc_auc"] > 0.5)
        return super().beats_baseline(scores, baseline)

    def default_score(self, predicted: Labels, truth: Labels) -> float:
        return float((predicted == truth).mean())

    def per_sample_score(self, logits: NDArray[Any], truth: Labels) -> PerSampleScore:
        if logits.shape[1] == 2 and truth.min() < truth.max():  # One of the two may be rare.
            return per_sample_auc(logits[:, 1:] - logits[:, :1], truth[:, None] > 0)
        is_right = logits.argmax(1) == truth
        return PerSampleScore("accuracy", is_right.astype(np.float64), len(truth))

    def result_columns(self, calibration: ClassCalibration, outputs: SampleOutputs) -> Columns:
        columns = self.saved_columns(calibration, outputs)
        return columns | {"prediction": class_array(self.classes)[columns["prediction"]]}

    def saved_columns(self, calibration: ClassCalibration, outputs: SampleOutputs) -> Columns:
        probabilities = calibration.probabilities(outputs)
        predicted = calibration.decide(probabilities)
        confidence = probabilities[np.arange(len(predicted)), predicted]
        return {"prediction": predicted.astype(np.int16), "confidence": confidence}

    def _counts(self, labels: Labels) -> NDArray[np.int64]:
        return np.bincount(labels, minlength=len(self.classes))


class _CrossEntropy(Criterion):
    def __init__(
        self,
        train_labels: Labels,
        val_labels: Labels,
        num_classes: int,
        settings: Settings,
        device: torch.device,
    ) -> None:
        self.train_targets, self.val_targets = (
            torch.from_numpy(labels).long().to(device) for labels in (train_labels, val_labels)
        )
        self.uses_auc, self.class_weights = settings.monitor == "roc_auc", None
        self.val_counts = np.bincount(val_labels, minlength=num_classes).tolist()
        if self.uses_auc and (num_classes != 2 or 0 in self.val_counts):
            raise InputError("monitor=roc_auc needs two classes, both among the validation nodes.")
        if settings.class_weights == "balanced":
            counts = np.bincount(train_labels, minlength=num_classes)
            weights = counts.mean() / np.maximum(counts, 1)
            self.class_weights = torch.tensor(weights, dtype=torch.float32, device=device)

    def loss(self, logits: Tensor, targets: Tensor, network: Network | None = None) -> Tensor:
        if isinstance(network, HasClassificationLoss):
            return network.classification_loss(logits, targets, self.class_weights)
        return functional.cross_entropy(logits, targets, self.class_weights)

    def derivatives(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        probabilities, count = logits.softmax(1), logits.size(1)
        weights = 1 if self.class_weights is None else self.class_weights[targets, None]
        gradients = probabilities - functional.one_hot(targets, count)
        # The factor allows for all logits moving at once (Friedman 2001).
        hessians = count / (count - 1) * probabilities * (1 - probabilities)
        return weights * gradients, weights * hessians

    def validation_score(self, logits: Tensor) -> Tensor:
        if self.uses_auc:  # The samples are sorted by class.
            return roc_auc(*(logits[:, 1] - logits[:, 0]).split(self.val_counts))
        return (logits.argmax(1) == self.val_targets).to(logits.dtype).mean()


def _rarer_class(counts: NDArray[np.int64]) -> int:
    """Return the rarer of the first two classes, or the second in a tie."""
    return int(counts[1] <= counts[0])


def _measure(
    truth: Labels, predicted: Labels, logits: NDArray[Any], rows: NDArray[np.bool_], rarer: int
) -> Scores:
    """Return the metrics of some `rows`. Only two classes need their `logits`."""
    scores = {
        "accuracy": float((predicted == truth).mean()),
        "macro_f1": float(f1_score(truth, predicted, average="macro", zero_division=0)),
    }
    if logits.shape[1] == 2 and truth.min() < truth.max():
        log_odds = logits[rows, 1] - logits[rows, 0]
        scores["roc_auc"] = float(roc_auc_score(truth, log_odds))
        scores["average_precision"] = float(
            average_precision_score(truth == rarer, log_odds if rarer else -log_odds)
        )
    return scores
