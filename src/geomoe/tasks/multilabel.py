"""Predicting any number of labels for each node."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from torch import Tensor
from torch.nn import functional

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.config.settings import Settings
from geomoe.data.classes import MAX_CLASSES
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import GivenLabels, Targets, read_labels
from geomoe.data.splits import Split, complete_split
from geomoe.features.columns import list_items
from geomoe.io.spellings import match_spellings, shortest_spellings
from geomoe.io.split_words import TRAIN
from geomoe.nn.network import Network
from geomoe.tasks.base import FOR_NUMBERS, Inference, Readout, Scores, refuse_class_settings
from geomoe.tasks.credit import Credit, auc_credit
from geomoe.tasks.labelled import LabelledTask
from geomoe.tasks.measures import best_threshold, calibration_error, per_class, roc_auc


class MultilabelTask(LabelledTask):
    """A label is a row of 0 and 1, or of -1. The network adds to each label's prior log odds."""

    name = "multilabel"
    metrics: ClassVar = {
        "roc_auc": "ROC AUC",
        "average_precision": "Average precision",
        "micro_f1": "Micro F1",
        "macro_f1": "Macro F1",
    }
    ignores: ClassVar = {
        **LabelledTask.ignores,
        **FOR_NUMBERS,
        "margin": "it is for one class a node",
    }
    baseline_name = "commonest labels"
    has_several = True

    positive_weights: Tensor | None = None

    def __init__(self, data: GraphData, targets: Targets, split_seed: int) -> None:
        super().__init__(data, targets, split_seed)
        given = read_labels(data, targets, several=True)
        self.classes, self.answer_columns = list(targets.classes) or _classes(given), given.columns
        label, is_known = self.read_offered(given, data, self.classes)
        counts = label[is_known].sum(axis=0)
        listing = (f"{name} ({count:,})" for name, count in zip(self.classes, counts, strict=True))
        log.info("%s: %s.", counted(len(counts), "label"), examples(listing, 20))
        split = complete_split(
            is_known - 1, given.split, split_seed, lambda: self.split_groups(given)
        )
        self.hold(
            label, np.where(is_known, label[:, counts.argmax()], -1), split, label.astype("f4")
        )
        if self.val_wanted.min() == self.val_wanted.max():
            raise InputError("The validation nodes must have some labels, and lack some.")
        self.shares = (label[split == TRAIN].sum(axis=0) + 0.5) / (self.examples + 1)
        self.log_odds = torch.tensor(logit(self.shares), dtype=torch.float32)

    def hold(
        self, label: NDArray[Any], strata: NDArray[np.int64], split: Split, wanted: NDArray[Any]
    ) -> None:
        super().hold(label, strata, split, wanted)
        self.val_order = self.val_wanted.flatten().argsort(stable=True)
        self.val_counts = self.val_wanted.flatten().long().bincount().tolist()

    def under(self, settings: Settings, device: torch.device) -> Self:
        refuse_class_settings(settings, self.name)
        task = super().under(settings, device)
        if settings.class_weights == "balanced":
            task.positive_weights = (-task.log_odds).exp()
        return task

    def error(self, logits: Tensor, wanted: Tensor, network: Network | None = None) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            logits + self.log_odds, wanted, pos_weight=self.positive_weights
        )

    def score(self, logits: Tensor, metric: str) -> Tensor:
        return roc_auc(*(logits + self.log_odds).flatten()[self.val_order].split(self.val_counts))

    def readout(self, settings: Settings, scale: float, logits: Tensor | None) -> Readout:
        threshold = 0.5
        if logits is not None and settings.threshold != "half":
            chances = (scale * logits + self.log_odds).sigmoid()
            threshold = best_threshold(self.val_wanted.numpy().ravel(), chances.numpy().ravel())
            log.info("Giving a label from a probability of %.2f, for the best F1.", threshold)
        return Readout(scale=scale, offsets=self.log_odds.tolist(), threshold=threshold)

    def scores(self, inference: Inference) -> Scores:
        def of(chances: NDArray[Any], decided: NDArray[Any]) -> Scores:
            return self.on_held_out(
                lambda own: _measure(self.label[own], chances[own], decided[own])
            )

        chances, decided = label_probabilities(inference), self.decisions(inference)
        usual, truth = np.broadcast_to(self.shares, chances.shape), self.label[self.fairest] > 0
        is_usual = usual >= best_threshold(self.val_wanted.numpy().ravel(), usual[self.val].ravel())
        return of(chances, decided) | {
            "baseline": {"name": self.baseline_name, **of(usual, is_usual)},
            "per_class": per_class(self.classes, truth, decided[self.fairest]),
            "calibration_error": calibration_error(chances[self.fairest].ravel(), truth.ravel()),
        }

    @classmethod
    def plain_score(
        cls, inference: Inference, nodes: NDArray[np.int64], truth: NDArray[Any]
    ) -> float:
        return float(
            f1_score(truth, cls.decisions(inference)[nodes], average="micro", zero_division=0)
        )

    @classmethod
    def credit(cls, logits: NDArray[Any], truth: NDArray[Any]) -> Credit:
        return auc_credit(logits, truth > 0)

    @staticmethod
    def chances(logits: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(expit(logits))

    def outcome(self, inference: Inference) -> dict[str, NDArray[Any]]:
        """A node's confidence is that its whole list is right, if its labels are independent."""
        chances = label_probabilities(inference)
        return {"confidence": np.maximum(chances, 1 - chances).prod(axis=1)}

    @classmethod
    def decisions(cls, inference: Inference) -> NDArray[Any]:
        return label_probabilities(inference) >= (inference.readout.threshold or 0)

    @classmethod
    def fits_outcome(cls, classes: Sequence[Any], outcome: Mapping[str, NDArray[Any]]) -> bool:
        return bool(len(set(map(repr, classes))) == len(classes) == outcome["label"].shape[-1])

    @classmethod
    def as_targets(cls, label: NDArray[Any], trained: NDArray[Any], count: int) -> NDArray[Any]:
        return (label > 0).astype(np.float32)

    @classmethod
    def read_offered(
        cls, given: GivenLabels, data: GraphData, classes: Sequence[Any]
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        if not given.columns:
            y = given.values.astype(np.float64)
            is_known = np.asarray((y >= 0).all(axis=1))
            if y.shape[1] != len(classes) or not np.isin(y[is_known], (0, 1)).all():
                raise InputError(f"y must have {len(classes)} columns of 0 and 1, or of -1 or NaN.")
            return np.where(is_known[:, None], y, -1).astype(np.int8), is_known
        lists = label_lists(given.values)
        place_of = {str(name): n for n, name in enumerate(classes)}
        found = {name for names in lists for name in names or ()}
        code_of = {
            name: place_of[known] for name, known in match_spellings(found, place_of).items()
        }
        label = np.full((len(lists), len(classes)), -1, np.int8)
        for row, names in enumerate(lists):
            if names is not None:
                label[row] = 0
                label[row, [code_of[name] for name in names if name in code_of]] = 1
        if new := found - code_of.keys():
            log.warning("The model has no label %s, so that is not used.", examples(sorted(new)))
        return label, label[:, 0] >= 0

    @classmethod
    def shown(cls, label: NDArray[Any], classes: Sequence[Any]) -> NDArray[Any]:
        """As JSON lists, which are read back as they are."""
        names = np.array(classes, object)
        texts = (
            json.dumps(names[row > 0].tolist(), ensure_ascii=False) if row[0] >= 0 else None
            for row in label
        )
        return np.fromiter(texts, object, len(label))

    @classmethod
    def results(
        cls, inference: Inference, *, probabilities: bool = False, embeddings: bool = False
    ) -> pd.DataFrame:
        chances = zip(inference.classes, label_probabilities(inference).T, strict=True)
        details = {f"probability_{name}": own for name, own in chances if probabilities}
        predicted = {"prediction": cls.shown(cls.decisions(inference), inference.classes)}
        return cls.table(inference, predicted, details, embeddings)

    @classmethod
    def subject(cls, label: str | None) -> str:
        return f"“{label}”" if label else "Node labels"


def label_probabilities(inference: Inference) -> NDArray[Any]:
    return MultilabelTask.chances(inference.logits)


def label_lists(cells: NDArray[Any]) -> list[list[str] | None]:
    """Commas separate labels too, unless something else does."""
    given = cells.tolist()
    lists = [list_items(cell) for cell in given]
    if any(len(names or ()) > 1 for names in lists):
        return lists
    return [
        list_items(cell.split(",")) if isinstance(cell, str) and names == [cell.strip()] else names
        for cell, names in zip(given, lists, strict=True)
    ]


def _classes(given: GivenLabels) -> list[Any]:
    if given.columns:
        found = (name for names in label_lists(given.values) for name in names or ())
        distinct = set(shortest_spellings(found).values())
        classes: list[Any] = sorted(distinct, key=lambda name: (len(name) * name.isdigit(), name))
    else:
        classes = list(range(given.values.shape[1] if given.values.ndim == 2 else 1))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"The label has {counted(len(classes), 'distinct value')} ({examples(classes)}). It "
            f"needs from 2 to {MAX_CLASSES:,}, as lists in a column, or as a column each in y."
        )
    return classes


def _measure(truth: NDArray[Any], chances: NDArray[Any], decided: NDArray[Any]) -> Scores:
    scores = {
        f"{average}_f1": float(f1_score(truth, decided, average=average, zero_division=0))
        for average in ("micro", "macro")
    }
    if truth.min() < truth.max():
        scores["roc_auc"] = float(roc_auc_score(truth.ravel(), chances.ravel()))
        scores["average_precision"] = float(average_precision_score(truth.ravel(), chances.ravel()))
    return scores
