"""Finds, in newer data, the part of the split that each sample had when a model was trained.

Nodes and edges are recognised by hashes of their ids, which are called keys here. A run can thereby
remember samples that it no longer holds.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.arrays import unpack_json
from geomoe._util.console import log
from geomoe.data.prepared import PreparedGraph
from geomoe.data.splits import UNUSED, Split
from geomoe.data.training_graph import TrainingGraphState
from geomoe.graph import Graph
from geomoe.io.cells import as_text
from geomoe.io.split_words import TEST, TRAIN, VAL

Keys = NDArray[np.int64]

_MAX_ABSENT_SHARE = 0.25


def node_parts(state: TrainingGraphState, prepared: PreparedGraph) -> Split:
    """Return each node's or whole graph's part, given the data as the run itself prepares it."""
    if state.fingerprints is None:
        return _look_up(state, _keys(as_text(_identities(state, prepared))))
    assert state.split is not None
    rows = prepared.training_rows
    return np.where(rows >= 0, state.split[rows], UNUSED).astype(np.int64)


def link_parts(state: TrainingGraphState, graph: Graph, pairs: NDArray[Any]) -> Split:
    """Return the part that each of some pairs of the graph's nodes had as an edge."""
    return _look_up(state, _keys(as_text(graph.ids))[pairs].sum(axis=1))


def known_nodes(state: TrainingGraphState, graph: Graph) -> NDArray[np.int64]:
    """Return the positions of the graph's nodes that the training graph had."""
    return np.flatnonzero(np.isin(_keys(as_text(graph.ids)), _keys(unpack_json(state.ids))))


def warn_of_unrecognised(state: TrainingGraphState, parts: Split) -> None:
    """Warn if the data, whose samples have these `parts`, may hold learned ones under other ids."""
    learned = sum(map(len, _keys_by_part(state)[:TEST]))
    num_absent = learned - int(np.isin(parts, (TRAIN, VAL)).sum())
    if num_absent > _MAX_ABSENT_SHARE * learned and (parts == UNUSED).any():
        log.warning(
            "The model learned from %s samples, and %s of those are not recognised in this data. "
            "If they are here under other ids, they count as new, and the scores are too high.",
            f"{learned:,}",
            f"{num_absent:,}",
        )


def remember_learned_samples(
    state: TrainingGraphState, earlier: TrainingGraphState
) -> TrainingGraphState:
    """Return a warm-started run's state, with the samples that only earlier runs learned from."""
    if state.fingerprints is not None or state.identities is not None:
        return state  # Those hash the features, which each run encodes afresh.
    before, now = (np.concatenate(_keys_by_part(s)[:TEST]) for s in (earlier, state))
    absent = np.setdiff1d(before, now)
    return replace(state, learned_before=absent if len(absent) else None)


def _identities(state: TrainingGraphState, prepared: PreparedGraph) -> NDArray[Any]:
    dataset = prepared.dataset
    identities = (
        None if state.identities is None else dataset.identities(prepared.features.own_hashes)
    )
    return dataset.graph.ids if identities is None else identities


def _look_up(state: TrainingGraphState, keys: Keys) -> Split:
    is_in_part = [np.isin(keys, members) for members in _keys_by_part(state)]
    return np.select(is_in_part, [TRAIN, VAL, TEST], UNUSED)


def _keys_by_part(state: TrainingGraphState) -> list[Keys]:
    """Return the keys of the training, the validation and the test samples."""
    nodes = _keys(unpack_json(state.ids if state.identities is None else state.identities))
    if state.split is not None:
        parts = [nodes[state.split == part] for part in (TRAIN, VAL, TEST)]
    else:
        edges = state.edges, state.val_edges, state.test_edges
        parts = [nodes[:0] if pairs is None else nodes[pairs].sum(axis=1) for pairs in edges]
    if state.learned_before is not None:
        parts[TRAIN] = np.append(parts[TRAIN], state.learned_before)
    return parts


def _keys(ids: list[str]) -> Keys:
    hashes: NDArray[np.uint64] = pd.util.hash_array(np.array(ids, object), categorize=False)
    return hashes.view(np.int64)
