"""The node level: each sample is a node, and its answer is a label that the user supplied."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.config.settings import Settings
from geomoe.data.dataset import Dataset
from geomoe.data.duplicates import duplicate_groups, identical_graphs
from geomoe.data.grouped_splits import Groups, merge_groups
from geomoe.data.labels import TaskOptions, read_labels_and_split
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import FitPreprocessor, Preprocessor
from geomoe.data.relational.plan import LabelInputs
from geomoe.data.relational.reading import read_new_data, read_training_data
from geomoe.data.relational.tables import LinkedTables
from geomoe.data.relational.time_split import split_by_time
from geomoe.data.splits import Split, complete_split, spread_over_groups, without_learned
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.nn.network import Network, Output
from geomoe.tasks.base import LabelledNodes, Loss, NodeLabels, Task, TrainingSet, ValidationSet
from geomoe.tasks.metrics import Scores
from geomoe.tasks.prediction import Prediction, node_rows
from geomoe.tasks.targets.base import Calibration, Criterion, Labels, LabelTarget, Target

_LINK_SETTINGS = ("link_decoder", "pair_curvature", "link_length")
_PART_NAMES = np.array(["train", "val", "test", None], object)


@dataclass(frozen=True, eq=False)
class NodeTask(Task):
    """Predicts a label for each node. The arrays have a row for every node, labelled or not.

    Attributes:
        labels: Each node's label, as `target` stores it.
        strata: Each node's class, or a coarse version of its label, or -1 if it has no label.
        split: Each node's part of the split.
    """

    target: LabelTarget[Any]
    labels: Labels
    strata: NDArray[np.int64]
    split: Split

    sample_name = "node"
    table_options = ("only", "embeddings")

    @staticmethod
    def read(
        data: Any, nodes: Any, options: TaskOptions, reading: Mapping[str, Any]
    ) -> tuple[Dataset, TaskOptions]:
        return read_training_data(data, nodes, options, reading)

    @staticmethod
    def read_new(
        data: Any, nodes: Any, preprocessor: Preprocessor, reading: Mapping[str, Any]
    ) -> Dataset:
        plan = preprocessor.relational
        return read_new_data(data, nodes, plan.layout if plan else None, reading)

    @classmethod
    def from_dataset(
        cls,
        name: str,
        target_type: type[Target[Any]],
        dataset: Dataset,
        options: TaskOptions,
        split_seed: int,
        fit_preprocessor: FitPreprocessor,
        earlier: Split | None = None,
    ) -> tuple[Self, PreparedGraph]:
        assert issubclass(target_type, LabelTarget)
        raw = read_labels_and_split(dataset, options, target_type.is_multilabel)
        # Only the labelled table's rows count in what the user is told of the labels.
        target, labels, strata = target_type.fit(
            replace(raw, values=raw.values[: dataset.num_samples]), options.classes
        )
        if num_others := dataset.graph.num_nodes - dataset.num_samples:
            labels = np.concatenate(
                [
                    labels,
                    target.encode(replace(raw, values=raw.values[-1:]))[0]
                    .repeat(num_others, 0)
                    .astype(labels.dtype),
                ]
            )
            strata = np.append(strata, np.full(num_others, -1))
        # Models use only the simple graph, so this frees the listed edges and their columns.
        dataset, linked = dataset.with_graph(dataset.graph), dataset.linked
        if linked and linked.layout.time_columns:
            split, start = split_by_time(linked, strata >= 0, raw.split)
            dataset, label = replace(dataset, fit_before=start), None
            if linked.layout.horizon is not None and options.label:
                label = LabelInputs(options.label, target.has_exclusive_classes)
            prepared = PreparedGraph.for_training(
                dataset, fit_preprocessor(dataset, raw.columns, label)
            )
        else:
            if raw.split is None and raw.groups is None:
                _refuse_too_few_graphs(dataset)
            prepared = PreparedGraph.for_training(
                dataset, fit_preprocessor(dataset, raw.columns, None)
            )
            split = complete_split(
                np.minimum(strata, 0) if target.is_multilabel else strata,
                raw.split,
                split_seed,
                lambda: _split_groups(
                    prepared,
                    dataset.groups if raw.groups is None else raw.groups,
                    options.keeps_duplicates_together,
                ),
                earlier,
            )
            if linked and raw.split is not None:
                _warn_of_divided_pairs(linked, split)
        if earlier is not None:
            split = without_learned(split, spread_over_groups(earlier, raw.groups))
        target.check_split(labels, split)
        return cls(name, target, options, split_seed, labels, strata, split), prepared

    @property
    def train_labels(self) -> Labels:
        return np.asarray(self.labels[self.split == TRAIN])

    def subset(self, rows: NDArray[np.int64]) -> Self:
        """Return the task on the nodes at the given positions."""
        return replace(
            self, labels=self.labels[rows], strata=self.strata[rows], split=self.split[rows]
        )

    def node_labels(self) -> NodeLabels:
        return NodeLabels(self.labels, self.strata, self.split)

    def fingerprint_arrays(self) -> list[NDArray[Any]]:
        # Saved fingerprints take class codes in 64 bits, although they are stored in 16.
        are_codes = self.labels.dtype == np.int16
        return [self.labels.astype(np.int64) if are_codes else self.labels, self.split]

    @staticmethod
    def unused_settings(reasons: Mapping[str, str]) -> dict[str, str]:
        return {**reasons, **dict.fromkeys(_LINK_SETTINGS, "it is for predicting links")}

    @staticmethod
    def build_network(
        build: Callable[[int], Network], target: Target[Any], settings: Settings
    ) -> Network:
        return build(max(len(target.classes), 1))

    def training_data(
        self, prepared: PreparedGraph, network: Network, settings: Settings, device: torch.device
    ) -> tuple[Sequence[TrainingSet], ValidationSet]:
        train, val, criterion = self.labelled_nodes(settings, device)
        metric = self.target.validation_metric(settings)
        return [_TrainingNodes(prepared, train, criterion)], _ValidationNodes(
            val, criterion, metric
        )

    def labelled_nodes(
        self, settings: Settings, device: torch.device, max_val: int | None = None
    ) -> LabelledNodes:
        train, val = (np.flatnonzero(self.split == part) for part in (TRAIN, VAL))
        val = val[self.strata[val].argsort(kind="stable")]
        if max_val and len(val) > max_val:
            val = val[:: math.ceil(len(val) / max_val)]
        criterion = self.target.criterion(self.labels[train], self.labels[val], settings, device)
        return LabelledNodes(
            torch.from_numpy(train).to(device), torch.from_numpy(val).to(device), criterion
        )

    def initial_calibration(self, settings: Settings, scale: float = 1.0) -> Calibration:
        calibration: Calibration = self.target.initial_calibration(
            self.train_labels, settings, scale
        )
        return calibration

    def calibrate(self, prediction: Prediction) -> Calibration:
        calibration: Calibration = self.target.calibrate(
            prediction.calibration,
            prediction.node_outputs,
            self.labels,
            self.split,
            prediction.settings,
        )
        return calibration

    def scores(self, prediction: Prediction) -> Scores:
        outputs = prediction.node_outputs
        return self.target.scores(prediction.calibration, outputs, self.labels, self.split)

    @staticmethod
    def prediction_table(
        prediction: Prediction,
        *,
        only: Any = None,
        probabilities: bool = False,
        embeddings: bool = False,
        **_: Any,
    ) -> pd.DataFrame:
        """Return a row for each node, or for each id in `only`.

        It has the id, the prediction, the routing, anything that was asked for, and then the label
        and the part of the split that the node had in training.
        """
        rows = node_rows(prediction.prepared.dataset, only)
        return node_table(prediction, rows, probabilities, embeddings)


def node_table(
    prediction: Prediction, rows: NDArray[np.int64] | slice, probabilities: bool, embeddings: bool
) -> pd.DataFrame:
    """Return `NodeTask.prediction_table` for the nodes at some positions."""
    target, calibration = prediction.target, prediction.calibration
    assert isinstance(target, LabelTarget)
    outputs = prediction.outputs_of(rows)
    columns = {"id": prediction.graph.ids[rows], **target.result_columns(calibration, outputs)}
    columns |= {name: values[rows] for name, values in prediction.routing_columns().items()}
    if probabilities:
        names = (f"probability_{name}" for name in target.classes)
        columns |= zip(names, calibration.probabilities(outputs).T, strict=True)
    if embeddings:
        columns |= {name: values[rows] for name, values in prediction.embedding_columns().items()}
    state, old_rows = prediction.training_graph, prediction.prepared.training_rows[rows]
    if state.labels is not None and state.split is not None:
        labels, parts = target.decode(state.labels[old_rows]), state.split[old_rows]
        columns["known_label"] = np.where(old_rows >= 0, labels, np.array(None))
        columns["known_split"] = _PART_NAMES[np.where(old_rows >= 0, parts, -1).clip(-1)]
    nodes = (dataset := prediction.prepared.dataset).nodes
    if nodes.table is not None and nodes.id_index is not None and nodes.id_column:
        columns.setdefault(nodes.id_column, nodes.table.column(nodes.id_index, rows))
    if (linked := dataset.linked) and nodes.table is not None:
        # The keys and the time say which row is meant, if the table has no id of its own.
        for index in sorted(linked.role_columns(linked.layout.table)):
            columns.setdefault((nodes.table.names or [])[index], nodes.table.column(index, rows))
    return pd.DataFrame(columns)


def _split_groups(prepared: PreparedGraph, groups: Groups | None, add_duplicates: bool) -> Groups:
    """Return the groups that a split must keep whole: the user's, and evident duplicates."""
    duplicates, count = np.full(prepared.graph.num_nodes, -1), prepared.dataset.num_samples
    if add_duplicates and (graphs := prepared.encoded_graphs):
        duplicates = identical_graphs(graphs.fingerprints(prepared.features.table))
    elif add_duplicates:
        features = prepared.features
        if prepared.dataset.linked:
            features = features.without_summaries().subset(np.arange(count))
        duplicates[:count] = duplicate_groups(features)
    if count := int(np.count_nonzero(duplicates >= 0)):
        log.info(
            "%s %s. The split keeps such duplicates together.",
            f"{count:,}",
            "graphs are identical to another"
            if prepared.encoded_graphs
            else "nodes have exactly the features of another",
        )
    if (linked := prepared.dataset.linked) and (pairs := linked.pair_groups()) is not None:
        if repeats := int(np.count_nonzero(pairs >= 0)):
            log.info(
                "%s rows share both ends with another. The split keeps them together.",
                f"{repeats:,}",
            )
        duplicates = (
            merge_groups(
                np.pad(pairs, (0, len(duplicates) - len(pairs)), constant_values=-1), duplicates
            )
            if repeats
            else duplicates
        )
    return duplicates if groups is None else merge_groups(groups, duplicates)


def _refuse_too_few_graphs(dataset: Dataset) -> None:
    if dataset.groups is not None and (count := len(np.unique(dataset.groups))) == 2:
        raise InputError(
            f"The data holds {count} graphs, and the split needs a whole graph for each of its 3 "
            "parts. Pass dataset[0] alone, or give a split of your own."
        )


def _warn_of_divided_pairs(linked: LinkedTables, split: Split) -> None:
    if (pairs := linked.pair_groups()) is None:
        return
    split = split[: len(pairs)]
    is_seen = (pairs >= 0) & np.isin(pairs, pairs[split == TRAIN])
    if count := int(np.count_nonzero(is_seen & np.isin(split, (VAL, TEST)))):
        log.warning(
            "%s held-out rows share both ends with a training row. If they are copies of it, as an "
            "edge that is listed both ways is, the scores are too high.",
            f"{count:,}",
        )


class _TrainingNodes(TrainingSet):
    nodes: Tensor

    def __init__(self, prepared: PreparedGraph, nodes: Tensor, criterion: Criterion) -> None:
        self.prepared, self.nodes, self.criterion = prepared, nodes, criterion

    def __len__(self) -> int:
        return len(self.nodes)

    def loss(self, network: Network, output: Output) -> Tensor:
        return self.criterion.loss(output.logits[self.nodes], self.criterion.train_targets, network)

    def mini_batch(self, samples: Tensor) -> tuple[Tensor, Loss]:
        return self.nodes[samples], self._loss_on(slice(len(samples)), samples)

    def subset(self, samples: Tensor) -> tuple[Tensor, Loss]:
        samples = samples.to(self.nodes.device, non_blocking=True)
        return (nodes := self.nodes[samples]), self._loss_on(nodes, samples)

    def _loss_on(self, rows: Tensor | slice, samples: Tensor) -> Loss:
        """Return the loss function of `samples`, whose logits are `rows` of the output."""
        targets = self.criterion.train_targets[samples]
        return lambda network, output: self.criterion.loss(output.logits[rows], targets, network)


class _ValidationNodes(ValidationSet):
    def __init__(self, nodes: Tensor, criterion: Criterion, metric: str) -> None:
        self.nodes, self.criterion, self.metric = nodes, criterion, metric

    def evaluate(self, network: Network, output: Output) -> tuple[Tensor, Tensor]:
        loss = self.criterion.loss(output.logits, self.criterion.val_targets, network)
        return loss, self.criterion.validation_score(output.logits)
