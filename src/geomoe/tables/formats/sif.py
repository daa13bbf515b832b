"""Cytoscape's simple interaction format, whose rows hold a source, an interaction and targets."""

from geomoe.tables.cells import is_number
from geomoe.tables.formats.graph_file import GraphFile


def sif_rows(text: str) -> list[list[str]]:
    """Splits on tabs if the file has any, so that names may hold spaces, as Cytoscape does."""
    lines = [line.strip() for line in text.split("\n") if not line.startswith("# ")]
    separator = "\t" if any("\t" in line for line in lines) else None
    return [list(filter(None, map(str.strip, line.split(separator)))) for line in lines if line]


def read_sif(rows: list[list[str]]) -> GraphFile:
    """A row that holds one name is a node, which needs no edge."""
    file = GraphFile(is_directed=True)
    _refuse_column_of_numbers(rows)
    for source, *rest in rows:
        if len(rest) == 1:
            raise ValueError(f"the row of {source[:40]!r} has an interaction but no target")
        for name in (source, *rest[1:]):
            file.add_node(name, {})
        for target in rest[1:]:
            file.add_edge(source, target, {"interaction": rest[0]}, is_directed=True)
    return file


def _refuse_column_of_numbers(rows: list[list[str]]) -> None:
    """SIF has no weights, yet some files add them, and they would pass for more targets."""
    edges = [row for row in rows if len(row) > 1]
    if not edges or not all(len(row) > 3 and is_number(row[3]) for row in edges):
        return
    if not all(row[2].isdecimal() and row[3].isdecimal() for row in edges):
        raise ValueError(
            "its fourth column holds numbers, which would be more targets; if they describe the "
            "edges, name the ends with `source=1` and `target=3`"
        )
