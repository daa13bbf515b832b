"""GML, as igraph, networkx, Gephi, Cytoscape, yEd and graph-tool write it."""

import html
import re
from collections.abc import Iterator
from typing import Any

from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    parse_number,
    several_graphs,
    unescape,
)

_TOKEN = re.compile(r'"[^"]*"|#.*|[\[\]"]|[^\s\[\]"]+')
_KEY = re.compile(r"[^\W\d][^\\,]*")
_NAMING_KEYS = ("id", "label", "source", "target")
_LIST_START = "_networkx_list_start"  # networkx puts this before the item of a list of one.
_GEPHI_START = re.compile(r'\s*graph\s*\n\s*\[\s*Creator "Gephi"|\s*Creator "Gephi"\s*graph\s*\n')
_GEPHI_ID = re.compile(r'^([ \t]*(?:id|source|target) )(?!".*"$)(.*\S)', re.MULTILINE)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")

# Each key of a GML list has all the values that were given for it.
_Entries = dict[str, list[Any]]


def read_gml(text: str) -> GraphFile:
    """Reads the file's one graph. Nodes are named by their labels if those all differ."""
    text = _with_quoted_ids(text) if _GEPHI_START.match(text) else text
    tokens = (token for token in _TOKEN.finditer(text) if token[0][0] != "#")
    graphs = _lists(_entries(tokens, is_nested=False), "graph")
    if len(graphs) != 1:
        raise several_graphs(len(graphs)) if graphs else ValueError("it has no graph [ ... ]")
    graph = graphs[0]
    file = GraphFile(is_directed=_is_set(graph.get("directed", [0])[0]))
    for attributes in map(_attributes, _lists(graph, "node")):
        file.add_node(attributes.pop("id", None), attributes)
    for attributes in map(_attributes, _lists(graph, "edge")):
        if "multigraph" in graph:  # networkx numbers the parallel edges.
            attributes.pop("key", None)
        ends = attributes.pop("source", None), attributes.pop("target", None)
        file.add_edge(*ends, attributes, _is_set(attributes.pop("directed", file.is_directed)))
    file.check_ends()
    file.use_labels_as_ids()
    return file


def _with_quoted_ids(text: str) -> str:
    """Put quotes around the node ids of a GML file from Gephi, unless all are integers.

    Gephi writes any id without quotes, as the rest of its line: ``id Jean Valjean``.
    """
    if all(_PLAIN_INTEGER.fullmatch(line[2]) for line in _GEPHI_ID.finditer(text)):
        return text
    return _GEPHI_ID.sub(lambda line: f'{line[1]}"{html.escape(line[2])}"', text)


def _is_set(flag: Any) -> bool:
    return str(flag).lower() in ("1", "true")


def _entries(tokens: Iterator[re.Match[str]], is_nested: bool) -> _Entries:
    """Reads keys and values up to the closing bracket, or to the end of the file."""
    entries: _Entries = {}
    for key in tokens:
        if key[0] == "]" and is_nested:
            return entries
        value = next(tokens, None)
        if not _KEY.fullmatch(key[0]) or value is None or value[0] in ("]", '"'):
            line = key.string.count("\n", 0, key.start()) + 1
            raise ValueError(f"line {line:,} needs a key and its value at {key[0][:40]!r}")
        parsed = _entries(tokens, True) if value[0] == "[" else _scalar(key[0], value[0])
        entries.setdefault(key[0], []).append(parsed)
    if is_nested:
        raise ValueError("it ends before its last ], so it seems to be cut short")
    return entries


def _scalar(key: str, token: str) -> Any:
    if token[0] == '"':
        return unescape(token[1:-1])
    if key in _NAMING_KEYS and token.isalpha():  # A node may be called Nan.
        return token
    number = parse_number(token)
    return token if number is None else number


def _lists(entries: _Entries, key: str) -> list[_Entries]:
    values = entries.get(key, [])
    if not all(isinstance(value, dict) for value in values):
        raise ValueError(f"a {key} is not followed by [")
    return values


def _attributes(entries: _Entries) -> Attributes:
    """Turn parsed GML entries into a dictionary, in which a repeated key holds a list."""
    attributes: Attributes = {}
    for key, values in entries.items():
        items = [_attributes(v) if isinstance(v, dict) else v for v in values if v != _LIST_START]
        attributes[key] = items[0] if len(values) == len(items) == 1 else items
    return attributes
