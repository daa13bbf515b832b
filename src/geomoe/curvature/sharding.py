"""Shards the edges among the ranks of a distributed job, by their estimated cost."""

import hashlib
from collections.abc import Callable

import numpy as np

from geomoe._jit import Array
from geomoe._util.ranks import all_reduce, check_same_on_all_ranks, rank_and_world_size
from geomoe.graph import Graph

_BLOCKS_PER_RANK = 64


def edge_cost(high_degree: Array, low_degree: Array) -> Array:
    """Estimate the nanoseconds that the exact method takes for edges with these end degrees."""
    costs: Array = 5 * high_degree + 200 * low_degree
    return costs


def shard_for_rank(graph: Graph, pairs: Array, rank: int, world_size: int) -> Array:
    """Return the indices of the pairs that `rank` should measure.

    The pairs are sorted by their end of higher degree, since the edges at one hub share work. They
    are then cut into blocks of equal cost, which go to the ranks in turn. So every rank gets edges
    of every kind, and errors in the estimated costs cancel.
    """
    degrees = graph.degrees[pairs]
    hubs = np.where(degrees[:, 0] >= degrees[:, 1], *pairs.T)
    # A stable sort gives every machine the same order.
    order = np.argsort(graph.degrees[hubs] << 32 | hubs, kind="stable")
    costs = edge_cost(degrees.max(1), degrees.min(1))[order]
    cost_before = np.cumsum(costs, dtype=np.float64) - costs
    blocks = (cost_before * (world_size * _BLOCKS_PER_RANK / costs.sum())).astype(np.int64)
    shard: Array = order[blocks % world_size == rank]
    return shard


def check_same_edges(graph: Graph, pairs: Array, options: object) -> None:
    """Raise `InputError` unless every rank has the same graph, pairs and options."""
    if rank_and_world_size()[1] > 1:
        digest = hashlib.sha256()
        for array in (pairs, graph.lengths, graph.weights):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        check_same_on_all_ranks((graph.fingerprint(), digest.digest(), options), "edges or options")


def solve_sharded(graph: Graph, pairs: Array, solve: Callable[[Array], Array]) -> Array:
    """Return `solve(pairs)` on every rank, with each rank solving only its shard of the pairs."""
    rank, world_size = rank_and_world_size()
    if world_size == 1:
        return solve(pairs)
    shard, values = shard_for_rank(graph, pairs, rank, world_size), np.zeros(len(pairs))
    if len(shard):
        values[shard] = solve(pairs[shard])
    all_reduce(values)
    return values
