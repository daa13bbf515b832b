"""Scores a trained model on labels that may have other classes than those it was trained on."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.nn import functional

from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.tasks.metrics import Scores
from geomoe.tasks.prediction import Prediction
from geomoe.tasks.targets.base import Labels, LabelTarget, SampleOutputs, Target
from geomoe.tasks.targets.class_names import class_positions

_IMPOSSIBLE_LOGIT = -1e9


def score_samples(
    prediction: Prediction, rows: NDArray[np.int64], labels: Labels, label_target: Target[Any]
) -> Scores:
    """Return a task's scores with `rows` as the test samples, and `None` under each `val`.

    Args:
        prediction: The model's prediction.
        rows: The samples to score.
        labels: The true label of every sample.
        label_target: The target that encoded `labels`. The model never predicts a class that only
            this target has, so such a label counts as a mistake.
    """
    state, target = prediction.training_graph, prediction.target
    calibration = prediction.calibration
    assert isinstance(target, LabelTarget)
    assert state.labels is not None
    assert state.split is not None
    # The baselines are fitted to the labels that the run learned from, so those come first. Their
    # outputs are placeholders.
    is_learned = np.isin(state.split, (TRAIN, VAL))
    learned, truth = state.labels[is_learned], labels[rows]
    split = np.append(state.split[is_learned], np.full(len(rows), TEST))
    all_rows = np.append(np.full(len(learned), rows[0]), rows)
    logits, embedding, degrees = prediction.node_outputs
    logits = logits[all_rows]
    if target.classes:
        positions = class_positions(label_target.classes, target.classes)
        added = [*compress(label_target.classes, positions < 0)]
        positions[positions < 0] = len(target.classes) + np.arange(len(added))
        target = replace(target, classes=[*target.classes, *added])
        logits = functional.pad(logits, (0, len(added)), value=_IMPOSSIBLE_LOGIT)
        if target.is_multilabel:
            offsets = calibration.offsets + [0.0] * len(added)
            calibration = calibration.model_copy(update={"offsets": offsets})
            learned = np.pad(learned, ((0, 0), (0, len(added))))
            truth = np.full((len(rows), len(target.classes)), -1, labels.dtype)
            truth[:, positions] = labels[rows]
        else:
            truth = positions[truth]
    outputs = SampleOutputs(logits, embedding[all_rows], degrees[all_rows])
    scores = target.scores(calibration, outputs, np.concatenate([learned, truth]), split)
    for method in (scores, scores["baseline"], *scores.get("heuristics", {}).values()):
        method["val"] = None
    return scores
