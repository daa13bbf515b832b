"""Shards the edges by their estimated cost, so that ranks can divide them, and work can resume."""

import hashlib
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from geomoe._jit import Array
from geomoe._util.array_store import Key, compute_rows
from geomoe._util.chunks import concatenate_chunks, iter_chunks, large_zeros, store_folder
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

    A pair goes with its end of higher degree, since the edges at one hub share work. The nodes are
    sorted by degree and cut into blocks of equal cost, which go to the shards in turn. So every
    shard gets edges of every kind, and errors in the estimated costs cancel.
    """
    costs = np.zeros(graph.num_nodes)
    for chunk in iter_chunks(pairs):
        ends = higher_degree_first(graph, chunk)
        np.add.at(costs, ends[:, 0], edge_cost(*graph.degrees[ends.T]).astype(np.float64))
    order = np.argsort(graph.degrees, kind="stable")  # Every machine must find the same order.
    cost_before = costs[order].cumsum() - costs[order]
    blocks = (cost_before * (num_shards * _BLOCKS_PER_SHARD / costs.sum())).astype(np.int64)
    shards = np.empty(graph.num_nodes, np.min_scalar_type(num_shards))
    shards[order] = blocks % num_shards
    return concatenate_chunks(lambda chunk: shards[higher_degree_first(graph, chunk)[:, 0]], pairs)


def check_same_edges(graph: Graph, pairs: Array, options: object) -> None:
    """Raise `InputError` unless every rank has the same graph, pairs and options."""
    if rank_and_world_size()[1] > 1:
        digest = hashlib.sha256()
        for array in (pairs, graph.lengths, graph.weights):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        check_same_on_all_ranks((graph.fingerprint(), digest.digest(), options), "edges or options")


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
