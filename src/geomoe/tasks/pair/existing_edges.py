"""Scores a pair that is already an edge as if that edge were absent.

The model was trained only on pairs that its graph did not link. So the edge is removed, and the
network's output and the pair's features are computed again, which takes a pass over the graph. If a
pass for each edge would take too long, edges that are far from each other are removed together.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._jit import Array, kernel
from geomoe._util.console import log
from geomoe._util.errors import counted
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import Pairs, edge_subgraph, pairs_from_keys, row_subgraph
from geomoe.tasks.pair.scoring import PairScorer


class _Budget(NamedTuple):
    """Limits the number of passes over the graph, for the network or for the pair features.

    Attributes:
        work: The total number of nodes and edges that all the passes may process.
        per_node: The number of passes over which a node's edges are spread if all of them are
            scored, even if that exceeds `work`. With 10, a pass removes about a tenth of a node's
            edges, or a single edge of a node that has fewer than ten.
    """

    work: int
    per_node: int


# A pass of the network includes the graph's curvature, which makes it far more costly. The
# pair features decide most of the score, so they get more passes.
_NETWORK_BUDGET, _FEATURES_BUDGET = _Budget(500_000, 10), _Budget(10_000_000, 50)
_PASS_OVERHEAD = 2500  # The fixed cost of a pass equals that of this many nodes or edges.
_MAX_SCANNED_DEGREE = 64  # When edges are grouped, the neighbours of larger hubs are ignored.
_ENDPOINT_WEIGHT = 4  # An edge removed at an end costs this many times one at its neighbours.


def scorers_without_edges(
    scorer: PairScorer, pairs: Pairs
) -> Iterator[tuple[NDArray[np.int64], PairScorer]]:
    """Divide `pairs` into groups, and yield each group's rows with a scorer for that group.

    The scorer's graph has none of the group's pairs as an edge. Every row is yielded exactly once.
    """
    graph, keys = scorer.graph, pair_keys(pairs)
    is_edge = np.isin(keys, pair_keys(graph.edges))
    if not is_edge.all():
        yield np.flatnonzero(~is_edge), scorer
    if not is_edge.any():
        return
    edges = pairs_from_keys(np.unique(keys[is_edge]))
    log.info("Scored as if absent from the graph: %s.", counted(len(edges), "edge"))
    network_passes = _count_passes(graph, edges, _NETWORK_BUDGET)
    feature_passes = _count_passes(graph, edges, _FEATURES_BUDGET)
    num_subgroups = math.ceil(feature_passes / network_passes) if scorer.network.pair_decoder else 1
    # Each edited graph is used once, so its curvature is not cached and shows no progress bar.
    base = replace(scorer.prediction.prepared, progress=False, is_reusable=False)
    for group in _group_edges(graph, edges, network_passes):
        prediction = scorer.prediction.predict_on(base.with_graph(_remove_edges(graph, group)))
        for removed in _group_edges(graph, group, num_subgroups):
            is_whole_group = len(removed) == len(group)
            edited = (
                prediction.prepared
                if is_whole_group
                else base.with_graph(_remove_edges(graph, removed))
            )
            featurizer = edited.pair_featurizer(prediction.settings, cached=False)
            rows = np.flatnonzero(np.isin(keys, pair_keys(removed)))
            yield rows, PairScorer(prediction, featurizer)


def _remove_edges(graph: Graph, edges: Pairs) -> Graph:
    """Return the graph without `edges`, and without any rows of its edge table that list them."""
    if graph.rows is not None:
        return row_subgraph(graph, ~np.isin(pair_keys(graph.rows.pairs), pair_keys(edges)))
    return edge_subgraph(graph, np.flatnonzero(~np.isin(pair_keys(graph.edges), pair_keys(edges))))


def _count_passes(graph: Graph, edges: Pairs, budget: _Budget) -> int:
    """Return the number of passes among which to divide `edges`, which is at most one each."""
    nodes, counts = np.unique(edges, return_counts=True)
    needed = np.ceil(counts * budget.per_node / graph.degrees[nodes].clip(budget.per_node)).max()
    affordable = budget.work // (graph.num_nodes + graph.num_edges + _PASS_OVERHEAD)
    return min(len(edges), max(int(needed), affordable))


def _group_edges(graph: Graph, edges: Pairs, count: int) -> list[Pairs]:
    """Divide the edges into at most `count` groups, putting nearby edges in different groups."""
    if count >= len(edges):
        return list(edges[:, None])
    groups = np.empty(len(edges), np.int64)
    sizes, costs = np.zeros((2, count), np.float32)
    removed_fractions = np.zeros((graph.num_nodes, count), np.float32)
    _assign_groups(graph.indptr, graph.indices, edges, removed_fractions, sizes, costs, groups)
    return [edges[groups == group] for group in np.unique(groups)]


@kernel
def _assign_groups(
    indptr: Array,
    indices: Array,
    edges: Array,
    removed_fractions: Array,
    sizes: Array,
    costs: Array,
    groups: Array,
) -> None:
    """Put each edge in turn in the group that has removed the least around the edge's two ends.

    Args:
        indptr: The row starts of the graph's CSR adjacency.
        indices: The neighbours in the graph's CSR adjacency.
        edges: The edges to assign, with shape `(edges, 2)`.
        removed_fractions: Zeros of shape `(nodes, groups)`, which accumulate the fraction of each
            node's edges that each group removes.
        sizes: Zeros, which accumulate the number of edges in each group.
        costs: Scratch space with an entry for each group.
        groups: The output, which receives each edge's group.
    """
    for edge in range(len(edges)):
        for group in range(len(costs)):
            costs[group] = sizes[group] * 1e-4 / len(edges)  # Ties go to the smallest group.
        for end in range(2):
            node = edges[edge, end]
            degree = indptr[node + 1] - indptr[node]
            for group in range(len(costs)):
                costs[group] += _ENDPOINT_WEIGHT * removed_fractions[node, group]
            if degree <= _MAX_SCANNED_DEGREE:
                for arc in range(indptr[node], indptr[node + 1]):
                    for group in range(len(costs)):
                        costs[group] += removed_fractions[indices[arc], group] / degree
        groups[edge] = best = costs.argmin()
        sizes[best] += 1
        for end in range(2):
            node = edges[edge, end]
            removed_fractions[node, best] += 1 / (indptr[node + 1] - indptr[node])
