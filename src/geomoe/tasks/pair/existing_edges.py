"""Scoring a pair that is already an edge as if that edge were absent.

The model has only ever been asked about pairs that are not linked, so the edge is really removed
and the graph is measured again. Where a pass for each edge would take too long, edges that lie
apart share one.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._jit import Array, kernel
from geomoe._util.console import log
from geomoe._util.errors import counted
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import Pairs, graph_of_edges, graph_of_rows, pairs_of
from geomoe.tasks.pair.scoring import PairScorer


class _Budget(NamedTuple):
    """How many passes over the graph one step may take.

    Attributes:
        work: The nodes and edges that all passes together may cover.
        per_node: The number of passes over which a node's edges are spread if all of them are
            asked about, even if that exceeds ``work``. With 10, a pass removes about a tenth of
            a node's edges, or a single edge of a node that has fewer than ten.
    """

    work: int
    per_node: int


# A pass of the network includes the graph's curvature, which makes it the dearer one by far. The
# pair features decide most of the score, so they get more passes.
_NETWORK_BUDGET, _FEATURES_BUDGET = _Budget(500_000, 10), _Budget(10_000_000, 50)
_PASS_OVERHEAD = 2500  # What a pass costs on an empty graph, in nodes and edges.
_LARGEST_SEARCHED_DEGREE = 64
_OWN_LOSS_WEIGHT = 4  # An end's lost edge matters so much more than a neighbour's.


def scorers_without_edges(
    scorer: PairScorer, pairs: Pairs
) -> Iterator[tuple[NDArray[np.int64], PairScorer]]:
    """Yield the positions of some of the pairs, with a scorer whose graph lacks those pairs."""
    graph, keys = scorer.graph, pair_keys(pairs)
    is_edge = np.isin(keys, pair_keys(graph.edges))
    if not is_edge.all():
        yield np.flatnonzero(~is_edge), scorer
    if not is_edge.any():
        return
    edges = pairs_of(np.unique(keys[is_edge]))
    log.info("Scored as if absent from the graph: %s.", counted(len(edges), "edge"))
    network_passes = _count_passes(graph, edges, _NETWORK_BUDGET)
    feature_passes = _count_passes(graph, edges, _FEATURES_BUDGET)
    subgroups = -(-feature_passes // network_passes) if scorer.network.pair_decoder else 1
    # These edited graphs are used once, so their curvature is worth no file and no progress bar.
    base = replace(scorer.prediction.prepared, progress=False, saves_curvature=False)
    for group in _spread(graph, edges, network_passes):
        prediction = scorer.prediction.predict_again(base.with_graph(_without(graph, group)))
        for removed in _spread(graph, group, subgroups):
            is_whole_group = len(removed) == len(group)
            edited = (
                prediction.prepared if is_whole_group else base.with_graph(_without(graph, removed))
            )
            featurizer = edited.pair_featurizer(prediction.settings, cached=False)
            featurizer = replace(featurizer, only_nodes=np.unique(removed))
            rows = np.flatnonzero(np.isin(keys, pair_keys(removed)))
            yield rows, PairScorer(prediction, featurizer)


def _without(graph: Graph, edges: Pairs) -> Graph:
    if graph.rows is not None:
        return graph_of_rows(graph, ~np.isin(pair_keys(graph.rows.pairs), pair_keys(edges)))
    return graph_of_edges(graph, np.flatnonzero(~np.isin(pair_keys(graph.edges), pair_keys(edges))))


def _count_passes(graph: Graph, edges: Pairs, budget: _Budget) -> int:
    nodes, asked = np.unique(edges, return_counts=True)
    needed = np.ceil(asked * budget.per_node / graph.degrees[nodes].clip(budget.per_node)).max()
    affordable = budget.work // (graph.num_nodes + graph.num_edges + _PASS_OVERHEAD)
    return min(len(edges), max(int(needed), affordable))


def _spread(graph: Graph, edges: Pairs, count: int) -> list[Pairs]:
    """Divide the edges into at most ``count`` groups, keeping nearby edges in different ones."""
    if count >= len(edges):
        return list(edges[:, None])
    groups, (sizes, costs) = np.empty(len(edges), np.int64), np.zeros((2, count), np.float32)
    lost = np.zeros((graph.num_nodes, count), np.float32)
    _assign_groups(graph.indptr, graph.indices, edges, lost, sizes, costs, groups)
    return [edges[groups == group] for group in np.unique(groups)]


@kernel
def _assign_groups(
    indptr: Array,
    indices: Array,
    edges: Array,
    lost: Array,
    sizes: Array,
    costs: Array,
    groups: Array,
) -> None:
    """Greedily give each edge the group that has taken least from its ends and their neighbours.

    ``lost`` holds the share of each node's edges that each group has taken.
    """
    for edge in range(len(edges)):
        for group in range(len(costs)):
            costs[group] = sizes[group] * 1e-4 / len(edges)  # Ties go to the smallest group.
        for end in range(2):
            node = edges[edge, end]
            degree = indptr[node + 1] - indptr[node]
            for group in range(len(costs)):
                costs[group] += _OWN_LOSS_WEIGHT * lost[node, group]
            if degree <= _LARGEST_SEARCHED_DEGREE:
                for arc in range(indptr[node], indptr[node + 1]):
                    for group in range(len(costs)):
                        costs[group] += lost[indices[arc], group] / degree
        groups[edge] = chosen = costs.argmin()
        sizes[chosen] += 1
        for end in range(2):
            node = edges[edge, end]
            lost[node, chosen] += 1 / (indptr[node + 1] - indptr[node])
