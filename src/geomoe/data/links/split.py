"""Splits a graph's edges for link prediction, in memory that is linear in the number of edges."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.data.links.label_column import check_link_labels
from geomoe.data.links.negatives import matched_negatives, uniform_negatives
from geomoe.data.links.sides import with_detected_sides
from geomoe.data.splits import UNUSED, Split, without_learned
from geomoe.graph import EdgeRows, Graph, pair_keys
from geomoe.graph.subgraphs import (
    Pairs,
    edge_subgraph,
    first_edge_times,
    node_subgraph,
    row_subgraph,
    unique_pairs,
)
from geomoe.io.split_words import TEST, TRAIN, VAL

_VAL_FRACTION, _TEST_FRACTION = 0.05, 0.10
_MIN_EDGES = 20


class HeldOutPairs(NamedTuple):
    """The pairs on which link prediction is scored.

    Attributes:
        positives: The held-out edges.
        negatives: The pairs of nodes that are not linked.
    """

    positives: Pairs
    negatives: Pairs

    @property
    def pairs(self) -> Pairs:
        """The positives followed by the negatives."""
        return np.concatenate(self)

    @property
    def truth(self) -> NDArray[np.bool_]:
        """Whether each row of `pairs` is a positive."""
        return np.repeat([True, False], [len(self.positives), len(self.negatives)])


@dataclass(frozen=True)
class LinkSplit:
    """The training graph and the held-out pairs.

    If the user listed negatives for a part, those serve as its matched and its uniform negatives.

    Attributes:
        train: The graph of the training edges.
        val: The validation edges, with negatives that match them (see `matched_negatives`).
        test: The test edges, with negatives that match them.
        uniform_val: The validation edges, with uniformly drawn negatives as in published work.
        uniform_test: The test edges, with uniformly drawn negatives.
        nodes: If the edges have times, the original positions of the nodes that have a training
            edge. The split keeps only those nodes, and numbers them from 0. Otherwise `None`.
    """

    train: Graph
    val: HeldOutPairs
    test: HeldOutPairs
    uniform_val: HeldOutPairs
    uniform_test: HeldOutPairs
    nodes: NDArray[np.int64] | None = None

    def excluded_keys(self) -> NDArray[np.int64]:
        """Return the sorted keys of the pairs that the distance decoder may not use as negatives.

        These are the training edges and all held-out pairs. Held-out positives and negatives are
        excluded alike, so the exclusion reveals nothing about their labels.
        """
        held_out = [*self.val, *self.test, self.uniform_val.negatives, self.uniform_test.negatives]
        return np.sort(pair_keys(np.concatenate([self.train.edges, *held_out])))


def split_links(
    graph: Graph, seed: int, detect_sides: bool = True, earlier: Split | None = None
) -> LinkSplit:
    """Hold out validation and test edges, and draw negatives for them.

    The user's split of the edges is followed if there is one. Otherwise the edges are split
    85/5/10, by time if they have times and at random if they do not.

    Args:
        graph: The whole graph.
        seed: The seed of the split and of the negatives.
        detect_sides: Whether to treat the graph as bipartite if its edges show that it is.
        earlier: Each edge's part in the run that a warm start continues, or -1 if it is new.

    Raises:
        InputError: If there are too few edges, or their labels, times or parts cannot be used.
    """
    if graph.num_edges < _MIN_EDGES:
        raise InputError(f"Link prediction needs {_MIN_EDGES} edges; there are {graph.num_edges}.")
    check_link_labels(graph)
    if detect_sides:
        graph = with_detected_sides(graph)
    rng, rows = np.random.default_rng(seed), graph.rows
    if rows is None or (rows.parts is None and rows.times is None):
        return _random_split(graph, earlier, rng)
    inherited = (
        np.full(len(rows.pairs), UNUSED) if earlier is None else _by_row(graph, rows, earlier)
    )
    parts = (
        _parts_by_time(rows)
        if rows.parts is None
        else _complete_parts(rows, rows.parts, inherited, rng)
    )
    if earlier is not None:
        # An edge that recurs in a later part is not scored there anyway.
        keys = pair_keys(rows.pairs)
        for part in (TRAIN, VAL):
            inherited[(parts > part) & np.isin(keys, keys[rows.is_link & (parts == part)])] = UNUSED
        parts = without_learned(parts, inherited)
    return _split_from_parts(graph, rows, parts, rng)


def split_for_scoring(
    graph: Graph, earlier: Split, nodes: NDArray[np.int64], seed: int
) -> LinkSplit:
    """Return the split that tests a model on every edge that it did not learn from.

    `earlier` has each edge's part in the model's training. The result has no validation edges. It
    keeps only the `nodes` that training had, since all the edges of a new node would be hidden.
    """
    is_link = np.ones(graph.num_edges, bool)
    rows = graph.rows or EdgeRows(graph.edges, graph.weights, None, None, is_link)
    inherited = _by_row(graph, rows, earlier)
    is_train, is_scored = inherited == TRAIN, ~np.isin(inherited, (TRAIN, VAL))
    if rows.parts is not None:  # The model may have validated on the negatives of another part.
        is_scored &= rows.is_link | (rows.parts == TEST)
    if rows.times is not None:  # A later repeat of a training edge would show the future.
        is_train &= rows.times <= first_edge_times(rows.subset(is_train))[-1]
    if not np.isin(rows.pairs[is_scored & rows.is_link], nodes).all(axis=1).any():
        raise InputError("There is nothing to score: no new edge joins two nodes of training.")
    # The scored edges stand in the one part that a split must have.
    parts = np.select([is_train, is_scored], [TRAIN, VAL], UNUSED).astype(np.int8)
    rng = np.random.default_rng(seed)
    split = _split_from_parts(replace(graph, rows=rows), rows, parts, rng, nodes)
    return LinkSplit(
        split.train, split.test, split.val, split.uniform_test, split.uniform_val, split.nodes
    )


def _by_row(graph: Graph, rows: EdgeRows, parts: Split) -> Split:
    """Return the part of each row's edge, or -1 for a row that is no link."""
    row_parts = np.full(len(rows.pairs), UNUSED)
    row_parts[rows.is_link] = parts[graph.locate(rows.pairs[rows.is_link])]
    return row_parts


def _random_split(graph: Graph, earlier: Split | None, rng: np.random.Generator) -> LinkSplit:
    """Split at random. The result depends on the order of the nodes, but not of the edges."""
    shuffled = rng.permutation(np.argsort(pair_keys(graph.edges)))
    parts = np.full(len(shuffled), UNUSED) if earlier is None else earlier[shuffled]
    new = np.flatnonzero(parts == UNUSED)
    # The new edges fill each held-out part up to its share of all edges, as far as they suffice.
    num_val, num_test = (
        max(round(share * len(parts)) - int((parts == part).sum()), 0)
        for part, share in [(VAL, _VAL_FRACTION), (TEST, _TEST_FRACTION)]
    )
    num_val = min(num_val, len(new))
    num_test = min(num_test, len(new) - num_val)
    parts[new] = np.repeat([VAL, TEST, TRAIN], [num_val, num_test, len(new) - num_val - num_test])
    if VAL not in parts:
        raise InputError("Too few edges are new to validate on. Leave `warm_start=` out.")
    val_end, test_end = int((parts == VAL).sum()), int((parts != TRAIN).sum())
    shuffled = np.concatenate([shuffled[parts == part] for part in (VAL, TEST, TRAIN)])
    val, test = np.split(np.sort(graph.edges[shuffled[:test_end]], axis=1), [val_end])
    uniform_val, uniform_test = np.split(
        uniform_negatives(graph, graph.edges, test_end, rng), [val_end]
    )
    train = replace(edge_subgraph(graph, shuffled[test_end:]), weight_error=graph.weight_error)
    excluded = np.concatenate([graph.edges, uniform_val, uniform_test])
    matched_val = matched_negatives(train, val, uniform_val, excluded, rng)
    excluded = np.concatenate([excluded, matched_val])
    matched_test = matched_negatives(train, test, uniform_test, excluded, rng)
    uniform = HeldOutPairs(val, uniform_val), HeldOutPairs(test, uniform_test)
    return LinkSplit(
        train, HeldOutPairs(val, matched_val), HeldOutPairs(test, matched_test), *uniform
    )


def _parts_by_time(rows: EdgeRows) -> NDArray[np.int8]:
    """Return each row's part, cutting at the two times that come nearest to an 85/5/10 split.

    Rows that have the same time get the same part.
    """
    assert rows.times is not None
    times = first_edge_times(rows)
    if len(cutoffs := np.unique(times)[1:]) < 3:
        raise InputError(
            f"New edges appear at {counted(len(cutoffs) + 1, 'time')}, and `time=` needs four: "
            "two to learn from, one to validate on and one to test on."
        )
    fractions_before = times.searchsorted(cutoffs) / len(times)
    test = 2 + np.abs(fractions_before[2:] - (1 - _TEST_FRACTION)).argmin()
    val = 1 + np.abs(fractions_before[1:test] - (fractions_before[test] - _VAL_FRACTION)).argmin()
    return cutoffs[[val, test]].searchsorted(rows.times, side="right").astype(np.int8)


def _complete_parts(
    rows: EdgeRows, parts: NDArray[np.int8], inherited: Split, rng: np.random.Generator
) -> NDArray[np.int8]:
    """Check the user's parts, and move some training edges to validation if that part has none."""
    is_train, times = rows.is_link & (parts == TRAIN), rows.times
    train_keys = np.unique(pair_keys(rows.pairs[is_train]))
    if (count := len(train_keys)) < _MIN_EDGES:
        raise InputError(f"`split=` leaves {count} edges for training, of {_MIN_EDGES} needed.")
    if times is not None and (times[parts != TRAIN] < times[is_train].max()).any():
        raise InputError("By `time=`, some training edges of `split=` come after held-out ones.")
    if (rows.is_link & (parts == VAL)).any():
        return parts
    log.info("The split has no validation edges, so a twentieth of the training edges serve.")
    if times is None:
        keys = pair_keys(rows.pairs)
        new_keys = np.setdiff1d(train_keys, keys[np.isin(inherited, (TRAIN, VAL))])
        val_keys = rng.permutation(new_keys)[: round(_VAL_FRACTION * len(new_keys))]
        is_val = np.isin(keys, val_keys) | (inherited == VAL)
    else:
        if len(later_times := times[is_train & (times > times[is_train].min())]) == 0:
            raise InputError("All training edges have one time, so none can be kept to validate.")
        is_val = times >= np.quantile(later_times, 1 - _VAL_FRACTION, method="lower")
    return np.where(is_train & is_val, VAL, parts).astype(np.int8)


def _split_from_parts(
    graph: Graph,
    rows: EdgeRows,
    parts: NDArray[np.int8],
    rng: np.random.Generator,
    nodes: NDArray[np.int64] | None = None,
) -> LinkSplit:
    """Build the split from each row's part. An edge in several parts counts in the earliest.

    If `nodes` are given, the split has only those.
    """
    weight_error = graph.weight_error
    if nodes is None and rows.times is not None:
        # Nodes that appear after the training period are dropped, since they would leak the future.
        nodes = np.unique(rows.pairs[rows.is_link & (parts == TRAIN)])
    if nodes is not None:
        graph, row_mask = node_subgraph(graph, rows, nodes)
        if num_dropped := len(unique_pairs(rows.pairs[rows.is_link & ~row_mask])):
            log.info("Not scored: %s to nodes that came later.", counted(num_dropped, "later edge"))
        assert graph.rows is not None
        rows, parts = graph.rows, parts[row_mask]
    train = replace(row_subgraph(graph, parts == TRAIN), weight_error=weight_error)
    val, test = (rows.pairs[rows.is_link & (parts == part)] for part in (VAL, TEST))
    num_listed = len(unique_pairs(val)) + len(unique_pairs(test))
    val = unique_pairs(val, train.edges)
    test = unique_pairs(test, train.edges, val)
    if num_repeated := num_listed - len(val) - len(test):
        report = log.warning if rows.times is None else log.info  # Edges often recur over time.
        report(
            "Not scored: %s that an earlier part has too.", counted(num_repeated, "held-out edge")
        )
    if not len(val):
        raise InputError("No new edge between known nodes is left to validate on.")

    def with_negatives(positives: Pairs, part: int) -> tuple[HeldOutPairs, HeldOutPairs]:
        """Return a part's positives with matched negatives, and with uniform negatives."""
        listed = unique_pairs(rows.pairs[~rows.is_link & (parts == part)], rows.pairs[rows.is_link])
        if len(listed):
            return HeldOutPairs(positives, listed), HeldOutPairs(positives, listed)
        # Validation steers training, so its negatives must not depend on the test edges.
        known_edges = unique_pairs(np.concatenate([train.edges, val, positives]))
        uniform = uniform_negatives(train, known_edges, len(positives), rng)
        # A separate generator keeps the test's uniform negatives independent of these draws.
        matched = matched_negatives(train, positives, uniform, known_edges, rng.spawn(1)[0])
        return HeldOutPairs(positives, matched), HeldOutPairs(positives, uniform)

    matched_val, uniform_val = with_negatives(val, VAL)
    matched_test, uniform_test = with_negatives(test, TEST)
    return LinkSplit(train, matched_val, matched_test, uniform_val, uniform_test, nodes)
