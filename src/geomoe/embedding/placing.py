"""New nodes, placed by their edges among points that stay where they are."""

from dataclasses import replace

import numpy as np

from geomoe._jit import Array
from geomoe._util.console import log
from geomoe._util.errors import InputError, counted, examples
from geomoe.embedding.components import TIE
from geomoe.embedding.context import Context
from geomoe.embedding.embedding import Embedding, bare
from geomoe.embedding.landmarks import settle
from geomoe.embedding.ranking import rank_among
from geomoe.embedding.search import Objective
from geomoe.embedding.start import shaken
from geomoe.embedding.stress import invert, new_wanted
from geomoe.graph import Graph

_MOST_NEIGHBOURS, _SURVEYED, _FAR_ANCHORS, _CLOSE_ANCHORS = 128, 8, 256, 256
_NODES_AT_ONCE, _TURNS = 1024, 8


def with_new_nodes(
    old: Embedding, graph: Graph, known: Array, objective: Objective, context: Context
) -> Embedding:
    """``known`` has each node's position in ``old``, or -1 for one that is new.

    New nodes are placed in waves: first those with an edge to an old node, then their neighbours.
    """
    new, count = np.flatnonzero(known < 0), old.nodes.num_nodes
    place = known.copy()
    place[new] = count + np.arange(len(new))
    sides = old.nodes.sides
    if sides:
        sides = replace(sides, of_nodes=np.append(sides.of_nodes, graph.side_of_each[new]))
    ids = np.concatenate([old.nodes.ids.astype(object), graph.ids[new].astype(object)])
    points = replace(old.points, table=np.pad(old.points.table, ((0, len(new)), (0, 0))))
    grown = Embedding(bare(ids, sides), np.append(old.component, np.full(len(new), -1)), points)
    placer, waiting = _Placer(old, grown, graph, place, objective, context), known < 0
    wave = np.flatnonzero(~waiting)
    while len(wave := _neighbours(graph, wave, waiting)):
        placer.assign(wave)
        waiting[wave] = False
    if len(alone := place[waiting & (graph.degrees == 0)]):
        grown.component[alone] = old.component.max() + 1 + np.arange(len(alone))
    if len(lost := graph.ids[waiting & (graph.degrees > 0)]):
        raise InputError(
            f"No path joins {counted(len(lost), 'new node')} to a node of the embedding: "
            f"{examples(lost)}. Its ids are like {examples(old.nodes.ids[:3])}."
        )
    if len(linked := new[graph.degrees[new] > 0]) > 1:
        # Again, now with their edges to each other; in turns, or two would swap places.
        for some in (linked[turn::_TURNS] for turn in range(_TURNS)):
            placer.place(some, grown.component[place[some]])
    groups = grown.component[place[graph.edges]]
    if len(across := graph.edges[groups[:, 0] != groups[:, 1]]):
        log.warning(
            "%s would join components, such as that of %s. Those stay infinitely far apart, and a "
            "new node is in the one that it has most edges to. Fit again to join them.",
            counted(len(across), "edge"),
            examples(graph.ids[across[0]]),
        )
    return grown


def _neighbours(graph: Graph, nodes: Array, among: Array) -> Array:
    counts = graph.degrees[nodes]
    arcs = np.repeat(graph.indptr[nodes] - np.cumsum(counts) + counts, counts)
    found = graph.indices[arcs + np.arange(len(arcs))]
    return np.unique(found[among[found]])


class _Placer:
    def __init__(
        self,
        old: Embedding,
        grown: Embedding,
        graph: Graph,
        place: Array,
        objective: Objective,
        context: Context,
    ) -> None:
        self._old, self._grown, self._graph, self._place = old, grown, graph, place
        self._objective = objective
        lengths = np.ones(graph.num_edges) if graph.lengths is None else graph.lengths
        self._lengths, self._context = np.tile(lengths, 2)[graph.arc_order()], context
        self._rng = context.rng(f"after {old.nodes.num_nodes}")

    def assign(self, wave: Array) -> None:
        """Places each node in the component that has most of its placed neighbours."""
        around = (self._grown.component[self._arcs_of(node)[0]] for node in wave)
        groups = np.array([np.bincount(own[own >= 0]).argmax() for own in around])
        self.place(wave, groups)
        self._grown.component[self._place[wave]] = groups

    def place(self, nodes: Array, groups: Array) -> None:
        points = self._grown.points
        for first in range(0, len(nodes), _NODES_AT_ONCE):
            some, own = (each[first : first + _NODES_AT_ONCE] for each in (nodes, groups))
            near, lengths = zip(*map(self._placed_neighbours, some, own), strict=True)
            others = list(map(self._others, some, own, near))
            anchors = [np.concatenate(both) for both in zip(near, others, strict=True)]
            fixed, sizes = points.rows(np.concatenate(anchors)), np.array(list(map(len, anchors)))
            if self._objective == "ranking":
                degrees = np.array(list(map(_count_nearest, lengths)))
                start = shaken(points.rows(np.array([own[0] for own in near])), self._rng)
                placed = rank_among(start, fixed, sizes, degrees, self._context.seed)
            else:
                wanted = new_wanted(np.ones(len(some), np.int64), np.cumsum(sizes) - sizes, sizes)
                ways = np.concatenate(list(map(self._ways, near, lengths, anchors)))
                wanted.inverses[:] = invert(ways, points.unit)
                placed = settle(fixed, wanted, self._rng, np.zeros(2, np.int64))
            points.table[self._place[some]] = placed.table

    def _arcs_of(self, node: int) -> tuple[Array, Array]:
        arcs = slice(*self._graph.indptr[node : node + 2])
        return self._place[self._graph.indices[arcs]], self._lengths[arcs]

    def _placed_neighbours(self, node: int, group: int) -> tuple[Array, Array]:
        """The nearest first, with their lengths."""
        near, lengths = self._arcs_of(node)
        own = self._rng.permutation(np.flatnonzero(self._grown.component[near] == group))
        own = own[np.argsort(lengths[own], kind="stable")[:_MOST_NEIGHBOURS]]
        return near[own], lengths[own]

    def _others(self, node: int, group: int, near: Array) -> Array:
        """Nodes at random, those that could outrank its neighbours, and some that share one."""
        members, graph = self._old.members(group), self._graph
        found = [self._rng.choice(members, min(_FAR_ANCHORS, len(members)), replace=False)]
        old = near[near < self._old.nodes.num_nodes][:_SURVEYED]
        if self._objective == "ranking" and len(old):
            found.append(self._old.nearest(old, _CLOSE_ANCHORS // len(old), self._context)[0][:, 1])
        for neighbour in graph.indices[graph.indptr[node] : graph.indptr[node + 1]][:_SURVEYED]:
            found.append(self._arcs_of(neighbour)[0][:_SURVEYED])
        others = np.setdiff1d(np.concatenate(found), [self._place[node], *self._arcs_of(node)[0]])
        return self._rng.permutation(others[self._grown.component[others] == group])

    def _ways(self, near: Array, lengths: Array, anchors: Array) -> Array:
        """To each anchor, through the best of the neighbours."""
        ends = np.repeat(near, len(anchors)), np.tile(anchors, len(near))
        onward = self._grown.points.distance(*ends).reshape(len(near), -1)
        ways: Array = (lengths[:, None] + onward).min(0)
        return ways


def _count_nearest(lengths: Array) -> int:
    return int((lengths <= lengths[0] * (1 + TIE)).sum())
