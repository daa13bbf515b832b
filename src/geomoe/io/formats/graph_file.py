"""The form in which every reader of a graph file returns its graph, and their shared parsing.

A reader raises `ValueError` with a lower-case phrase, such as "it has hyperedges", which its caller
completes to "Cannot read FILE as FORMAT: it has hyperedges."
"""

import html
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

Attributes = dict[str, Any]
T = TypeVar("T")

_INTEGER = re.compile(r"[+-]?[0-9]+")
_HEXADECIMAL = re.compile(r"[+-]?0x[0-9a-f.]+p[+-]?[0-9]+", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_INTEGER_TYPES = {"byte", "short", "int", "integer", "long", "biginteger"}
_REAL_TYPES = {"float", "double", "bigdecimal"}


class Edge(NamedTuple):
    source: Hashable
    target: Hashable
    attributes: Attributes
    is_directed: bool


@dataclass
class GraphFile:
    """A graph as its file lists it, with every parallel edge.

    Attributes:
        nodes: Each node's attributes, by its id.
        edges: The edges, in the file's order.
        is_directed: Whether the file calls the whole graph directed. Single edges may differ.
        weight_defaults_to_one: Whether the format says that an edge with no weight weighs 1.
        sides: The side of each node, 0 or 1, if the file declares two sides.
    """

    nodes: dict[Hashable, Attributes] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    is_directed: bool = False
    weight_defaults_to_one: bool = False
    sides: list[int] | None = None

    def add_node(self, id: Hashable, attributes: Attributes) -> None:
        """Add a node. A node may be listed again, unless the listings contradict each other."""
        if id is None or id == "":
            raise ValueError(f"node {len(self.nodes) + 1:,} has no id")
        existing = self.nodes.setdefault(id, {})
        if any(existing[name] != attributes[name] for name in existing.keys() & attributes.keys()):
            raise ValueError(f"two different nodes have the id {id!r}")
        existing.update(attributes)

    def add_edge(
        self, source: Hashable, target: Hashable, attributes: Attributes, is_directed: bool
    ) -> None:
        """Add an edge. Its ends need not have been added as nodes."""
        if source in (None, "") or target in (None, ""):
            raise ValueError(f"edge {len(self.edges) + 1:,} lacks its source or its target")
        self.edges.append(Edge(source, target, attributes, is_directed))

    def check_ends(self) -> None:
        """Refuse an edge whose end is not among the nodes, for formats that must list them all."""
        for number, edge in enumerate(self.edges, 1):
            for end in (edge.source, edge.target):
                if end not in self.nodes:
                    raise ValueError(f"edge {number:,} ends at {end!r}, which is not a listed node")

    def use_labels_as_ids(self, key: str = "label") -> None:
        """Make the attribute `key` each node's id, if every node has one and they all differ."""
        labels = {id: attributes.get(key) for id, attributes in self.nodes.items()}
        usable = {label for label in labels.values() if isinstance(label, str | int | float)}
        if len(usable - {""}) < len(labels):
            return
        self.nodes = {attributes.pop(key): attributes for attributes in self.nodes.values()}
        self.edges = [
            edge._replace(source=labels[edge.source], target=labels[edge.target])
            for edge in self.edges
        ]

    def to_networkx(self, keep_directions: bool, needs_weights: bool) -> Any:
        """Convert the parsed file to a networkx multigraph, which keeps parallel edges.

        Args:
            keep_directions: Whether an undirected edge of a directed graph becomes an arc each way.
                Otherwise it is stored once, so that its weight is not counted twice.
            needs_weights: Whether the user asked for `weight`. The edges then get the format's
                default weight even if none of them has a weight, unless they have another numeric
                attribute, which may be the one that the user meant.
        """
        import networkx as nx

        is_directed = self.is_directed or any(edge.is_directed for edge in self.edges)
        is_weighted = any("weight" in edge.attributes for edge in self.edges) or (
            needs_weights and not self._has_numbers_on_edges()
        )
        defaults = {"weight": 1.0} if self.weight_defaults_to_one and is_weighted else {}
        graph = nx.MultiDiGraph() if is_directed or self._is_listed_both_ways() else nx.MultiGraph()
        graph.add_nodes_from(self.nodes.items())
        arcs = self.edges
        if keep_directions and is_directed:
            two_way = (edge for edge in arcs if not edge.is_directed and edge.source != edge.target)
            arcs = arcs + [
                edge._replace(source=edge.target, target=edge.source) for edge in two_way
            ]
        graph.add_edges_from((arc.source, arc.target, defaults | arc.attributes) for arc in arcs)
        return graph

    def _has_numbers_on_edges(self) -> bool:
        values = (value for edge in self.edges for value in edge.attributes.values())
        return any(type(value) in (int, float) for value in values)

    def _is_listed_both_ways(self) -> bool:
        """Return whether every edge is also listed in reverse, as a mirror and not a repeat."""
        pairs = {(edge.source, edge.target) for edge in self.edges if edge.source != edge.target}
        return bool(pairs) and all((target, source) in pairs for source, target in pairs)


def parse_number(text: str) -> int | float | None:
    """Return the number that `text` spells, like `-Inf` or graph-tool's `0x1.8p+1`, or `None`."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _HEXADECIMAL.fullmatch(text):
        return float.fromhex(text)
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def parse_typed(text: str | None, type_name: str) -> Any:
    """Return a value as its declared GraphML or GEXF type. Text that does not fit stays text."""
    if text is None or not (stripped := text.strip()):
        return None
    if type_name == "boolean":
        return _BOOLEANS.get(stripped.lower(), text)
    if type_name in _INTEGER_TYPES or type_name in _REAL_TYPES:
        if (number := parse_number(stripped)) is None:
            return text
        return float(number) if type_name in _REAL_TYPES else number
    if type_name.startswith("vector_") and type_name != "vector_string":  # From graph-tool.
        return [parse_typed(item, type_name.removeprefix("vector_")) for item in text.split(",")]
    return text


def without_blanks(attributes: Mapping[str, Any]) -> Attributes:
    """Return the attributes whose value is not `None`."""
    return {name: value for name, value in attributes.items() if value is not None}


def unescape(text: str) -> str:
    """Decode entities like `&quot;`. Unlike in HTML, one without its semicolon is plain text."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def only_graph(graphs: Sequence[T], expected: str) -> T:
    """Return a file's one graph. `expected` names what a file without a graph lacks."""
    if not graphs:
        raise ValueError(f"it has no {expected}")
    if len(graphs) > 1:
        raise ValueError(
            f"it holds {len(graphs):,} graphs; save the one that you want in a file of its own"
        )
    return graphs[0]
