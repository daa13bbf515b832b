"""The exact method in NumPy and SciPy, for a process that measures one small graph and ends.

That takes less time than loading the compiled kernel, and far less than compiling it, as
`benchmarks/kernels.py` measures. The steps and the values are those of `exact`, but the flow
networks of all the edges are laid side by side and solved as one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from geomoe._jit import Array
from geomoe.graph import Graph, arcs_from, higher_degree_first

_MAX_NODES = 5_000  # The distance matrix takes a byte for each pair of nodes.
_MAX_ARCS = 600_000  # This counts each pair of a row and a column, over all edges.

_is_preferred = ContextVar("prefers_uncompiled", default=False)


@contextmanager
def prefer_uncompiled() -> Iterator[None]:
    """Prefer this solver for small graphs within the block, in a process that ends afterwards."""
    token = _is_preferred.set(True)
    try:
        yield
    finally:
        _is_preferred.reset(token)


def should_use_uncompiled(graph: Graph, idleness: float) -> bool:
    """Return whether `exact_uncompiled` is preferred, is quick, and gives the kernel's values.

    For an idleness between 0 and 1/2 the kernel interpolates, and its rounding then depends on the
    processor. This module could not match those values bit for bit.
    """
    if not _is_preferred.get() or graph.num_nodes > _MAX_NODES or 0 < idleness < 0.5:
        return False
    return bool(graph.degrees[graph.edges].prod(axis=1).sum() <= _MAX_ARCS)


def exact_uncompiled(graph: Graph, pairs: Array, idleness: float) -> Array:
    """Return the exact curvature of some edges, at an idleness of 0 or of at least 1/2."""
    owners, others = higher_degree_first(graph, pairs).T
    high_degree, low_degree = graph.degrees[owners], graph.degrees[others]
    column_mass, row_mass = np.stack([low_degree, high_degree]) // np.gcd(high_degree, low_degree)
    idle_mass, hop_matrix = column_mass * (idleness > 0), _hop_matrix(graph)

    def uncancelled(centres: Array, opposites: Array, mass: Array) -> tuple[Array, Array, Array]:
        """Return the edge, node and mass of each neighbour of `centres` that has mass to move."""
        edges = np.repeat(np.arange(len(pairs)), graph.degrees[centres])
        nodes = graph.indices[arcs_from(graph.indptr, centres)]
        hops = hop_matrix[opposites[edges], nodes]
        net = mass[edges] - np.select(
            [hops == 0, hops == 1], [idle_mass[edges], column_mass[edges]]
        )
        return edges[net > 0], nodes[net > 0], net[net > 0]

    row_edges, row_nodes, supply = uncancelled(others, owners, row_mass)
    column_edges, column_nodes, demand = uncancelled(owners, others, column_mass)
    # Each row has an arc to every column of the same edge.
    first_columns = column_edges.searchsorted(np.arange(len(pairs) + 1))
    rows = np.repeat(np.arange(len(supply)), np.diff(first_columns)[row_edges])
    columns = arcs_from(first_columns, row_edges)
    hops = hop_matrix[row_nodes[rows], column_nodes[columns]]

    row_costs = supply.copy()
    row_prices, column_prices = np.zeros(len(supply), np.int8), np.zeros(len(demand), np.int8)
    for _ in range(2):
        is_tight = hops == 1 + row_prices[rows] - column_prices[columns]
        unsent, row_prices, column_prices = _min_cut(
            supply, demand, rows[is_tight], columns[is_tight]
        )
        row_costs += unsent  # The supply that is still unsent travels at least one hop more.
    spread_mass = high_degree * column_mass
    saving = spread_mass + idle_mass - np.bincount(row_edges, row_costs, len(pairs))
    values: Array = (1 - idleness) * saving / spread_mass
    return values


def _hop_matrix(graph: Graph) -> Array:
    """Return the distance between every two nodes, capped at 3."""
    tails, heads = graph.edge_index()
    hops = np.full((graph.num_nodes, graph.num_nodes), 3, np.int8)
    hops[np.repeat(tails, graph.degrees[heads]), graph.indices[arcs_from(graph.indptr, heads)]] = 2
    hops[tails, heads] = 1
    np.fill_diagonal(hops, 0)
    return hops


def _min_cut(supply: Array, demand: Array, rows: Array, columns: Array) -> tuple[Array, ...]:
    """Find a maximum flow over the arcs from `rows` to `columns`.

    Returns:
        Each row's unsent supply. Then, for the rows and for the columns, 1 on the source side of a
        minimum cut and 0 on the sink side.
    """
    from scipy.sparse import csgraph, csr_array

    first_column, source = len(supply), len(supply) + len(demand)
    sink = source + 1
    tails = np.r_[rows, first_column:source, np.full(len(supply), source)]
    heads = np.r_[first_column + columns, np.full(len(demand), sink), :first_column]
    capacities = np.r_[supply[rows] + 1, demand, supply]
    capacities, tails, heads = (array.astype(np.int32) for array in (capacities, tails, heads))
    network = csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))
    residual = network - csgraph.maximum_flow(network, source, sink).flow
    reached = np.zeros(sink + 1, np.int8)
    reached[csgraph.breadth_first_order(residual > 0, source, return_predecessors=False)] = 1
    unsent = residual[[source]].toarray()[0]
    return unsent[:first_column], reached[:first_column], reached[first_column:source]
