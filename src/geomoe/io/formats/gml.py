"""Reads GML, as igraph, networkx, Gephi, Cytoscape, yEd and graph-tool write it.

`networkx.read_gml` is not used, because it silently reads `1e-09` as 1, and refuses Gephi's
unquoted ids and any parallel edges in a file that does not declare a multigraph.
"""

import html
import re
from collections.abc import Iterator
from typing import Any

from geomoe.io.formats.graph_file import (
    Attributes,
    GraphFile,
    only_graph,
    parse_number,
    unescape,
)

# A token is a quoted string, a comment, a bracket, a stray quote or a bare word.
_TOKEN = re.compile(r'"[^"]*"|#.*|[\[\]"]|[^\s\[\]"]+')
_KEY = re.compile(r"[^\W\d][^\\,]*")
_NAMING_KEYS = ("id", "label", "source", "target")
_LIST_START = "_networkx_list_start"  # networkx puts this before the item of a list of one.
_GEPHI_START = re.compile(r'\s*graph\s*\n\s*\[\s*Creator "Gephi"|\s*Creator "Gephi"\s*graph\s*\n')
_GEPHI_ID = re.compile(r'^([ \t]*(?:id|source|target) )(?!".*"$)(.*\S)', re.MULTILINE)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")

# The contents of a pair of brackets. GML lets a key repeat, so each key has a list of values.
_Block = dict[str, list[Any]]


def read_gml(text: str) -> GraphFile:
    """Read the text of a GML file. The labels of the nodes become their ids if they all differ."""
    text = _with_quoted_ids(text) if _GEPHI_START.match(text) else text
    tokens = (token for token in _TOKEN.finditer(text) if token[0][0] != "#")
    graph = only_graph(_sub_blocks(_parse_block(tokens, is_nested=False), "graph"), "graph [ ... ]")
    file = GraphFile(is_directed=_is_true(graph.get("directed", [0])[0]))
    for attributes in map(_attributes, _sub_blocks(graph, "node")):
        file.add_node(attributes.pop("id", None), attributes)
    for attributes in map(_attributes, _sub_blocks(graph, "edge")):
        if "multigraph" in graph:  # networkx numbers the parallel edges.
            attributes.pop("key", None)
        ends = attributes.pop("source", None), attributes.pop("target", None)
        file.add_edge(*ends, attributes, _is_true(attributes.pop("directed", file.is_directed)))
    file.check_ends()
    file.use_labels_as_ids()
    return file


def _with_quoted_ids(text: str) -> str:
    """Put quotes around the node ids of a GML file from Gephi, unless all are integers.

    Gephi writes any id without quotes, as the rest of its line: `id Jean Valjean`.
    """
    if all(_PLAIN_INTEGER.fullmatch(line[2]) for line in _GEPHI_ID.finditer(text)):
        return text
    return _GEPHI_ID.sub(lambda line: f'{line[1]}"{html.escape(line[2])}"', text)


def _is_true(flag: Any) -> bool:
    return str(flag).lower() in ("1", "true")


def _parse_block(tokens: Iterator[re.Match[str]], is_nested: bool) -> _Block:
    """Consume keys and values up to the closing bracket or, at the top level, the last token."""
    block: _Block = {}
    for key in tokens:
        if key[0] == "]" and is_nested:
            return block
        value = next(tokens, None)
        if not _KEY.fullmatch(key[0]) or value is None or value[0] in ("]", '"'):
            line = key.string.count("\n", 0, key.start()) + 1
            raise ValueError(f"line {line:,} needs a key and its value at {key[0][:40]!r}")
        parsed = _parse_block(tokens, True) if value[0] == "[" else _parse_scalar(key[0], value[0])
        block.setdefault(key[0], []).append(parsed)
    if is_nested:
        raise ValueError("it ends before its last ], so it seems to be cut short")
    return block


def _parse_scalar(key: str, token: str) -> Any:
    if token[0] == '"':
        return unescape(token[1:-1])
    if key in _NAMING_KEYS and token.isalpha():  # A node may be called Nan.
        return token
    number = parse_number(token)
    return token if number is None else number


def _sub_blocks(block: _Block, key: str) -> list[_Block]:
    """Return the bracketed blocks that are the values of `key`, such as each `node [ ... ]`."""
    values = block.get(key, [])
    if not all(isinstance(value, dict) for value in values):
        raise ValueError(f"a {key} is not followed by [")
    return values


def _attributes(block: _Block) -> Attributes:
    """Turn a block into attributes, in which only a repeated key holds a list."""
    attributes: Attributes = {}
    for key, values in block.items():
        items = [_attributes(v) if isinstance(v, dict) else v for v in values if v != _LIST_START]
        attributes[key] = items[0] if len(values) == len(items) == 1 else items
    return attributes
