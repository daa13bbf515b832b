"""Files that hold a whole graph, and which reader each one needs."""

import io
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from geomoe.io.formats import unsupported
from geomoe.io.formats.gexf import read_gexf
from geomoe.io.formats.gml import read_gml
from geomoe.io.formats.graph_file import GraphFile
from geomoe.io.formats.graphml import read_graphml
from geomoe.io.formats.opening import (
    check_unpacked_size,
    extension,
    open_bytes,
    read_as,
    read_whole_text,
)
from geomoe.io.formats.pajek import read_pajek
from geomoe.io.formats.sif import is_edge_table, read_sif, sif_rows

GRAPH_FORMATS = {
    ".graphml": "GraphML",
    ".graphmlz": "GraphML",
    ".gexf": "GEXF",
    ".xml": "XML",
    ".gml": "GML",
    ".net": "Pajek",
    ".paj": "Pajek",
    ".pajek": "Pajek",
    ".adjlist": "an adjacency list",
}


def read_graph_file(path: Path, encoding: str | None) -> Any:
    """Returns a ``GraphFile``, or a networkx graph for an adjacency list."""
    format_name = GRAPH_FORMATS[extension(path)]
    text_readers = {"GML": read_gml, "Pajek": read_pajek, "an adjacency list": _adjacency_list}
    with read_as(format_name, path):
        if format_name in text_readers:
            return text_readers[format_name](_text(path, encoding))
        return _read_xml(path)


def read_sif_file(path: Path, encoding: str | None) -> GraphFile | None:
    """Returns ``None`` for a file that is empty or is laid out as a table, to be read as one."""
    rows = sif_rows(_text(path, encoding))
    if not rows or is_edge_table(rows):
        return None
    with read_as("SIF", path):
        return read_sif(rows)


def _text(path: Path, encoding: str | None) -> str:
    return re.sub(r"\r\n?", "\n", read_whole_text(path, encoding))


def _read_xml(path: Path) -> GraphFile:
    check_unpacked_size(path)
    with open_bytes(path) as stream:  # XML names its own encoding.
        root = ElementTree.parse(stream).getroot()
    for element in root.iter():  # Programs differ in their namespaces, or use none.
        element.tag = element.tag.rpartition("}")[2]
    if root.tag == "graphml":
        return read_graphml(root)
    if root.tag == "gexf":
        return read_gexf(root)
    if format_name := {"graph": unsupported.XGMML, "RDF": unsupported.RDF}.get(root.tag):
        raise unsupported.unsupported(path, format_name)
    raise ValueError(f"its root is <{root.tag}>, and only GraphML and GEXF are read")


def _adjacency_list(text: str) -> Any:
    import networkx as nx

    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    if any(line.rstrip().endswith("}") for line in lines):
        raise ValueError("it has a line for each edge; save it with networkx.write_adjlist")
    separator = next((mark for mark in "\t," if mark in "".join(lines)), " ")
    lines = [re.sub(r"^([^\s,]+):(?=\s|$)", rf"\1{separator}", line) for line in lines]  # 0: 1 2
    rows = ("\t".join(filter(None, map(str.strip, line.split(separator)))) for line in lines)
    return nx.parse_adjlist(rows, comments="\0", delimiter="\t")


def read_matrix_market(path: Path) -> Any:
    """A SciPy sparse array."""
    from scipy import io as matrices
    from scipy import sparse

    check_unpacked_size(path)
    with open_bytes(path) as stream:
        # Network Repository's banner has one percent sign.
        content = b"%%" + stream.read().removeprefix(b"\xef\xbb\xbf").lstrip(b"%").rstrip() + b"\n"
    with read_as("Matrix Market", path):
        return sparse.coo_array(matrices.mmread(io.BytesIO(content)))
