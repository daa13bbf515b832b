"""The target type that gives each sample a number, with a prediction interval."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import r2_score
from torch import Tensor
from torch.nn import functional

from geomoe._util.chunks import chunk_slices
from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.config.settings import Settings
from geomoe.data.labels import RawLabels
from geomoe.data.splits import Split
from geomoe.features.columns.number import numbers_in
from geomoe.features.scaling import mean_and_deviation
from geomoe.io.split_words import TRAIN, VAL
from geomoe.nn.network import Network
from geomoe.tasks.metrics import (
    PerSampleScore,
    Scores,
    evaluation_mask,
    held_out_scores,
    per_sample_r2,
)
from geomoe.tasks.targets.base import (
    CLASS_SETTINGS,
    Calibration,
    Columns,
    Criterion,
    Labels,
    LabelTarget,
    SampleOutputs,
    refuse_consistency_training,
)
from geomoe.tasks.targets.error_scale import ErrorScale
from geomoe.tasks.targets.log_scale import Floats, LogScale, MeanShift, has_long_tail

_MAX_STRATA, _SAMPLES_PER_STRATUM = 10, 20
_SMOOTH_L1_WIDTH = 0.1  # In standard deviations.
# Targets are clipped to this many standard deviations beyond the training labels. One absurd label
# among the validation samples would otherwise decide every choice that is made on them.
_MAX_TARGET_DISTANCE = 5
_SCALAR_FEATURE_GAIN = 5  # Makes ridge regression shrink these features less than the embedding.


class NumberCalibration(Calibration):
    """Maps the network's standardised output back to the label's units, and adds intervals.

    The calibrated logit is the prediction on the learned scale, which may be logarithmic.

    Attributes:
        log_scale: The scale on which a long-tailed label was learned.
        point_estimate: Which statistic of a sample's possible labels is predicted.
        mean_shift: The distance from the median to the mean, if that is wanted on a log scale.
        sign: 1 if no training label was negative, and -1 if none was positive. Predictions then
            keep that sign.
        half_width: The typical half-width of an interval on the learned scale, once it is fitted.
        error_scale: The factor by which each sample's interval differs from the typical one.
    """

    log_scale: LogScale | None = None
    point_estimate: Literal["mean", "median"] = "mean"
    mean_shift: MeanShift | None = None
    sign: Literal[-1, 0, 1] = 0
    half_width: float | None = None
    error_scale: ErrorScale | None = None

    def activate(self, logits: NDArray[Any]) -> NDArray[Any]:
        return logits

    def learned_values(self, outputs: SampleOutputs) -> Floats:
        """Return the predictions on the learned scale."""
        return self.double_logits(outputs.logits.cpu())[:, 0].numpy()

    def predict(self, outputs: SampleOutputs) -> Labels:
        return self._point_estimates(self.learned_values(outputs))

    def predict_interval(self, outputs: SampleOutputs) -> tuple[Floats, Floats]:
        """Return the lower and the upper end of each interval, or NaN for an unfinished run."""
        values = self.learned_values(outputs)
        half_widths = np.full(len(values), np.nan if self.half_width is None else self.half_width)
        if self.error_scale:
            for rows in chunk_slices(len(values)):
                half_widths[rows] *= self.error_scale(_error_features(outputs, rows))
        predicted = self._point_estimates(values)
        lower, upper = (self._to_label_units(values + side * half_widths) for side in (-1, 1))
        return np.minimum(lower, predicted), np.maximum(upper, predicted)

    def differ(self, first: SampleOutputs, second: SampleOutputs) -> NDArray[np.bool_]:
        """Return where two predictions are over a tenth of the typical half-width apart."""
        gaps = np.abs(self.learned_values(first) - self.learned_values(second))
        return gaps > (self.half_width or 0) / 10

    def to_learned_scale(self, labels: Labels) -> Labels:
        return self.log_scale.forward(labels) if self.log_scale else labels

    def metric_name(self, metric: str) -> str:
        return f"log_{metric}" if self.log_scale else metric

    def from_margin(self, margin: float) -> float:
        return float(self._point_estimates(np.array(margin)))

    def _point_estimates(self, values: Floats) -> Floats:
        return self._to_label_units(self.mean_shift(values) if self.mean_shift else values)

    def _to_label_units(self, values: Floats) -> Floats:
        labels = self.log_scale.inverse(values) if self.log_scale else values
        return np.where(labels * self.sign < 0, 0.0, labels)


class NumberTarget(LabelTarget[NumberCalibration]):
    """A stored label is a float, or NaN. The network learns it or its logarithm, standardised."""

    calibration_type = NumberCalibration
    metrics = ("r2", "log_r2", "mae", "rmse")
    baseline_name = "mean"

    @classmethod
    def fit(cls, raw: RawLabels, classes: Sequence[str]) -> tuple[Self, Labels, NDArray[np.int64]]:
        labels, is_known = cls().encode(raw)
        if len(np.unique(known := labels[is_known])) < 2:
            raise InputError("The label needs at least two different numbers.")
        log.info(
            "The label runs from %g to %g, with a median of %g. %s with no label: %s.",
            *np.quantile(known, [0, 1, 0.5]),
            raw.samples,
            f"{(~is_known).sum():,}",
        )
        # Stratifying by quantiles gives each part of the split a similar range of labels.
        count = min(_MAX_STRATA, len(known) // _SAMPLES_PER_STRATUM + 1)
        cuts = np.quantile(known, np.arange(1, count) / count)
        return cls(), labels, np.where(is_known, cuts.searchsorted(labels), -1)

    def encode(self, raw: RawLabels) -> tuple[Labels, NDArray[np.bool_]]:
        if (table := raw.table) is None:
            labels = raw.values.astype(np.float64)
        else:
            name = (table.names or [])[raw.columns[0]]
            labels, unreadable = numbers_in(raw.values, name, table)
            if unreadable:
                raise InputError(
                    f"{table.origin}: the label {name!r} should hold numbers, not "
                    f"{examples(unreadable)}. If that means no label, say so with `unlabelled=`."
                )
        return np.where(np.isfinite(labels), labels, np.nan), np.isfinite(labels)

    def decode(self, labels: Labels) -> NDArray[Any]:
        return np.where(np.isnan(labels), np.array(None), labels)

    def to_vectors(self, labels: Labels, train_labels: Labels) -> NDArray[np.float32]:
        mean, deviation = mean_and_deviation(train_labels)
        margin = _MAX_TARGET_DISTANCE * deviation
        clipped = labels[:, None].clip(train_labels.min() - margin, train_labels.max() + margin)
        return np.asarray(np.nan_to_num((clipped - mean) / deviation), np.float32)

    def unused_settings(self) -> Mapping[str, str]:
        return CLASS_SETTINGS

    def criterion(
        self, train_labels: Labels, val_labels: Labels, settings: Settings, device: torch.device
    ) -> Criterion:
        refuse_consistency_training(settings, "regression")
        if settings.monitor == "roc_auc":
            raise InputError("monitor=roc_auc is not for regression. Use score or loss.")
        calibration = self.initial_calibration(train_labels, settings, 1.0)
        train, val = map(calibration.to_learned_scale, (train_labels, val_labels))
        train_targets, val_targets = (
            torch.from_numpy(self.to_vectors(values, train)).to(device) for values in (train, val)
        )
        fits_median = calibration.log_scale is not None or calibration.point_estimate == "median"
        return _RegressionLoss(train_targets, val_targets, fits_median)

    def initial_calibration(
        self, train_labels: Labels, settings: Settings, scale: float
    ) -> NumberCalibration:
        """Choose the scale to learn on, and the statistic to predict."""
        transform, estimate = settings.label_transform, settings.point_estimate
        is_logarithmic = transform == "log" or (transform == "auto" and has_long_tail(train_labels))
        log_scale = LogScale.fit(train_labels) if is_logarithmic else None
        if estimate == "auto":
            estimate = "median" if is_logarithmic else "mean"
        values = log_scale.forward(train_labels) if log_scale else train_labels
        mean, deviation = mean_and_deviation(values)
        return NumberCalibration(
            scale=scale * float(deviation),
            offsets=[float(mean)],
            log_scale=log_scale,
            point_estimate=estimate,
            sign=1 if train_labels.min() >= 0 else -1 if train_labels.max() <= 0 else 0,
        )

    def calibrate(
        self,
        calibration: NumberCalibration,
        outputs: SampleOutputs,
        labels: Labels,
        split: Split,
        settings: Settings,
    ) -> NumberCalibration:
        """Fit split-conformal intervals to the validation errors, each relative to its scale."""
        fitted, rows = calibration.model_copy(), np.flatnonzero(split == VAL)
        predicted = fitted.learned_values(outputs)[rows]
        residuals = fitted.to_learned_scale(labels[rows]) - predicted
        errors = np.abs(residuals)
        fitted.error_scale, factors = ErrorScale.fit(_error_features(outputs, rows), errors)
        rank = math.ceil((len(errors) + 1) * settings.interval_coverage)
        if rank > len(errors):
            log.warning("There are too few validation nodes to be sure of the intervals.")
        fitted.half_width = float(np.sort(errors / factors)[min(rank, len(errors)) - 1])
        if fitted.log_scale and fitted.point_estimate == "mean":
            fitted.mean_shift = MeanShift.fit(fitted.log_scale, predicted, residuals)
        return fitted

    def scores(
        self, calibration: NumberCalibration, outputs: SampleOutputs, labels: Labels, split: Split
    ) -> Scores:
        def scores_of(predicted: Floats, learned: Floats) -> Scores:
            def measure(rows: NDArray[np.bool_]) -> Scores:
                scores = _measure(labels[rows], predicted[rows])
                if scale := calibration.log_scale:
                    scores["log_r2"] = _measure(scale.forward(labels[rows]), learned[rows])["r2"]
                return scores

            return held_out_scores(split, measure)

        def scores_of_constant(value: Any) -> Scores:
            guesses = np.full(len(labels), value)
            return scores_of(guesses, calibration.to_learned_scale(guesses))

        train_labels, scored = labels[split == TRAIN], evaluation_mask(split)
        lower, upper = calibration.predict_interval(outputs)
        baseline = scores_of_constant(mean_and_deviation(train_labels)[0])
        return scores_of(calibration.predict(outputs), calibration.learned_values(outputs)) | {
            "point_estimate": calibration.point_estimate,
            "baseline": {"name": self.baseline_name, **baseline},
            "heuristics": {"median": scores_of_constant(np.median(train_labels))},
            "interval": {
                "half_width": float(np.median((upper / 2 - lower / 2)[scored])),
                "coverage": float(((lower <= labels) & (labels <= upper))[scored].mean()),
            },
        }

    def beats_baseline(self, scores: Scores, baseline: Scores) -> bool:
        metric = "log_r2" if "log_r2" in scores else "r2"
        # A tie is no loss: it means that an absurd label has swamped both scores.
        return bool(scores[metric] >= baseline[metric])

    def default_score(self, predicted: Labels, truth: Labels) -> float:
        return float(_measure(truth, predicted)["r2"])

    def per_sample_score(self, logits: NDArray[Any], truth: Labels) -> PerSampleScore:
        return per_sample_r2(logits[:, 0], truth)

    def result_columns(self, calibration: NumberCalibration, outputs: SampleOutputs) -> Columns:
        lower, upper = calibration.predict_interval(outputs)
        return {"prediction": calibration.predict(outputs), "lower": lower, "upper": upper}

    def saved_columns(self, calibration: NumberCalibration, outputs: SampleOutputs) -> Columns:
        return self.result_columns(calibration, outputs)


class _RegressionLoss(Criterion):
    """The squared error, or a smoothed absolute error if the network is to predict the median."""

    def __init__(self, train_targets: Tensor, val_targets: Tensor, fits_median: bool) -> None:
        self.train_targets, self.val_targets = train_targets, val_targets
        self.fits_median = fits_median

    def loss(self, logits: Tensor, targets: Tensor, network: Network | None = None) -> Tensor:
        if self.fits_median:
            return functional.smooth_l1_loss(logits, targets, beta=_SMOOTH_L1_WIDTH)
        return functional.mse_loss(logits, targets)

    def derivatives(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        errors = logits - targets
        if not self.fits_median:
            return 2 * errors, torch.full_like(errors, 2)
        # An absolute error has no curvature, so this is that of iteratively reweighted squares.
        weights = 1 / errors.abs().clamp_min(_SMOOTH_L1_WIDTH)
        return weights * errors, weights

    def validation_score(self, logits: Tensor) -> Tensor:
        variance = self.val_targets.var(correction=0).clamp_min(1e-12)
        return 1 - functional.mse_loss(logits, self.val_targets) / variance


def _error_features(outputs: SampleOutputs, rows: NDArray[np.int64] | slice) -> Floats:
    """Return what the size of a sample's error is estimated from."""
    predicted = outputs.logits[rows, 0].cpu().double().numpy()  # In standard deviations.
    scalars = np.column_stack([predicted, np.abs(predicted), np.log1p(outputs.degrees[rows])])
    embedding = outputs.embedding[rows].cpu().double().numpy()
    return np.column_stack([_SCALAR_FEATURE_GAIN * scalars, embedding])


def _measure(truth: Floats, predicted: Floats) -> Scores:
    # Values are divided by a power of two near the largest, whose square could overflow.
    unit = 2.0 ** (math.frexp(max(np.abs(truth).max(), np.abs(predicted).max()))[1] - 1)
    errors = truth / unit - predicted / unit
    return {
        "r2": float(r2_score(truth / unit, predicted / unit)) if len(truth) > 1 else 0.0,
        "mae": float(unit * np.abs(errors).mean()),
        "rmse": float(unit * np.sqrt(np.square(errors).mean())),
    }
