"""Recognising formats that cannot be read, so that the error names the format."""

import re
from itertools import pairwise
from pathlib import Path

from geomoe._util.errors import InputError
from geomoe.io.cells import is_number
from geomoe.io.formats.opening import extension

DL, LGL, XGMML = "a UCINET DL graph", "an LGL graph", "an XGMML graph"
N_TRIPLES, RDF = "RDF in N-Triples", "RDF"

_BY_EXTENSION = {
    ".dl": DL,
    ".lgl": LGL,
    ".xgmml": XGMML,
    ".nt": N_TRIPLES,
    ".nq": "RDF in N-Quads",
    ".ttl": "RDF in Turtle",
    **dict.fromkeys([".rdf", ".owl", ".n3", ".jsonld"], RDF),
    **dict.fromkeys([".dot", ".gv"], "a Graphviz drawing"),
    ".gdf": "a GDF graph",
    ".tgf": "a Trivial Graph Format graph",
    **dict.fromkeys([".gr", ".dimacs"], "a DIMACS graph"),
    **dict.fromkeys([".gw", ".leda"], "a LEDA graph"),
    **dict.fromkeys([".g6", ".s6"], "a graph6 or sparse6 graph"),
    ".vna": "a NetDraw VNA graph",
    ".tlp": "a Tulip graph",
    ".gt": "a binary graph-tool graph",
    ".gephi": "a Gephi project",
    ".cys": "a Cytoscape session",
    **dict.fromkeys([".cx", ".cx2"], "a Cytoscape CX network"),
    **dict.fromkeys([".pickle", ".pkl", ".gpickle"], "a Python pickle"),
    **dict.fromkeys([".rds", ".rda", ".rdata"], "an R data file"),
    ".numbers": "a Numbers document",
    ".npy": "a NumPy array",
    ".npz": "a NumPy archive",
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst")
_BY_FIRST_LINES = {
    DL: re.compile(r"dl[\s,]+(n|nr|nc|nm|format)\s*=", re.IGNORECASE),
    N_TRIPLES: re.compile(r"(<\S+>|_:\S+)\s+<\S+>\s+\S.*\.[ \t]*(\r|\n|$)"),
}
# These formats are supported, but only under their own extensions.
_MISNAMED = {
    ("Pajek", ".net"): re.compile(r"\*(network\b|vertices\s+\d)", re.IGNORECASE),
    ("GML", ".gml"): re.compile(r"((Creator|Version)\s.*\s+)*graph\s*\["),
    ("XML", ".xml"): re.compile(r"<(\?xml|graphml|gexf)\s"),
}
_LGL_HEAD = re.compile(r"# (\S+)\s*")


def unsupported(path: Path, format_name: str) -> InputError:
    """Return the error for a file whose format is recognised but not supported."""
    return InputError(
        f"{path} is {format_name}, which is not supported. Save a graph as GraphML, or its rows "
        "as CSV."
    )


def refuse_unsupported_extension(path: Path) -> None:
    """Refuse a file whose extension is that of an unsupported format or of an archive."""
    if (suffix := extension(path)) in _BY_EXTENSION:
        raise unsupported(path, _BY_EXTENSION[suffix])
    if suffix in _ARCHIVES:
        raise InputError(f"{path} is an archive. Unpack it; only gzip is read as it is.")


def refuse_unsupported_content(path: Path, first_lines: list[str]) -> None:
    """Refuse a graph format under an extension like `.txt`, which could pass for a table."""
    start = "".join(line[:1000] for line in first_lines if not line.startswith(("#", "%"))).lstrip()
    for format_name, pattern in _BY_FIRST_LINES.items():
        if pattern.match(start):
            raise unsupported(path, format_name)
    for (format_name, suffix), pattern in _MISNAMED.items():
        if pattern.match(start):
            raise InputError(
                f"{path} is {format_name}, not a table. Give it the extension {suffix}."
            )
    if _is_lgl(first_lines):
        raise unsupported(path, LGL)


def _is_lgl(lines: list[str]) -> bool:
    """Return whether the lines are in the Large Graph Layout (LGL) format.

    In LGL, a head line like `# a` names a node, and each line below it a neighbour and a weight.
    """
    heads = [match[1] for match in map(_LGL_HEAD.fullmatch, lines) if match]
    if len(heads) < 2 or not _LGL_HEAD.fullmatch(lines[0]):
        return False
    rows = [line.split() for line in lines if line.strip() and not _LGL_HEAD.fullmatch(line)]
    are_neighbours = all(len(row) == 1 or (len(row) == 2 and is_number(row[1])) for row in rows)
    if not are_neighbours or any(row[0] in heads for row in rows):
        return are_neighbours
    # No head is a neighbour in a bipartite graph, so the heads must differ from comments otherwise.
    is_head = [bool(_LGL_HEAD.fullmatch(line)) for line in lines if line.strip()]
    num_groups = sum(above and not below for above, below in pairwise(is_head))
    has_names = not any(map(is_number, [*heads, *(row[0] for row in rows)]))
    has_fractions = all(map(is_number, heads)) and any("." in row[-1] for row in rows)
    return num_groups > 1 and (has_names or has_fractions)
