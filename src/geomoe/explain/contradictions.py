"""Notices when the labels in a graph contradict those that a model remembers from training."""

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import quietly
from geomoe._util.errors import InputError
from geomoe.data.classes import PLACEHOLDER
from geomoe.data.graph_data import GraphData
from geomoe.data.labels import read_label_values
from geomoe.io.cells import as_text, blank
from geomoe.io.split_words import TRAIN
from geomoe.tasks.labelled import LabelledTask
from geomoe.training.blend import Blend

_FEWEST_CHANGES = 3
# The labels are refused if more than this share of them differ, as against shuffled labels. Going
# by those keeps a dominant class, which agrees by chance, from hiding a change.
_TOLERATED_SHARE = 0.2
_LEAST_CHANGE = 0.25  # For a number, in standard deviations. A class or label changes by 1.
_MOST_COMPARED = 5000


def refuse_contradicting_labels(blend: Blend, data: GraphData, rows: NDArray[np.int64]) -> None:
    """Raise ``InputError`` if many training nodes have another label in ``data`` than they had.

    ``rows`` holds each node's row in the model's memory, or -1 for a new node.
    """
    task, memory, name = blend.task, blend.memory, blend.targets.label
    takes_labels = any(member.settings.takes_labels for member in blend.members)
    if not (issubclass(task, LabelledTask) and takes_labels) or blend.targets.came_apart:
        return
    assert memory is not None
    assert memory.label is not None
    assert memory.part is not None
    try:
        with quietly():
            given = read_label_values(data, name if data.nodes else None, task.has_several)
            offered, is_offered = task.read_offered(given, data, blend.classes)
    except InputError:
        return  # Prediction needs no labels, so the data may have none that can be read.
    has_class_names = bool(given.columns) and not task.predicts_numbers
    is_filled = ~blank(given.values) if has_class_names else is_offered
    rng, is_trained = np.random.default_rng(0), memory.part == TRAIN
    nodes = np.flatnonzero(is_filled & (rows >= 0) & is_trained[rows])
    nodes = rng.permutation(nodes)[:_MOST_COMPARED]
    trained = task.on_learned_scale(memory.label[is_trained], blend.readout)
    before, now = (
        task.as_targets(task.on_learned_scale(labels, blend.readout), trained, len(blend.classes))
        for labels in (memory.label[rows[nodes]], offered[nodes])
    )
    if has_class_names:
        # An unknown name stands for no label if it looks like a placeholder or fills the column.
        names = as_text(given.values[nodes])
        is_constant = len(set(names)) == 1
        is_placeholder = [is_constant or bool(PLACEHOLDER.fullmatch(text)) for text in names]
        is_label = now.any(axis=1) | ~np.array(is_placeholder, bool)
        before, now = before[is_label], now[is_label]
    changed, by_chance = (
        int((np.abs(before - labels) > _LEAST_CHANGE).any(axis=1).sum())
        for labels in (now, rng.permutation(now))
    )
    if changed >= _FEWEST_CHANGES and changed > _TOLERATED_SHARE * by_chance:
        raise InputError(
            f"The labels in this data differ from those that the model was trained on, for "
            f"{changed / len(now):.0%} of its training nodes. Say which labels it should use: "
            '`known_labels="given"` for those in this data, `known_labels="trained"` for the '
            'remembered ones, or `known_labels="none"`.'
        )
