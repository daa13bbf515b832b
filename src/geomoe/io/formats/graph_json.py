"""Reads graphs in JSON: the node-link form of networkx and D3, and Gephi's and Cytoscape's.

`networkx.node_link_graph` is not used, because it silently drops parallel edges and Gephi's
weights, and makes new nodes of the list positions by which D3's links name their ends.
"""

from typing import Any

from geomoe.io.formats.graph_file import Attributes, GraphFile

_ENDS = ("source", "target")


def is_graph_json(value: Any) -> bool:
    """Return whether a parsed JSON document describes a graph, and not the rows of a table."""
    if not isinstance(value, dict):
        return False
    is_node_link = "nodes" in value and ("edges" in value or "links" in value)
    return is_node_link or isinstance(value.get("elements"), dict | list)


def read_graph_json(document: dict[str, Any]) -> GraphFile:
    """Read a parsed JSON document for which `is_graph_json` holds, in whichever dialect it is."""
    if "nodes" not in document:
        return _read_node_link(*_cytoscape_elements(document), document.get("directed", True), "id")
    nodes = _node_list(document["nodes"])
    edges = document["edges" if "edges" in document else "links"]
    if not all(isinstance(edge, dict) for edge in edges):
        raise ValueError("each edge must be an object with a source and a target")
    if any("data" in edge and "source" not in edge for edge in edges[:1]):  # Cytoscape, unwrapped.
        return read_graph_json({"elements": {"nodes": nodes, "edges": edges}})
    if nodes and all("key" in node and "id" not in node for node in nodes):
        return _read_graphology(document, nodes, edges)
    if document.get("multigraph", True):  # networkx numbers the parallel edges.
        edges = [_without(edge, "key") for edge in edges]
    # A D3 link names each end by the node's id, by its name, or by its index in the list of nodes.
    has_ids = any("id" in node for node in nodes)
    ends_are_indices = all(type(edge.get(end)) is int for edge in edges for end in _ENDS)
    if ends_are_indices and nodes and all(isinstance(node.get("id"), str) for node in nodes):
        edges = _indices_to_ids(edges, [node["id"] for node in nodes])
    elif ends_are_indices or has_ids:
        nodes = [node | {"id": node.get("id", index)} for index, node in enumerate(nodes)]
    id_key = "id" if has_ids or ends_are_indices else "name"
    return _read_node_link(nodes, edges, bool(document.get("directed")), id_key)


def _node_list(nodes: Any) -> list[Attributes]:
    """Return a JSON graph's nodes as a list of dictionaries.

    Nodes may be listed as objects or as ids, or be one object with each id as a key.
    """
    if not isinstance(nodes, dict):
        return [node if isinstance(node, dict) else {"id": node} for node in nodes]
    return [
        (node if isinstance(node, dict) else {"label": node}) | {"id": id}
        for id, node in nodes.items()
    ]


def _indices_to_ids(edges: list[Attributes], ids: list[str]) -> list[Attributes]:
    """Replace edge ends that are indices into the node list with those nodes' ids.

    Ids that are themselves numerals, like `"7"`, are matched by value and not by index.
    """
    are_numerals = all(id.isdecimal() for id in ids)
    id_by_number = {int(id): id for id in ids} if are_numerals else dict(enumerate(ids))
    return [edge | {end: id_by_number.get(edge[end], edge[end]) for end in _ENDS} for edge in edges]


def _read_node_link(
    nodes: list[Attributes], edges: list[Attributes], is_directed: bool, id_key: str
) -> GraphFile:
    """Build a graph from nodes whose id is under `id_key`, and edges with a source and a target."""
    file = GraphFile(is_directed=is_directed)
    for node in nodes:
        file.add_node(_hashable(node.get(id_key)), _attributes(node, id_key))
    for edge in edges:
        source, target = _hashable(edge.get("source")), _hashable(edge.get("target"))
        file.add_edge(source, target, _attributes(edge, *_ENDS), is_directed)
    if nodes:
        file.check_ends()
    return file


def _read_graphology(
    document: dict[str, Any], nodes: list[Attributes], edges: list[Attributes]
) -> GraphFile:
    """Read a graph in Graphology's JSON format, which Gephi exports.

    Its keys are text even where they are written as numbers.
    """
    kind = document.get("options", {}).get("type", "mixed")
    file = GraphFile(is_directed=kind == "directed", weight_defaults_to_one=True)
    for node in nodes:
        file.add_node(str(node["key"]), _attributes(node, "key"))
    for edge in edges:
        is_directed = kind != "undirected" and not edge.get("undirected")
        attributes = _attributes(edge, "key", *_ENDS, "undirected")
        file.add_edge(str(edge["source"]), str(edge["target"]), attributes, is_directed)
    file.check_ends()
    return file


def _cytoscape_elements(document: dict[str, Any]) -> tuple[list[Attributes], list[Attributes]]:
    """Return the nodes and the edges of Cytoscape's JSON, which may be in one list or in two."""
    elements = document["elements"]
    if isinstance(elements, list):
        rows = [element["data"] for element in elements]
        nodes = [row for row in rows if not row.keys() >= set(_ENDS)]
        edges = [row for row in rows if row.keys() >= set(_ENDS)]
    else:
        nodes, edges = ([e["data"] for e in elements.get(key, [])] for key in ("nodes", "edges"))
    # networkx writes each node's id as text but leaves the edges' ends typed, so both become text.
    return (
        [node | {"id": str(node["id"])} for node in nodes],
        [edge | {end: str(_hashable(edge[end])) for end in _ENDS} for edge in edges],
    )


def _attributes(element: Attributes, *structural_keys: str) -> Attributes:
    """Return a node's or edge's attributes, with those that Gephi nests under `attributes`."""
    nested = element.get("attributes")
    if isinstance(nested, dict):
        return _without(element, "attributes", *structural_keys) | nested
    return _without(element, *structural_keys)


def _without(element: Attributes, *keys: str) -> Attributes:
    return {key: value for key, value in element.items() if key not in keys}


def _hashable(id: Any) -> Any:
    """Turn a node id from JSON into a hashable value.

    JSON stores a tuple id as a list, and D3 may put a whole node object at an edge's end.
    """
    if isinstance(id, dict):
        return _hashable(id.get("id", id.get("name")))
    return tuple(map(_hashable, id)) if isinstance(id, list) else id
