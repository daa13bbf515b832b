"""Shards the edges by their estimated cost, so that ranks can divide them, and work can resume."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from geomoe._jit import Array
from geomoe._util.array_store import Key, compute_rows, digest_of
from geomoe._util.chunks import concatenate_parts, iter_chunks, large_zeros, store_folder
from geomoe._util.ranks import check_same_on_all_ranks, rank_and_world_size
from geomoe.graph import Graph, higher_degree_first

_BLOCKS_PER_SHARD = 64
# A store keeps each finished shard, so that killed work can resume. The shards are few, because the
# solver builds an index of the whole graph for each.
_MAX_STORED_SHARDS, _MIN_EDGES_PER_STORED_SHARD = 8, 1 << 21


def edge_cost(high_degree: Array, low_degree: Array) -> Array:
    """Estimate the nanoseconds that the exact method takes for edges with these end degrees."""
    costs: Array = 5 * high_degree + 200 * low_degree
    return costs


def assign_shards(graph: Graph, pairs: Array, num_shards: int) -> Array:
    """Return the number of each pair's shard.

    The pairs are ordered by their end of higher degree, since the edges at one hub share work. They
    are then cut into blocks of equal cost, which go to the shards in turn. So every shard gets
    edges of every kind, and errors in the estimated costs cancel.
    """

    def hubs_and_costs(chunk: Array) -> tuple[Array, Array]:
        ends = higher_degree_first(graph, chunk)
        return ends[:, 0], edge_cost(*graph.degrees[ends.T].astype(np.int64))

    totals = np.zeros(graph.num_nodes, np.int64)
    for chunk in iter_chunks(pairs):
        np.add.at(totals, *hubs_and_costs(chunk))
    by_degree = np.argsort(graph.degrees, kind="stable")  # Every machine must find the same order.
    cost_before = np.empty_like(totals)  # The cost of all pairs before each node's next pair.
    cost_before[by_degree] = totals[by_degree].cumsum() - totals[by_degree]
    block_cost = totals.sum() / (num_shards * _BLOCKS_PER_SHARD)

    def next_shards(chunk: Array) -> Array:
        """Return a chunk's shards, and advance `cost_before`. The chunks must come in order."""
        hubs, costs = hubs_and_costs(chunk)
        order = np.argsort(hubs, kind="stable")
        hubs, costs = hubs[order], costs[order]
        before = costs.cumsum() - costs
        before_at_same_hub = before - before[hubs.searchsorted(hubs)]
        cumulative_costs = cost_before[hubs] + before_at_same_hub
        np.add.at(cost_before, hubs, costs)
        shards = np.empty(len(chunk), np.min_scalar_type(num_shards))
        shards[order] = cumulative_costs // block_cost % num_shards
        return shards

    return concatenate_parts(map(next_shards, iter_chunks(pairs)), len(pairs))


def check_same_edges(graph: Graph, pairs: Array, options: object) -> None:
    """Raise `InputError` unless every rank has the same graph, pairs and options."""
    if rank_and_world_size()[1] > 1:
        digest = digest_of([pairs, graph.lengths, graph.weights])
        check_same_on_all_ranks((graph.fingerprint(), digest, options), "edges or options")


def solve_sharded(
    graph: Graph, pairs: Array, solve: Callable[[Array], Array], key: Key | None = None
) -> Array:
    """Return `solve(pairs)` on every rank, with each rank solving only its shards of the pairs.

    With a `key`, a store keeps the values of each shard as soon as it is finished.
    """
    num_shards = world_size = rank_and_world_size()[1]
    if key is not None and store_folder() is not None:
        wanted = min(_MAX_STORED_SHARDS, len(pairs) // _MIN_EDGES_PER_STORED_SHARD)
        num_shards *= max(1, wanted // world_size)
    if num_shards == 1:
        return solve(pairs)
    shards = assign_shards(graph, pairs, num_shards)
    sizes = {n: size for n in range(num_shards) if (size := int(np.count_nonzero(shards == n)))}
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes.values()]).tolist())]
    shard_at = {span.start: shard for span, shard in zip(spans, sizes, strict=True)}
    [by_shard] = compute_rows(
        lambda span: [solve(pairs[shards == shard_at[span.start]])], spans, key
    )
    values = large_zeros((len(pairs),), np.float64)
    for span in spans:
        values[shards == shard_at[span.start]] = by_shard[span]
    return values
