"""What the tasks that predict a label for each node share."""

import copy
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.console import log
from geomoe.config.groups import Links
from geomoe.config.recipes import Facts
from geomoe.config.settings import Settings
from geomoe.data.duplicates import duplicate_groups
from geomoe.data.graph_data import GraphData
from geomoe.data.grouped_splits import Groups, merged_groups
from geomoe.data.known import Evidence
from geomoe.data.labels import GivenLabels, read_label_values
from geomoe.data.memory import Memory
from geomoe.data.splits import Split
from geomoe.data.target_leakage import warn_of_giveaways
from geomoe.graph import Graph
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.nn.context import label_codes
from geomoe.nn.network import Network, Output
from geomoe.tasks.base import Exercise, Inference, Loss, Readout, Scores, Task, WhichLabels

_FEW_LABELS = 0.25  # As a share of all nodes.
# Known labels are spread over the graph as dense columns. That matrix may always have the usual
# number of cells. It may grow to the larger number if that is needed to keep 64 columns.
_USUAL_LABEL_CELLS, _MOST_LABEL_CELLS = 6_400_000, 50_000_000
_USUAL_LABEL_COLUMNS, _FEWEST_LABEL_COLUMNS = 64, 4
_CELLS_AT_ONCE = 1 << 22
_FEW_NUMBERS, _MANY_VALUES, _ROWS_SAMPLED = 16, 128, 5000
_ROLE_NAMES = np.array(["train", "val", "test", None], object)


class LabelledTask(Task, Exercise):
    """A subclass reads its labels, and then calls :meth:`hold`."""

    ignores: ClassVar[Mapping[str, str]] = dict.fromkeys(
        Links.model_fields, "it is for predicting links"
    )
    blends = True
    targets_are_shares: ClassVar[bool] = True
    baseline_name: ClassVar[str]
    has_several: ClassVar[bool] = False  # Labels a node.

    def split_groups(self, given: GivenLabels) -> Groups:
        """Return the groups that a split must keep whole: the user's, and evident duplicates."""
        self.answer_columns = given.columns  # The features that are compared leave these out.
        groups = np.full(self.data.graph.num_nodes, -1)
        if not self.targets.has_legacy_split:
            groups = duplicate_groups(self.data, self.columns)
        if count := np.count_nonzero(groups >= 0):
            log.info(
                "%s nodes have exactly the features of another. The split keeps such duplicates "
                "together.",
                f"{count:,}",
            )
        return groups if given.groups is None else merged_groups(given.groups, groups)

    def hold(
        self, label: NDArray[Any], strata: NDArray[np.int64], split: Split, wanted: NDArray[Any]
    ) -> None:
        """``label`` is as the run keeps it, and ``wanted`` is what the loss takes."""
        self.label, self.strata, self.split, self._wanted = label, strata, split, wanted
        train, val = (np.flatnonzero(split == role) for role in (TRAIN, VAL))
        # In order of class, so that splitting them by class does not wait on the device.
        val = val[strata[val].argsort(kind="stable")]
        self.train, self.val, self.train_wanted, self.val_wanted = map(
            torch.from_numpy, (train, val, wanted[train], wanted[val])
        )

    def without_edges(self, nodes: NDArray[np.int64] | None = None) -> Self:
        """The same task on all the nodes, or on some."""
        task, kept = copy.copy(self), slice(None) if nodes is None else nodes
        graph = Graph.from_positions(np.empty((0, 2)), self.data.graph.ids[kept])
        task.data = self.data.on(graph, nodes)
        vars(task).pop("cells", None)
        task.hold(*(own[kept] for own in (self.label, self.strata, self.split, self._wanted)))
        return task

    @abstractmethod
    def error(self, logits: Tensor, wanted: Tensor, network: Network | None = None) -> Tensor:
        """The mean loss. A network may have a form of its own."""

    @abstractmethod
    def score(self, logits: Tensor, metric: str) -> Tensor:
        """On the validation nodes."""

    @classmethod
    @abstractmethod
    def as_targets(cls, label: NDArray[Any], trained: NDArray[Any], count: int) -> NDArray[Any]:
        """Labels as rows of ``count`` numbers, given those of the training nodes."""

    @classmethod
    @abstractmethod
    def read_offered(
        cls, given: GivenLabels, data: GraphData, classes: Sequence[Any]
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Labels that come with a graph at prediction, as a run keeps them, and who has one."""

    @classmethod
    @abstractmethod
    def shown(cls, label: NDArray[Any], classes: Sequence[Any]) -> NDArray[Any]:
        """Labels in the user's terms."""

    @staticmethod
    def chances(logits: NDArray[Any]) -> NDArray[Any]:
        """Of each class or label, for a task that has any."""
        raise NotImplementedError

    @classmethod
    @abstractmethod
    def plain_score(
        cls, inference: Inference, nodes: NDArray[np.int64], truth: NDArray[Any]
    ) -> float:
        """What an estimator's ``score`` gives."""

    @property
    def facts(self) -> Facts:
        nodes = self.data.graph.num_nodes
        columns = min(_USUAL_LABEL_COLUMNS, _MOST_LABEL_CELLS // nodes)
        columns = max(columns, _USUAL_LABEL_CELLS // nodes, _FEWEST_LABEL_COLUMNS)
        return super().facts._replace(
            task="node",
            few_labels=self.examples / nodes < _FEW_LABELS,
            few_numbers=self._has_few_numbers(),
            label_components=columns if columns < len(self.classes) else 0,
            has_classes=False,
        )

    def _has_few_numbers(self) -> bool:
        """Whether the features are few, and one at least takes many values."""
        x, widths = self.data.x, [column.width for column in self.columns]
        if sum(widths) + (0 if x is None else x.size(1)) > _FEW_NUMBERS:
            return False
        blocks = [] if self.cells is None else [self.cells.tocsr()[:_ROWS_SAMPLED].toarray()]
        blocks += [] if x is None else [x.to_dense()[:_ROWS_SAMPLED].numpy()]
        return any(len(np.unique(own)) > _MANY_VALUES for block in blocks for own in block.T)

    def inspect(self) -> None:
        warn_of_giveaways(self.data, self.columns, self.cells, self.strata)

    def answers(self) -> list[NDArray[Any]]:
        return [self.label, self.split]

    def remembered(self) -> dict[str, NDArray[Any]]:
        return {"label": self.label, "part": self.split.astype(np.int8)}

    @classmethod
    def evidence(
        cls,
        memory: Memory,
        rows: NDArray[np.int64],
        data: GraphData,
        which: WhichLabels,
        label: str | None,
        classes: Sequence[Any],
        readout: Readout,
        components: int,
    ) -> Evidence:
        assert memory.label is not None
        assert memory.part is not None
        trained, count = memory.label[memory.part == TRAIN], max(len(classes), 1)
        if which == "given":
            given = read_label_values(data, label if data.nodes else None, cls.has_several)
            labels, is_known = cls.read_offered(given, data, classes)
        else:
            labels = memory.label[rows]
            is_known = (rows >= 0) & (memory.part[rows] == TRAIN) & (which == "trained")
        trained, codes = cls.on_learned_scale(trained, readout), label_codes(count, components)

        def as_inputs(values: NDArray[Any]) -> NDArray[np.float32]:
            if codes is None:
                return cls.as_targets(values, trained, count)
            chunks = np.array_split(values, len(values) * count // _CELLS_AT_ONCE + 1)
            return np.concatenate([cls.as_targets(c, trained, count) @ codes for c in chunks])

        targets = as_inputs(cls.on_learned_scale(labels, readout))
        are_shares = cls.targets_are_shares and codes is None
        return Evidence(targets, is_known, as_inputs(trained).mean(axis=0), are_shares, labels)

    @staticmethod
    def out_channels(settings: Settings, classes: Sequence[Any]) -> int:
        return max(len(classes), 1)

    def exercises(self, network: Network, settings: Settings) -> Sequence[Exercise]:
        return [self]

    @property
    def examples(self) -> int:
        return len(self.train)

    @property
    def scored(self) -> Tensor:
        return self.train

    def loss(self, network: Network, output: Output) -> Tensor:
        return self.error(output.logits[self.train], self.train_wanted, network)

    def batch(self, positions: Tensor) -> tuple[Tensor, Loss]:
        def loss(network: Network, output: Output) -> Tensor:
            logits = output.logits[: len(positions)]
            return self.error(logits, self.train_wanted[positions], network)

        return self.train[positions], loss

    def among_all(self, positions: Tensor) -> tuple[Tensor, Loss]:
        positions = positions.to(self.train.device, non_blocking=True)
        nodes, wanted = self.train[positions], self.train_wanted[positions]
        return nodes, lambda network, output: self.error(output.logits[nodes], wanted, network)

    @property
    def validated(self) -> Tensor:
        return self.val

    def validate(self, network: Network, output: Output, metric: str) -> tuple[Tensor, Tensor]:
        logits = output.logits
        return self.error(logits, self.val_wanted, network), self.score(logits, metric)

    def needs_validation_logits(self, settings: Settings) -> bool:
        return True

    def validation_logits(self, output: Output) -> Tensor:
        return output.logits.cpu()[self.val]

    def validation_loss(self, logits: Tensor) -> Tensor:
        return self.error(logits, self.val_wanted)

    def on_held_out(self, measure: Any) -> Scores:
        """``measure`` takes a mask of nodes."""
        masks = {"val": self.split == VAL, "test": self.split == TEST}
        return {name: measure(own) if own.any() else None for name, own in masks.items()}

    @property
    def fairest(self) -> NDArray[np.bool_]:
        """The test nodes or, where there are none, the validation nodes."""
        mask: NDArray[np.bool_] = self.split == (TEST if TEST in self.split else VAL)
        return mask

    @classmethod
    def table(
        cls,
        inference: Inference,
        predicted: Mapping[str, NDArray[Any]],
        details: Mapping[str, NDArray[Any]],
        embeddings: bool,
    ) -> pd.DataFrame:
        """Ids, what was ``predicted``, the routing, any ``details``, and what training knew."""
        columns = {"id": inference.graph.ids, **predicted, **inference.routing_columns(), **details}
        if embeddings:
            columns |= inference.embedding_columns()
        memory, rows = inference.memory, inference.remembered_rows
        if memory is not None and memory.label is not None and memory.part is not None:
            labels = cls.shown(memory.label[rows], inference.classes)
            columns["known_label"] = np.where(rows >= 0, labels, np.array(None))
            columns["known_split"] = _ROLE_NAMES[np.where(rows >= 0, memory.part[rows], -1)]
        nodes = inference.data.nodes
        if nodes and nodes.id_index is not None and nodes.id_name and nodes.id_name not in columns:
            columns[nodes.id_name] = nodes.table.columns[nodes.id_index]
        return pd.DataFrame(columns)
