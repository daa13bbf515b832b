"""Diagnostics for models that predict a class, a number or several labels for each node."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe.data.batches import hide_labels, run_network
from geomoe.explain.covariate_shift import covariate_shift
from geomoe.explain.diagnostics import (
    MAX_LISTED,
    NO_EDGES,
    SUSPICIOUS_PROBABILITY,
    Diagnostics,
    calibration_curve,
    precision_recall_curve,
)
from geomoe.explain.findings import Comparison, Curve, Estimate, Verdict
from geomoe.explain.formatting import Rows, format_label, format_probability
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.no_edges import MAX_ROWS, Predictions, network_predictions, tabular_predictions
from geomoe.explain.perturbations import Matrix, Nodes
from geomoe.explain.session import InferenceSession
from geomoe.io.cells import as_text
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.tasks.metrics import PerSampleScore, evaluation_mask
from geomoe.tasks.node import NodeTask
from geomoe.tasks.targets.regression import NumberCalibration

_PART_NAMES = {TRAIN: "training", VAL: "validation", TEST: "test"}
_MAX_CURVES = 5
_FOLDS, _MAX_EDGES_FOR_FOLDS = 4, 500_000  # See `_out_of_fold_logits`.
# A number is suspicious this many half-widths of the prediction interval from its prediction.
_SUSPICIOUS_HALF_WIDTHS = 2.0
_MAX_EXAMPLE_DEGREE = 200
_CELLS_PER_CHUNK = 1 << 20


class NodeDiagnostics(Diagnostics):
    """What the diagnostics of all target types share at the node level.

    Attributes:
        all_logits: The calibrated logits of every node.
        labels: Every node's label, on the scale that the model learned.
        evaluated: The evaluation nodes.
    """

    baseline_phrase = "guessing the {}"
    task: NodeTask

    def __init__(self, session: InferenceSession, task: NodeTask) -> None:
        super().__init__(session, task)
        self.calibration = calibration = session.calibration
        self.all_logits = calibration.double_logits(session.prediction.output.logits).cpu().numpy()
        self.labels = calibration.to_learned_scale(task.labels)
        self.evaluated = np.flatnonzero(evaluation_mask(task.split))
        self.part = _PART_NAMES[TEST if TEST in task.split else VAL]
        self.logits, self.truth = self.all_logits[self.evaluated], self.labels[self.evaluated]

    @abstractmethod
    def _targets(self, nodes: Nodes) -> NDArray[Any]:
        """Return the nodes' labels as rows of numbers, as a perfect model would predict them."""

    @abstractmethod
    def _errors(self, logits: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        """Return how far each of the nodes' logits is from its target. Higher is worse."""

    @abstractmethod
    def _suspicious_error(self) -> float:
        """Return the value of `_errors` beyond which a label is suspicious."""

    @abstractmethod
    def _describe_prediction(self, logits: NDArray[Any], node: int) -> str:
        """Return what one node's logits say in the place of its label."""

    def held_out(self) -> HeldOutSamples:
        nodes = np.flatnonzero(np.isin(self.task.split, (VAL, TEST)))
        return HeldOutSamples(nodes[:, None], self.task.labels[nodes])

    def verdict(self) -> Verdict:
        shift = covariate_shift(self.session, self.task.split, self.task.strata >= 0)
        dates = self.session.prepared.preprocessor.unused_date_column
        return super().verdict().model_copy(update={"shift": shift, "date_column": dates})

    def compare_with_baseline(self) -> Comparison:
        return self._compare_with_constant(self.task.target.baseline_name, self._mean_targets)

    def compare_with_no_edges(self) -> Comparison:
        split, rng = self.task.split, self.session.new_rng()
        train, val, test = (
            np.sort(rng.permutation(np.flatnonzero(mask))[:MAX_ROWS])
            for mask in (split == TRAIN, split == VAL, evaluation_mask(split))
        )
        predicted = tabular_predictions(
            self._features_without_edges(train, val, test),
            self._targets(train),
            lambda predictions: self.mean_score(predictions, self.labels[val]),
            self._networks_without_edges(train, val, test),
        )
        return self.compare(NO_EDGES, self.all_logits[test], predicted, self.labels[test])

    def _features_without_edges(self, *parts: Nodes) -> list[Matrix]:
        return self.session.unscaled_features(*parts, summaries=False)

    def _networks_without_edges(self, *parts: Nodes) -> list[Predictions]:
        return [network_predictions(self.session, self.task, *parts)]

    def _example_nodes(self) -> Nodes:
        """Return the evaluation nodes that suit an example, which are neither hubs nor isolated."""
        degrees = self.session.graph.degrees[self.evaluated]
        is_ordinary = (degrees > 0) & (degrees <= _MAX_EXAMPLE_DEGREE)
        return self.evaluated[is_ordinary] if is_ordinary.any() else self.evaluated

    def examples(self) -> Iterator[tuple[str, Nodes]]:
        """Yield a good, a middling and the worst prediction."""
        if not len(nodes := self._example_nodes()):
            return
        nodes = nodes[np.argsort(self._largest_errors(self.all_logits, nodes), kind="stable")]
        remarks = {
            len(nodes) // 10: "One of its best",
            len(nodes) // 2: "A middling one",
            len(nodes) - 1: "Its worst",
        }
        for rank, remark in remarks.items():
            yield f"{remark}, whose label is {self._describe_label(nodes[rank])}", nodes[[rank]]

    def details(self) -> dict[str, Any]:
        return {"suspicious": self._suspicious_labels()}

    @cached_property
    def _mean_targets(self) -> NDArray[Any]:
        """The mean of `_targets` over the training nodes, such as each class's frequency."""
        return np.asarray(self._targets(np.flatnonzero(self.task.split == TRAIN)).mean(axis=0))

    def _compare_with_constant(self, name: str, guess: Any) -> Comparison:
        """Compare the model with the method `name`, which predicts `guess` for every node."""
        return self.compare(
            name, self.logits, np.broadcast_to(guess, self.logits.shape), self.truth
        )

    def _describe_label(self, node: int) -> str:
        return format_label(self.task.target.decode(self.task.labels[[node]])[0])

    def _largest_errors(self, all_logits: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        """Return each node's largest error over its logits, working in chunks to spare memory."""
        chunks = np.array_split(nodes, len(nodes) * all_logits.shape[1] // _CELLS_PER_CHUNK + 1)
        return np.concatenate([self._errors(all_logits[c], c).max(axis=1) for c in chunks])

    def _suspicious_labels(self) -> Rows:
        """Return a table of the labels, in any part of the split, that the model disputes most."""
        split, logits = self.task.split, self._out_of_fold_logits()
        nodes = np.flatnonzero(np.isin(split, (TRAIN, VAL, TEST)))
        errors = self._largest_errors(logits, nodes)
        count = min(MAX_LISTED, (errors > self._suspicious_error()).sum())
        worst = nodes[np.argsort(-errors, kind="stable")[:count]]
        rows = [["Id", "Label", "The model says", "Part"]]
        for node, id in zip(worst, as_text(self.session.graph.ids[worst]), strict=True):
            prediction = self._describe_prediction(logits[node], node)
            rows.append([id, self._describe_label(node), prediction, _PART_NAMES[split[node]]])
        return rows

    def _out_of_fold_logits(self) -> NDArray[Any]:
        """Return all logits, each training node's computed with its fold's labels hidden.

        A model that takes labels as input would otherwise confirm any training label. Each fold
        costs a pass over the graph, so a large graph gets the ordinary logits.
        """
        session = self.session
        if not session.sees_labels or session.graph.num_edges > _MAX_EDGES_FOR_FOLDS:
            return self.all_logits
        train = session.new_rng().permutation(np.flatnonzero(self.task.split == TRAIN))
        logits = self.all_logits.copy()
        for fold in np.array_split(train, _FOLDS):
            hidden, member_logits = torch.from_numpy(fold).to(session.runtime.device), []
            for predictor, batch, labels in session.members:
                [masked] = hide_labels(batch, labels.propagation if labels else None, [hidden])
                member_logits.append(run_network(predictor.network.eval(), masked).logits[hidden])
            logits[fold] = session.combine_logits(member_logits).cpu().numpy()
        return logits


class _ProbabilityDiagnostics(NodeDiagnostics):
    """What classes and multiple labels share: each logit gives the probability of one outcome."""

    @abstractmethod
    def _calibration_curve(self, truth: NDArray[np.bool_], probabilities: NDArray[Any]) -> Curve:
        """Return the calibration curve. Both arguments have a column for each class or label."""

    def details(self) -> dict[str, Any]:
        truth, names = self._targets(self.evaluated) > 0, self.task.target.classes
        probabilities, known = (
            self.calibration.activate(self.logits),
            self._is_known(self.evaluated),
        )
        return super().details() | {
            "calibration": self._calibration_curve(truth, probabilities),
            "precision_recall": [
                precision_recall_curve(
                    str(names[i]), truth[known[:, i], i], probabilities[known[:, i], i]
                )
                for i in self._plotted_classes(truth)
            ],
        }

    def _is_known(self, nodes: Nodes) -> NDArray[np.bool_]:
        """Return which of the `_targets` are known. A graph may lack some of several labels."""
        is_known = self.labels[nodes].reshape(len(nodes), -1) >= 0
        return np.broadcast_to(is_known, (len(nodes), len(self.task.target.classes)))

    def _plotted_classes(self, truth: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Return the classes or labels that get a precision-recall curve: the commonest few."""
        counts = truth.sum(axis=0)
        return np.argsort(-counts, kind="stable")[: min(_MAX_CURVES, np.count_nonzero(counts))]

    def _targets(self, nodes: Nodes) -> NDArray[Any]:
        return self.task.target.to_vectors(self.labels[nodes], self.labels[nodes])

    def _errors(self, logits: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        probabilities = self.calibration.activate(logits)
        # A rare label is unlikely on any node, so twice its frequency counts as full confidence.
        full_confidence = np.clip(2 * self._mean_targets, 1e-6, 1)
        return self._is_known(nodes) * np.where(
            self._targets(nodes) > 0, 1 - probabilities / full_confidence, probabilities
        )

    def _suspicious_error(self) -> float:
        return 1 - SUSPICIOUS_PROBABILITY


class ClassDiagnostics(_ProbabilityDiagnostics):
    """Diagnostics for one class per node. With two classes, the curves are about the rarer one."""

    def _plotted_classes(self, truth: NDArray[np.bool_]) -> NDArray[np.int64]:
        commonest = super()._plotted_classes(truth)
        return commonest[-1:] if truth.shape[1] == 2 else commonest

    def _calibration_curve(self, truth: NDArray[np.bool_], probabilities: NDArray[Any]) -> Curve:
        if truth.shape[1] > 2:
            is_right = probabilities.argmax(1) == self.truth
            return calibration_curve("the predicted class", is_right, probabilities.max(1))
        [rarer] = self._plotted_classes(truth)
        name = f"“{self.task.target.classes[rarer]}”"
        return calibration_curve(name, truth[:, rarer], probabilities[:, rarer])

    def _describe_prediction(self, logits: NDArray[Any], node: int) -> str:
        name = format_label(self.task.target.classes[int(logits.argmax())])
        return f"{name} ({format_probability(self.calibration.activate(logits[None]).max())})"


class MultilabelDiagnostics(_ProbabilityDiagnostics):
    """Diagnostics for any number of labels per node."""

    def _calibration_curve(self, truth: NDArray[np.bool_], probabilities: NDArray[Any]) -> Curve:
        known = self._is_known(self.evaluated)
        return calibration_curve("each label", truth[known], probabilities[known])

    def _describe_prediction(self, logits: NDArray[Any], node: int) -> str:
        """Return the model's view of the one label that it disputes most."""
        disputed = int(self._errors(logits[None], np.array([node])).argmax())
        name = format_label(self.task.target.classes[disputed])
        if (probability := self.calibration.activate(logits)[disputed]) < 0.5:
            return f"not {name} ({format_probability(1 - probability)})"
        return f"{name} ({format_probability(probability)})"


class NumberDiagnostics(NodeDiagnostics):
    """Diagnostics for a number per node. Errors are measured on the scale that was learned."""

    calibration: NumberCalibration

    def estimate(self, score: PerSampleScore) -> Estimate:
        return Estimate.from_mean(score.values, score.effective_size)  # R² has no lower bound.

    def compare_with_baseline(self) -> Comparison:
        if not self.calibration.log_scale and self.calibration.point_estimate == "mean":
            return super().compare_with_baseline()
        median = np.median(self.labels[self.task.split == TRAIN])
        return self._compare_with_constant("median", median)

    def _targets(self, nodes: Nodes) -> NDArray[Any]:
        return self.labels[nodes, None]

    def _errors(self, logits: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        return np.asarray(np.abs(self._targets(nodes) - logits))

    def _suspicious_error(self) -> float:
        return _SUSPICIOUS_HALF_WIDTHS * (self.calibration.half_width or np.inf)

    def _describe_prediction(self, logits: NDArray[Any], node: int) -> str:
        return format_label(self.calibration.from_margin(logits[0]))
