"""Predicting a number for each node."""

import copy
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.metrics import r2_score
from torch import Tensor
from torch.nn import functional

from geomoe._util.chunks import chunk_slices
from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.config.settings import Settings
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import GivenLabels, Targets, read_labels
from geomoe.data.splits import complete_split
from geomoe.features.columns.number import numbers_in
from geomoe.features.scaling import mean_and_deviation
from geomoe.io.split_words import TRAIN, VAL
from geomoe.nn.network import Network
from geomoe.tasks.base import FOR_CLASSES, Inference, Readout, Scores, refuse_class_settings
from geomoe.tasks.credit import Credit, r2_credit
from geomoe.tasks.error_scale import ErrorScale
from geomoe.tasks.labelled import LabelledTask
from geomoe.tasks.log_scale import Floats, LogScale, MeanShift, has_long_tail

_MOST_STRATA, _NODES_PER_STRATUM = 10, 20
_COLUMNS = ("prediction", "lower", "upper")
_SMOOTHED_ERROR = 0.1  # The absolute error is rounded off within this many standard deviations.
# In standard deviations beyond the training labels. One absurd label among the validation nodes
# would otherwise decide every choice that is made on them.
_FARTHEST_TARGET = 5
_PLAIN_FEATURE_GAIN = 5  # So that ridge regression shrinks these less than the embedding.


class RegressionTask(LabelledTask):
    """The network predicts the label, or its logarithm, in standard deviations from the mean."""

    name = "regression"
    metrics: ClassVar = {
        "r2": "R²",
        "log_r2": "R² on a log scale",
        "mae": "Mean absolute error",
        "rmse": "Root mean square error",
    }
    metrics_in_units = ("mae", "rmse")
    ignores: ClassVar = {**LabelledTask.ignores, **FOR_CLASSES}
    targets_are_shares = False
    predicts_numbers = True
    baseline_name = "mean"
    report_sections = ("residuals",)

    fits_median = False

    def __init__(self, data: GraphData, targets: Targets, split_seed: int) -> None:
        super().__init__(data, targets, split_seed)
        given = read_labels(data, targets)
        label, is_known = self.read_offered(given, data, ())
        known, self.answer_columns = label[is_known], given.columns
        if len(np.unique(known)) < 2:
            raise InputError("The label needs at least two different numbers.")
        log.info(
            "The label runs from %g to %g, with a median of %g. Nodes with no label: %s.",
            *np.quantile(known, [0, 1, 0.5]),
            f"{(~is_known).sum():,}",
        )
        # Drawing within ranges of the label gives each part of the split a like spread.
        count = min(_MOST_STRATA, len(known) // _NODES_PER_STRATUM + 1)
        cuts = np.quantile(known, np.arange(1, count) / count)
        strata = np.where(is_known, cuts.searchsorted(label), -1)
        split = complete_split(strata, given.split, split_seed, lambda: self.split_groups(given))
        trained = label[split == TRAIN]
        self.hold(label, strata, split, self.as_targets(label, trained, 1))
        self._has_long_tail, self._log_scale = has_long_tail(trained), LogScale.fit(trained)

    def under(self, settings: Settings, device: torch.device) -> Self:
        refuse_class_settings(settings, self.name)
        if settings.monitor == "roc_auc":
            raise InputError("monitor=roc_auc is not for regression. Use score or loss.")
        task, readout = copy.copy(self), self.readout(settings, 1.0, None)
        values = self.on_learned_scale(self.label, readout)
        wanted = self.as_targets(values, values[self.split == TRAIN], 1)
        task.hold(self.label, self.strata, self.split, wanted)
        task.fits_median = readout.log_scale is not None or readout.point_estimate == "median"
        return LabelledTask.under(task, settings, device)

    def error(self, logits: Tensor, wanted: Tensor, network: Network | None = None) -> Tensor:
        if self.fits_median:
            return functional.smooth_l1_loss(logits, wanted, beta=_SMOOTHED_ERROR)
        return functional.mse_loss(logits, wanted)

    def score(self, logits: Tensor, metric: str) -> Tensor:
        variance = self.val_wanted.var(correction=0).clamp_min(1e-12)
        return 1 - functional.mse_loss(logits, self.val_wanted) / variance

    def readout(self, settings: Settings, scale: float, logits: Tensor | None) -> Readout:
        """Choose how outputs map back to the label's units, from the training labels alone."""
        labels, transform = self.label[self.split == TRAIN], settings.label_transform
        is_logarithmic = transform == "log" or (transform == "auto" and self._has_long_tail)
        usual_estimate: Literal["mean", "median"] = "median" if is_logarithmic else "mean"
        log_scale = self._log_scale if is_logarithmic else None
        mean, deviation = mean_and_deviation(log_scale.forward(labels) if log_scale else labels)
        return Readout(
            scale=scale * float(deviation),
            offsets=[float(mean)],
            log_scale=log_scale,
            point_estimate=(
                usual_estimate if settings.point_estimate == "auto" else settings.point_estimate
            ),
            sign=1 if labels.min() >= 0 else -1 if labels.max() <= 0 else 0,
        )

    def calibrated_readout(self, inference: Inference) -> Readout:
        """Fit split-conformal intervals to the validation errors, each relative to its scale."""
        readout, nodes = inference.readout.model_copy(), np.flatnonzero(self.split == VAL)
        predicted = _learned_values(inference)[nodes]
        residuals = self.on_learned_scale(self.label[nodes], readout) - predicted
        errors = np.abs(residuals)
        readout.error_scale, factors = ErrorScale.fit(_error_features(inference, nodes), errors)
        rank = math.ceil((len(errors) + 1) * inference.settings.interval_coverage)
        if rank > len(errors):
            log.warning("There are too few validation nodes to be sure of the intervals.")
        readout.half_width = float(np.sort(errors / factors)[min(rank, len(errors)) - 1])
        if readout.log_scale and readout.point_estimate == "mean":
            readout.mean_shift = MeanShift.fit(readout.log_scale, predicted, residuals)
        return readout

    def scores(self, inference: Inference) -> Scores:
        readout, trained = inference.readout, self.label[self.split == TRAIN]

        def of(predicted: Floats, learned: Floats) -> Scores:
            def measure(nodes: NDArray[np.bool_]) -> Scores:
                scores = _measure(self.label[nodes], predicted[nodes])
                if scale := readout.log_scale:
                    truth = scale.forward(self.label[nodes])
                    scores["log_r2"] = _measure(truth, learned[nodes])["r2"]
                return scores

            return self.on_held_out(measure)

        def of_guessing(value: Any) -> Scores:
            guesses = np.full(len(self.label), value)
            return of(guesses, self.on_learned_scale(guesses, readout))

        predicted, lower, upper = _with_intervals(inference)
        is_covered = (lower <= self.label) & (self.label <= upper)
        return of(predicted, _learned_values(inference)) | {
            "point_estimate": readout.point_estimate,
            "baseline": {"name": self.baseline_name, **of_guessing(mean_and_deviation(trained)[0])},
            "heuristics": {"median": of_guessing(np.median(trained))},
            "interval": {
                "half_width": float(np.median((upper / 2 - lower / 2)[self.fairest])),
                "coverage": float(is_covered[self.fairest].mean()),
            },
        }

    @classmethod
    def beats_baseline(cls, scores: Scores, baseline: Scores) -> bool:
        metric = "log_r2" if "log_r2" in scores else "r2"
        # A tie is no loss: it means that an absurd label has swamped both scores.
        return bool(scores[metric] >= baseline[metric])

    @classmethod
    def plain_score(
        cls, inference: Inference, nodes: NDArray[np.int64], truth: NDArray[Any]
    ) -> float:
        predicted = _in_units(_learned_values(inference)[nodes], inference.readout)
        return float(_measure(truth, predicted)["r2"])

    @classmethod
    def credit(cls, logits: NDArray[Any], truth: NDArray[Any]) -> Credit:
        return r2_credit(logits[:, 0], truth)

    @classmethod
    def on_learned_scale(cls, label: NDArray[Any], readout: Readout) -> NDArray[Any]:
        return readout.log_scale.forward(label) if readout.log_scale else label

    @classmethod
    def in_label_units(cls, support: float, readout: Readout) -> float:
        return float(_in_units(np.array(support), readout))

    @classmethod
    def differ(cls, first: Inference, second: Inference) -> NDArray[np.bool_]:
        """Mark the nodes whose two predictions differ by over a tenth of a typical half-width.

        The half-width is that of the prediction interval.
        """
        gap = np.abs(_learned_values(first) - _learned_values(second))
        return gap > (first.readout.half_width or 0) / 10

    def outcome(self, inference: Inference) -> dict[str, NDArray[Any]]:
        return dict(zip(_COLUMNS, _with_intervals(inference), strict=True))

    @classmethod
    def as_targets(cls, label: NDArray[Any], trained: NDArray[Any], count: int) -> NDArray[Any]:
        mean, deviation = mean_and_deviation(trained)
        margin = _FARTHEST_TARGET * deviation
        clipped = label[:, None].clip(trained.min() - margin, trained.max() + margin)
        return np.asarray(np.nan_to_num((clipped - mean) / deviation), np.float32)

    @classmethod
    def read_offered(
        cls, given: GivenLabels, data: GraphData, classes: Sequence[Any]
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        if data.nodes is None:
            label = given.values.astype(np.float64)
        else:
            table = data.nodes.table
            name = (table.names or [])[given.columns[0]]
            label, unread = numbers_in(given.values, name, table)
            if unread:
                raise InputError(
                    f"{table.origin}: the label {name!r} should hold numbers, not "
                    f"{examples(unread)}. If that means no label, say so with `unlabelled=`."
                )
        return np.where(np.isfinite(label), label, np.nan), np.isfinite(label)

    @classmethod
    def shown(cls, label: NDArray[Any], classes: Sequence[Any]) -> NDArray[Any]:
        return np.where(np.isnan(label), np.array(None), label)

    @classmethod
    def results(cls, inference: Inference, *, embeddings: bool = False) -> pd.DataFrame:
        columns = dict(zip(_COLUMNS, _with_intervals(inference), strict=True))
        return cls.table(inference, columns, {}, embeddings)

    @classmethod
    def subject(cls, label: str | None) -> str:
        return f"“{label}”" if label else "Node values"


def _learned_values(inference: Inference) -> Floats:
    """Return the predictions on the scale that was learned.

    They are in float64, where a large mean does not swallow the differences.
    """
    raw, readout = inference.output.logits[:, 0].cpu().double().numpy(), inference.readout
    return np.asarray(raw * readout.scale + sum(readout.offsets))


def _in_units(values: Floats, readout: Readout, is_prediction: bool = True) -> Floats:
    """Turn predictions, or else the ends of intervals, from the learned scale into labels."""
    if readout.mean_shift and is_prediction:
        values = readout.mean_shift(values)
    labels = readout.log_scale.inverse(values) if readout.log_scale else values
    return np.where(labels * readout.sign < 0, 0.0, labels)


def _with_intervals(inference: Inference) -> tuple[Floats, Floats, Floats]:
    """Return each node's prediction and the ends of its interval, in the label's units."""
    readout, values = inference.readout, _learned_values(inference)
    # An unfinished run has no intervals.
    half_widths = np.full(len(values), np.nan if readout.half_width is None else readout.half_width)
    if readout.error_scale:
        for nodes in chunk_slices(len(values)):
            half_widths[nodes] *= readout.error_scale(_error_features(inference, nodes))
    predicted = _in_units(values, readout)
    lower, upper = (_in_units(values + side * half_widths, readout, False) for side in (-1, 1))
    return predicted, np.minimum(lower, predicted), np.maximum(upper, predicted)


def _error_features(inference: Inference, nodes: NDArray[np.int64] | slice) -> Floats:
    """Describe nodes by their prediction, degree and embedding, to foresee their errors."""
    output = inference.output
    predicted = output.logits[nodes, 0].cpu().double().numpy()  # In standard deviations.
    plain = [predicted, np.abs(predicted), np.log1p(inference.graph.degrees[nodes])]
    embedding = output.embedding[nodes].cpu().double().numpy()
    return np.column_stack([_PLAIN_FEATURE_GAIN * np.column_stack(plain), embedding])


def _measure(truth: Floats, predicted: Floats) -> Scores:
    # In units of a power of two near the largest value, whose square could overflow.
    unit = 2.0 ** (math.frexp(max(np.abs(truth).max(), np.abs(predicted).max()))[1] - 1)
    errors = truth / unit - predicted / unit
    return {
        "r2": float(r2_score(truth / unit, predicted / unit)) if len(truth) > 1 else 0.0,
        "mae": float(unit * np.abs(errors).mean()),
        "rmse": float(unit * np.sqrt(np.square(errors).mean())),
    }
