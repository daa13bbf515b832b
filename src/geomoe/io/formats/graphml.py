"""Reads GraphML, as networkx, igraph, Gephi, Cytoscape, yEd and graph-tool write it.

`networkx.read_graphml` is not used, because it silently drops nested graphs, parallel edges that
share an id, and the values of an edge key that shares its id with a node key.
"""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    only_graph,
    parse_typed,
    without_blanks,
)


class _Key(NamedTuple):
    """The name and type that a `<key>` element declares for an attribute."""

    name: str
    type_name: str


class _Schema:
    """The attributes that a file declares for one `domain`, which is "node" or "edge"."""

    def __init__(self, root: Element, domain: str) -> None:
        self._keys: dict[str, _Key] = {}
        self._defaults: Attributes = {}
        for element in root.iter("key"):
            id = element.get("id", "")
            name = element.get("attr.name") or element.get("yfiles.type") or id
            key = _Key(name, element.get("attr.type", "string").lower())
            # Cytoscape and Gephi use one id for a key of the nodes and a key of the edges.
            if element.get("for", "all") in (domain, "all"):
                self._keys[id] = key
                self._defaults[name] = parse_typed(element.findtext("default"), key.type_name)
            else:
                self._keys.setdefault(id, key)
        self._defaults = without_blanks(self._defaults)

    def read_attributes(self, owner: Element) -> Attributes:
        """Return the values of a `<node>` or `<edge>` element, with defaults for those it lacks."""
        attributes: Attributes = {}
        for data in owner.findall("data"):
            if len(data):  # It has child elements.
                attributes = _yed_graphics(data) | attributes
            else:
                id = data.get("key", "")
                name, type_name = self._keys.get(id) or _Key(id, "string")
                attributes[name] = parse_typed(data.text, type_name)
        return attributes | {k: v for k, v in self._defaults.items() if k not in attributes}


def read_graphml(root: Element) -> GraphFile:
    """Read a GraphML document whose tags have no namespace. Nested graphs join the outer one."""
    top_graph = only_graph(root.findall("graph"), "<graph> element")
    if root.find(".//hyperedge") is not None:
        raise ValueError("it has hyperedges; save an edge for each pair of their nodes")
    node_schema, edge_schema = _Schema(root, "node"), _Schema(root, "edge")
    file = GraphFile(is_directed=top_graph.get("edgedefault") == "directed")

    def add_graph(graph: Element, outer_default: str) -> None:
        edge_default = graph.get("edgedefault", outer_default)
        for element in graph:
            if element.tag == "node":
                file.add_node(element.get("id"), node_schema.read_attributes(element))
            elif element.tag == "edge":
                attributes = edge_schema.read_attributes(element)
                if "id" in element.attrib:
                    attributes.setdefault("id", element.get("id"))
                direction = element.get("directed", edge_default).lower()
                is_directed = direction in ("directed", "true", "1")
                file.add_edge(element.get("source"), element.get("target"), attributes, is_directed)
            for nested in element.findall("graph"):
                add_graph(nested, edge_default)

    add_graph(top_graph, "undirected")
    return file


def _yed_graphics(data: Element) -> Attributes:
    """Return the label, position and shape from the graphics that yEd stores in a `<data>`."""

    def find(tag: str, attribute: str) -> str | None:
        element = data.find(f".//{tag}")
        return None if element is None else element.get(attribute)

    label = data.findtext(".//NodeLabel") or data.findtext(".//EdgeLabel") or ""
    return without_blanks(
        {
            "x": find("Geometry", "x"),
            "y": find("Geometry", "y"),
            "shape_type": find("Shape", "type") or find("GenericNode", "configuration"),
            "label": label.strip() or None,
        }
    )
