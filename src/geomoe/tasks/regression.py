"""Predicting a number for each node."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.metrics import r2_score
from torch import Tensor
from torch.nn import functional

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.config.settings import Settings
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import GivenLabels, Targets, read_labels
from geomoe.data.splits import complete_split
from geomoe.features.columns.number import numbers_in
from geomoe.features.scaling import mean_and_deviation
from geomoe.nn.network import Network
from geomoe.tables.split_words import TRAIN
from geomoe.tasks.base import FOR_CLASSES, Inference, Readout, Scores, refuse_class_settings
from geomoe.tasks.credit import Credit, r2_credit
from geomoe.tasks.labelled import LabelledTask

_MOST_STRATA, _NODES_PER_STRATUM = 10, 20


class RegressionTask(LabelledTask):
    """The network predicts the label in standard deviations from its mean."""

    name = "regression"
    metrics: ClassVar = {"r2": "R²", "mae": "Mean absolute error", "rmse": "Root mean square error"}
    metrics_in_units = ("mae", "rmse")
    ignores: ClassVar = {**LabelledTask.ignores, **FOR_CLASSES}
    targets_are_shares = False
    predicts_numbers = True
    baseline_name = "mean"
    report_sections = ("residuals",)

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
        split = complete_split(strata, given.split, split_seed)
        self.hold(label, strata, split, self.as_targets(label, label[split == TRAIN], 1))

    def under(self, settings: Settings, device: torch.device) -> Self:
        refuse_class_settings(settings, self.name)
        if settings.monitor == "roc_auc":
            raise InputError("monitor=roc_auc is not for regression. Use score or loss.")
        return super().under(settings, device)

    def error(self, logits: Tensor, wanted: Tensor, network: Network | None = None) -> Tensor:
        return functional.mse_loss(logits, wanted)

    def score(self, logits: Tensor, metric: str) -> Tensor:
        variance = self.val_wanted.var(correction=0).clamp_min(1e-12)
        return 1 - self.error(logits, self.val_wanted) / variance

    def readout(self, settings: Settings, scale: float, logits: Tensor | None) -> Readout:
        """The interval is split conformal: a quantile of the errors on validation nodes."""
        mean, deviation = map(float, mean_and_deviation(self.label[self.split == TRAIN]))
        readout = Readout(scale=scale * deviation, offsets=[mean])
        if logits is not None:
            errors = (scale * logits - self.val_wanted).abs().flatten().sort().values
            rank = math.ceil((len(errors) + 1) * settings.interval_coverage)
            if rank > len(errors):
                log.warning("There are too few validation nodes to be sure of the intervals.")
            readout.half_width = deviation * float(errors[min(rank, len(errors)) - 1])
        return readout

    def scores(self, inference: Inference) -> Scores:
        def of(predicted: NDArray[Any]) -> Scores:
            return self.on_held_out(lambda own: _measure(self.label[own], predicted[own]))

        predicted, half_width = _predictions(inference), inference.readout.half_width or 0
        is_covered = np.abs(predicted - self.label)[self.fairest] <= half_width
        mean = np.full(len(predicted), self.label[self.split == TRAIN].mean())
        return of(predicted) | {
            "baseline": {"name": self.baseline_name, **of(mean)},
            "interval": {"half_width": half_width, "coverage": float(is_covered.mean())},
        }

    @classmethod
    def plain_score(
        cls, inference: Inference, nodes: NDArray[np.int64], truth: NDArray[Any]
    ) -> float:
        return float(_measure(truth, _predictions(inference)[nodes])["r2"])

    @classmethod
    def credit(cls, logits: NDArray[Any], truth: NDArray[Any]) -> Credit:
        return r2_credit(logits[:, 0], truth)

    @classmethod
    def differ(cls, first: Inference, second: Inference) -> NDArray[np.bool_]:
        """By over a tenth of the interval's half."""
        gap = np.abs(_predictions(first) - _predictions(second))
        return gap > (first.readout.half_width or 0) / 10

    def outcome(self, inference: Inference) -> dict[str, NDArray[Any]]:
        return {"prediction": _predictions(inference)}

    @classmethod
    def as_targets(cls, label: NDArray[Any], trained: NDArray[Any], count: int) -> NDArray[Any]:
        mean, deviation = mean_and_deviation(trained)
        return np.asarray(np.nan_to_num((label[:, None] - mean) / deviation), np.float32)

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
        predicted, half_width = _predictions(inference), inference.readout.half_width
        reach = np.nan if half_width is None else half_width  # An unfinished run has none.
        columns = {"prediction": predicted, "lower": predicted - reach, "upper": predicted + reach}
        return cls.table(inference, columns, {}, embeddings)

    @classmethod
    def subject(cls, label: str | None) -> str:
        return f"“{label}”" if label else "Node values"


def _predictions(inference: Inference) -> NDArray[np.float64]:
    """In float64, where a large mean does not swallow the differences."""
    raw, readout = inference.output.logits[:, 0].cpu().double().numpy(), inference.readout
    return np.asarray(raw * readout.scale + sum(readout.offsets))


def _measure(truth: NDArray[Any], predicted: NDArray[Any]) -> Scores:
    return {
        "r2": float(r2_score(truth, predicted)) if len(truth) > 1 else 0.0,
        "mae": float(np.abs(truth - predicted).mean()),
        "rmse": float(np.sqrt(np.square(truth - predicted).mean())),
    }
