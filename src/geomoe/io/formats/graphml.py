"""GraphML, as networkx, igraph, Gephi, Cytoscape, yEd and graph-tool write it."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    parse_typed,
    several_graphs,
    without_blanks,
)


class _Key(NamedTuple):
    name: str
    type_name: str


class _Keys:
    """The attributes that a file declares for its nodes, or for its edges."""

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

    def attributes(self, owner: Element) -> Attributes:
        attributes: Attributes = {}
        for data in owner.findall("data"):
            if len(data):
                attributes = _drawing(data) | attributes
            else:
                id = data.get("key", "")
                name, type_name = self._keys.get(id) or _Key(id, "string")
                attributes[name] = parse_typed(data.text, type_name)
        return attributes | {k: v for k, v in self._defaults.items() if k not in attributes}


def read_graphml(root: Element) -> GraphFile:
    """Reads a document whose tags have no namespace. Nested graphs join the outer one."""
    graphs = root.findall("graph")
    if len(graphs) != 1:
        raise several_graphs(len(graphs)) if graphs else ValueError("it has no <graph> element")
    if root.find(".//hyperedge") is not None:
        raise ValueError("it has hyperedges; save an edge for each pair of their nodes")
    node_keys, edge_keys = _Keys(root, "node"), _Keys(root, "edge")
    file = GraphFile(is_directed=graphs[0].get("edgedefault") == "directed")

    def add_graph(graph: Element, outer_default: str) -> None:
        edge_default = graph.get("edgedefault", outer_default)
        for element in graph:
            if element.tag == "node":
                file.add_node(element.get("id"), node_keys.attributes(element))
            elif element.tag == "edge":
                attributes = edge_keys.attributes(element)
                if "id" in element.attrib:
                    attributes.setdefault("id", element.get("id"))
                direction = element.get("directed", edge_default).lower()
                is_directed = direction in ("directed", "true", "1")
                file.add_edge(element.get("source"), element.get("target"), attributes, is_directed)
            for nested in element.findall("graph"):
                add_graph(nested, edge_default)

    add_graph(graphs[0], "undirected")
    return file


def _drawing(data: Element) -> Attributes:
    """Returns the label, position and shape from the graphics that yEd stores in place of text."""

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
