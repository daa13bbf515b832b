"""Draws negatives, which are the unlinked pairs that held-out edges are scored against."""

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import Pairs, pairs_from_keys, unique_pairs

_MAX_REDRAWS = 50


def uniform_negatives(graph: Graph, edges: Pairs, count: int, rng: np.random.Generator) -> Pairs:
    """Return `count` uniformly drawn pairs of the graph's nodes that are not among `edges`.

    In a bipartite graph each pair joins the two sides, since a pair within one side would be too
    easy to rule out. The pairs are distinct, unless fewer than `count` such pairs are unlinked.

    Raises:
        InputError: If the graph is too nearly complete to draw that many pairs.
    """
    sides = [np.flatnonzero(graph.node_sides == side) for side in (0, 1)]
    can_draw_across = len(sides[0]) * len(sides[1]) - len(edges) >= 2 * count
    if graph.sides and not can_draw_across:  # So few pairs are unlinked that all can be listed.
        cross_pairs = np.stack(np.meshgrid(*sides), axis=2).reshape(-1, 2)
        if len(unlinked := unique_pairs(cross_pairs, edges)):
            return rng.choice(unlinked, count, replace=len(unlinked) < count)
        log.warning("Every pair across the two sides is linked, so the scores mean nothing.")
    if graph.num_nodes * (graph.num_nodes - 1) // 2 - len(edges) < 2 * count:
        raise InputError("Nearly every pair of nodes is linked, which leaves no link to predict.")
    negative_keys, edge_keys = np.empty(0, np.int64), pair_keys(edges)
    while len(negative_keys) < count:
        if can_draw_across:
            pairs = np.stack([rng.choice(side, 2 * count) for side in sides], axis=1)
        else:
            pairs = rng.integers(graph.num_nodes, size=(2 * count, 2))
        keys = pair_keys(pairs[pairs[:, 0] != pairs[:, 1]])
        negative_keys = np.union1d(negative_keys, keys[~np.isin(keys, edge_keys)])
    return pairs_from_keys(rng.permutation(negative_keys)[:count])


def matched_negatives(
    graph: Graph, positives: Pairs, uniform: Pairs, excluded: Pairs, rng: np.random.Generator
) -> Pairs:
    """Return for each held-out edge a negative whose ends are in the same strata as the edge's.

    Holding an edge out lowers the degrees of its ends. A model can detect that even in a random
    graph, and uniform negatives would reward it for doing so. Matched negatives remove that clue.

    Args:
        graph: The graph that the model sees, without the held-out edges.
        positives: The held-out edges.
        uniform: A uniformly drawn negative for each held-out edge. It is kept if it matches its
            edge already, or if no unused pair that matches is found.
        excluded: The pairs that may not be drawn, which include every known edge.
        rng: The source of the new draws.
    """
    strata = _node_strata(graph, positives)
    edge_strata = np.sort(strata[positives], axis=1)
    # With the nodes sorted by stratum, each end is drawn from one range of `nodes`.
    nodes = np.argsort(strata, kind="stable")
    starts, stops = (strata[nodes].searchsorted(edge_strata, side) for side in ("left", "right"))
    negatives, used_keys = uniform.copy(), np.sort(pair_keys(np.concatenate([excluded, uniform])))
    pending = np.flatnonzero((np.sort(strata[uniform], axis=1) != edge_strata).any(axis=1))
    new_keys = np.empty(0, np.int64)
    for _ in range(_MAX_REDRAWS):
        pairs = nodes[rng.integers(starts[pending], stops[pending])]
        keys, rows = np.unique(pair_keys(pairs), return_index=True)
        is_used = used_keys[used_keys.searchsorted(keys).clip(max=len(used_keys) - 1)] == keys
        is_valid = ~is_used & ~np.isin(keys, new_keys) & np.not_equal(*pairs[rows].T)
        negatives[pending[rows[is_valid]]] = pairs_from_keys(keys[is_valid])
        new_keys, pending = np.append(new_keys, keys[is_valid]), np.delete(pending, rows[is_valid])
    return negatives


def _node_strata(graph: Graph, positives: Pairs) -> NDArray[np.int64]:
    """Return a stratum for each node. A negative may replace an end by any node of its stratum.

    Nodes are stratified by their side and by whether they have an edge. If the ends of the held-out
    edges have lower degrees than the other nodes of their side, as in a tree or a regular graph,
    nodes are stratified by degree too. If the ends have higher degrees, the model may use that,
    because popular nodes really do gain more links.
    """
    degrees, sides, ends = graph.degrees, graph.node_sides, positives.ravel()
    levels = np.minimum(degrees, 1)
    for side in np.unique(sides[ends]):
        is_peer = (sides == side) & (degrees > 0)
        end_degrees = degrees[ends[is_peer[ends]]]
        if len(end_degrees) and end_degrees.mean() < degrees[is_peer].mean():
            levels[is_peer] = degrees[is_peer]
    return np.asarray(3 * levels + sides)  # A side is -1, 0 or 1.
