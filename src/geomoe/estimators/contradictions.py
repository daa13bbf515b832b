"""Notices when the labels in a graph contradict those that a model stored in training."""

import numpy as np

from geomoe._util.console import quietly
from geomoe._util.errors import InputError
from geomoe.data.labels import read_labels
from geomoe.data.prepared import PreparedGraph
from geomoe.io.cells import as_text, blank
from geomoe.io.split_words import TRAIN
from geomoe.tasks.targets.base import LabelTarget
from geomoe.tasks.targets.class_names import PLACEHOLDER
from geomoe.training.pipeline import Pipeline

_MIN_CHANGED_NODES = 3
# The labels are refused if they differ more than this share as often as shuffled labels would.
# Comparing with a shuffle keeps a dominant class, which agrees by chance, from hiding a change.
_TOLERATED_SHARE = 0.2
_MIN_DIFFERENCE = 0.25  # For a number, in standard deviations. A class or label differs by 1.
_MAX_NODES_COMPARED = 5000


def refuse_contradicting_labels(pipeline: Pipeline, prepared: PreparedGraph) -> None:
    """Raise `InputError` if many training nodes now have another label than the model is shown."""
    target, state, rows = pipeline.target, pipeline.training_graph, prepared.training_rows
    if prepared.observed_labels is None or pipeline.options.is_external:
        return
    assert isinstance(target, LabelTarget)
    assert state.labels is not None
    assert state.split is not None
    column = None if prepared.dataset.nodes.table is None else pipeline.options.label
    try:
        with quietly():
            raw = read_labels(prepared.dataset, column, target.is_multilabel)
            new_labels, is_usable = target.encode(raw)
    except InputError:
        return  # Prediction needs no labels, so the data may have none that can be read.
    # A class name that the model does not know is a changed label too.
    has_names = raw.table is not None and bool(target.classes)
    is_filled = ~blank(raw.values) if has_names else is_usable
    rng, is_train = np.random.default_rng(0), state.split == TRAIN
    nodes = rng.permutation(np.flatnonzero(is_filled & (rows >= 0) & is_train[rows]))
    nodes, rescale = nodes[:_MAX_NODES_COMPARED], pipeline.ensemble.calibration.to_learned_scale
    old, new = (
        target.to_vectors(rescale(labels), rescale(state.labels[is_train]))
        for labels in (state.labels[rows[nodes]], new_labels[nodes])
    )
    if has_names:
        # An unknown name stands for no label if it looks like a placeholder or fills the column.
        names = as_text(raw.values[nodes])
        is_constant = len(set(names)) == 1
        is_placeholder = [is_constant or bool(PLACEHOLDER.fullmatch(name)) for name in names]
        is_label = new.any(axis=1) | ~np.array(is_placeholder, bool)
        old, new = old[is_label], new[is_label]
    changed, changed_by_shuffling = (
        int((np.abs(old - vectors) > _MIN_DIFFERENCE).any(axis=1).sum())
        for vectors in (new, rng.permutation(new))
    )
    if changed >= _MIN_CHANGED_NODES and changed > _TOLERATED_SHARE * changed_by_shuffling:
        raise InputError(
            f"The labels in this data differ from those that the model was trained on, for "
            f"{changed / len(new):.0%} of its training nodes. Say which labels it should use: "
            '`known_labels="given"` for those in this data, `known_labels="trained"` for the '
            'remembered ones, or `known_labels="none"`.'
        )
