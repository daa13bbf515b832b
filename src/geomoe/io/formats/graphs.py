"""The registry of file formats that hold a whole graph, and the functions that open them.

To add a format, write a module whose function turns the file's text into a `GraphFile`, and add a
line to `_FORMATS`. SIF, JSON and Matrix Market are not in the registry, because only their content
shows whether they hold a graph or a table. `geomoe.io.edges` decides that.
"""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable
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
    explain_read_errors,
    extension,
    open_bytes,
    read_whole_text,
)
from geomoe.io.formats.pajek import read_pajek
from geomoe.io.formats.sif import is_edge_table, read_sif, sif_rows

_Reader = Callable[[Path, str | None], Any]  # Takes a path and the encoding that the user named.


def read_graph_file(path: Path, encoding: str | None) -> Any:
    """Read a file whose extension is in `GRAPH_FORMATS`, as a `GraphFile` or a networkx graph."""
    with explain_read_errors(GRAPH_FORMATS[extension(path)], path):
        return _READERS[extension(path)](path, encoding)


def read_sif_file(path: Path, encoding: str | None) -> GraphFile | None:
    """Read a `.sif` file. Return `None` if it is empty or is an edge table, to be read as one."""
    rows = sif_rows(_read_text(path, encoding))
    if not rows or is_edge_table(rows):
        return None
    with explain_read_errors("SIF", path):
        return read_sif(rows)


def read_matrix_market(path: Path) -> Any:
    """Read a Matrix Market file as a SciPy sparse array, through `scipy.io.mmread`."""
    from scipy import sparse
    from scipy.io import mmread

    check_unpacked_size(path)
    with open_bytes(path) as stream:
        # Files from Network Repository start with one percent sign, and SciPy needs two.
        content = b"%%" + stream.read().removeprefix(BOM_UTF8).lstrip(b"%").rstrip() + b"\n"
    with explain_read_errors("Matrix Market", path):
        return sparse.coo_array(mmread(io.BytesIO(content)))


def _read_text(path: Path, encoding: str | None) -> str:
    """Return the whole text of a file, with every line ending as a line feed."""
    return re.sub(r"\r\n?", "\n", read_whole_text(path, encoding))


def _from_text(parse: Callable[[str], Any]) -> _Reader:
    """Wrap a parser of text as a reader of files."""
    return lambda path, encoding: parse(_read_text(path, encoding))


def _read_xml(path: Path, _encoding: str | None) -> GraphFile:
    """Read GraphML or GEXF, whichever the root element says. XML declares its own encoding.

    The standard library's parser loads no external entities, and limits how far entities expand.
    """
    check_unpacked_size(path)
    with open_bytes(path) as stream:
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


def _parse_adjacency_list(text: str) -> Any:
    """Parse rows of a node and its neighbours into a networkx graph.

    Cells may be separated by tabs, commas or spaces, and a colon may follow the node: `0: 1 2`.
    """
    import networkx as nx

    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    if any(line.rstrip().endswith("}") for line in lines):
        raise ValueError("it has a line for each edge; save it with networkx.write_adjlist")
    separator = next((mark for mark in "\t," if mark in "".join(lines)), " ")
    lines = [re.sub(r"^([^\s,]+):(?=\s|$)", rf"\1{separator}", line) for line in lines]
    rows = ("\t".join(filter(None, map(str.strip, line.split(separator)))) for line in lines)
    return nx.parse_adjlist(rows, comments="\0", delimiter="\t")


# Each format's name for messages, its extensions, and its reader.
_FORMATS: list[tuple[str, list[str], _Reader]] = [
    ("GraphML", [".graphml", ".graphmlz"], _read_xml),
    ("GEXF", [".gexf"], _read_xml),
    ("XML", [".xml"], _read_xml),
    ("GML", [".gml"], _from_text(read_gml)),
    ("Pajek", [".net", ".paj", ".pajek"], _from_text(read_pajek)),
    ("an adjacency list", [".adjlist"], _from_text(_parse_adjacency_list)),
]
GRAPH_FORMATS = {suffix: name for name, suffixes, _ in _FORMATS for suffix in suffixes}
_READERS = {suffix: reader for _, suffixes, reader in _FORMATS for suffix in suffixes}
