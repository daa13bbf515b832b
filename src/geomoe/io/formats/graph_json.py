"""Graphs in JSON: the node-link form of networkx and D3, and those of Gephi and Cytoscape."""

from typing import Any

from geomoe.io.formats.graph_file import Attributes, GraphFile


def is_graph_json(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_node_link = "nodes" in value and ("edges" in value or "links" in value)
    return is_node_link or isinstance(value.get("elements"), dict | list)


def read_graph_json(document: dict[str, Any]) -> GraphFile:
    if "nodes" not in document:
        return _node_link(*_cytoscape_elements(document), document.get("directed", True), "id")
    nodes = _listed_nodes(document["nodes"])
    edges = document["edges" if "edges" in document else "links"]
    if not all(isinstance(edge, dict) for edge in edges):
        raise ValueError("each edge must be an object with a source and a target")
    if any("data" in edge and "source" not in edge for edge in edges[:1]):
        return read_graph_json({"elements": {"nodes": nodes, "edges": edges}})
    if nodes and all("key" in node and "id" not in node for node in nodes):
        return _graphology(document, nodes, edges)
    if document.get("multigraph", True):  # networkx numbers the parallel edges.
        edges = [_without(edge, "key") for edge in edges]
    # D3's links give a node's id or its name or, as numbers, its place in the list.
    has_ids = any("id" in node for node in nodes)
    are_places = all(type(edge.get(end)) is int for edge in edges for end in ("source", "target"))
    if are_places and nodes and all(isinstance(node.get("id"), str) for node in nodes):
        edges = _with_ids_for_places(edges, [node["id"] for node in nodes])
    elif are_places or has_ids:
        nodes = [node | {"id": node.get("id", place)} for place, node in enumerate(nodes)]
    id_key = "id" if has_ids or are_places else "name"
    return _node_link(nodes, edges, bool(document.get("directed")), id_key)


def _listed_nodes(nodes: Any) -> list[Attributes]:
    """Return a JSON graph's nodes as a list of dictionaries.

    Nodes may be listed as objects or as ids, or be one object with each id as a key.
    """
    if not isinstance(nodes, dict):
        return [node if isinstance(node, dict) else {"id": node} for node in nodes]
    return [
        (node if isinstance(node, dict) else {"label": node}) | {"id": id}
        for id, node in nodes.items()
    ]


def _with_ids_for_places(edges: list[Attributes], ids: list[str]) -> list[Attributes]:
    """Replace edge ends that are positions in the node list with those nodes' ids.

    Ids that are themselves numerals, like ``"7"``, are matched by value and not by place.
    """
    are_numerals = all(id.isdecimal() for id in ids)
    id_of = {int(id): id for id in ids} if are_numerals else dict(enumerate(ids))
    ends = ("source", "target")
    return [edge | {end: id_of.get(edge[end], edge[end]) for end in ends} for edge in edges]


def _node_link(
    nodes: list[Attributes], edges: list[Attributes], is_directed: bool, id_key: str
) -> GraphFile:
    file = GraphFile(is_directed=is_directed)
    for node in nodes:
        file.add_node(_hashable(node.get(id_key)), _attributes(node, id_key))
    for edge in edges:
        source, target = _hashable(edge.get("source")), _hashable(edge.get("target"))
        file.add_edge(source, target, _attributes(edge, "source", "target"), is_directed)
    if nodes:
        file.check_ends()
    return file


def _graphology(
    document: dict[str, Any], nodes: list[Attributes], edges: list[Attributes]
) -> GraphFile:
    """Read a graph in Graphology's JSON format, which Gephi exports.

    Its keys are text even where they are written as numbers.
    """
    kind = document.get("options", {}).get("type", "mixed")
    file = GraphFile(is_directed=kind == "directed", omits_unit_weights=True)
    for node in nodes:
        file.add_node(str(node["key"]), _attributes(node, "key"))
    for edge in edges:
        is_directed = kind != "undirected" and not edge.get("undirected")
        attributes = _attributes(edge, "key", "source", "target", "undirected")
        file.add_edge(str(edge["source"]), str(edge["target"]), attributes, is_directed)
    file.check_ends()
    return file


def _cytoscape_elements(document: dict[str, Any]) -> tuple[list[Attributes], list[Attributes]]:
    """Returns the data of the nodes and of the edges, which may be in one list or in two."""
    elements = document["elements"]
    if isinstance(elements, list):
        rows = [element["data"] for element in elements]
        is_edge = [{"source", "target"} <= row.keys() for row in rows]
        nodes = [row for row, flag in zip(rows, is_edge, strict=True) if not flag]
        edges = [row for row, flag in zip(rows, is_edge, strict=True) if flag]
    else:
        nodes, edges = ([e["data"] for e in elements.get(key, [])] for key in ("nodes", "edges"))
    # networkx writes each id as text, and the edges' ends as they were.
    return (
        [node | {"id": str(node["id"])} for node in nodes],
        [edge | {end: str(_hashable(edge[end])) for end in ("source", "target")} for edge in edges],
    )


def _attributes(element: Attributes, *structural_keys: str) -> Attributes:
    """Return a node's or edge's attributes, with those that Gephi nests under ``attributes``."""
    nested = element.get("attributes")
    if isinstance(nested, dict):
        return _without(element, "attributes", *structural_keys) | nested
    return _without(element, *structural_keys)


def _without(element: Attributes, *keys: str) -> Attributes:
    return {key: value for key, value in element.items() if key not in keys}


def _hashable(id: Any) -> Any:
    """Turn a node id from JSON into a hashable value.

    JSON has only lists for the tuples that name nodes. D3 may put a whole node at an end.
    """
    if isinstance(id, dict):
        return _hashable(id.get("id", id.get("name")))
    return tuple(map(_hashable, id)) if isinstance(id, list) else id
