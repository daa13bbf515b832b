"""Holding out edges for link prediction, in memory linear in the edges."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, counted
from geomoe.data.links.label_column import check_link_labels
from geomoe.data.links.negatives import matched_non_edges, non_edges
from geomoe.data.links.sides import with_recognised_sides
from geomoe.graph import EdgeRows, Graph, pair_keys
from geomoe.graph.subgraphs import (
    Pairs,
    among_nodes,
    distinct,
    first_times,
    graph_of_edges,
    graph_of_rows,
)
from geomoe.io.split_words import TEST, TRAIN, VAL

VAL_SHARE, TEST_SHARE = 0.05, 0.10
_LEAST_EDGES = 20


class HeldOut(NamedTuple):
    """Edges, and pairs that are none."""

    linked: Pairs
    apart: Pairs

    @property
    def pairs(self) -> Pairs:
        return np.concatenate(self)

    @property
    def truth(self) -> NDArray[np.bool_]:
        """For each of :attr:`pairs`, whether it is an edge."""
        return np.repeat([True, False], [len(self.linked), len(self.apart)])


@dataclass(frozen=True)
class LinkSplit:
    """The training graph and the held-out pairs.

    Attributes:
        val, test: The held-out edges, with negatives that match them (see ``matched_non_edges``).
        uniform_val, uniform_test: The same edges with uniformly drawn negatives, as in papers.
            Negatives that the user listed serve in both forms.
        nodes: The nodes that a split in time keeps and numbers anew.
    """

    train: Graph
    val: HeldOut
    test: HeldOut
    uniform_val: HeldOut
    uniform_test: HeldOut
    nodes: NDArray[np.int64] | None = None

    def taken_keys(self) -> NDArray[np.int64]:
        """Sorted keys of the pairs that the distance decoder may not take as negatives.

        Held-out edges and non-edges are barred alike, so the bar says nothing of which is which.
        """
        held_out = [*self.val, *self.test, self.uniform_val.apart, self.uniform_test.apart]
        return np.sort(pair_keys(np.concatenate([self.train.edges, *held_out])))


def split_links(graph: Graph, seed: int, detect_sides: bool = True) -> LinkSplit:
    """Split as the rows say, or else 85/5/10: by time if they have it, or at random."""
    if graph.num_edges < _LEAST_EDGES:
        raise InputError(
            f"Link prediction needs {_LEAST_EDGES} edges; there are {graph.num_edges}."
        )
    check_link_labels(graph)
    if detect_sides:
        graph = with_recognised_sides(graph)
    rng, rows = np.random.default_rng(seed), graph.rows
    if rows is None or (rows.parts is None and rows.times is None):
        return _at_random(graph, rng)
    parts = _by_time(rows) if rows.parts is None else _as_given(rows, rows.parts, rng)
    return _from_parts(graph, rows, parts, rng)


def _at_random(graph: Graph, rng: np.random.Generator) -> LinkSplit:
    """The result depends on the order of the nodes, not of the edges."""
    shuffled = rng.permutation(np.argsort(pair_keys(graph.edges)))
    val_end = round(VAL_SHARE * len(shuffled))
    test_end = val_end + round(TEST_SHARE * len(shuffled))
    val, test = np.split(np.sort(graph.edges[shuffled[:test_end]], axis=1), [val_end])
    no_val, no_test = np.split(non_edges(graph, graph.edges, test_end, rng), [val_end])
    train = replace(graph_of_edges(graph, shuffled[test_end:]), weight_fault=graph.weight_fault)
    excluded = np.concatenate([graph.edges, no_val, no_test])
    matched_val = matched_non_edges(train, val, no_val, excluded, rng)
    excluded = np.concatenate([excluded, matched_val])
    matched_test = matched_non_edges(train, test, no_test, excluded, rng)
    uniform = HeldOut(val, no_val), HeldOut(test, no_test)
    return LinkSplit(train, HeldOut(val, matched_val), HeldOut(test, matched_test), *uniform)


def _by_time(rows: EdgeRows) -> NDArray[np.int8]:
    """Rows of one time stay together."""
    assert rows.times is not None
    times = first_times(rows)
    if len(later := np.unique(times)[1:]) < 3:
        raise InputError(
            f"New edges appear at {counted(len(later) + 1, 'time')}, and `time=` needs four: "
            "two to learn from, one to validate on and one to test on."
        )
    shares = times.searchsorted(later) / len(times)
    test = 2 + np.abs(shares[2:] - (1 - TEST_SHARE)).argmin()
    val = 1 + np.abs(shares[1:test] - (shares[test] - VAL_SHARE)).argmin()
    return later[[val, test]].searchsorted(rows.times, side="right").astype(np.int8)


def _as_given(
    rows: EdgeRows, parts: NDArray[np.int8], rng: np.random.Generator
) -> NDArray[np.int8]:
    """Without validation edges, some of the training edges become those."""
    trains, times = rows.is_link & (parts == TRAIN), rows.times
    if (count := len(keys := np.unique(pair_keys(rows.pairs[trains])))) < _LEAST_EDGES:
        raise InputError(f"`split=` leaves {count} edges for training, of {_LEAST_EDGES} needed.")
    if times is not None and (times[parts != TRAIN] < times[trains].max()).any():
        raise InputError("By `time=`, some training edges of `split=` come after held-out ones.")
    if (rows.is_link & (parts == VAL)).any():
        return parts
    log.info("The split has no validation edges, so a twentieth of the training edges serve.")
    if times is None:
        moved = np.isin(pair_keys(rows.pairs), rng.permutation(keys)[: round(VAL_SHARE * count)])
    else:
        if len(later := times[trains & (times > times[trains].min())]) == 0:
            raise InputError("All training edges have one time, so none can be kept to validate.")
        moved = times >= np.quantile(later, 1 - VAL_SHARE, method="lower")
    return np.where(trains & moved, VAL, parts).astype(np.int8)


def _from_parts(
    graph: Graph, rows: EdgeRows, parts: NDArray[np.int8], rng: np.random.Generator
) -> LinkSplit:
    nodes, fault = None, graph.weight_fault
    if rows.times is not None:  # That a node will exist is news from the future too.
        nodes = np.unique(rows.pairs[rows.is_link & (parts == TRAIN)])
        graph, is_kept = among_nodes(graph, rows, nodes)
        if late := len(distinct(rows.pairs[rows.is_link & ~is_kept])):
            log.info("Not scored: %s to nodes that came later.", counted(late, "later edge"))
        assert graph.rows is not None
        rows, parts = graph.rows, parts[is_kept]
    train = replace(graph_of_rows(graph, parts == TRAIN), weight_fault=fault)
    val, test = (rows.pairs[rows.is_link & (parts == part)] for part in (VAL, TEST))
    listed = len(distinct(val)) + len(distinct(test))
    val = distinct(val, train.edges)
    test = distinct(test, train.edges, val)
    if repeated := listed - len(val) - len(test):
        say = log.warning if rows.times is None else log.info
        say("Not scored: %s that an earlier part has too.", counted(repeated, "held-out edge"))
    if not len(val):
        raise InputError("No new edge between known nodes is left to validate on.")
    matched, uniform = [], []
    for part, linked in [(VAL, val), (TEST, test)]:
        apart = distinct(rows.pairs[~rows.is_link & (parts == part)], rows.pairs[rows.is_link])
        matched_apart = apart
        if not len(apart):
            # Validation steers training, so its pairs must not depend on the test's.
            known = distinct(np.concatenate([train.edges, val, linked]))
            apart = non_edges(train, known, len(linked), rng)
            # A generator of its own leaves the test's uniform pairs independent of these draws.
            matched_apart = matched_non_edges(train, linked, apart, known, rng.spawn(1)[0])
        matched.append(HeldOut(linked, matched_apart))
        uniform.append(HeldOut(linked, apart))
    return LinkSplit(train, matched[0], matched[1], uniform[0], uniform[1], nodes)
