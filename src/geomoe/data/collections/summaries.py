"""Reduces each graph of a collection to a row of numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geomoe.data.collections.plan import EncodedGraphs
from geomoe.features.structure import adjacency_matrix
from geomoe.io.collections import EDGES, NODES, Collection

Values = NDArray[Any]

_MAX_POOLED_FEATURES = 128
_DEGREE_BINS = (1, 2, 3, 4, 5, 6, 8, 12, 20, 40)
# The cuts avoid the simple fractions that curvature often equals, on which rounding would decide.
_CURVATURE_BINS = np.linspace(-1, 1, 11)[:-1] + 0.1001


def totals(values: Any, owners: NDArray[np.int64], num_graphs: int) -> Values:
    """Return the sum of the rows that each graph owns, as a dense array."""
    entries = np.ones(len(owners)), (owners, np.arange(len(owners)))
    sums = sparse.csr_array(entries, (num_graphs, len(owners))) @ values
    return np.asarray(sums.toarray() if sparse.issparse(sums) else sums)


def node_means(values: Any, collection: Collection) -> Values:
    """Return the mean of some rows over each graph's nodes, or 0 if it has none."""
    sizes = np.maximum(np.diff(collection.node_starts), 1)[:, None]
    return np.asarray(totals(values, collection.graph_of_node, len(collection)) / sizes)


def feature_summaries(graphs: EncodedGraphs, part: str) -> Values:
    """Return the number of each graph's nodes or edges, and summaries of their features."""
    collection, columns = graphs.collection, graphs.plan.parts[part]
    owners = collection.graph_of_node if part == NODES else collection.graph_of_edge
    chosen = sorted(columns.commonest[:_MAX_POOLED_FEATURES])
    counts = np.bincount(owners, minlength=len(collection))[:, None]
    sums = totals(graphs.features[part][:, chosen], owners, len(collection))
    numbers = graphs.features[part][:, np.setdiff1d(chosen, columns.discrete).astype(int)].toarray()
    extremes = _extremes(numbers, owners, len(collection))
    return np.hstack([np.log1p(counts), np.arcsinh(sums), sums / np.maximum(counts, 1), extremes])


def graph_summaries(graphs: EncodedGraphs, curvature: Values | None) -> Values:
    """Return all summaries but the counts of subtrees. `curvature` is the nodes' profile."""
    collection, union = graphs.collection, graphs.collection.union
    owners, count = collection.graph_of_node, len(collection)
    _, firsts = np.unique(connected_components(adjacency_matrix(union, None))[1], return_index=True)
    components = np.bincount(owners[firsts], minlength=count)
    cycles = np.diff(collection.edge_starts) - np.diff(collection.node_starts) + components
    per_node, bins = [np.log1p(union.degrees)[:, None]], [_one_hot(union.degrees, _DEGREE_BINS)]
    if curvature is not None:
        per_node.append(curvature)
        bins.append(_one_hot(curvature[:, 0], _CURVATURE_BINS))
    values, histograms = np.hstack(per_node), np.hstack(bins)
    blocks = [feature_summaries(graphs, NODES), feature_summaries(graphs, EDGES)]
    blocks += [np.log1p([components, cycles]).T, np.log1p(totals(histograms, owners, count))]
    blocks += [node_means(np.hstack([values, histograms]), collection)]
    return np.hstack([*blocks, _extremes(values, owners, count)])


def _one_hot(values: Values, cuts: Any) -> Values:
    return np.asarray(np.eye(len(cuts) + 1)[np.digitize(values, cuts)])


def _extremes(values: Values, owners: NDArray[np.int64], num_graphs: int) -> Values:
    """Return each column's maximum and minimum in each graph, or 0 in one that owns no row."""
    extremes = np.zeros((num_graphs, 2 * values.shape[1]))
    if values.size:
        graphs, starts = np.unique(owners, return_index=True)
        extremes[graphs] = np.hstack([f.reduceat(values, starts) for f in (np.maximum, np.minimum)])
    return extremes
