"""Classifying nodes."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from torch import Tensor
from torch.nn import functional

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.config.recipes import Facts
from geomoe.config.settings import Settings
from geomoe.data.classes import class_cells, read_classes
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import GivenLabels, Targets
from geomoe.data.splits import Split
from geomoe.io.cells import as_text, blank
from geomoe.io.spellings import match_spellings
from geomoe.io.split_words import TRAIN
from geomoe.nn.network import Network
from geomoe.tasks.base import FOR_NUMBERS, Inference, Readout, Scores
from geomoe.tasks.credit import Credit, accuracy_credit, auc_credit
from geomoe.tasks.labelled import LabelledTask
from geomoe.tasks.measures import best_threshold, calibration_error, per_class, roc_auc

_RARE_SHARE = 0.1


class NodeTask(LabelledTask):
    name = "node"
    metrics: ClassVar = {
        "accuracy": "Accuracy",
        "macro_f1": "Macro F1",
        "roc_auc": "ROC AUC",
        "average_precision": "Average precision",
    }
    ignores: ClassVar = {**LabelledTask.ignores, **FOR_NUMBERS}
    baseline_name = "majority class"
    report_sections = ("classes",)

    class_weights: Tensor | None = None

    def __init__(self, data: GraphData, targets: Targets, split_seed: int) -> None:
        super().__init__(data, targets, split_seed)
        labels = read_classes(data, targets, split_seed, self.split_groups)
        self.classes, self.answer_columns, codes = labels.classes, labels.columns, labels.codes
        self.hold(codes.astype(np.int16), codes, labels.split, codes)
        self.counts = np.bincount(codes[labels.split == TRAIN], minlength=len(self.classes))

    def hold(
        self, label: NDArray[Any], strata: NDArray[np.int64], split: Split, wanted: NDArray[Any]
    ) -> None:
        super().hold(label, strata, split, wanted)
        self.val_counts = self.val_wanted.bincount(minlength=len(self.classes)).tolist()

    @property
    def facts(self) -> Facts:
        return super().facts._replace(has_classes=True)

    def unused_settings(self, settings: Settings) -> dict[str, str]:
        of_two = {"threshold": "it needs two classes"} if len(self.classes) > 2 else {}
        return super().unused_settings(settings) | of_two

    def under(self, settings: Settings, device: torch.device) -> Self:
        if settings.monitor == "roc_auc" and (len(self.classes) != 2 or 0 in self.val_counts):
            raise InputError("monitor=roc_auc needs two classes, both among the validation nodes.")
        task = super().under(settings, device)
        if settings.class_weights == "balanced":
            weights = self.counts.mean() / np.maximum(self.counts, 1)
            task.class_weights = torch.tensor(weights, dtype=torch.float32, device=device)
        return task

    def answers(self) -> list[NDArray[Any]]:
        return [self.strata, self.split]

    def error(self, logits: Tensor, wanted: Tensor, network: Network | None = None) -> Tensor:
        if network is not None:
            return network.classification_loss(logits, wanted, self.class_weights)
        return functional.cross_entropy(logits, wanted, self.class_weights)

    @classmethod
    def validation_metric(cls, settings: Settings) -> str:
        return "roc_auc" if settings.monitor == "roc_auc" else "accuracy"

    def score(self, logits: Tensor, metric: str) -> Tensor:
        if metric == "accuracy":
            return (logits.argmax(1) == self.val_wanted).to(logits.dtype).mean()
        return roc_auc(*(logits[:, 1] - logits[:, 0]).split(self.val_counts))

    def needs_validation_logits(self, settings: Settings) -> bool:
        return settings.calibrate or settings.threshold != "half"

    def readout(self, settings: Settings, scale: float, logits: Tensor | None) -> Readout:
        rarer, is_rare = self._rarer, self.counts.min() < _RARE_SHARE * self.counts.sum()
        is_asked = settings.threshold == "f1" or (settings.threshold == "auto" and is_rare)
        if logits is None or len(self.classes) > 2 or not is_asked or 0 in self.val_counts:
            return Readout(scale=scale)
        chances = (scale * logits).softmax(1)[:, rarer].numpy()
        threshold = best_threshold(self.val_wanted.numpy() == rarer, chances)
        log.info(
            "Predicting %r from a probability of %.2f, for the best F1 on validation nodes.",
            self.classes[rarer],
            threshold,
        )
        return Readout(scale=scale, threshold=threshold, positive=1 if rarer else 0)

    @property
    def _rarer(self) -> int:
        """Of two classes; the second in a tie."""
        return int(self.counts[1] <= self.counts[0])

    def scores(self, inference: Inference) -> Scores:
        logits, decided = inference.logits, self.decisions(inference)
        chances, truth = class_probabilities(inference)[self.fairest], self.strata[self.fairest]
        guessed = (
            np.broadcast_to(self.counts, logits.shape),
            np.full(len(logits), self.counts.argmax()),
        )
        one_hot = np.eye(len(self.classes), dtype=bool)
        return self._held_out_scores(logits, decided) | {
            "baseline": {"name": self.baseline_name, **self._held_out_scores(*guessed)},
            "per_class": per_class(self.classes, one_hot[truth], one_hot[decided[self.fairest]]),
            "calibration_error": calibration_error(chances.max(1), chances.argmax(1) == truth),
        }

    def _held_out_scores(self, logits: NDArray[Any], decided: NDArray[Any]) -> Scores:
        def measure(nodes: NDArray[np.bool_]) -> Scores:
            truth, predicted = self.strata[nodes], decided[nodes]
            scores = {
                "accuracy": float((predicted == truth).mean()),
                "macro_f1": float(f1_score(truth, predicted, average="macro", zero_division=0)),
            }
            if len(self.classes) == 2 and truth.min() < truth.max():
                odds, rarer = logits[nodes, 1] - logits[nodes, 0], self._rarer
                scores["roc_auc"] = float(roc_auc_score(truth, odds))
                scores["average_precision"] = float(
                    average_precision_score(truth == rarer, odds if rarer else -odds)
                )
            return scores

        return self.on_held_out(measure)

    @classmethod
    def beats_baseline(cls, scores: Scores, baseline: Scores) -> bool:
        if "roc_auc" in scores:  # With a rare class, a useful model may be less often right.
            return bool(scores["macro_f1"] > baseline["macro_f1"] and scores["roc_auc"] > 0.5)
        return super().beats_baseline(scores, baseline)

    @classmethod
    def plain_score(
        cls, inference: Inference, nodes: NDArray[np.int64], truth: NDArray[Any]
    ) -> float:
        return float((cls.decisions(inference)[nodes] == truth).mean())

    @classmethod
    def credit(cls, logits: NDArray[Any], truth: NDArray[Any]) -> Credit:
        if logits.shape[1] == 2 and truth.min() < truth.max():  # One of the two may be rare.
            return auc_credit(logits[:, 1:] - logits[:, :1], truth[:, None] > 0)
        return accuracy_credit(logits.argmax(1) == truth)

    @classmethod
    def foremost(cls, logits: NDArray[Any], readout: Readout) -> int:
        return int(_decided(cls.chances(logits[None]), readout)[0])

    @classmethod
    def support(cls, logits: Tensor, place: int) -> Tensor:
        return logits[place] - torch.cat([logits[:place], logits[place + 1 :]]).logsumexp(0)

    @staticmethod
    def chances(logits: NDArray[Any]) -> NDArray[Any]:
        return torch.from_numpy(logits).softmax(1).numpy()

    @classmethod
    def decisions(cls, inference: Inference) -> NDArray[Any]:
        return _decided(class_probabilities(inference), inference.readout)

    def outcome(self, inference: Inference) -> dict[str, NDArray[Any]]:
        decided, confidence = _decided_with_confidence(inference)
        return {"prediction": decided.astype(np.int16), "confidence": confidence}

    @classmethod
    def fits_outcome(cls, classes: Sequence[Any], outcome: Mapping[str, NDArray[Any]]) -> bool:
        count = int(outcome["label"].max()) + 1 if "label" in outcome else len(classes)
        return len(set(map(repr, classes))) == len(classes) == count > 1

    @classmethod
    def as_targets(cls, label: NDArray[Any], trained: NDArray[Any], count: int) -> NDArray[Any]:
        one_hot: NDArray[Any] = (label[:, None] == np.arange(count)).astype(np.float32)
        return one_hot

    @classmethod
    def read_offered(
        cls, given: GivenLabels, data: GraphData, classes: Sequence[Any]
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        cells = class_cells(given)
        code_of = {text: code for code, text in enumerate(as_text(np.array(classes, object)))}
        matches = match_spellings(set(texts := as_text(cells)), code_of)
        codes = np.array([code_of[matches[text]] if text in matches else -1 for text in texts])
        codes[blank(cells)] = -1
        if new := dict.fromkeys(as_text(cells[~blank(cells) & (codes < 0)])):
            log.warning("The model has no class %s, so those labels are not used.", examples(new))
        return codes, codes >= 0

    @classmethod
    def shown(cls, label: NDArray[Any], classes: Sequence[Any]) -> NDArray[Any]:
        names: NDArray[Any] = np.array([*classes, None], object)[label]
        return names

    @classmethod
    def results(
        cls, inference: Inference, *, probabilities: bool = False, embeddings: bool = False
    ) -> pd.DataFrame:
        names, (decided, confidence) = (
            class_array(inference.classes),
            _decided_with_confidence(inference),
        )
        chances = zip(names, class_probabilities(inference).T, strict=True)
        details = {f"probability_{name}": own for name, own in chances if probabilities}
        predicted = {"prediction": names[decided], "confidence": confidence}
        return cls.table(inference, predicted, details, embeddings)

    @classmethod
    def subject(cls, label: str | None) -> str:
        return f"“{label}”" if label else "Node classes"


def class_array(classes: Sequence[Any]) -> NDArray[Any]:
    is_numeric = len(set(map(type, classes))) == 1 and not isinstance(classes[0], str)
    return np.array(classes, None if is_numeric else object)


def class_probabilities(inference: Inference) -> NDArray[Any]:
    return NodeTask.chances(inference.logits)


def _decided(chances: NDArray[Any], readout: Readout) -> NDArray[Any]:
    if readout.threshold is None:
        likeliest: NDArray[Any] = chances.argmax(1)
        return likeliest
    is_positive = chances[:, readout.positive] >= readout.threshold
    return np.where(is_positive, readout.positive, 1 - readout.positive)


def _decided_with_confidence(inference: Inference) -> tuple[NDArray[Any], NDArray[Any]]:
    decided = NodeTask.decisions(inference)
    return decided, class_probabilities(inference)[np.arange(len(decided)), decided]
