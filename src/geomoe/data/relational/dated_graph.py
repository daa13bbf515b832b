"""The graph of dated rows, in which messages and curvature come only from the past.

Its nodes are the labelled table's rows. Each receives messages from the latest earlier rows that a
short path of keys leads to, such as the same customer's last orders. Each path is a relation.

Curvature needs an undirected graph, in which later rows would change it. So time is divided into
periods, and curvature is measured on the flat graph of each period's edges. A row takes the mean
curvature, in the period before its own, of the rows that it refers to and receives from.
"""

from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from geomoe._util.console import quietly
from geomoe.data.relational.flatten import edge_types, node_starts
from geomoe.data.relational.history import query_history
from geomoe.data.relational.paths import Path, num_aggregations, short_paths
from geomoe.data.relational.relations import ArcChannels
from geomoe.data.relational.tables import LinkedTables, Rows
from geomoe.graph import Graph

_MAX_PATHS, _SENDERS_PER_PATH = 6, 5
_TRAINING_PERIODS = 8


class Snapshot(NamedTuple):
    """The graph of one period, and which of its nodes give each labelled row its curvature.

    `weights` has a row for each labelled row and a column for each node. A row of the next period
    has equal weights on the nodes that it is related to, and every other row has none.
    """

    graph: Graph
    weights: sparse.csr_array


class DatedGraph(BaseModel):
    """How the graph of dated rows is built.

    Attributes:
        paths: The paths from a labelled row to those that send it messages.
        start: The start of the first period.
        period: The length of a period.
    """

    paths: list[Path]
    start: float
    period: float

    @classmethod
    def fit(cls, linked: LinkedTables, fit_before: float) -> Self:
        """Choose the paths, and divide the time before validation into periods."""
        layout = linked.layout
        paths = [
            path
            for path in short_paths(layout)
            if path[-1].table == layout.table and num_aggregations(path) <= 1
        ]
        start = float(linked.times[layout.table].min())
        period = (fit_before - start) / _TRAINING_PERIODS
        return cls(paths=paths[:_MAX_PATHS], start=start, period=period)

    def build(self, linked: LinkedTables) -> tuple[Graph, ArcChannels | None, list[Snapshot]]:
        """Return the directed graph of each row's senders, its channels, and the snapshots."""
        ids = linked.ids[linked.layout.table]
        arcs = [_senders(linked, path) for path in self.paths]
        pairs = np.concatenate([np.empty((0, 2), np.int64), *arcs])
        with quietly():  # Two paths may lead to the same row.
            graph = Graph.from_positions(pairs, ids, directed=True)
        arc_keys, columns = graph.arc_sources() * len(ids) + graph.indices, []
        for receivers, senders in map(np.transpose, arcs):
            positions = arc_keys.searchsorted(receivers * len(ids) + senders)
            means = 1 / np.bincount(receivers, minlength=len(ids))[receivers]
            weights = np.bincount(positions, means, len(arc_keys)).astype(np.float32)
            columns.append(sparse.csc_array(weights[:, None]))
        channels = ArcChannels(sparse.hstack(columns, "csc").tocsr(), []) if columns else None
        return graph, channels, self._snapshots(linked, graph)

    def _snapshots(self, linked: LinkedTables, graph: Graph) -> list[Snapshot]:
        table, starts = linked.layout.table, node_starts(linked)
        types = list(edge_types(linked))
        edges = np.concatenate([np.empty((0, 2), np.int64), *(t.pairs for t in types)])
        edge_times = np.concatenate([[], *(t.visible_from for t in types)])
        is_whole = (edges >= 0).all(axis=1)
        edges, edge_times = np.sort(edges[is_whole], axis=1), edge_times[is_whole]
        related = [graph.edges]
        for key in linked.layout.keys_of(table):
            parents = linked.references[key]
            rows = np.flatnonzero(parents >= 0)
            related.append(np.stack([rows, parents[rows] + starts[key.target]], 1))
        rows, others = np.concatenate(related).T
        periods, snapshots = (linked.times[table][rows] - self.start) // self.period, []
        for number in np.unique(periods):
            end = self.start + number * self.period
            is_recent = (edge_times > end - self.period) | np.isneginf(edge_times)
            nodes, pairs = np.unique(edges[is_recent & (edge_times <= end)], return_inverse=True)
            is_used = (periods == number) & np.isin(others, nodes)
            if is_used.any():
                with quietly():
                    snapshot = Graph.from_positions(np.unique(pairs.reshape(-1, 2), axis=0), nodes)
                users = rows[is_used]
                entries = (
                    1 / np.bincount(users)[users],
                    (users, nodes.searchsorted(others[is_used])),
                )
                shape = graph.num_nodes, len(nodes)
                snapshots.append(Snapshot(snapshot, sparse.csr_array(entries, shape)))
        return snapshots


def _senders(linked: LinkedTables, path: Path) -> Rows:
    """Return pairs of a labelled row and a row that the path leads to from it, at its time."""
    events = linked.events[linked.layout.table]
    receivers, rows = events.rows, np.arange(len(events.rows))
    for step in path:
        times = linked.times[linked.layout.table][receivers]
        if step.aggregates:
            queries, rows = query_history(linked, step, rows, times).latest(_SENDERS_PER_PATH)
        else:
            rows = linked.visible_parents(step.key, rows, times)
            queries = np.flatnonzero(rows >= 0)
            rows = rows[queries]
        receivers = receivers[queries]
    return np.stack([receivers, events.rows[rows]], 1)
