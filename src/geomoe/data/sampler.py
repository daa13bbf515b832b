"""Samples the neighbourhoods of a mini-batch of nodes, as GraphSAGE does (Hamilton et al., 2017).

The message weights use the degrees in the whole graph. So a sample that takes every neighbour gives
its seed nodes the same messages as the whole graph would.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from geomoe._jit import Array, kernel, prefetch
from geomoe.graph import Graph

ALL_NEIGHBOURS = 2**31 - 1  # This fan-out takes every neighbour.


class Sample(NamedTuple):
    """A sampled subgraph, as a CSR matrix with a row for each node whose neighbours were sampled.

    Attributes:
        nodes: The positions in the graph of the seed nodes, then of the nodes that are one hop from
            them, and so on.
        num_within_hops: How many of `nodes` lie within 0, 1, 2 and more hops of the seed nodes.
        indptr: The start of each row. A row lists its node's self-loop first.
        columns: Each entry's neighbour, as a position in `nodes`.
        weights: Shape `(2, entries)`. Each entry's weight under the symmetric normalisation of a
            GCN, and then under the mean over the neighbourhood.
    """

    nodes: Array
    num_within_hops: list[int]
    indptr: Array
    columns: Array
    weights: Array


class Sampler:
    """Draws neighbourhood samples from one graph.

    Args:
        graph: The graph to sample from.
        arc_weights: A weight for each entry of `graph.indices`, or `None` for an unweighted graph.
            The self-loop that every node gets has a weight of 1.
    """

    def __init__(self, graph: Graph, arc_weights: Array | None = None) -> None:
        self.graph, self.arc_weights = graph, arc_weights
        if arc_weights is not None:
            has_edges, strengths = graph.degrees > 0, np.ones(graph.num_nodes)
            row_starts = graph.indptr[:-1][has_edges]
            strengths[has_edges] += np.add.reduceat(arc_weights, row_starts, dtype=float)
            # This factor turns a normalisation by the square root of a node's degree into one by
            # the square root of its strength, which is its weighted degree.
            self._strength_scale = np.sqrt((graph.degrees + 1) / strengths).astype(np.float32)
        # Each row holds a node's position in the current sample, or -1, and its degree. The two are
        # read together, so they share a cache line.
        positions = np.full(graph.num_nodes, -1)
        self._node_table = np.stack([positions, graph.degrees], 1).astype(np.int32)

    def sample(self, seeds: Array, fanouts: Sequence[int], rng: np.random.Generator) -> Sample:
        """Sample outwards from the seed nodes, one hop at a time.

        The weights of a node's sampled neighbours are divided by the fraction that was sampled, so
        that sums over them are unbiased.

        Args:
            seeds: The nodes of the mini-batch, which must be distinct.
            fanouts: For each hop, the largest number of neighbours to take from each node.
            rng: The source of the draws.
        """
        graph, table, frontier = self.graph, self._node_table, seeds.astype(np.int64)
        table[frontier, 0] = np.arange(len(frontier))
        frontiers, num_within_hops = [frontier], [len(frontier)]
        row_sizes, columns = [np.zeros(1, np.int64)], [np.empty(0, np.int32)]
        weights = [np.empty((2, 0), np.float32)]
        for fanout in fanouts:
            sizes = np.minimum(graph.degrees[frontier], fanout) + 1
            num_entries = int(sizes.sum())
            row_sizes.append(sizes)
            columns.append(np.empty(num_entries, np.int32))
            weights.append(np.empty((2, num_entries), np.float32))
            neighbours, offsets = np.empty(num_entries, np.int64), rng.random(len(frontier))
            _sample_rows(graph.indptr, graph.indices, frontier, fanout, offsets, neighbours)
            factors = self._weight_factors(frontier, fanout, offsets, sizes, neighbours)
            num_new = _fill_rows(
                table, sizes, num_within_hops[-1], neighbours, columns[-1], *weights[-1]
            )
            if factors is not None:
                weights[-1] *= factors
            frontier = neighbours[:num_new]
            frontiers.append(frontier)
            num_within_hops.append(num_within_hops[-1] + num_new)
        nodes = np.concatenate(frontiers)
        _clear_positions(table, nodes)
        indptr = np.concatenate(row_sizes).cumsum().astype(np.int32)
        return Sample(
            nodes, num_within_hops, indptr, np.concatenate(columns), np.concatenate(weights, 1)
        )

    def _weight_factors(
        self, frontier: Array, fanout: int, offsets: Array, row_sizes: Array, neighbours: Array
    ) -> Array | None:
        """Return the factors, of shape `(2, entries)`, by which edge weights scale one hop's rows.

        An unweighted graph needs none, and gives `None`.
        """
        if self.arc_weights is None:
            return None
        # The same offsets select the weights of the edges that led to `neighbours`.
        edge_weights = np.empty(len(neighbours), np.float32)
        _sample_rows(self.graph.indptr, self.arc_weights, frontier, fanout, offsets, edge_weights)
        edge_weights[row_sizes.cumsum() - row_sizes] = 1  # Each row starts with its self-loop.
        row_scale = np.repeat(self._strength_scale[frontier], row_sizes)
        column_scale = self._strength_scale[neighbours]
        factors: Array = edge_weights * row_scale * np.stack([column_scale, row_scale])
        return factors


@kernel
def _clear_positions(node_table: Array, nodes: Array) -> None:
    """Mark `nodes` as absent from the sample, so that the table is ready for the next one."""
    for index in range(len(nodes)):
        prefetch(node_table, 2 * nodes[min(index + 16, len(nodes) - 1)])
        node_table[nodes[index], 0] = -1


@kernel
def _sample_rows(
    indptr: Array, values: Array, frontier: Array, fanout: int, offsets: Array, out: Array
) -> None:
    """Write to `out` each node of `frontier`, followed by up to `fanout` values of its CSR row.

    This is systematic sampling: it takes values at even steps from a random start. `offsets` holds
    a number from 0 to 1 for each node, which sets that start.
    """
    entry = 0
    for row in range(len(frontier)):
        if row + 8 < len(frontier):
            prefetch(indptr, frontier[row + 8])
            prefetch(values, indptr[frontier[row + 4]])
        start = indptr[frontier[row]]
        degree = indptr[frontier[row] + 1] - start
        count, shift = min(degree, fanout), int(offsets[row] * degree)
        out[entry] = frontier[row]
        for step in range(count):
            index = step if count == degree else (step * degree + shift) // count
            out[entry + 1 + step] = values[start + index]
        entry += count + 1


@kernel
def _fill_rows(
    node_table: Array,
    row_sizes: Array,
    num_seen: int,
    neighbours: Array,
    columns: Array,
    symmetric_weights: Array,
    mean_weights: Array,
) -> int:
    """Write the columns and weights of one hop's rows, and return how many nodes are new.

    `neighbours` holds the rows from `_sample_rows`. Each node that is not yet in the sample gets
    the next position in `node_table`, counting from `num_seen`. The new nodes are also written over
    the start of `neighbours`, where they form the next frontier.
    """
    entry, num_new = 0, 0
    for row_size in row_sizes:
        degree = node_table[neighbours[entry], 1]
        for step in range(row_size):
            if entry + 16 < len(neighbours):
                prefetch(node_table, 2 * neighbours[entry + 16])
            node = neighbours[entry]
            if node_table[node, 0] < 0:
                node_table[node, 0], neighbours[num_new] = num_seen + num_new, node
                num_new += 1
            scale = degree / (row_size - 1) if step else 1.0  # Step 0 is the self-loop.
            columns[entry] = node_table[node, 0]
            mean_weights[entry] = scale / (degree + 1)
            symmetric_weights[entry] = scale / np.sqrt((degree + 1.0) * (node_table[node, 1] + 1.0))
            entry += 1
    return num_new
