"""The two sides of a bipartite graph, and how to find them from its edges alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geomoe.graph.simplify import arc_keys, endpoint_masks, pair_keys

# An odd cycle among this many first edges saves colouring the whole of a large graph.
_SAMPLE_EDGES = 100_000
# An independent cycle is even by chance half the time, so 20 are all even once in a million.
_MIN_EVEN_CYCLES = 20


@dataclass(frozen=True, eq=False)
class Sides:
    """The two sides of a bipartite graph.

    Attributes:
        node_sides: Each node's side: 0 for a source, 1 for a target, and -1 for an isolated node
            whose side is unknown.
        names: The name of each side.
        prefixed: Whether every node id starts with its side's name. Ids are prefixed when the
            user's data has the same id on both sides.
    """

    node_sides: NDArray[np.int8]
    names: tuple[str, str] = ("source", "target")
    prefixed: bool = False

    def node_id(self, side: int, user_id: str) -> str:
        """Return the graph's id for the node that the user calls `user_id` on `side`."""
        return f"{self.names[side]}:{user_id}" if self.prefixed else user_id


def two_colouring(pairs: NDArray[np.int64], num_nodes: int) -> NDArray[np.int8] | None:
    """Return each node's side, or `None` if the graph has a self-loop or another odd cycle.

    The first node of each connected component is on side 0, and a node without edges gets -1.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    # In the bipartite double cover, a node reaches its own copy only by way of an odd cycle.
    sources, targets = pairs.T
    rows, columns = np.concatenate([sources, targets]), np.concatenate([targets, sources])
    entries = np.ones(len(rows), bool), (rows, columns + num_nodes)
    cover = sparse.csr_array(entries, shape=(2 * num_nodes, 2 * num_nodes))
    _, components = connected_components(cover, directed=False)
    roots = np.unique(components, return_index=True)[1]
    node_roots, copy_roots = roots[components].reshape(2, -1)
    if (node_roots == copy_roots).any():
        return None
    has_edges = endpoint_masks(pairs, num_nodes).any(axis=0)
    return np.where(has_edges, node_roots > copy_roots, -1).astype(np.int8)


def sides_if_already_bipartite(pairs: NDArray[np.int64], num_nodes: int) -> NDArray[np.int8] | None:
    """Return each node's side if the graph is bipartite although some ids are in both columns.

    Users and items that are both numbered from 1 also put one id in both columns, and a few such
    pairs can be bipartite by chance. So the pairs must all be listed both ways, or close too many
    cycles for chance. Otherwise the result is `None`.
    """
    if not endpoint_masks(pairs, num_nodes).all(axis=0).any():
        return None
    if len(pairs) > _SAMPLE_EDGES and two_colouring(pairs[:_SAMPLE_EDGES], num_nodes) is None:
        return None
    if (colours := two_colouring(pairs, num_nodes)) is None:
        return None
    num_edges = len(np.unique(pair_keys(pairs)))
    is_listed_both_ways = len(np.unique(arc_keys(pairs))) == 2 * num_edges
    has_many_cycles = num_edges - np.count_nonzero(colours >= 0) >= _MIN_EVEN_CYCLES
    return colours if is_listed_both_ways or has_many_cycles else None
