"""A graph and its columns as GraphML or GEXF, through the writers of networkx."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from geomoe._util.errors import InputError
from geomoe._util.files import replacing, writing_to
from geomoe.graph import Graph
from geomoe.io.cells import Column, blank

GRAPH_OUTPUTS = (".graphml", ".gexf")

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SCHEMA_SPELLINGS = {"True": "true", "False": "false", "inf": "INF", "-inf": "-INF", "nan": "NaN"}
# networkx would write these as parts of the GEXF element itself.
_GEXF_WORDS = ("id", "pid", "start", "end", "type", "key", "parents", "slices", "spells", "viz")


def write_graph(
    graph: Graph, edges: Mapping[str, Column], nodes: Mapping[str, Column], path: Path
) -> None:
    """Each column has a cell for each edge or node. A blank cell is left out."""
    import networkx as nx

    is_gexf, ids = path.suffix.lower() == ".gexf", _texts(graph.ids.tolist())
    if len(set(ids)) < len(ids):
        raise InputError(f"Cannot write {path}: some ids differ only in type, like 1 and '1'.")
    written = nx.DiGraph() if graph.directed else nx.Graph()
    written.add_nodes_from(zip(ids, _rows(nodes, len(ids), is_gexf), strict=True))
    rows = zip(graph.edges.tolist(), _rows(edges, graph.num_edges, is_gexf), strict=True)
    written.add_edges_from((ids[source], ids[target], row) for (source, target), row in rows)
    with writing_to(path), replacing(path) as draft:
        (nx.write_gexf if is_gexf else _write_graphml)(written, draft)


def _write_graphml(graph: Any, path: Path) -> None:
    """Write a networkx graph as GraphML, with typed values spelt as XML Schema requires.

    networkx alone would spell them as Python does.
    """
    import networkx as nx

    writer = nx.GraphMLWriter(graph)
    typed_keys = {
        key.get("id") for key in writer.xml.iter("key") if key.get("attr.type") != "string"
    }
    for data in writer.xml.iter("data"):
        if data.get("key") in typed_keys:
            data.text = _SCHEMA_SPELLINGS.get(data.text, data.text)
    with path.open("wb") as stream:
        writer.dump(stream)


def _rows(columns: Mapping[str, Column], count: int, is_gexf: bool) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, cells in zip(_texts(list(columns)), columns.values(), strict=True):
        filled = np.flatnonzero(~blank(cells))
        values = (cells.astype(str) if cells.dtype.kind in "Mm" else cells)[filled].tolist()
        kinds = set(map(type, values))
        if not (is_gexf and name == "viz" and kinds == {dict}):  # Gephi's positions and colours.
            values = _of_one_kind(values, kinds)
            is_taken = name in _GEXF_WORDS or (name == "weight" and not _are_finite(values))
            while is_gexf and is_taken:
                name = f"input_{name}"
                is_taken = name in columns
        for row, value in zip(filled.tolist(), values, strict=True):
            rows[row][name] = value
    return rows


def _are_finite(values: list[Any]) -> bool:
    return all(type(value) in (int, float) and math.isfinite(value) for value in values)


def _of_one_kind(values: list[Any], kinds: set[type]) -> list[Any]:
    if kinds == {int} and not all(-(2**63) <= value < 2**63 for value in values):
        return _texts(values)  # Neither format has a longer integer.
    if kinds in ({int}, {float}, {bool}):
        return values
    return list(map(float, values)) if kinds == {int, float} else _texts(values)


def _texts(values: list[Any]) -> list[str]:
    texts = list(map(str, values))
    if odd := next(filter(_NOT_XML.search, texts), None):
        raise InputError(f"XML cannot hold the control character in {odd[:60]!r}. Write a table.")
    return texts
