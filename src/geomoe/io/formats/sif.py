"""Reads Cytoscape's simple interaction format (SIF), for which networkx has no reader.

Each row holds a source, an interaction type and any number of targets. Ordinary edge tables are
also saved as `.sif`, so much of this module tells the two apart.
"""

import re

from geomoe.io.cells import is_number, normalise_name
from geomoe.io.endpoints import endpoints_by_name
from geomoe.io.formats.graph_file import GraphFile

_INTERACTION_HEADING = re.compile(
    r"(interaction|relation(ship)?|edge|link)(type)?|type|predicate|effect|action"
)
_INTERACTION_CODES = {"pp", "pd", "pr", "rc", "cr", "gl", "pm", "mp"}  # From Cytoscape's manual.
_TABLE_ADVICE = "name the ends with `source=1` and `target=3`"


def sif_rows(text: str) -> list[list[str]]:
    """Split the text of a SIF file into rows of cells, without blank lines and comments.

    As in Cytoscape, cells are split on tabs if the file has any, so that names may hold spaces.
    """
    lines = [line.strip() for line in text.split("\n") if line.split()[:1] not in ([], ["#"])]
    data_lines = [line for line in lines if not line.startswith("#")]
    separator = "\t" if any("\t" in line for line in data_lines or lines) else None
    rows = [list(filter(None, map(str.strip, line.split(separator)))) for line in lines]
    return _without_comments(rows) if 0 < len(data_lines) < len(lines) else rows


def _without_comments(rows: list[list[str]]) -> list[list[str]]:
    """Drop the rows of a SIF file that are comments.

    A row that starts with `#` is data if that name is a target elsewhere, or if its second cell
    is a known interaction type, since a node may be a hashtag.
    """
    edges = [row for row in rows if len(row) > 2 and not row[0].startswith("#")]
    interactions, targets = {row[1] for row in edges}, {name for row in edges for name in row[2:]}
    return [
        row
        for row in rows
        if not row[0].startswith("#")
        or row[0] in targets
        or (len(row) > 2 and row[1] in interactions | _INTERACTION_CODES)
    ]


def is_edge_table(rows: list[list[str]]) -> bool:
    """Return whether the rows are an ordinary edge table, and not SIF.

    They are a table if a header names the ends, or if the target is in the second column, as in
    `a b 0.5`. The column of targets is taken to be the one that shares more names with the first.
    """
    if endpoints_by_name(rows[0]) and _may_start_with_header(rows):
        return True
    if any(len(row) < 3 for row in rows):
        return False
    first, second, third = ({row[index] for row in rows} for index in range(3))
    if second & _INTERACTION_CODES:
        return False
    has_numbers = all(map(is_number, third))
    if third <= _INTERACTION_CODES or (has_numbers and any("." in cell for cell in third - first)):
        return first.isdisjoint(third) or len(first & second) > len(first & third)
    # Interactions may be numbered like the nodes, but then they are fewer than the targets.
    is_second_a_node = len(second) >= len(third) or not all(map(is_number, second))
    return is_second_a_node and len(first & second) > len(first & third)


def _may_start_with_header(rows: list[list[str]]) -> bool:
    """Return whether the first row of a SIF file could be a header rather than an edge.

    Headings such as SRC and DST are also names of genes, so a header's first three cells must not
    appear in any later row.
    """
    cells = set(rows[0][:3])
    return cells.isdisjoint(_INTERACTION_CODES) and all(map(cells.isdisjoint, rows[1:]))


def read_sif(rows: list[list[str]]) -> GraphFile:
    """Read the rows from `sif_rows`. A row of one name is a node, which needs no edge."""
    file = GraphFile(is_directed=True)
    heading = normalise_name(rows[0][1]) if len(rows) > 1 and len(rows[0]) > 2 else ""
    if _INTERACTION_HEADING.fullmatch(heading) and _may_start_with_header(rows):
        header, *rows = rows
        if len(header) > 3:
            raise ValueError(f"its header has more than three columns; {_TABLE_ADVICE}")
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
    """Raise `ValueError` if the fourth column of a SIF file looks like edge weights.

    SIF has no weights, yet some files add them, and they would pass for more targets.
    """
    edges = [row for row in rows if len(row) > 1]
    if not edges or not all(len(row) > 3 and is_number(row[3]) for row in edges):
        return
    if not all(row[2].isdecimal() and row[3].isdecimal() for row in edges):
        raise ValueError(
            "its fourth column holds numbers, which would be more targets; if they describe the "
            f"edges, {_TABLE_ADVICE}"
        )
