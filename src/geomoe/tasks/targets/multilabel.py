"""The target type that gives each sample any number of labels."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from torch import Tensor
from torch.nn import functional

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.config.settings import Settings
from geomoe.data.labels import RawLabels
from geomoe.data.splits import Split
from geomoe.features.columns import list_items
from geomoe.io.spellings import match_spellings, shortest_spellings
from geomoe.io.split_words import TRAIN, VAL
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
    refuse_consistency_training,
)
from geomoe.tasks.targets.class_names import MAX_CLASSES


class MultilabelCalibration(Calibration):
    """Gives a label if its probability reaches `threshold`. The offsets are the prior log odds."""

    threshold: float = 0.5

    def predict(self, outputs: SampleOutputs) -> Labels:
        return self.probabilities(outputs) >= self.threshold


class MultilabelTarget(LabelTarget[MultilabelCalibration]):
    """A stored label is a row with 0 or 1 for each of `classes`, or -1 where that is unknown."""

    calibration_type = MultilabelCalibration
    metrics = ("roc_auc", "average_precision", "macro_roc_auc", "micro_f1", "macro_f1")
    table_options = ("probabilities",)
    baseline_name = "commonest labels"
    is_multilabel = True

    @classmethod
    def fit(cls, raw: RawLabels, classes: Sequence[str]) -> tuple[Self, Labels, NDArray[np.int64]]:
        target = cls(list(classes) or _find_labels(raw))
        labels, is_known = target.encode(raw)
        counts = (labels > 0).sum(axis=0)
        listing = (f"{name} ({n:,})" for name, n in zip(target.classes, counts, strict=True))
        log.info("%s: %s.", counted(len(counts), "label"), examples(listing, 20))
        strata = np.where(is_known, labels[:, counts.argmax()] > 0, -1)  # By the commonest label.
        return target, labels, strata

    def encode(self, raw: RawLabels) -> tuple[Labels, NDArray[np.bool_]]:
        count = len(self.classes)
        if raw.table is None:
            y = raw.values.astype(np.float64)
            is_given = y >= 0
            if not raw.are_of_graphs:  # A node's labels are inputs too, which must be complete.
                is_given &= is_given.all(axis=1, keepdims=True)
            if y.shape[1] != count or not np.isin(y[is_given], (0, 1)).all():
                raise InputError(f"y must have {count} columns of 0 and 1, or of -1 or NaN.")
            return np.where(is_given, y, -1).astype(np.int8), np.asarray(is_given.any(axis=1))
        lists = label_lists(raw.values)
        column_of = {str(name): column for column, name in enumerate(self.classes)}
        written = {name for names in lists for name in names or ()}
        matches = match_spellings(written, column_of)
        labels = np.full((len(lists), count), -1, np.int8)
        for row, names in enumerate(lists):
            if names is not None:
                labels[row] = 0
                labels[row, [column_of[matches[name]] for name in names if name in matches]] = 1
        if new := written - matches.keys():
            log.warning("The model has no label %s, so that is not used.", examples(sorted(new)))
        return labels, labels[:, 0] >= 0

    def with_classes_in(self, raw: RawLabels) -> Self:
        lists = [] if raw.table is None else label_lists(raw.values)
        return self._with_classes(name for names in lists for name in names or ())

    def decode(self, labels: Labels) -> NDArray[Any]:
        """Return each sample's labels as a JSON list, which can be read back as a label."""
        names = np.array(self.classes, object)
        texts = (
            json.dumps(names[row > 0].tolist(), ensure_ascii=False) if row.max() >= 0 else None
            for row in labels
        )
        return np.fromiter(texts, object, len(labels))

    def to_vectors(self, labels: Labels, train_labels: Labels) -> NDArray[np.float32]:
        return (labels > 0).astype(np.float32)

    def fits_labels(self, labels: Labels | None) -> bool:
        count = None if labels is None else labels.shape[-1]
        return len(set(map(repr, self.classes))) == len(self.classes) == count

    def check_split(self, labels: Labels, split: Split) -> None:
        if not np.isin((0, 1), labels[split == VAL]).all():
            raise InputError("The validation nodes must have some labels, and lack some.")

    def unused_settings(self) -> Mapping[str, str]:
        return NUMBER_SETTINGS | {"margin": "it is for one class a node"}

    def criterion(
        self, train_labels: Labels, val_labels: Labels, settings: Settings, device: torch.device
    ) -> Criterion:
        refuse_consistency_training(settings, "multilabel")
        return _BinaryCrossEntropy(train_labels, val_labels, settings, device)

    def initial_calibration(
        self, train_labels: Labels, settings: Settings, scale: float
    ) -> MultilabelCalibration:
        return MultilabelCalibration(scale=scale, offsets=_prior_log_odds(train_labels).tolist())

    def calibrate(
        self,
        calibration: MultilabelCalibration,
        outputs: SampleOutputs,
        labels: Labels,
        split: Split,
        settings: Settings,
    ) -> MultilabelCalibration:
        """Tune one threshold for all labels, for the best micro F1, unless it is fixed at half."""
        if settings.threshold == "half":
            return calibration
        probabilities = calibration.probabilities(outputs)[split == VAL]
        threshold = best_threshold(*known_cells(labels[split == VAL], probabilities))
        log.info("Giving a label from a probability of %.2f, for the best F1.", threshold)
        return calibration.model_copy(update={"threshold": threshold})

    def scores(
        self,
        calibration: MultilabelCalibration,
        outputs: SampleOutputs,
        labels: Labels,
        split: Split,
    ) -> Scores:
        def scores_of(probabilities: NDArray[Any], predicted: Labels) -> Scores:
            return held_out_scores(
                split, lambda rows: _measure(labels[rows], predicted[rows], probabilities[rows])
            )

        probabilities, predicted = calibration.probabilities(outputs), calibration.predict(outputs)
        priors = np.broadcast_to(_frequencies(labels[split == TRAIN]), probabilities.shape)
        prior_threshold = best_threshold(*known_cells(labels[split == VAL], priors[split == VAL]))
        scored = evaluation_mask(split)
        truth, is_known = labels[scored] > 0, labels[scored] >= 0
        return scores_of(probabilities, predicted) | {
            "baseline": {
                "name": self.baseline_name,
                **scores_of(priors, priors >= prior_threshold),
            },
            "per_class": per_class_scores(self.classes, truth, predicted[scored] & is_known),
            "calibration_error": calibration_error(
                probabilities[scored][is_known], truth[is_known]
            ),
        }

    def default_score(self, predicted: Labels, truth: Labels) -> float:
        return _f1(truth, predicted, "micro")

    def per_sample_score(self, logits: NDArray[Any], truth: Labels) -> PerSampleScore:
        return per_sample_auc(logits, truth > 0, truth >= 0)

    def result_columns(self, calibration: MultilabelCalibration, outputs: SampleOutputs) -> Columns:
        return {"prediction": self.decode(calibration.predict(outputs))}

    def saved_columns(self, calibration: MultilabelCalibration, outputs: SampleOutputs) -> Columns:
        """Return the probability that a sample's whole list is right, if labels are independent."""
        probabilities = calibration.probabilities(outputs)
        return {"confidence": np.maximum(probabilities, 1 - probabilities).prod(axis=1)}


class _BinaryCrossEntropy(Criterion):
    """The network's logits are added to each label's prior log odds, so it starts calibrated."""

    offsets: Tensor

    def __init__(
        self, train_labels: Labels, val_labels: Labels, settings: Settings, device: torch.device
    ) -> None:
        self.train_targets, self.val_targets = (
            torch.from_numpy(labels).float().to(device) for labels in (train_labels, val_labels)
        )
        self.offsets = _prior_log_odds(train_labels).to(device)
        self.positive_weights = (
            (-self.offsets).exp() if settings.class_weights == "balanced" else None
        )
        # Sorting the zeros before the ones here spares each epoch a wait for the device.
        order = val_labels.ravel().argsort(kind="stable")[(val_labels < 0).sum() :]
        self.val_order = torch.from_numpy(order).to(device)
        self.val_counts = np.bincount(val_labels[val_labels >= 0]).tolist()
        self.has_unknown = min(train_labels.min(), val_labels.min()) < 0

    def loss(self, logits: Tensor, targets: Tensor, network: Network | None = None) -> Tensor:
        is_known = (targets >= 0).to(logits) if self.has_unknown else None
        return functional.binary_cross_entropy_with_logits(
            logits + self.offsets, targets, is_known, pos_weight=self.positive_weights
        )

    def derivatives(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = (logits + self.offsets).sigmoid()
        weights = 1 if self.positive_weights is None else 1 + targets * (self.positive_weights - 1)
        gradients, hessians = probabilities - targets, probabilities * (1 - probabilities)
        is_known = targets >= 0
        return weights * gradients * is_known, weights * hessians * is_known

    def validation_score(self, logits: Tensor) -> Tensor:
        return roc_auc(*(logits + self.offsets).flatten()[self.val_order].split(self.val_counts))


def label_lists(cells: NDArray[Any]) -> list[list[str] | None]:
    """Return the labels in each cell. Commas separate them if no cell uses another separator."""
    values = cells.tolist()
    lists = [list_items(cell) for cell in values]
    if any(len(names or ()) > 1 for names in lists):
        return lists
    return [
        list_items(cell.split(",")) if isinstance(cell, str) and names == [cell.strip()] else names
        for cell, names in zip(values, lists, strict=True)
    ]


def _find_labels(raw: RawLabels) -> list[Any]:
    """Return the sorted names in a column of lists, or the column numbers of a `y`."""
    if raw.table is None:
        names: list[Any] = list(range(raw.values.shape[1] if raw.values.ndim == 2 else 1))
    else:
        written = (name for names in label_lists(raw.values) for name in names or ())
        distinct = set(shortest_spellings(written).values())
        names = sorted(distinct, key=lambda name: (len(name) * name.isdigit(), name))
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"The label has {counted(len(names), 'distinct value')} ({examples(names)}). It "
            f"needs from 2 to {MAX_CLASSES:,}, as lists in a column, or as a column each in y."
        )
    return names


def _frequencies(train_labels: Labels) -> NDArray[np.float64]:
    """Return each label's frequency, smoothed so that it is never 0 or 1."""
    return np.asarray(
        ((train_labels > 0).sum(axis=0) + 0.5) / ((train_labels >= 0).sum(axis=0) + 1)
    )


def _prior_log_odds(train_labels: Labels) -> Tensor:
    return torch.tensor(logit(_frequencies(train_labels)), dtype=torch.float32)


def known_cells(labels: Labels, values: NDArray[Any]) -> tuple[Labels, NDArray[Any]]:
    """Return the labels that are known and the values in the same cells, as flat arrays."""
    return labels[labels >= 0], values[labels >= 0]


def _f1(truth: Labels, predicted: Labels, average: str) -> float:
    # F1 does not count true negatives, which is what the unknown cells become here.
    return float(f1_score(truth > 0, predicted & (truth >= 0), average=average, zero_division=0))


def _measure(truth: Labels, predicted: Labels, probabilities: NDArray[Any]) -> Scores:
    scores = {f"{average}_f1": _f1(truth, predicted, average) for average in ("micro", "macro")}
    if np.isin((0, 1), truth).all():
        pooled = known_cells(truth, probabilities)
        scores["roc_auc"] = float(roc_auc_score(*pooled))
        scores["average_precision"] = float(average_precision_score(*pooled))
    columns = (known_cells(*pair) for pair in zip(truth.T, probabilities.T, strict=True))
    if areas := [roc_auc_score(*pair) for pair in columns if np.isin((0, 1), pair[0]).all()]:
        scores["macro_roc_auc"] = float(np.mean(areas))
    return scores
