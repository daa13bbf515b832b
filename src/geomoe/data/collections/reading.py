"""Makes a `Dataset` of a collection, with a node for each graph or else for each of their nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import Dataset, NodeSet, Relation
from geomoe.features.columns import ColumnEncoding
from geomoe.graph import Graph
from geomoe.io.cells import as_text, as_text_list, fold_text
from geomoe.io.collections import EDGES, GRAPHS, NODES, Collection
from geomoe.io.table import Table

_YES_AND_NO = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}
_MINUS_ONE = ("-1", "-1.0")
_UNKNOWN = ("", *_MINUS_ONE, "nan", "none", "na")


def dataset_of_graphs(collection: Collection, arguments: Mapping[str, Any] = {}) -> Dataset:
    """Return the dataset that has a node for each graph, and no edges."""
    graph = Graph.from_positions(np.empty((0, 2), np.int64), collection.ids)
    table = collection.graphs if collection.graphs.num_columns else None
    scaffolds = collection.scaffolds
    return Dataset(
        {NODES: NodeSet(graph.ids, table, collection.id_index)},
        {EDGES: Relation.from_graph(graph)},
        graph,
        collection.title,
        unlabelled=tuple(as_text_list(arguments.get("unlabelled"))),
        collection=collection,
        groups=None if scaffolds is None else pd.factorize(scaffolds)[0],
    )


def dataset_of_nodes(collection: Collection) -> Dataset:
    """Return the union of the graphs. Ids that start again in each graph become like `3:0`."""
    ids = collection.node_ids
    if len(set(texts := as_text(ids))) < len(ids):
        graphs = as_text(collection.ids[collection.graph_of_node])
        ids = np.array([f"{graph}:{id}" for graph, id in zip(graphs, texts, strict=True)], object)
    graph, nodes = replace(collection.union, ids=ids), collection.nodes
    if (graph_table := collection.graphs).has("split") and not nodes.has("split"):
        split = graph_table.column(graph_table.find("split"), collection.graph_of_node)
        nodes = nodes.with_column("split", split)
    return Dataset(
        {NODES: NodeSet(ids, nodes if nodes.num_columns else None)},
        {EDGES: replace(Relation.from_graph(graph), columns=collection.edges)},
        graph,
        collection.title,
        groups=collection.graph_of_node,
    )


def with_optional_columns(
    collection: Collection, encodings: Mapping[str, Sequence[ColumnEncoding]]
) -> Collection:
    """Add, as blanks, the attributes that these graphs lack and that were optional in training."""
    if not collection.omits_blank_columns:
        return collection
    tables, sizes = collection.tables, (collection.ids, collection.node_ids, collection.pairs)
    for part, rows in zip((GRAPHS, NODES, EDGES), sizes, strict=True):
        for encoding in encodings[part]:
            if encoding.blank_share and not tables[part].has(encoding.name):
                tables[part] = tables[part].with_column(encoding.name, np.full(len(rows), None))
    return collection.with_tables(tables)


def with_label_matrix(dataset: Dataset, y: NDArray[Any]) -> Dataset:
    """Return the dataset with several labels for each graph: 1, 0, or NaN where one is unknown."""
    return dataset.with_nodes(replace(dataset.nodes, attributes={"y": y}))


def label_matrix(table: Table, names: Sequence[str], unlabelled: Sequence[str]) -> NDArray[Any]:
    """Read some columns of yes and no as the matrix that `with_label_matrix` takes.

    A -1 is unknown if the columns have another word for no. Otherwise it is their word for no.
    """
    codes = _YES_AND_NO | dict.fromkeys([*_UNKNOWN, *map(fold_text, unlabelled)], np.nan)
    cells = {name: [*map(fold_text, as_text(table.column(table.find(name))))] for name in names}
    if not any(codes.get(text) == 0 for texts in cells.values() for text in set(texts)):
        codes |= {text: 0 for text in _MINUS_ONE if "-1" not in unlabelled}
    columns = []
    for name, texts in cells.items():
        if others := set(texts) - codes.keys():
            raise InputError(
                f"With several labels, each must hold 0, 1 or a blank, but {name!r} also has "
                f"{examples(sorted(others))}. Train a model for each label of classes or numbers."
            )
        columns.append([codes[text] for text in texts])
    return np.array(columns, np.float64).T
