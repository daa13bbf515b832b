"""Times, splits and labels from the attributes of a networkx graph's or a PyG ``Data``'s edges."""

from typing import Any

from geomoe._util.errors import InputError, counted
from geomoe.graph import Lengths, is_instance
from geomoe.graph.edge_values import checked_weights
from geomoe.graph.sources import edge_attribute, listed_edges
from geomoe.io.cells import Column
from geomoe.io.edge_list import EdgeList
from geomoe.io.edge_metadata import read_marks
from geomoe.io.options import ReadOptions
from geomoe.io.table import Table


def marked_attributes(source: Any, origin: str, options: ReadOptions) -> dict[str, str]:
    """The attribute to read for each argument, from a source that is no table."""
    if is_instance(source, "networkx", "Graph"):
        return options.marks(lambda name: any(name in row for *_, row in source.edges(data=True)))
    if is_instance(source, "torch_geometric.data", "Data"):
        return options.marks(lambda name: name in source)
    if argument := next(iter(options.marks(lambda _: False)), None):
        raise InputError(
            f"{origin} holds only pairs or a matrix, so it has no column for `{argument}=`. Pass a "
            "table, or a networkx graph or a PyG Data whose edges have that attribute."
        )
    return {}


def list_marked(
    source: Any, origin: str, names: dict[str, str], weight: str | None, lengths: Lengths
) -> EdgeList:
    """Every edge as it is stored, so parallel edges stay apart."""
    ids, pairs, mirrored = listed_edges(source)
    if not len(pairs):
        raise InputError(f"{origin} has no edges.")

    def cells(name: str, argument: str) -> Column:
        values = edge_attribute(source, name, argument)
        if len(values) != len(pairs):
            raise InputError(
                f"{name!r} has {counted(len(values), 'value')} for {counted(len(pairs), 'edge')}, "
                f"and `{argument}=` needs one for each."
            )
        # RandomLinkSplit's labels are about other pairs, yet may be just as many as the edges.
        if is_instance(source, "torch_geometric.data", "Data") and f"{name}_index" in source:
            raise InputError(
                f"{name!r} describes {name}_index, and `{argument}=` needs a value for each column "
                "of edge_index."
            )
        return values

    columns = {key: Table(origin, [cells(name, key)], [name]) for key, name in names.items()}
    marks, weights = read_marks(columns, "attribute"), None
    if weight is not None:
        weights = checked_weights(marks.of_links(cells(weight, "weight")), pairs, ids)
    given = cells(lengths, "lengths") if isinstance(lengths, str) else lengths
    given = None if given is False else given
    return EdgeList(origin, ids, pairs, given, mirrored, weights=weights, marks=marks)
