"""How fresh nodes and edges are. An age is the share of the listings that came later.

So the unit of time does not matter, and neither does a change of pace.
"""

import numpy as np

from geomoe._jit import Array
from geomoe.graph import Graph, pair_keys

_SHORT, _LONG = 0.02, 0.15  # The ages at which freshness has fallen to 1 / e.


def recency(graph: Graph) -> tuple[Array, Array]:
    """Each node's least and greatest age and its recent activity; and each arc's freshness."""
    nodes, rows = graph.num_nodes, graph.rows
    if rows is None or rows.times is None or not graph.num_edges:
        return np.zeros((nodes, 4)), np.zeros(len(graph.indices))
    pairs, times = rows.pairs[rows.is_link], rows.times[rows.is_link]
    ages = 1 - np.sort(times).searchsorted(times, side="right") / len(times)
    ends, of_ends = pairs.ravel(), np.repeat(ages, 2)
    latest, first = np.ones(nodes), np.zeros(nodes)
    np.minimum.at(latest, ends, of_ends)
    np.maximum.at(first, ends, of_ends)
    activity = [np.bincount(ends, np.exp(-of_ends / span), nodes) for span in (_SHORT, _LONG)]
    keys, freshness = np.sort(pair_keys(graph.edges)), np.zeros(graph.num_edges)
    np.maximum.at(freshness, keys.searchsorted(pair_keys(pairs)), np.exp(-ages / _LONG))
    of_nodes = np.column_stack([np.log(latest + 1e-3), np.log(first + 1e-3), *np.log1p(activity)])
    return of_nodes, freshness[keys.searchsorted(pair_keys(graph.edge_index().T))]
