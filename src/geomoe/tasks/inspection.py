"""What is worked out from a task and its data before training: a profile, a hash and warnings."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.config.recipes import DatasetProfile, Recipe, Table, resolve_settings
from geomoe.config.settings import Settings, unused_settings
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import NodeFeatures
from geomoe.data.target_leakage import warn_of_target_leakage
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph
from geomoe.io.split_words import TRAIN, VAL
from geomoe.tasks.base import Task

_SMALL_GRAPH, _LARGE_GRAPH = 30_000, 1_000_000  # In nodes plus edges.
_MAX_DENSE_CELLS = 100_000_000
_FEW_LABELS_SHARE = 0.25  # Of all nodes.
# Observed labels are propagated as dense columns. That matrix may always have the usual number of
# cells. It may grow to the maximum if that is needed to keep the usual number of columns.
_USUAL_LABEL_CELLS, _MAX_LABEL_CELLS = 6_400_000, 50_000_000
_USUAL_LABEL_COLUMNS, _MIN_LABEL_COLUMNS = 64, 4
_FEW_FEATURES, _MANY_VALUES, _ROWS_SAMPLED = 16, 128, 5000
_CAUSAL_MODELS = ("geomoe", "layerwise-geomoe", "trees", "mlp", "gcn", "gat")
_BYTES_HASHED_AT_ONCE = 1 << 26


def dataset_profile(task: Task, prepared: PreparedGraph) -> DatasetProfile:
    """Return the properties of the data by which a recipe chooses its settings."""
    graph, features, dataset = prepared.graph, prepared.features, prepared.dataset
    size, num_classes = graph.num_nodes + graph.num_edges, len(task.target.classes)
    profile = DatasetProfile(
        task.name,
        dataset.name,
        bag_of_words=features.is_bag_of_words,
        large=is_large(graph),
        small=size <= _SMALL_GRAPH,
        must_stay_sparse=bool(
            features.matrix and features.matrix.tensor.numel() > _MAX_DENSE_CELLS
        ),
        weighted=graph.weights is not None or graph.weight_error is not None,
        weight_is_named=dataset.read_options.weight is not None,
    )
    if (node_labels := task.node_labels()) is None:
        return profile
    if (graphs := dataset.collection) is not None:
        size = len(graphs.node_ids) + len(graphs.pairs)
        return profile._replace(
            task="graph",
            large=size > _LARGE_GRAPH,
            small=size <= _SMALL_GRAPH,
            has_relations=bool(prepared.graphs.plan.edge_features),
        )
    columns = min(_USUAL_LABEL_COLUMNS, _MAX_LABEL_CELLS // graph.num_nodes)
    columns = max(columns, _USUAL_LABEL_CELLS // graph.num_nodes, _MIN_LABEL_COLUMNS)
    return profile._replace(
        task="node",  # Recipes have one set of cases for all the target types of this level.
        few_labels=bool(
            np.sum(node_labels.split == TRAIN) < _FEW_LABELS_SHARE * dataset.num_samples
        ),
        has_relations=dataset.arc_channels is not None,
        is_flattened=dataset.num_samples < graph.num_nodes,
        is_dated=dataset.fit_before is not None,
        is_split_by_graph=_is_split_by_graph(graph, node_labels.split),
        few_numbers=_has_few_numeric_features(features),
        label_components=columns if columns < num_classes else 0,
        has_classes=task.target.has_exclusive_classes,
    )


def is_large(graph: Graph) -> bool:
    """Return whether a graph has over a million nodes and edges together."""
    return graph.num_nodes + graph.num_edges > _LARGE_GRAPH


def _is_split_by_graph(graph: Graph, split: NDArray[Any]) -> bool:
    """Return whether no path joins a validation node to a training node, although edges exist."""
    if is_large(graph) or graph.directed or not graph.num_edges:
        return False
    _, components = connected_components(adjacency_matrix(graph, None), directed=False)
    return not np.isin(components[split == VAL], components[split == TRAIN]).any()


def _has_few_numeric_features(features: NodeFeatures) -> bool:
    """Return whether the features are few, and at least one of them takes many values."""
    if features.preprocessor.table_width + features.preprocessor.matrix_width > _FEW_FEATURES:
        return False
    blocks = [features.table_by_row[:_ROWS_SAMPLED].toarray()]
    blocks += [features.matrix.tensor.to_dense()[:_ROWS_SAMPLED].numpy()] if features.matrix else []
    return any(len(np.unique(column)) > _MANY_VALUES for block in blocks for column in block.T)


def data_fingerprint(task: Task, prepared: PreparedGraph) -> str:
    """Return a hash of the edges, features, answers and split, by which resumed work is checked."""
    table, matrix = prepared.features.table, prepared.features.matrix
    arrays, chunks = [*task.fingerprint_arrays(), *table.coords, table.data], iter(list[Tensor]())
    if matrix and matrix.tensor.is_sparse:
        arrays += [matrix.tensor.indices().numpy(), matrix.tensor.values().numpy()]
    elif matrix:
        chunks = matrix.chunks()
    if channels := prepared.dataset.arc_channels:
        arrays += [channels.weights.indptr, channels.weights.indices, channels.weights.data]
    if (collection := prepared.dataset.collection) is not None:
        arrays += [collection.graph_of_node, collection.pairs]
        for x in prepared.graphs.features.values():
            arrays += [x.indptr, x.indices, x.data]
    digest = hashlib.sha256(prepared.graph.fingerprint().encode())
    for array in chain(arrays, map(Tensor.numpy, chunks)):
        for block in np.array_split(array, array.nbytes // _BYTES_HASHED_AT_ONCE + 1):
            digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest()


def find_unused_settings(task: Task, prepared: PreparedGraph, settings: Settings) -> dict[str, str]:
    """Return the settings that have no effect on this model, task and data, with the reasons."""
    reasons = task.unused_settings(unused_settings(settings) | dict(task.target.unused_settings()))
    preprocessor = prepared.preprocessor
    if not preprocessor.matrix_width and not preprocessor.table_is_bag_of_words:
        reasons["feature_scaling"] = "it is for a matrix or for words, and this graph has neither"
    if not preprocessor.matrix_width and not settings.takes_dense_x:
        reasons["feature_bins"] = "without layerwise, it is for a matrix, and there is none"
    if not (preprocessor.has_features or settings.structural_features):
        reasons["structural_features"] = "a graph without features always gets them"
    if prepared.dataset.arc_channels is None and prepared.dataset.collection is None:
        reasons["relations"] = "the edges have no direction, types or columns"
    if prepared.graph.weights is None:
        reasons["edge_weights"] = "the edges have no weights (`weight=`)"
    return reasons


def warn_of_unused_settings(
    task: Task, prepared: PreparedGraph, names: Iterable[str], presets: Sequence[Settings]
) -> list[str]:
    """Warn of each named setting that none of the presets uses, and return the other names."""
    reasons, used = [find_unused_settings(task, prepared, settings) for settings in presets], []
    for name in names:
        if all(name in unused for unused in reasons):
            log.warning("The setting %s has no effect: %s.", name, reasons[0][name])
        else:
            used.append(name)
    return used


def warn_of_dataset_settings(
    choices: Iterable[tuple[Recipe, Table]], profile: DatasetProfile
) -> None:
    """Warn if a built-in dataset, such as Cora, gets settings that were tuned for it by name.

    `choices` holds each recipe to check, with the user's settings that override it.
    """
    if profile.dataset is None:
        return
    unnamed = profile._replace(dataset=None)
    if any(resolve_settings(*c, profile) != resolve_settings(*c, unnamed) for c in choices):
        log.warning(
            "This recipe has settings that were chosen for %s by name. Other data does not get "
            "them, so this score may overstate what the recipe does on a new graph.",
            profile.dataset,
        )


def warn_of_leakage(task: Task, prepared: PreparedGraph) -> None:
    """Warn of node features that give the label away."""
    if node_labels := task.node_labels():
        warn_of_target_leakage(prepared, node_labels.strata)
        column = prepared.preprocessor.unused_date_column
        if column and prepared.dataset.fit_before is None:
            log.warning(
                "The labelled rows have dates in %r, and the model sees rows from their future. If "
                "each label is to be predicted at its row's date, name that column in `time=`.",
                column,
            )
        elif column:
            log.warning(
                "%r holds dates, but its table has no time, so the model sees all its rows, even "
                "those from the future. If that column dates them, name it in `time=` too.",
                column,
            )


def check_sees_only_the_past(settings: Settings) -> None:
    """Refuse a model or an input through which a dated row could see later rows or their labels."""
    if settings.model not in _CAUSAL_MODELS:
        raise InputError(f"With `time=`, the model must be one of {', '.join(_CAUSAL_MODELS)}.")
    inputs = {
        "label_inputs": settings.takes_labels,
        "graph_positions": settings.takes_positions,
        "consistency_weight": settings.consistency_weight,
        "shuffle_curvature": settings.shuffle_curvature,
    }
    if name := next((name for name, is_used in inputs.items() if is_used), None):
        raise InputError(
            f"With `time=`, the setting {name} would show a row its future. Turn it off."
        )
