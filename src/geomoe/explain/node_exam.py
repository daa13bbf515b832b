"""The diagnosis of a model that predicts a class, a number or labels for each node."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe.explain.bench import Bench
from geomoe.explain.changes import Nodes
from geomoe.explain.exam import LISTED, NO_EDGES, Exam, calibration, precision_recall
from geomoe.explain.findings import Comparison
from geomoe.explain.no_edges import MOST_ROWS, network_without_edges, without_edges
from geomoe.explain.probe import Probe
from geomoe.explain.questions import node_probe
from geomoe.explain.telling import shown_chance, shown_label
from geomoe.io.cells import as_text
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.tasks.labelled import LabelledTask

_CURVES = 5
_FOLDS, _MOST_EDGES_FOLDED = 4, 500_000
_DOUBTFUL_CHANCE, _DOUBTFUL_INTERVALS = 0.1, 2.0
_MOST_WORKED_DEGREE = 200
_CELLS_AT_ONCE = 1 << 20


class NodeExam(Exam):
    def __init__(self, bench: Bench, task: LabelledTask) -> None:
        self.bench, self.task, self.scored = bench, task, np.flatnonzero(task.fairest)
        self.part = "test" if TEST in task.split else "validation"
        self.all_logits = bench.read_out(bench.inference.output.logits).cpu().numpy()
        self.readout = bench.blend.readout
        self.label = task.on_learned_scale(task.label, self.readout)
        self.logits, self.truth = self.all_logits[self.scored], self.label[self.scored]

    def held_out(self) -> tuple[Probe, NDArray[Any]]:
        nodes = np.flatnonzero(np.isin(self.task.split, (VAL, TEST)))
        return node_probe(self.bench, nodes, self.task.label[nodes])

    def baseline(self) -> Comparison:
        name, guess = self.task.baseline_name, self._usual
        if self.readout.log_scale or self.readout.point_estimate == "median":
            name, guess = "median", np.median(self.label[self.task.split == TRAIN])
        guessed = np.broadcast_to(guess, self.logits.shape)
        return self.compared(name, self.logits, guessed, self.truth)

    def no_edges(self) -> Comparison:
        task, rng = self.task, self.bench.generator()
        parts = task.split == TRAIN, task.split == VAL, task.fairest
        train, val, test = (np.sort(rng.permutation(np.flatnonzero(p))[:MOST_ROWS]) for p in parts)
        learned, *asked = self.bench.raw_rows(train, val, test)
        of_network = network_without_edges(task, self.bench, train, val, test)
        predicted = without_edges(
            learned,
            self._targets(train),
            asked,
            lambda own: float(task.credit(own, self.label[val]).values.mean()),
            [of_network],
        )
        return self.compared(NO_EDGES, self.all_logits[test], predicted, self.label[test])

    def worked_examples(self) -> Iterator[tuple[str, Probe]]:
        """Among the scored nodes, by how well their labels were foreseen."""
        degrees = self.bench.graph.degrees[self.scored]
        is_plain = (degrees > 0) & (degrees <= _MOST_WORKED_DEGREE)
        nodes = self.scored[is_plain] if is_plain.any() else self.scored
        nodes = nodes[np.argsort(self._surprise(self.all_logits, nodes), kind="stable")]
        places = {len(nodes) // 10: "One of its best", len(nodes) // 2: "A middling one"}
        for place, remark in (places | {len(nodes) - 1: "Its worst"}).items():
            remark += f", whose label is {self._label(nodes[place])}"
            yield remark, Probe(self.bench, nodes[[place], None])

    def details(self) -> dict[str, Any]:
        found: dict[str, Any] = {"doubtful": self._doubtful()}
        if self.task.predicts_numbers:
            return found
        chances, truth = self.task.chances(self.logits), self._targets(self.scored) > 0
        names, counts = list(map(str, self.task.classes)), truth.sum(axis=0)
        shown = np.argsort(-counts, kind="stable")[: min(_CURVES, np.count_nonzero(counts))]
        if self.task.has_several:
            found["calibration"] = calibration("each label", truth.ravel(), chances.ravel())
        elif len(names) == 2:
            shown = shown[-1:]  # The rarer.
            found["calibration"] = calibration(
                f"“{names[shown[0]]}”", truth[:, shown[0]], chances[:, shown[0]]
            )
        else:
            is_right = chances.argmax(1) == self.truth
            found["calibration"] = calibration("the predicted class", is_right, chances.max(1))
        curves = [precision_recall(names[n], truth[:, n], chances[:, n]) for n in shown]
        return found | {"precision_recall": curves}

    def _targets(self, nodes: Nodes) -> NDArray[Any]:
        label = self.label[nodes]
        if self.task.predicts_numbers:
            return label[:, None]
        return self.task.as_targets(label, label, len(self.task.classes))

    def _label(self, node: int) -> str:
        return shown_label(self.task.shown(self.task.label[[node]], self.task.classes)[0])

    def _surprise(self, logits: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        chunks = np.array_split(nodes, len(nodes) * logits.shape[1] // _CELLS_AT_ONCE + 1)
        return np.concatenate([self._gaps(logits[chunk], chunk).max(axis=1) for chunk in chunks])

    def _gaps(self, logits: NDArray[Any], nodes: Nodes) -> NDArray[Any]:
        """Between each target and its prediction.

        A rare label is unlikely on any node, so its probability is set against twice its share.
        """
        targets = self._targets(nodes)
        if self.task.predicts_numbers:
            return np.asarray(np.abs(targets - logits))
        chances, ample = self.task.chances(logits), np.clip(2 * self._usual, 1e-6, 1)
        return np.where(targets > 0, 1 - chances / ample, chances)

    @cached_property
    def _usual(self) -> NDArray[Any]:
        return np.asarray(self._targets(np.flatnonzero(self.task.split == TRAIN)).mean(axis=0))

    def _doubtful(self) -> list[list[str]]:
        task, logits = self.task, self._unprompted
        nodes = np.flatnonzero(np.isin(task.split, (TRAIN, VAL, TEST)))
        surprise, bar = self._surprise(logits, nodes), 1 - _DOUBTFUL_CHANCE
        if task.predicts_numbers:
            bar = _DOUBTFUL_INTERVALS * (self.readout.half_width or np.inf)
        worst = np.argsort(-surprise, kind="stable")[: min(LISTED, (surprise > bar).sum())]
        rows = [["Id", "Label", "The model says", "Part"]]
        for node, id in zip(nodes[worst], as_text(self.bench.graph.ids[nodes[worst]]), strict=True):
            part = ("training", "validation", "test")[task.split[node]]
            rows.append([id, self._label(node), self._objection(logits[node], node), part])
        return rows

    def _objection(self, logits: NDArray[Any], node: int) -> str:
        if self.task.predicts_numbers:
            return shown_label(self.task.in_label_units(logits[0], self.readout))
        chances, place = self.task.chances(logits[None])[0], logits.argmax()
        if self.task.has_several:
            place = self._gaps(logits[None], np.array([node])).argmax()
        name, chance = shown_label(self.task.classes[int(place)]), chances[place]
        is_denied = self.task.has_several and chance < 0.5
        return (
            f"not {name} ({shown_chance(1 - chance)})"
            if is_denied
            else f"{name} ({shown_chance(chance)})"
        )

    @cached_property
    def _unprompted(self) -> NDArray[Any]:
        """All logits, with a training node's own label hidden, or it would vouch for itself."""
        bench, logits = self.bench, self.all_logits
        if not bench.sees_labels or bench.graph.num_edges > _MOST_EDGES_FOLDED:
            return logits
        train = bench.generator().permutation(np.flatnonzero(self.task.split == TRAIN))
        logits = logits.copy()
        for fold in np.array_split(train, _FOLDS):
            hidden = torch.from_numpy(fold).to(bench.scene.runtime.device)
            parts = [
                member.share
                * inputs.hiding(hidden)[0].through(member.network.eval()).logits[hidden]
                for member, inputs, _ in bench.prepared
            ]
            logits[fold] = bench.read_out(torch.stack(parts).sum(0)).cpu().numpy()
        return logits
