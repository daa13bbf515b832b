"""The user's data after reading: sets of nodes, and relations between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from geomoe.data.matrix import FeatureMatrix
from geomoe.features.columns import ColumnChoices
from geomoe.graph import Graph, Sides
from geomoe.io.collections import EDGES, NODES, Collection
from geomoe.io.options import DEFAULT_OPTIONS, ReadOptions
from geomoe.io.table import Table

if TYPE_CHECKING:
    from geomoe.data.relational.dated_graph import Snapshot
    from geomoe.data.relational.relations import ArcChannels
    from geomoe.data.relational.tables import LinkedTables

__all__ = ["EDGES", "NODES", "Dataset", "NodeSet", "Relation"]


@dataclass(frozen=True, eq=False)
class NodeSet:
    """The nodes of one type, with everything that the user supplied about them.

    Attributes:
        ids: The user's id of each node. The table and the matrix have their rows in this order.
        table: The node table, if there is one.
        id_index: The position of the table's id column, if it has one.
        matrix: A matrix of features, such as the `x` of a PyG `Data`.
        attributes: The `y` and the masks of a PyG `Data`, or `None` for any other input.
    """

    ids: NDArray[Any]
    table: Table | None = None
    id_index: int | None = None
    matrix: FeatureMatrix | None = None
    attributes: Mapping[str, Any] | None = None

    @property
    def id_column(self) -> str | None:
        """The name of the table's id column, if it has one."""
        if self.table is None or self.id_index is None:
            return None
        return (self.table.names or [])[self.id_index]

    def subset(self, rows: NDArray[np.int64]) -> "NodeSet":
        """Return the nodes at the given positions, without any PyG attributes."""
        table = None if self.table is None else self.table.rows(rows)
        matrix = self.matrix and FeatureMatrix(self.matrix.rows(rows))
        return NodeSet(self.ids[rows], table, self.id_index, matrix)


@dataclass(frozen=True, eq=False)
class Relation:
    """The edges of one type, as the user listed them. Repeated edges are kept.

    Attributes:
        source: The name of the node set in which the edges start.
        target: The name of the node set in which the edges end.
        pairs: Shape `(edges, 2)`. Each edge's positions in the source and the target set.
        directed: Whether the source says that the order of an edge's two ends has a meaning.
        weights: The strength of each edge, if the edges have one.
        times: When each edge appeared, if that is known.
        is_link: False for a row that the user listed as a pair without an edge, if any can be.
        columns: The edges' other columns, with a row for each edge.
        has_order: Whether the ends are in the order in which the user listed them.
    """

    source: str
    target: str
    pairs: NDArray[np.int64]
    directed: bool = False
    weights: NDArray[np.float64] | None = None
    times: NDArray[np.float64] | None = None
    is_link: NDArray[np.bool_] | None = None
    columns: Table | None = None
    has_order: bool = True

    @classmethod
    def from_graph(cls, graph: Graph) -> Self:
        """Return the relation that lists each edge of a simple graph once."""
        return cls(NODES, NODES, graph.edges, graph.directed, graph.weights, has_order=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Node sets and the relations between them. No later step reads the user's files again.

    Models take one node set and one relation. Linked tables are flattened to that form, and are
    also kept in `linked`.

    Attributes:
        node_sets: The nodes of each type, by name.
        relations: The edges of each type, by name.
        graph: All relations merged into one simple undirected graph, on which curvature is
            measured. Its nodes are those of `node_sets`, one set after another.
        title: What reports call the data, such as the edge file's name.
        name: The name of a built-in dataset, for which a recipe may have its own settings.
        read_options: How the user said that the edges should be read.
        column_choices: How the user said that the node columns should be used.
        unlabelled: The label values that stand for a missing label.
        linked: The tables that the graph was made of, if they say more than it does.
        arc_channels: The types and the columns of the graph's arcs, once a plan is applied.
        snapshots: With a time, the graphs of earlier periods, on which curvature is measured.
        fit_before: With a time, the date from which rows may not influence anything that is fitted.
        collection: If each node stands for a whole graph, those graphs.
        groups: The nodes that a random split keeps together, if the data itself implies some.
        end_names: The names of the source and target columns, if the edges were a table.
        sides: The sides of the nodes as they were read, which a flat graph does not keep.
        arguments: What the user said about columns, keys, direction and time, to save with the run.
    """

    node_sets: Mapping[str, NodeSet]
    relations: Mapping[str, Relation]
    graph: Graph
    title: str = "graph"
    name: str | None = None
    read_options: ReadOptions = DEFAULT_OPTIONS
    column_choices: ColumnChoices = field(default_factory=ColumnChoices)
    unlabelled: tuple[str, ...] = ()
    linked: "LinkedTables | None" = None
    arc_channels: "ArcChannels | None" = None
    snapshots: "Sequence[Snapshot] | None" = None
    fit_before: float | None = None
    collection: Collection | None = None
    groups: NDArray[np.int64] | None = None
    end_names: tuple[str, str] | None = None
    sides: Sides | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def nodes(self) -> NodeSet:
        """The node set of a dataset that has exactly one."""
        [nodes] = self.node_sets.values()
        return nodes

    @property
    def num_samples(self) -> int:
        """How many nodes are rows of the labelled table. They come first."""
        return self.linked.size(self.linked.layout.table) if self.linked else self.graph.num_nodes

    @property
    def rows_to_fit(self) -> NDArray[np.int64] | None:
        """The nodes that are dated before `fit_before`, or `None` if all nodes may be fitted to."""
        if self.fit_before is None or self.linked is None:
            return None
        return np.flatnonzero(self.linked.times[self.linked.layout.table] < self.fit_before)

    def identities(self, hash_cells: Callable[[], NDArray[Any]]) -> NDArray[Any] | None:
        """Return an identifier for each node that stays the same when table rows are reordered.

        The result is `None` if the graph's own ids serve, as they do unless some are row numbers.
        `hash_cells` returns a hash of each node's own features.
        """
        if self.linked is None or (texts := self.linked.row_identities(hash_cells)) is None:
            return None
        return np.concatenate(
            [np.array(texts, object), self.graph.ids[len(texts) :].astype(object)]
        )

    @cached_property
    def arc_weights(self) -> NDArray[np.float32] | None:
        """The edge weights in the order of `graph.indices`, scaled to a mean of 1."""
        return self.graph.arc_weights()

    def with_nodes(self, nodes: NodeSet) -> Self:
        """Return this dataset with other information about the same nodes."""
        return replace(self, node_sets={NODES: nodes})

    def with_graph(self, graph: Graph, rows: NDArray[np.int64] | None = None) -> Self:
        """Return this dataset with the edges of `graph`.

        Args:
            graph: A graph on the same nodes, or on those in `rows`.
            rows: The positions of the nodes that `graph` keeps, if it does not keep all.
        """
        dataset, linked = self, self.linked
        if rows is not None:
            dataset = replace(
                self.with_nodes(self.nodes.subset(rows)), linked=None, fit_before=None, groups=None
            )
        if graph is not self.graph:
            dataset = replace(dataset, arc_channels=None, snapshots=None)
        if linked and linked.layout.is_for_links:
            dataset = replace(dataset, linked=linked.within(graph, rows))
        return replace(dataset, relations={EDGES: Relation.from_graph(graph)}, graph=graph)
