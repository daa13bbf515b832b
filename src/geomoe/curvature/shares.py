"""Divides the edges among the machines of a job, by estimated cost."""

import hashlib
from collections.abc import Callable

import numpy as np

from geomoe._jit import Array
from geomoe._util.ranks import all_reduce, check_same_on_all_ranks, rank_and_world_size
from geomoe.graph import Graph

_RUNS_PER_RANK = 64


def edge_cost(high: Array, low: Array) -> Array:
    """Roughly the nanoseconds that the exact method takes, given the degrees of an edge's ends."""
    costs: Array = 5 * high + 200 * low
    return costs


def share_of(graph: Graph, pairs: Array, rank: int, size: int) -> Array:
    """The positions of one rank's pairs.

    Edges at the same hub stay together, since they share work. Runs of equal cost are dealt out in
    turn, so every rank gets edges of every kind and errors in the estimate cancel.
    """
    degrees = graph.degrees[pairs]
    hubs = np.where(degrees[:, 0] >= degrees[:, 1], *pairs.T)
    order = np.argsort(graph.degrees[hubs] << 32 | hubs, kind="stable")  # The same on any machine.
    costs = edge_cost(degrees.max(1), degrees.min(1))[order]
    before = np.cumsum(costs, dtype=np.float64) - costs
    runs = (before * (size * _RUNS_PER_RANK / costs.sum())).astype(np.int64)
    own: Array = order[runs % size == rank]
    return own


def check_same_edges(graph: Graph, pairs: Array, options: object) -> None:
    if rank_and_world_size()[1] > 1:
        digest = hashlib.sha256()
        for own in (pairs, graph.lengths, graph.weights):
            digest.update(b"" if own is None else np.ascontiguousarray(own).data)
        check_same_on_all_ranks((graph.fingerprint(), digest.digest(), options), "edges or options")


def solve_together(graph: Graph, pairs: Array, solve: Callable[[Array], Array]) -> Array:
    """Each rank solves its share, and all get every value."""
    rank, size = rank_and_world_size()
    if size == 1:
        return solve(pairs)
    own, values = share_of(graph, pairs, rank, size), np.zeros(len(pairs))
    if len(own):
        values[own] = solve(pairs[own])
    all_reduce(values)
    return values
