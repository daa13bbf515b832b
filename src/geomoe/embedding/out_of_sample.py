"""Out-of-sample extension: adds new nodes to an embedding, whose old points stay fixed.

The old graph is not stored. So a new node's distance to another node is estimated as the length of
one of its edges, plus the embedded distance from that neighbour onwards.
"""

from dataclasses import dataclass, replace

import numpy as np

from geomoe._jit import Array
from geomoe._jit.workers import idle_signal
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.embedding.components import TIE_TOLERANCE
from geomoe.embedding.embedding import Embedding, edgeless_graph
from geomoe.embedding.initialisation import jitter
from geomoe.embedding.landmarks import fit_to_anchors
from geomoe.embedding.ranking import fit_ranking_to_anchors
from geomoe.embedding.runner import Runner
from geomoe.embedding.selection import Objective
from geomoe.embedding.stress import allocate_targets, inverse_distances
from geomoe.graph import Graph
from geomoe.graph.simplify import arcs_from
from geomoe.io.cells import as_text, normalise_name
from geomoe.io.pairs import known_positions

# These limit the anchors of one new node.
_MAX_NEIGHBOURS, _NUM_RANDOM_ANCHORS, _NUM_NEARBY_ANCHORS = 128, 256, 256
_MAX_EXPANDED_NEIGHBOURS = 8  # More anchors are looked for around this many of its neighbours.
_CHUNK_SIZE = 1024
_NUM_REFINEMENT_GROUPS = 8


def add_nodes(old: Embedding, graph: Graph, objective: Objective, runner: Runner) -> Embedding:
    """Return an embedding that has the nodes of `old`, followed by the new nodes of `graph`.

    New nodes are placed breadth first: those with an edge to an old node, then their neighbours,
    and so on. A new node without edges becomes a component of its own.

    Raises:
        InputError: If a new node has edges, but no path to an old node.
    """
    rows = known_positions(old.nodes, graph.ids).copy()
    is_unplaced = rows < 0
    new, num_old = np.flatnonzero(is_unplaced), old.nodes.num_nodes
    rows[new] = num_old + np.arange(len(new))
    extended = _with_empty_rows(old, graph, new)
    lengths = graph.per_arc(np.ones(graph.num_edges) if graph.lengths is None else graph.lengths)
    rng = runner.rng(f"after {num_old}")
    placer = _Placer(old, extended, graph, rows, lengths, objective, runner, rng)

    frontier = np.flatnonzero(~is_unplaced)
    while len(frontier := _unplaced_neighbours(graph, frontier, is_unplaced)):
        placer.add(frontier)
        is_unplaced[frontier] = False
    if len(isolated := rows[is_unplaced & (graph.degrees == 0)]):
        extended.component[isolated] = old.component.max() + 1 + np.arange(len(isolated))
    if len(unreachable := graph.ids[is_unplaced & (graph.degrees > 0)]):
        raise InputError(
            f"No path joins {counted(len(unreachable), 'new node')} to a node of the embedding: "
            f"{examples(unreachable)}. Its ids are like {examples(old.nodes.ids[:3])}."
        )

    # A second pass takes in the edges between new nodes. It moves them one group at a time, since
    # two neighbours that moved together would swap places.
    if len(linked := new[graph.degrees[new] > 0]) > 1:
        for first in range(_NUM_REFINEMENT_GROUPS):
            nodes = linked[first::_NUM_REFINEMENT_GROUPS]
            placer.fit(nodes, extended.component[rows[nodes]])

    labels = extended.component[rows[graph.edges]]
    if len(crossing := graph.edges[labels[:, 0] != labels[:, 1]]):
        log.warning(
            "%s would join components, such as that of %s. Those stay infinitely far apart, and a "
            "new node is in the one that it has most edges to. Fit again to join them.",
            counted(len(crossing), "edge"),
            examples(graph.ids[crossing[0]]),
        )
    return extended


def align_sides(old: Graph, graph: Graph) -> Graph:
    """Return a bipartite graph with its sides and ids rewritten to match those of `old`.

    Sides are matched by name, or else by order. An id that already starts with one of the old
    sides' prefixes, such as `user:8`, is on that side. Any other graph is returned unchanged.
    """
    if not (old.sides and graph.sides):
        return graph
    sides = graph.sides.node_sides.copy()
    bare_ids = [
        id.removeprefix(graph.sides.node_id(side, ""))
        for side, id in zip(sides, as_text(graph.ids), strict=True)
    ]
    old_names = list(map(normalise_name, old.sides.names))
    names = list(map(normalise_name, graph.sides.names))
    if old_names[0] == names[1] or old_names[1] == names[0]:
        sides = np.where(sides < 0, sides, 1 - sides)
    ids = []
    for node, id in enumerate(bare_ids):
        matching_sides = [side for side in (0, 1) if id.startswith(old.sides.node_id(side, ""))]
        if old.sides.prefixed and matching_sides:
            sides[node] = matching_sides[0]
        ids.append(id if matching_sides else old.sides.node_id(sides[node], id))
    distinct, counts = np.unique(ids, return_counts=True)
    if len(distinct) < len(ids):
        raise InputError(
            f"Both sides have the ids {examples(distinct[counts > 1])}, and in the embedding an id "
            "is on one side only."
        )
    return replace(graph, ids=np.array(ids, object), sides=replace(graph.sides, node_sides=sides))


def _with_empty_rows(old: Embedding, graph: Graph, new: Array) -> Embedding:
    """Return a copy of `old` with the `new` nodes of `graph` at the origin, in component -1."""
    sides = old.nodes.sides
    if sides:
        sides = replace(sides, node_sides=np.append(sides.node_sides, graph.node_sides[new]))
    ids = np.concatenate([old.nodes.ids.astype(object), graph.ids[new].astype(object)])
    component = np.append(old.component, np.full(len(new), -1))
    points = replace(old.points, table=np.pad(old.points.table, ((0, len(new)), (0, 0))))
    return Embedding(edgeless_graph(ids, sides), component, points)


def _unplaced_neighbours(graph: Graph, nodes: Array, is_unplaced: Array) -> Array:
    neighbours = graph.indices[arcs_from(graph.indptr, nodes)]
    return np.unique(neighbours[is_unplaced[neighbours]])


@dataclass
class _Placer:
    """Writes new nodes' points and components into `extended`.

    A *node* is a position in `graph`, and a *row* is a position in `extended`.

    Attributes:
        rows: The row of each node.
        lengths: The length of each entry of `graph.indices`.
    """

    old: Embedding
    extended: Embedding
    graph: Graph
    rows: Array
    lengths: Array
    objective: Objective
    runner: Runner
    rng: np.random.Generator

    def add(self, nodes: Array) -> None:
        """Place each node in the component that holds most of its placed neighbours."""
        votes = (self.extended.component[self._edges(node)[0]] for node in nodes)
        labels = np.array([np.bincount(vote[vote >= 0]).argmax() for vote in votes])
        self.fit(nodes, labels)
        self.extended.component[self.rows[nodes]] = labels

    def fit(self, nodes: Array, labels: Array) -> None:
        """Fit each node to anchors in the component that `labels` gives it."""
        for start in range(0, len(nodes), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            self._fit_chunk(nodes[chunk], labels[chunk])

    def _fit_chunk(self, nodes: Array, labels: Array) -> None:
        points = self.extended.points
        neighbours, lengths = zip(*map(self._placed_neighbours, nodes, labels), strict=True)
        anchor_rows = list(map(self._choose_anchors, nodes, labels, neighbours))
        anchors = points.select(np.concatenate(anchor_rows))
        counts = np.array(list(map(len, anchor_rows)))
        if self.objective == "ranking":
            # As in a full fit, only the nearest neighbours by length count, with any ties.
            degrees = np.array([(row <= row[0] * (1 + TIE_TOLERANCE)).sum() for row in lengths])
            initial = jitter(points.select(np.array([rows[0] for rows in neighbours])), self.rng)
            fitted = fit_ranking_to_anchors(initial, anchors, counts, degrees, self.runner.seed)
        else:
            targets = allocate_targets(np.ones_like(counts), np.cumsum(counts) - counts, counts)
            distances = list(map(self._estimate_distances, neighbours, lengths, anchor_rows))
            targets.inverses[:] = inverse_distances(np.concatenate(distances), points.unit)
            fitted = fit_to_anchors(anchors, targets, self.rng, idle_signal())
        points.table[self.rows[nodes]] = fitted.table

    def _edges(self, node: int) -> tuple[Array, Array]:
        """Return the rows of a node's neighbours, and the lengths of the edges to them."""
        arcs = slice(*self.graph.indptr[node : node + 2])
        return self.rows[self.graph.indices[arcs]], self.lengths[arcs]

    def _placed_neighbours(self, node: int, label: int) -> tuple[Array, Array]:
        """Return the rows of a node's nearest neighbours in component `label`, and their lengths.

        The shortest edge comes first, and ties are shuffled.
        """
        rows, lengths = self._edges(node)
        edges = self.rng.permutation(np.flatnonzero(self.extended.component[rows] == label))
        edges = edges[np.argsort(lengths[edges], kind="stable")[:_MAX_NEIGHBOURS]]
        return rows[edges], lengths[edges]

    def _choose_anchors(self, node: int, label: int, neighbours: Array) -> Array:
        """Return the rows that a node is fitted to: its `neighbours`, and then others, shuffled.

        The others are random members of its component and some nodes two hops away. A ranking adds
        the points nearest to its neighbours, since those could outrank them.
        """
        members, graph, limit = self.old.members(label), self.graph, _MAX_EXPANDED_NEIGHBOURS
        pools = [self.rng.choice(members, min(_NUM_RANDOM_ANCHORS, len(members)), replace=False)]
        old_neighbours = neighbours[neighbours < self.old.nodes.num_nodes][:limit]
        if self.objective == "ranking" and len(old_neighbours):
            k = _NUM_NEARBY_ANCHORS // len(old_neighbours)
            pools.append(self.old.nearest(old_neighbours, k, self.runner)[0][:, 1])
        for neighbour in graph.indices[graph.indptr[node] : graph.indptr[node + 1]][:limit]:
            pools.append(self._edges(neighbour)[0][:limit])
        others = np.setdiff1d(np.concatenate(pools), [self.rows[node], *self._edges(node)[0]])
        others = self.rng.permutation(others[self.extended.component[others] == label])
        return np.concatenate([neighbours, others])

    def _estimate_distances(self, neighbours: Array, lengths: Array, anchors: Array) -> Array:
        """Return a node's distance to each anchor, through whichever neighbour is best."""
        pairs = np.repeat(neighbours, len(anchors)), np.tile(anchors, len(neighbours))
        onward = self.extended.points.distance(*pairs).reshape(len(neighbours), -1)
        distances: Array = (lengths[:, None] + onward).min(0)
        return distances
