"""Chooses the labels that a network may see as input, and encodes them."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from geomoe.data.observed_labels import ObservedLabels
from geomoe.nn.label_inputs import label_codes
from geomoe.tasks.targets.base import Calibration, Labels, LabelTarget

KnownLabels = Literal["trained", "given", "none"]

_CELLS_PER_CHUNK = 1 << 22


def observe_labels(
    labels: Labels,
    is_known: NDArray[np.bool_],
    train_labels: Labels,
    target: LabelTarget[Any],
    calibration: Calibration,
    components: int,
) -> ObservedLabels:
    """Return labels in the form in which a network takes them.

    Args:
        labels: Each node's label, as `target` stores it.
        is_known: Which of those the network may see.
        train_labels: The labels of the training nodes, which set the prior and the scaling.
        target: The target type.
        calibration: The run's calibration, which has the scale that a regression learns on.
        components: The setting `label_components`.
    """
    train_labels, num_classes = calibration.to_learned_scale(train_labels), len(target.classes)
    codes = label_codes(max(num_classes, 1), components)

    def to_vectors(values: Labels) -> NDArray[np.float32]:
        if codes is None:
            return target.to_vectors(values, train_labels)
        chunks = np.array_split(values, len(values) * num_classes // _CELLS_PER_CHUNK + 1)
        return np.concatenate([target.to_vectors(chunk, train_labels) @ codes for chunk in chunks])

    vectors, prior = (
        to_vectors(calibration.to_learned_scale(labels)),
        to_vectors(train_labels).mean(axis=0),
    )
    return ObservedLabels(labels, vectors, is_known, prior, num_classes > 0 and codes is None)
