"""Pajek's networks, and its projects of one network with partitions and vectors."""

import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from geomoe._util.console import log
from geomoe._util.errors import examples
from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    parse_number,
    parse_typed,
    several_graphs,
    unescape,
)

# A header costs a few bytes to write, and each vertex that it declares takes memory.
MAX_UNMENTIONED_VERTICES = 1_000_000

_WORD = re.compile(
    r"""
    (?: "((?> \\" | (?<=[\s"])"[^\s"][^"]*" | . )*?)"  # It may hold escaped or paired quotes.
      | "(.*?)"
      | '(.*?)'
      | (\[[^\]]*\] | \S+)
    )(?!\S)
    """,
    re.VERBOSE,
)
# The name that follows a vertex's number. A named value or a partition may be called "label" too.
_VERTEX_LABEL = "vertex_label"
_PERIODS = re.compile(r"\[[\d\s,*-]*\]")
_EDGE_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_VERTEX_COLUMNS = ("partition", "vector")
_OBJECTS = ("network", *_VERTEX_COLUMNS, "permutation", "cluster", "hierarchy")


class _Section(NamedTuple):
    """A line like ``*Arcs :1 "likes"``, and the lines below it."""

    keyword: str
    heading: str
    lines: list[str]


def read_pajek(text: str) -> GraphFile:
    """Reads the file's one network. Vertices are named by their labels if those all differ."""
    objects = _objects(text)
    networks = [body for head, body in objects if head.keyword == "network" and body]
    if len(networks) > 1:
        raise several_graphs(len(networks))
    if not networks or networks[0][0].keyword != "vertices":
        raise ValueError("it has no *Vertices line above its edges")
    file = _network(*networks[0])
    for head, body in objects:
        if head.keyword in _VERTEX_COLUMNS:
            _add_column(file, head, body)
    file.use_labels_as_ids(_VERTEX_LABEL)
    if not any("label" in attributes for attributes in file.nodes.values()):
        for attributes in file.nodes.values():
            if _VERTEX_LABEL in attributes:
                attributes["label"] = attributes.pop(_VERTEX_LABEL)
    return file


def _objects(text: str) -> list[tuple[_Section, list[_Section]]]:
    """Splits a project into its networks, partitions and so on, each with its own sections."""
    objects: list[tuple[_Section, list[_Section]]] = [(_Section("network", "", []), [])]
    lines: list[str] = []  # Any text above the first section is a title.
    for line in map(str.strip, text.split("\n")):
        if line.startswith("*"):
            keyword, heading = re.findall(r"\*\s*([A-Za-z]*)\s*(.*)", line)[0]
            section = _Section(keyword.lower(), heading, lines := [])
            body = objects[-1][1]
            if section.keyword in _OBJECTS:
                objects.append((section, []))
            elif section.keyword == "vertices" and body:  # *Network is optional.
                objects.append((_Section("network", "", []), [section]))
            elif section.keyword in ("vertices", *_EDGE_SECTIONS):
                body.append(section)
            else:
                raise ValueError(f"*{keyword} is not read; save the network with *Edges or *Arcs")
        elif line and not line.startswith(("%", "#")):
            lines.append(line)
    return objects


def _network(vertices: _Section, *edge_sections: _Section) -> GraphFile:
    sizes = vertices.heading.partition("%")[0].split()
    if len(sizes) not in (1, 2) or not all(map(str.isdecimal, sizes)):
        raise ValueError(f"'*Vertices {vertices.heading[:40]}' does not give their number")
    count, first_side = int(sizes[0]), int(sizes[1]) if sizes[1:] else 0
    if first_side > count:
        raise ValueError(f"its first mode has {first_side:,} of only {count:,} vertices")
    listed = GraphFile()
    for number, *words in map(_words, vertices.lines):
        listed.add_node(_vertex(number, count, {}), _vertex_attributes(words))
    by_label = {
        row[_VERTEX_LABEL]: str(id) for id, row in listed.nodes.items() if _VERTEX_LABEL in row
    }
    file = GraphFile(omits_unit_weights=True)
    for section in edge_sections:
        is_matrix = section.keyword == "matrix"
        is_directed = section.keyword.startswith("arcs") or (is_matrix and not first_side)
        relation = _relation(section.heading)
        rows = _matrix(section, count, first_side) if is_matrix else _edge_rows(section)
        for *ends, attributes in rows:
            source, target = (_vertex(end, count, by_label) for end in ends)
            file.add_edge(source, target, attributes | relation, is_directed)
    mentioned = {end for edge in file.edges for end in (edge.source, edge.target)}
    mentioned.update(listed.nodes)
    if count - len(mentioned) > MAX_UNMENTIONED_VERTICES:
        raise ValueError(
            f"it declares {count:,} vertices and mentions only {len(mentioned):,}; the limit is "
            f"{MAX_UNMENTIONED_VERTICES:,} more than it mentions, so correct the *Vertices line"
        )
    for id in map(str, range(1, count + 1)):
        file.nodes[id] = ({_VERTEX_LABEL: id} if by_label else {}) | listed.nodes.get(id, {})
    if 0 < first_side < count:
        file.sides = [0] * first_side + [1] * (count - first_side)
    return file


def _words(line: str) -> list[str]:
    if '"' not in line and "'" not in line and "[" not in line:
        return line.split()
    return [
        bare or unescape("".join(quoted).replace('\\"', '"'))
        for *quoted, bare in _WORD.findall(line)
    ]


def _vertex(word: str, count: int, by_label: dict[str, str]) -> str:
    """Returns the vertex's number as text. Some programs write an edge's ends as labels."""
    if word.isdecimal() and 1 <= int(word) <= count:
        return str(int(word))
    if word in by_label:
        return by_label[word]
    raise ValueError(f"it names the vertex {word[:40]!r}, and its vertices are 1 to {count:,}")


def _vertex_attributes(words: list[str]) -> Attributes:
    """Reads ``label x y z shape`` and then named values, of which any may be absent."""
    attributes: Attributes = {_VERTEX_LABEL: words[0]} if words and words[0] else {}
    rest = words[1:]
    for axis in "xyz":
        if rest and (coordinate := parse_number(rest[0])) is not None:
            attributes[axis], rest = float(coordinate), rest[1:]
    return attributes | _named_values(rest, "shape", attributes)


def _named_values(words: list[str], unnamed: str, taken: Container[str]) -> Attributes:
    """Reads an optional ``unnamed`` value, pairs like ``ic Red``, and periods like ``[1-5]``."""
    periods = {}
    if words and _PERIODS.fullmatch(words[-1]):
        periods, words = {"periods": words[-1]}, words[:-1]
    words = [unnamed, *words] if len(words) % 2 else words
    names = [f"input_{name}" if name in taken else name for name in words[::2]]
    return dict(zip(names, words[1::2], strict=True)) | periods


def _relation(heading: str) -> Attributes:
    """Reads the heading of one of several relations, like ``:2 "dislikes"``."""
    number_and_name = _words(heading[1:])[:2] if heading.startswith(":") else []
    return {"relation": number_and_name[-1]} if number_and_name else {}


def _edge_rows(section: _Section) -> Iterator[tuple[str, str, Attributes]]:
    for line in section.lines:
        words, attributes = _words(line), dict[str, Any]()
        if words[0].endswith(":"):
            attributes["relation"] = words.pop(0)[:-1]
        if section.keyword.endswith("list"):
            # In a list, Pajek ignores a minus sign.
            yield from ((words[0], word.removeprefix("-"), attributes) for word in words[1:])
            continue
        if len(words) < 2:
            raise ValueError(f"the line {line[:40]!r} has only one end of an edge")
        source, target, *rest = words
        if rest and (weight := parse_number(rest[0])) is not None:
            attributes["weight"], rest = float(weight), rest[1:]
        elif len(rest) % 2 and not _PERIODS.fullmatch(rest[-1]):
            attributes["weight"], rest = rest[0], rest[1:]  # Like 0,5, which must not count as 1.
        yield source, target, attributes | _named_values(rest, "note", attributes)


def _matrix(
    section: _Section, count: int, first_side: int
) -> Iterator[tuple[str, str, Attributes]]:
    """Yield the weighted edges of a Pajek ``*Matrix`` section.

    A two-mode matrix has a row for each vertex of one mode, and a column for the other's.
    """
    words = " ".join(section.lines).split()
    offset = 0 if len(words) == count * count else first_side
    height, width = offset or count, count - offset
    if len(words) != height * width:
        raise ValueError(f"its *Matrix has {len(words):,} numbers, not {height:,} by {width:,}")
    for place, word in enumerate(words):
        if word == "0":
            continue
        if (weight := parse_number(word)) is None:
            raise ValueError(f"its *Matrix holds {word[:40]!r}, which is not a number")
        if weight:
            yield str(place // width + 1), str(place % width + offset + 1), {"weight": weight}


def _add_column(file: GraphFile, head: _Section, body: list[_Section]) -> None:
    """Makes a partition or a vector an attribute of the vertices, under its own name."""
    name = head.heading.strip('"') or head.keyword
    words = [word for section in body for line in section.lines for word in line.split()]
    if len(words) != len(file.nodes):
        log.warning(
            "Left out the Pajek %s %s, which has %s values for %s vertices.",
            head.keyword,
            examples([name]),
            f"{len(words):,}",
            f"{len(file.nodes):,}",
        )
        return
    while any(name in attributes for attributes in file.nodes.values()):
        name = f"{head.keyword}_{name}"
    for attributes, word in zip(file.nodes.values(), words, strict=True):
        attributes[name] = parse_typed(word, "double" if head.keyword == "vector" else "int")
