"""Finds the columns of a collection that would give away the graphs' labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import examples
from geomoe.data.dataset import Dataset
from geomoe.data.external_labels import as_cells, find_copies
from geomoe.data.labels import TaskOptions
from geomoe.io.arrays import factorize
from geomoe.io.cells import as_text, is_number
from geomoe.io.collections import EDGES, NODES, Collection
from geomoe.io.ids import whole_number
from geomoe.io.table import Table

_MIN_GRAPHS = 20  # Among fewer, a column may differ between all graphs by chance.


def without_leaking_columns(dataset: Dataset, options: TaskOptions) -> Dataset:
    """Return the dataset with the columns that copy a label or a graph's id set to be ignored.

    Joining tables often copies those to the nodes. An id matters because files are often sorted by
    label. The columns of PyG graphs and of molecules were not joined, so they are left alone.
    """
    collection, nodes = dataset.collection, dataset.nodes
    assert collection is not None
    if options.is_external and nodes.attributes and nodes.table is not None:
        series = [pd.Series(column) for column in nodes.attributes["y"].T]
        columns = [i for i in range(nodes.table.num_columns) if i != nodes.id_index]
        if copies := find_copies(nodes.table, columns, series, np.arange(len(collection))):
            names = [(nodes.table.names or [])[index] for index in copies]
            log.warning("Left out, as one of the labels: %s.", examples(names))
            choices = dataset.column_choices
            choices = replace(choices, ignore=[*choices.ignore, *names])
            dataset = replace(dataset, column_choices=choices)
    if collection.x_width is not None or collection.smiles_column:
        return dataset
    labels = [np.array(as_text(cells), object) for cells in _label_columns(dataset, options)]
    names = [
        name
        for name, rows, texts in _columns_of_whole_graphs(collection)
        if any((texts == label[rows]).all() for label in labels) or _are_ids(texts)
    ]
    if not (names := [name for name in names if name not in dataset.arguments.get("ignore", [])]):
        return dataset
    log.warning("Left out, as a copy of the graph's label or id: %s.", examples(names))
    ignore = [*dataset.arguments.get("ignore", []), *names]
    return replace(dataset, arguments={**dataset.arguments, "ignore": ignore})


def _label_columns(dataset: Dataset, options: TaskOptions) -> list[NDArray[Any]]:
    """Return each label's cell for every graph."""
    if options.values is not None:
        return [as_cells(options.values)]
    assert dataset.collection is not None
    table, names = dataset.collection.graphs, [options.label, *options.label_columns]
    return [table.column(table.pick(name)) for name in names if name]


def _columns_of_whole_graphs(
    collection: Collection,
) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    """Yield the columns of the nodes and of the edges that are constant within every graph.

    Each comes with the graphs that have rows in its table, and with its value in each of those.
    """
    for part, owners in [(NODES, collection.graph_of_node), (EDGES, collection.graph_of_edge)]:
        table: Table = collection.tables[part]
        graphs, first_rows, positions = np.unique(owners, return_index=True, return_inverse=True)
        if len(graphs) < _MIN_GRAPHS or len(owners) == len(graphs):
            continue
        for index, name in enumerate(table.names or []):
            _, codes = factorize(table.arrays[index])
            if (codes == codes[first_rows][positions]).all():
                texts = as_text(table.column(index, first_rows))
                yield f"{part}.{name}", graphs, np.array(texts, object)


def _are_ids(texts: NDArray[Any]) -> bool:
    """Return whether some cells all differ, and none of them is a fractional number."""
    are_measurements = any(is_number(text) and whole_number(text) is None for text in texts)
    return len(set(texts)) == len(texts) and not are_measurements
