"""The exact method in NumPy and SciPy, for a process that measures one small graph and ends.

That takes less time than loading the kernel, let alone compiling it. The steps and the values are
those of :mod:`.exact`, but the networks of all edges lie side by side and are solved as one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from geomoe._jit import Array
from geomoe.graph import Graph, arcs_from, heavier_first

_MOST_NODES = 5_000  # Every two nodes get a byte.
_MOST_ARCS = 600_000  # From a row to a column, over all edges.

_is_wanted = ContextVar("uncompiled", default=False)


@contextmanager
def measuring_once() -> Iterator[None]:
    """Within this, loading the kernel is worth it only for a large graph."""
    token = _is_wanted.set(True)
    try:
        yield
    finally:
        _is_wanted.reset(token)


def suits(graph: Graph, idleness: float) -> bool:
    """Between 0 and 1/2, the kernel interpolates, and rounds as the processor does."""
    if not _is_wanted.get() or graph.num_nodes > _MOST_NODES or 0 < idleness < 0.5:
        return False
    return bool(graph.degrees[graph.edges].prod(axis=1).sum() <= _MOST_ARCS)


def exact_uncompiled(graph: Graph, pairs: Array, idleness: float) -> Array:
    owners, others = heavier_first(graph, pairs).T
    high, low = graph.degrees[owners], graph.degrees[others]
    column_mass, row_mass = np.stack([low, high]) // np.gcd(high, low)
    idle, hops = column_mass * (idleness > 0), _hops(graph)

    def side(own: Array, opposite: Array, mass: Array) -> tuple[Array, Array, Array]:
        """Each neighbour of ``own`` with mass left after cancelling: its edge, node and mass."""
        edges = np.repeat(np.arange(len(pairs)), graph.degrees[own])
        nodes = graph.indices[arcs_from(graph.indptr, own)]
        apart = hops[opposite[edges], nodes]
        left = mass[edges] - np.select([apart == 0, apart == 1], [idle[edges], column_mass[edges]])
        return edges[left > 0], nodes[left > 0], left[left > 0]

    row_edges, row_nodes, supply = side(others, owners, row_mass)
    column_edges, column_nodes, room = side(owners, others, column_mass)
    first_columns = column_edges.searchsorted(np.arange(len(pairs) + 1))
    rows = np.repeat(np.arange(len(supply)), np.diff(first_columns)[row_edges])
    columns = arcs_from(first_columns, row_edges)
    apart = hops[row_nodes[rows], column_nodes[columns]]

    moved = supply.copy()
    row_prices, column_prices = np.zeros(len(supply), np.int8), np.zeros(len(room), np.int8)
    for _ in range(2):
        is_tight = apart == 1 + row_prices[rows] - column_prices[columns]
        left, row_prices, column_prices = _cut(supply, room, rows[is_tight], columns[is_tight])
        moved += left  # What is still unplaced travels at least one hop more.
    spread_mass = high * column_mass
    saving = spread_mass + idle - np.bincount(row_edges, moved, len(pairs))
    values: Array = (1 - idleness) * saving / spread_mass
    return values


def _hops(graph: Graph) -> Array:
    """The distance between every two nodes, or 3 if it is more."""
    tails, heads = graph.edge_index()
    hops = np.full((graph.num_nodes, graph.num_nodes), 3, np.int8)
    hops[np.repeat(tails, graph.degrees[heads]), graph.indices[arcs_from(graph.indptr, heads)]] = 2
    hops[tails, heads] = 1
    np.fill_diagonal(hops, 0)
    return hops


def _cut(supply: Array, room: Array, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
    """What a maximum flow leaves each row, and which rows and columns that remainder can reach."""
    from scipy.sparse import csgraph, csr_array

    first_column, source = len(supply), len(supply) + len(room)
    tails = np.r_[rows, first_column:source, np.full(len(supply), source)]
    heads = np.r_[first_column + columns, np.full(len(room), source + 1), :first_column]
    limits = np.r_[supply[rows] + 1, room, supply]
    limits, *ends = (own.astype(np.int32) for own in (limits, tails, heads))
    network = csr_array((limits, ends), shape=(source + 2, source + 2))
    residual = network - csgraph.maximum_flow(network, source, source + 1).flow
    reached = np.zeros(source + 2, np.int8)
    reached[csgraph.breadth_first_order(residual > 0, source, return_predecessors=False)] = 1
    left = residual[[source]].toarray()[0]
    return left[:first_column], reached[:first_column], reached[first_column:source]
