"""Reads Pajek networks, and Pajek projects of one network with partitions and vectors.

`networkx.read_pajek` is not used, because it silently reads an `*Edgeslist` row as one weighted
edge, and the heading of a second section as an edge.
"""

import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from geomoe._util.console import log
from geomoe._util.errors import examples
from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    only_graph,
    parse_number,
    parse_typed,
    unescape,
)

# Without a limit, a `*Vertices` line of a few bytes could declare enough to fill the memory.
MAX_UNMENTIONED_VERTICES = 1_000_000

# A word is in double quotes, in single quotes, in brackets, or bare.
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
# The key for the name after a vertex's number. It is not "label", which an attribute may be called.
_VERTEX_LABEL = "vertex_label"
_VERTICES_LINE = "*Vertices line above its edges"
_PERIODS = re.compile(r"\[[\d\s,*-]*\]")
_EDGE_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_VERTEX_COLUMNS = ("partition", "vector")
_OBJECTS = ("network", *_VERTEX_COLUMNS, "permutation", "cluster", "hierarchy")


class _Section(NamedTuple):
    """A line like `*Arcs :1 "likes"`, as its keyword and the rest, and the lines below it."""

    keyword: str
    heading: str
    lines: list[str]


def read_pajek(text: str) -> GraphFile:
    """Read the text of a Pajek file. The vertices' labels become their ids if they all differ."""
    objects = _split_objects(text)
    networks = [body for head, body in objects if head.keyword == "network" and body]
    sections = only_graph(networks, _VERTICES_LINE)
    if sections[0].keyword != "vertices":
        raise ValueError(f"it has no {_VERTICES_LINE}")
    file = _read_network(*sections)
    for head, body in objects:
        if head.keyword in _VERTEX_COLUMNS:
            _add_vertex_column(file, head, body)
    file.use_labels_as_ids(_VERTEX_LABEL)
    if not any("label" in attributes for attributes in file.nodes.values()):
        for attributes in file.nodes.values():
            if _VERTEX_LABEL in attributes:
                attributes["label"] = attributes.pop(_VERTEX_LABEL)
    return file


def _split_objects(text: str) -> list[tuple[_Section, list[_Section]]]:
    """Split a project into its networks, partitions and so on: each a header and its sections."""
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


def _read_network(vertices: _Section, *edge_sections: _Section) -> GraphFile:
    """Build a graph from a network's sections. Each vertex's id is its number, as text.

    `*Vertices 5 2` declares a two-mode (bipartite) network, whose first 2 vertices are one side.
    """
    sizes = vertices.heading.partition("%")[0].split()
    if len(sizes) not in (1, 2) or not all(map(str.isdecimal, sizes)):
        raise ValueError(f"'*Vertices {vertices.heading[:40]}' does not give their number")
    count, first_mode = int(sizes[0]), int(sizes[1]) if sizes[1:] else 0
    if first_mode > count:
        raise ValueError(f"its first mode has {first_mode:,} of only {count:,} vertices")
    listed = GraphFile()
    for number, *words in map(_split_words, vertices.lines):
        listed.add_node(_vertex_id(number, count, {}), _vertex_attributes(words))
    id_by_label = {
        row[_VERTEX_LABEL]: str(id) for id, row in listed.nodes.items() if _VERTEX_LABEL in row
    }
    file = GraphFile(weight_defaults_to_one=True)
    for section in edge_sections:
        is_matrix = section.keyword == "matrix"
        is_directed = section.keyword.startswith("arcs") or (is_matrix and not first_mode)
        relation = _relation_attribute(section.heading)
        rows = _matrix_edges(section, count, first_mode) if is_matrix else _listed_edges(section)
        for *ends, attributes in rows:
            source, target = (_vertex_id(end, count, id_by_label) for end in ends)
            file.add_edge(source, target, attributes | relation, is_directed)
    mentioned = {end for edge in file.edges for end in (edge.source, edge.target)}
    mentioned.update(listed.nodes)
    if count - len(mentioned) > MAX_UNMENTIONED_VERTICES:
        raise ValueError(
            f"it declares {count:,} vertices and mentions only {len(mentioned):,}; the limit is "
            f"{MAX_UNMENTIONED_VERTICES:,} more than it mentions, so correct the *Vertices line"
        )
    for id in map(str, range(1, count + 1)):
        file.nodes[id] = ({_VERTEX_LABEL: id} if id_by_label else {}) | listed.nodes.get(id, {})
    if 0 < first_mode < count:
        file.sides = [0] * first_mode + [1] * (count - first_mode)
    return file


def _split_words(line: str) -> list[str]:
    """Split a line on spaces, keeping quoted text and bracketed periods whole."""
    if '"' not in line and "'" not in line and "[" not in line:
        return line.split()
    return [
        bare or unescape("".join(quoted).replace('\\"', '"'))
        for *quoted, bare in _WORD.findall(line)
    ]


def _vertex_id(word: str, count: int, id_by_label: dict[str, str]) -> str:
    """Return the number, as text, of the vertex that `word` names by its number or its label."""
    if word.isdecimal() and 1 <= int(word) <= count:
        return str(int(word))
    if word in id_by_label:
        return id_by_label[word]
    raise ValueError(f"it names the vertex {word[:40]!r}, and its vertices are 1 to {count:,}")


def _vertex_attributes(words: list[str]) -> Attributes:
    """Read `label x y z shape` and then named values, any of which may be absent."""
    attributes: Attributes = {_VERTEX_LABEL: words[0]} if words and words[0] else {}
    rest = words[1:]
    for axis in "xyz":
        if rest and (coordinate := parse_number(rest[0])) is not None:
            attributes[axis], rest = float(coordinate), rest[1:]
    return attributes | _named_values(rest, "shape", attributes)


def _named_values(words: list[str], default_name: str, reserved: Container[str]) -> Attributes:
    """Read pairs of a name and a value, like `ic Red`, and a final list of periods, like `[1-5]`.

    If the words do not pair up, the first is an unnamed value, and is stored as `default_name`.
    A name in `reserved` gets the prefix `input_`.
    """
    periods = {}
    if words and _PERIODS.fullmatch(words[-1]):
        periods, words = {"periods": words[-1]}, words[:-1]
    words = [default_name, *words] if len(words) % 2 else words
    names = [f"input_{name}" if name in reserved else name for name in words[::2]]
    return dict(zip(names, words[1::2], strict=True)) | periods


def _relation_attribute(heading: str) -> Attributes:
    """Return the `relation` of the edges under a heading like `:2 "dislikes"`, if it names one."""
    number_and_name = _split_words(heading[1:])[:2] if heading.startswith(":") else []
    return {"relation": number_and_name[-1]} if number_and_name else {}


def _listed_edges(section: _Section) -> Iterator[tuple[str, str, Attributes]]:
    """Yield the ends and attributes of each edge in `*Arcs`, `*Edges` or their `list` forms."""
    for line in section.lines:
        words, attributes = _split_words(line), dict[str, Any]()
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
            attributes["weight"], rest = rest[0], rest[1:]  # Such as 0,5: it must not default to 1.
        yield source, target, attributes | _named_values(rest, "note", attributes)


def _matrix_edges(
    section: _Section, count: int, first_mode: int
) -> Iterator[tuple[str, str, Attributes]]:
    """Yield the weighted edges of a Pajek `*Matrix` section.

    A two-mode matrix has a row for each vertex of one mode, and a column for each of the
    other. `first_mode` is the number of vertices in the first mode, or 0 if there is only one.
    """
    words = " ".join(section.lines).split()
    offset = 0 if len(words) == count * count else first_mode
    height, width = offset or count, count - offset
    if len(words) != height * width:
        raise ValueError(f"its *Matrix has {len(words):,} numbers, not {height:,} by {width:,}")
    for index, word in enumerate(words):
        if word == "0":
            continue
        if (weight := parse_number(word)) is None:
            raise ValueError(f"its *Matrix holds {word[:40]!r}, which is not a number")
        if weight:
            yield str(index // width + 1), str(index % width + offset + 1), {"weight": weight}


def _add_vertex_column(file: GraphFile, head: _Section, body: list[_Section]) -> None:
    """Store a `*Partition` or `*Vector` as an attribute of the vertices, under its heading."""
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
