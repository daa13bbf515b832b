"""Drawing the pairs that are no edges, against which held-out edges are scored."""

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import Pairs, distinct, pairs_of

_MOST_REDRAWS = 50


def non_edges(graph: Graph, edges: Pairs, count: int, rng: np.random.Generator) -> Pairs:
    """Return ``count`` uniformly drawn pairs of nodes that are not among ``edges``.

    In a two-sided graph they join the sides, since a pair within one would be too easy to rule
    out. They are distinct, unless fewer than ``count`` pairs across the sides are unlinked.
    """
    sides = [np.flatnonzero(graph.side_of_each == side) for side in (0, 1)]
    is_across = len(sides[0]) * len(sides[1]) - len(edges) >= 2 * count
    if graph.sides and not is_across:  # Few such pairs are left, so they can be listed.
        across = np.stack(np.meshgrid(*sides), axis=2).reshape(-1, 2)
        if len(free := distinct(across, edges)):
            return rng.choice(free, count, replace=len(free) < count)
        log.warning("Every pair across the two sides is linked, so the scores mean nothing.")
    if graph.num_nodes * (graph.num_nodes - 1) // 2 - len(edges) < 2 * count:
        raise InputError("Nearly every pair of nodes is linked, which leaves no link to predict.")
    found, edge_keys = np.empty(0, np.int64), pair_keys(edges)
    while len(found) < count:
        if is_across:
            pairs = np.stack([rng.choice(side, 2 * count) for side in sides], axis=1)
        else:
            pairs = rng.integers(graph.num_nodes, size=(2 * count, 2))
        keys = pair_keys(pairs[pairs[:, 0] != pairs[:, 1]])
        found = np.union1d(found, keys[~np.isin(keys, edge_keys)])
    return pairs_of(rng.permutation(found)[:count])


def matched_non_edges(
    shown: Graph, linked: Pairs, uniform: Pairs, excluded: Pairs, rng: np.random.Generator
) -> Pairs:
    """Return a negative for each held-out edge, whose ends bear the same traces of the split.

    Holding an edge out lowers its ends' degrees. A model can find such nodes even in a random
    graph, which uniform negatives would reward.

    Args:
        shown: The graph that the model sees, without the held-out edges.
        linked: The held-out edges.
        uniform: A uniformly drawn negative for each. It is kept if it matches its edge already,
            or if the graph has no free pair that does.
        excluded: The pairs that may not be drawn, which include every known edge.
        rng: The source of the new draws.
    """
    strata = _strata(shown, linked)
    wanted = np.sort(strata[linked], axis=1)
    nodes = np.argsort(strata, kind="stable")
    starts, stops = (strata[nodes].searchsorted(wanted, side) for side in ("left", "right"))
    negatives, taken = uniform.copy(), np.sort(pair_keys(np.concatenate([excluded, uniform])))
    pending = np.flatnonzero((np.sort(strata[uniform], axis=1) != wanted).any(axis=1))
    redrawn = np.empty(0, np.int64)
    for _ in range(_MOST_REDRAWS):
        pairs = nodes[rng.integers(starts[pending], stops[pending])]
        keys, firsts = np.unique(pair_keys(pairs), return_index=True)
        is_taken = taken[taken.searchsorted(keys).clip(max=len(taken) - 1)] == keys
        is_free = ~is_taken & ~np.isin(keys, redrawn) & np.not_equal(*pairs[firsts].T)
        negatives[pending[firsts[is_free]]] = pairs_of(keys[is_free])
        redrawn, pending = np.append(redrawn, keys[is_free]), np.delete(pending, firsts[is_free])
    return negatives


def _strata(shown: Graph, linked: Pairs) -> NDArray[np.int64]:
    """Label the nodes so that two with the same label may stand in for each other.

    Nodes differ by their side and by whether they have an edge. If the held-out edges' ends have
    lower degrees than the other nodes of their side, as in a tree or a regular graph, nodes differ
    by degree too. Higher degrees are left as evidence, because popular nodes do gain more links.
    """
    degrees, sides, ends = shown.degrees, shown.side_of_each, linked.ravel()
    levels = np.minimum(degrees, 1)
    for side in np.unique(sides[ends]):
        is_peer = (sides == side) & (degrees > 0)
        end_degrees = degrees[ends[is_peer[ends]]]
        if len(end_degrees) and end_degrees.mean() < degrees[is_peer].mean():
            levels[is_peer] = degrees[is_peer]
    return np.asarray(3 * levels + sides)
