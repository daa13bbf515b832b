"""Writes a graph and its edges' and nodes' columns as GraphML or GEXF, through networkx."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from geomoe._util.errors import InputError
from geomoe._util.files import atomic_path, reporting_write_errors
from geomoe.graph import Graph
from geomoe.io.arrays import blank
from geomoe.io.cells import Column

GRAPH_OUTPUTS = (".graphml", ".gexf")

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SCHEMA_SPELLINGS = {"True": "true", "False": "false", "inf": "INF", "-inf": "-INF", "nan": "NaN"}
# networkx would write attributes with these names as parts of the GEXF element itself.
_GEXF_RESERVED = ("id", "pid", "start", "end", "type", "key", "parents", "slices", "spells", "viz")


def write_graph(
    graph: Graph, edge_columns: Mapping[str, Column], node_columns: Mapping[str, Column], path: Path
) -> None:
    """Write a `.graphml` or `.gexf` file, with each column as an attribute. Blanks are left out."""
    import networkx as nx

    is_gexf, ids = path.suffix.lower() == ".gexf", _xml_strings(graph.ids.tolist())
    if len(set(ids)) < len(ids):
        raise InputError(f"Cannot write {path}: some ids differ only in type, like 1 and '1'.")
    network = nx.DiGraph() if graph.directed else nx.Graph()
    network.add_nodes_from(zip(ids, _attribute_rows(node_columns, len(ids), is_gexf), strict=True))
    rows = zip(
        graph.edges.tolist(), _attribute_rows(edge_columns, graph.num_edges, is_gexf), strict=True
    )
    network.add_edges_from((ids[source], ids[target], row) for (source, target), row in rows)
    with reporting_write_errors(path), atomic_path(path) as draft:
        (nx.write_gexf if is_gexf else _write_graphml)(network, draft)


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


def _attribute_rows(
    columns: Mapping[str, Column], count: int, is_gexf: bool
) -> list[dict[str, Any]]:
    """Transpose columns into a dictionary of attributes for each of `count` nodes or edges."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, cells in zip(_xml_strings(list(columns)), columns.values(), strict=True):
        filled = np.flatnonzero(~blank(cells))
        values = (cells.astype(str) if cells.dtype.kind in "Mm" else cells)[filled].tolist()
        types = set(map(type, values))
        # Gephi's positions and colours stay dictionaries, which networkx writes as it read them.
        if not (is_gexf and name == "viz" and types == {dict}):
            values = _to_common_type(values, types)
            is_reserved = name in _GEXF_RESERVED or (name == "weight" and not _are_finite(values))
            while is_gexf and is_reserved:
                name = f"input_{name}"
                is_reserved = name in columns
        for row, value in zip(filled.tolist(), values, strict=True):
            rows[row][name] = value
    return rows


def _are_finite(values: list[Any]) -> bool:
    return all(type(value) in (int, float) and math.isfinite(value) for value in values)


def _to_common_type(values: list[Any], types: set[type]) -> list[Any]:
    """Convert values of the given `types` to one type, since an XML attribute declares just one."""
    if types == {int} and not all(-(2**63) <= value < 2**63 for value in values):
        return _xml_strings(values)  # Neither format has a longer integer.
    if types in ({int}, {float}, {bool}):
        return values
    return list(map(float, values)) if types == {int, float} else _xml_strings(values)


def _xml_strings(values: list[Any]) -> list[str]:
    """Return the values as text, and refuse a character that XML cannot hold."""
    texts = list(map(str, values))
    if invalid := next(filter(_NOT_XML.search, texts), None):
        raise InputError(
            f"XML cannot hold the control character in {invalid[:60]!r}. Write a table."
        )
    return texts
