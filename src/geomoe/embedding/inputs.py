"""What an embedding asks of its input, beyond what the readers check."""

from dataclasses import replace
from typing import Any

import numpy as np

from geomoe._util.errors import InputError, examples
from geomoe.graph import Graph, is_instance
from geomoe.io.cells import as_text, blank, plain
from geomoe.io.nodes import NodeTable
from geomoe.io.numbers import read_numbers

MOST_COLOURS = 20  # Numbers of more values than this are shown on a scale.
_MOST_DIGITS = 100


def colours_of(data: Any, nodes: NodeTable | None, name: str) -> list[str]:
    """A column of the node table, or an attribute of a PyG ``Data``, as text."""
    if nodes is not None:
        cells = nodes.table.columns[nodes.table.pick(name)]
        numbers = read_numbers(cells, name, nodes.table)
        if np.isfinite(numbers[~blank(cells)]).all() and len(np.unique(numbers)) > MOST_COLOURS:
            cells = numbers
    elif is_instance(data, "torch_geometric.data", "Data") and name in data:
        cells = np.ravel(data[name].tolist() if hasattr(data[name], "tolist") else data[name])
        if len(cells) != data.num_nodes:
            raise InputError(f"`colour=` needs one value for each node, which {name!r} has not.")
    else:
        raise InputError(f"`colour=` needs a node table (`nodes=`) or an attribute named {name!r}.")
    texts = zip(as_text(cells), blank(cells), strict=True)
    return ["" if is_blank else text for text, is_blank in texts]


def check_distances(graph: Graph) -> None:
    if not graph.num_edges:
        raise InputError("The graph has no edges, so it has no distances to keep.")
    if graph.lengths is not None and np.abs(np.log10(graph.lengths)).max() > _MOST_DIGITS:
        raise InputError(f"Lengths must be from 1e-{_MOST_DIGITS} to 1e{_MOST_DIGITS}.")


def in_terms_of(old: Graph, graph: Graph) -> Graph:
    """Gives a bipartite graph the old one's sides, known by their names or else by their order."""
    if not (old.sides and graph.sides):
        return graph
    own, sides = graph.sides, graph.sides.of_nodes
    texts = [
        id.removeprefix(own.id(side, ""))
        for side, id in zip(sides, as_text(graph.ids), strict=True)
    ]
    names = [list(map(plain, each.names)) for each in (old.sides, own)]
    if names[0][0] == names[1][1] or names[0][1] == names[1][0]:
        sides = np.where(sides < 0, sides, 1 - sides)
    ids, sides = [], sides.copy()
    for node, text in enumerate(texts):
        named = [side for side in (0, 1) if text.startswith(old.sides.id(side, ""))]
        if old.sides.prefixed and named:
            sides[node] = named[0]
        ids.append(text if named else old.sides.id(sides[node], text))
    distinct, counts = np.unique(ids, return_counts=True)
    if len(distinct) < len(ids):
        raise InputError(
            f"Both sides have the ids {examples(distinct[counts > 1])}, and in the embedding an id "
            "is on one side only."
        )
    return replace(graph, ids=np.array(ids, object), sides=replace(own, of_nodes=sides))
