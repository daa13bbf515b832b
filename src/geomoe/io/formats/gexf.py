"""Reads GEXF of any version, as Gephi and networkx write it.

`networkx.read_gexf` is not used, because it silently keeps only the last of the parallel edges that
share an id, and refuses a graph that mixes directed and undirected edges.
"""

from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    only_graph,
    parse_number,
    parse_typed,
    without_blanks,
)

_TIME_ATTRIBUTES = ("start", "end", "timestamp")


class _Declaration(NamedTuple):
    """The name and type of an attribute, and whether its value may change over time."""

    title: str
    type_name: str
    is_dynamic: bool = False


class _Schema:
    """The attributes that a file declares for one `domain`, which is "node" or "edge"."""

    def __init__(self, graph: Element, domain: str) -> None:
        self._declarations: dict[str, _Declaration] = {}
        if domain == "edge":
            self._declarations["weight"] = _Declaration("weight", "double")
        self._defaults: Attributes = {}
        for group in graph.findall(f"attributes[@class='{domain}']"):
            is_dynamic = group.get("mode") == "dynamic"
            for element in group.findall("attribute"):
                id, type_name = element.get("id", ""), element.get("type", "string").lower()
                # Gephi gives the edges' own weight the title "Weight" when it changes over time.
                title = id if (domain, id) == ("edge", "weight") else element.get("title") or id
                self._declarations[id] = _Declaration(title, type_name, is_dynamic)
                self._defaults[title] = parse_typed(element.findtext("default"), type_name)
        self._defaults = without_blanks(self._defaults)

    def read_attributes(self, owner: Element, built_in: Attributes) -> Attributes:
        """Return the values of a `<node>` or `<edge>` element.

        A value that changes over time becomes a list of `(value, start, end)`. `built_in` holds the
        values that GEXF itself defines, such as `label`. Where names clash, an `<attvalue>` wins
        over a built-in value, and a built-in value wins over a declared default.
        """
        attributes: Attributes = {}
        for element in owner.findall("attvalues/attvalue"):
            id = element.get("for") or element.get("id", "")  # GEXF 1.0 calls it "id".
            title, type_name, is_dynamic = self._declarations.get(id) or _Declaration(id, "string")
            value = parse_typed(element.get("value"), type_name)
            if is_dynamic and (period := _period(element)) != (None, None):
                attributes.setdefault(title, []).append((value, *period))
            else:
                attributes[title] = value
        for name in ("spells", "slices"):
            if (periods := owner.find(name)) is not None:
                attributes[name] = list(map(_period, periods))
        attributes |= without_blanks({name: _time(owner, name) for name in _TIME_ATTRIBUTES})
        for name, value in (self._defaults | without_blanks(built_in)).items():
            attributes.setdefault(name, value)
        return attributes


def read_gexf(root: Element) -> GraphFile:
    """Read a GEXF document whose tags have no namespace. A nested node gets its parent as `pid`."""
    graph = only_graph(root.findall("graph"), "<graph> element")
    node_schema, edge_schema = _Schema(graph, "node"), _Schema(graph, "edge")
    edge_default = graph.get("defaultedgetype", "undirected").lower()
    file = GraphFile(is_directed=edge_default == "directed", weight_defaults_to_one=True)

    def add_nodes(owner: Element, parent: str | None) -> None:
        for node in owner.findall("nodes/node"):
            built_in = {
                "parents": [link.get("for") for link in node.findall("parents/parent")] or None,
                "viz": _viz(node) or None,
                "label": node.get("label"),
                "pid": node.get("pid", parent),
            }
            file.add_node(node.get("id"), node_schema.read_attributes(node, built_in))
            add_nodes(node, node.get("id"))

    add_nodes(graph, None)
    for edge in graph.iter("edge"):
        built_in = {
            "id": edge.get("id"),
            "weight": parse_typed(edge.get("weight"), "double"),
            "label": edge.get("label"),
            "kind": edge.get("kind"),
        }
        attributes = edge_schema.read_attributes(edge, built_in)
        attributes.pop("networkx_key", None)  # networkx numbers the parallel edges.
        is_directed = edge.get("type", edge_default).lower() == "directed"
        file.add_edge(edge.get("source"), edge.get("target"), attributes, is_directed)
    return file


def _time(element: Element, name: str) -> Any:
    """Return the time in the XML attribute `name`: a number, the text of a date, or `None`."""
    text = element.get(name) or element.get(f"{name}open")
    if not text:
        return None
    number = parse_number(text)
    return text if number is None else number


def _period(element: Element) -> tuple[Any, Any]:
    """Return an element's start and end. A timestamp is both."""
    start, end, timestamp = (_time(element, name) for name in _TIME_ATTRIBUTES)
    return (start, end) if timestamp is None else (timestamp, timestamp)


def _viz(node: Element) -> Attributes:
    """Return a node's colour, size, shape and position, in the form that networkx writes back."""
    viz: Attributes = {}
    if (color := node.find("color")) is not None:
        if hexadecimal := color.get("hex"):
            channels = list(bytes.fromhex(hexadecimal.lstrip("#")))
        else:
            channels = [int(float(color.get(channel, 0))) for channel in "rgb"]
        viz["color"] = dict(zip("rgb", channels, strict=False), a=float(color.get("a", 1)))
    if (size := node.find("size")) is not None:
        viz["size"] = float(size.get("value", 1))
    if (shape := node.find("shape")) is not None:
        viz["shape"] = shape.get("uri") or shape.get("value") or shape.get("shape")
    if (position := node.find("position")) is not None:
        viz["position"] = {axis: float(position.get(axis, 0)) for axis in "xyz"}
    return without_blanks(viz)
