"""The graph level: each sample is one graph of a collection."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from geomoe._util.errors import InputError, examples
from geomoe.config.settings import Settings
from geomoe.data.collections.leaks import without_leaking_columns
from geomoe.data.collections.reading import (
    dataset_of_graphs,
    label_matrix,
    with_label_matrix,
    with_optional_columns,
)
from geomoe.data.dataset import Dataset
from geomoe.data.external_labels import as_pandas
from geomoe.data.labels import TaskOptions
from geomoe.data.preprocessor import Preprocessor
from geomoe.data.relational.arguments import arguments_to_save, choices_by_table, split_name
from geomoe.io.collections import GRAPHS, Collection, read_chunks, read_collection
from geomoe.nn.network import Network
from geomoe.nn.readout import GraphReadout
from geomoe.tasks.node import NodeTask
from geomoe.tasks.prediction import Prediction
from geomoe.tasks.targets.base import Target
from geomoe.tasks.targets.multilabel import MultilabelTarget

_KEY_COLUMNS = ("id", "source", "target")
_ARGUMENTS = {*_KEY_COLUMNS, "graphs", "smiles", "encoding", "unlabelled"}
_ARGUMENTS |= {"ignore", "text", "category", "text_model"}
_MODELS = ("geomoe", "layerwise-geomoe", "trees", "mlp", "gcn", "gat")


@dataclass(frozen=True, eq=False)
class GraphTask(NodeTask):
    """Predicts a label for each graph. The arrays have a row for every graph.

    The dataset has a node for each graph, so only reading and the network's head differ from
    `NodeTask`.
    """

    sample_name = "graph"

    @staticmethod
    def read(
        data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
    ) -> tuple[Dataset, TaskOptions]:
        _check_arguments(reading)
        collection = read_collection(data, nodes, reading)
        arguments = arguments_to_save(reading)
        arguments |= {name: str(reading[name]) for name in _KEY_COLUMNS if reading.get(name)}
        choices = choices_by_table(collection.tables, reading)[GRAPHS]
        dataset = replace(dataset_of_graphs(collection, reading), arguments=arguments)
        roles = options.label, options.split, options.group
        label, split, group = (_own_column(collection, name) for name in roles)
        options = replace(options, label=label, split=split, group=group)
        names = collection.graphs.names or []
        y_columns = [name for name in names if name == "y" or name.startswith("y[")]
        labels = [str(_own_column(collection, name)) for name in options.label_columns]
        if options.values is None and not (options.label or labels):
            labels = y_columns or [name for name in names if name.lower() == "label"]
            if not labels and collection.node_labels:
                raise InputError("The graphs' y labels their nodes, so use NodeClassifier.")
            if not labels:
                raise InputError(
                    f"Give the labels, or name their column (`label=`): {examples(names, 20)}."
                )
        if len(labels) == 1:
            options, labels = replace(options, label=labels[0]), []
        if labels:
            labels = [names[collection.graphs.find(name)] for name in labels]
            y = label_matrix(collection.graphs, labels, dataset.unlabelled)
            dataset, options = (
                with_label_matrix(dataset, y),
                replace(options, classes=tuple(labels)),
            )
        elif options.values is not None:
            dataset, options = with_labels_by_position(dataset, options)
        label = options.label and names[collection.graphs.pick(options.label)]
        other_roles = {*y_columns, *labels, *options.classes, collection.smiles_column}
        dataset = _without_columns(dataset, other_roles - {label})
        choices = replace(choices, ignore=[c for c in choices.ignore if c not in other_roles])
        options = replace(options, label_columns=tuple(labels))
        return without_leaking_columns(replace(dataset, column_choices=choices), options), options

    @staticmethod
    def read_new(
        data: Any, nodes: Any, preprocessor: Preprocessor, reading: Mapping[str, Any]
    ) -> Dataset:
        [dataset] = GraphTask.read_new_chunks(data, nodes, preprocessor, reading, None)
        return dataset

    @staticmethod
    def read_new_chunks(
        data: Any,
        nodes: Any,
        preprocessor: Preprocessor,
        reading: Mapping[str, Any],
        size: int | None,
    ) -> Iterator[Dataset]:
        """Read data for prediction, in datasets of at most `size` graphs."""
        _check_arguments(reading)
        plan = preprocessor.collection
        assert plan is not None
        reading = {**reading, "smiles": reading.get("smiles") or plan.smiles_column}
        encodings = {part: columns.encodings for part, columns in plan.parts.items()}
        encodings[GRAPHS] = preprocessor.columns
        for collection in read_chunks(data, nodes, reading, size):
            yield dataset_of_graphs(with_optional_columns(collection, encodings), reading)

    @staticmethod
    def with_label_columns(dataset: Dataset, target: Target[Any]) -> Dataset:
        """Return new data with its labels as a matrix, if it has a column for each of several."""
        table, names = dataset.nodes.table, [*map(str, target.classes)]
        if (
            not isinstance(target, MultilabelTarget)
            or table is None
            or not all(map(table.has, names))
        ):
            return dataset
        return with_label_matrix(dataset, label_matrix(table, names, dataset.unlabelled))

    @staticmethod
    def check_settings(settings: Settings) -> None:
        """Refuse a model or an input that needs one graph to hold all the samples."""
        if settings.model not in _MODELS:
            raise InputError(f"For whole graphs, the model must be one of {', '.join(_MODELS)}.")
        inputs = {
            "label_inputs": settings.takes_labels,
            "graph_positions": settings.takes_positions,
            "consistency_weight": settings.consistency_weight,
        }
        if name := next((name for name, is_used in inputs.items() if is_used), None):
            raise InputError(f"The setting {name} is for the nodes of one graph. Turn it off.")

    @staticmethod
    def build_network(
        build: Callable[[int], Network], target: Target[Any], settings: Settings
    ) -> Network:
        num_logits = max(len(target.classes), 1)
        if settings.is_trees:
            return build(num_logits)
        network = build(settings.hidden_channels)
        network.readout = GraphReadout(settings.hidden_channels, num_logits, settings.dropout)
        return network

    @staticmethod
    def prediction_table(prediction: Prediction, **options: Any) -> pd.DataFrame:
        """Return `NodeTask`'s table, of all graphs, with blanks for one that has no nodes."""
        table = NodeTask.prediction_table(prediction, **options)
        collection, results = prediction.prepared.graphs.collection, table.columns[1:]
        if collection.is_empty.any():
            results = (
                results[: results.get_loc("known_label")] if "known_label" in results else results
            )
            table["prediction"] = table["prediction"].astype(
                object if prediction.target.classes else float
            )
            table.loc[collection.is_empty, results] = np.nan
        if name := collection.smiles_column:
            table[name] = collection.graphs.column(collection.graphs.find(name))
        return table


def _check_arguments(reading: Mapping[str, Any]) -> None:
    for name, value in reading.items():
        if name not in _ARGUMENTS and value is not None and value is not False:
            raise InputError(f"`{name}=` does not apply to a label of whole graphs.")


def _without_columns(dataset: Dataset, names: set[str | None]) -> Dataset:
    """Return the dataset without some of the graphs' columns, which must not become features."""
    if (table := (nodes := dataset.nodes).table) is None:
        return dataset
    kept = [
        i for i, name in enumerate(table.names or []) if name not in names or i == nodes.id_index
    ]
    id_index = None if nodes.id_index is None else kept.index(nodes.id_index)
    return dataset.with_nodes(
        replace(nodes, table=table.select(kept) if kept else None, id_index=id_index)
    )


def _own_column(collection: Collection, name: str | None) -> str | None:
    """Return a column of the graphs without its table's name."""
    if name is None:
        return None
    table, column = split_name(name, collection.tables)
    if table not in (None, GRAPHS):
        raise InputError(f"{name!r} must be a column of the graphs.")
    if not collection.graphs.num_columns:
        raise InputError(f"The graphs have no column {column!r}.")
    return column


def with_labels_by_position(dataset: Dataset, options: TaskOptions) -> tuple[Dataset, TaskOptions]:
    """Match `options.values` to the graphs by position, as scikit-learn does, and not by id."""
    labels = as_pandas(options.values)
    if len(labels) != dataset.graph.num_nodes:
        raise InputError(
            f"There are {len(labels):,} labels for {dataset.graph.num_nodes:,} graphs."
        )
    if isinstance(labels, pd.Series):
        return dataset, replace(options, values=labels.set_axis(dataset.graph.ids))
    dataset = with_label_matrix(dataset, labels.to_numpy(float, True, np.nan))
    return dataset, replace(options, values=None, is_external=True, classes=tuple(map(str, labels)))
