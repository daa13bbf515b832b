"""GEXF of any version, as Gephi and networkx write it."""

from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    parse_number,
    parse_typed,
    several_graphs,
    without_blanks,
)

_TIMES = ("start", "end", "timestamp")


class _Column(NamedTuple):
    title: str
    type_name: str
    is_dynamic: bool = False


class _Columns:
    """The attributes that a file declares for its nodes, or for its edges."""

    def __init__(self, graph: Element, domain: str) -> None:
        self._columns = {"weight": _Column("weight", "double")} if domain == "edge" else {}
        self.defaults: Attributes = {}
        for group in graph.findall(f"attributes[@class='{domain}']"):
            for element in group.findall("attribute"):
                id, type_name = element.get("id", ""), element.get("type", "string").lower()
                # Gephi gives the edges' own weight the title "Weight" when it changes over time.
                title = id if (domain, id) == ("edge", "weight") else element.get("title") or id
                self._columns[id] = _Column(title, type_name, group.get("mode") == "dynamic")
                self.defaults[title] = parse_typed(element.findtext("default"), type_name)
        self.defaults = without_blanks(self.defaults)

    def attributes(self, owner: Element) -> Attributes:
        """Return the attribute values of a GEXF node or edge element.

        A value that changes over time becomes a list of ``(value, start, end)``.
        """
        attributes: Attributes = {}
        for element in owner.findall("attvalues/attvalue"):
            id = element.get("for") or element.get("id", "")  # The latter is from GEXF 1.0.
            title, type_name, is_dynamic = self._columns.get(id) or _Column(id, "string")
            value = parse_typed(element.get("value"), type_name)
            if is_dynamic and (period := _period(element)) != (None, None):
                attributes.setdefault(title, []).append((value, *period))
            else:
                attributes[title] = value
        for name in ("spells", "slices"):
            if (periods := owner.find(name)) is not None:
                attributes[name] = list(map(_period, periods))
        return attributes | without_blanks({name: _time(owner, name) for name in _TIMES})


def read_gexf(root: Element) -> GraphFile:
    """Reads a document whose tags have no namespace. Nested nodes get their parent as ``pid``."""
    graphs = root.findall("graph")
    if len(graphs) != 1:
        raise several_graphs(len(graphs)) if graphs else ValueError("it has no <graph> element")
    graph = graphs[0]
    node_columns, edge_columns = _Columns(graph, "node"), _Columns(graph, "edge")
    edge_default = graph.get("defaultedgetype", "undirected").lower()
    file = GraphFile(is_directed=edge_default == "directed", omits_unit_weights=True)

    def add_nodes(owner: Element, parent: str | None) -> None:
        for node in owner.findall("nodes/node"):
            built_in = {
                "parents": [link.get("for") for link in node.findall("parents/parent")] or None,
                "viz": _drawing(node) or None,
                "label": node.get("label"),
                "pid": node.get("pid", parent),
            }
            attributes = _merged(node_columns.attributes(node), built_in, node_columns.defaults)
            file.add_node(node.get("id"), attributes)
            add_nodes(node, node.get("id"))

    add_nodes(graph, None)
    for edge in graph.iter("edge"):
        built_in = {
            "id": edge.get("id"),
            "weight": parse_typed(edge.get("weight"), "double"),
            "label": edge.get("label"),
            "kind": edge.get("kind"),
        }
        attributes = _merged(edge_columns.attributes(edge), built_in, edge_columns.defaults)
        attributes.pop("networkx_key", None)
        is_directed = edge.get("type", edge_default).lower() == "directed"
        file.add_edge(edge.get("source"), edge.get("target"), attributes, is_directed)
    return file


def _merged(declared: Attributes, built_in: Attributes, defaults: Attributes) -> Attributes:
    """Combine a node's or edge's declared attributes with GEXF's built-in ones and the defaults.

    Where a declared attribute has the name of a built-in one, the declared one counts.
    """
    fallbacks = defaults | without_blanks(built_in)
    return declared | {name: value for name, value in fallbacks.items() if name not in declared}


def _time(element: Element, name: str) -> Any:
    """Returns a number, the text of a date, or ``None``."""
    text = element.get(name) or element.get(f"{name}open")
    if not text:
        return None
    number = parse_number(text)
    return text if number is None else number


def _period(element: Element) -> tuple[Any, Any]:
    start, end, moment = (_time(element, name) for name in _TIMES)
    return (start, end) if moment is None else (moment, moment)


def _drawing(node: Element) -> Attributes:
    """Returns Gephi's colour, size, shape and position, in the form that networkx writes back."""
    drawing: Attributes = {}
    if (color := node.find("color")) is not None:
        if hexadecimal := color.get("hex"):
            channels = list(bytes.fromhex(hexadecimal.lstrip("#")))
        else:
            channels = [int(float(color.get(channel, 0))) for channel in "rgb"]
        drawing["color"] = dict(zip("rgb", channels, strict=False), a=float(color.get("a", 1)))
    if (size := node.find("size")) is not None:
        drawing["size"] = float(size.get("value", 1))
    if (shape := node.find("shape")) is not None:
        drawing["shape"] = shape.get("uri") or shape.get("value") or shape.get("shape")
    if (position := node.find("position")) is not None:
        drawing["position"] = {axis: float(position.get(axis, 0)) for axis in "xyz"}
    return without_blanks(drawing)
