"""Reads the labels, split and groups that came with a dataset, before a task interprets them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import Dataset, NodeSet
from geomoe.data.grouped_splits import Groups, check_groups_are_whole
from geomoe.data.reading import MASKS
from geomoe.data.splits import TRAIN_OR_VAL, Split, split_from_masks, split_from_table
from geomoe.io.cells import as_text, blank, fold_text
from geomoe.io.ids import unify_numbers, whole_number
from geomoe.io.table import Table

_HAS_OWN_LABELS = "A dataset or a PyG Data carries its own labels and split."


@dataclass(frozen=True)
class TaskOptions:
    """Where the labels are, and how the data is to be split.

    Attributes:
        label: The name of the label column. A PyG `Data` has `y` instead.
        split: The name of the column that holds the split.
        group: The name of a column whose equal values keep nodes in one part of the split.
        values: The labels themselves, if the user passed those instead of a column's name.
        is_external: Whether the labels were passed as `values`, and the node table has no column
            with the same name and values. Prediction then reads no labels from the table.
        classes: For a multilabel task, the names of the columns of `values`, one for each label.
        has_test: If false, all labelled nodes train or validate, whatever split the data has.
        keeps_duplicates_together: Whether a random split keeps nodes with identical features in
            the same part.
        detects_sides: Whether a link task detects that an undeclared graph is bipartite.
        label_columns: The names of the label columns, if there are several. `label` is then `None`.
        is_on_edges: Whether a `label` without a table's name is a column of the edges.
    """

    label: str | None = None
    split: str | None = None
    group: str | None = None
    values: Any = None
    is_external: bool = False
    classes: tuple[str, ...] = ()
    has_test: bool = True
    keeps_duplicates_together: bool = True
    detects_sides: bool = True
    label_columns: tuple[str, ...] = ()
    is_on_edges: bool = False

    @classmethod
    def from_labels(cls, labels: Sequence[str], split: str | None, group: str | None) -> Self:
        """Return the options for any number of label columns."""
        if len(labels) > 1:
            return cls(None, split, group, label_columns=tuple(labels))
        return cls(next(iter(labels), None), split, group)


@dataclass(frozen=True)
class RawLabels:
    """The labels as the user wrote them, with any split and groups.

    Attributes:
        values: A cell or a row of `y` for each node. A blank cell is a missing label.
        table: The table that the labels are a column of, or `None` if they are a PyG `y`.
        columns: The positions of the table columns that were read, starting with the label's.
        split: Each node's part of the split, if the user gave one.
        groups: Each node's group, or -1 for none, if the user named a group column.
        are_of_graphs: Whether the samples are whole graphs. Those may have only some of several
            labels.
    """

    values: NDArray[Any]
    table: Table | None = None
    columns: tuple[int, ...] = ()
    split: Split | None = None
    groups: Groups | None = None
    are_of_graphs: bool = False

    @property
    def samples(self) -> str:
        """What a message calls the samples, at the start of a sentence."""
        return "Graphs" if self.are_of_graphs else "Nodes"


def read_labels(dataset: Dataset, name: str | None, multilabel: bool = False) -> RawLabels:
    """Read the column `name`, or a PyG `y`, which may have several columns if `multilabel`."""
    labels = _read_labels(dataset, name, multilabel)
    if (graphs := dataset.collection) is None:
        return labels
    values = labels.values
    if graphs.is_empty.any():  # Such as an invalid molecule.
        missing = np.array(None if values.ndim == 1 else np.nan)
        values = np.where(graphs.is_empty, missing, values.T).T
    return replace(labels, values=values, are_of_graphs=True)


def _read_labels(dataset: Dataset, name: str | None, multilabel: bool) -> RawLabels:
    nodes, table = dataset.nodes, dataset.nodes.table
    is_in_y = table is None or (dataset.collection is not None and name is None)
    if nodes.attributes is not None and is_in_y:
        if name:
            raise InputError(_HAS_OWN_LABELS)
        if "y" not in nodes.attributes:
            raise InputError("The Data object has no labels in y.")
        y = torch.as_tensor(nodes.attributes["y"]).detach().cpu().to_dense()
        if multilabel and y.shape[:-1] == (len(nodes.ids),):
            return RawLabels(y.numpy())
        return RawLabels(blank_out(_node_attribute(nodes, "y"), dataset.unlabelled))
    if table is None:
        raise InputError("Labels need a node table (`nodes=`) and their column in it (`label=`).")
    if name is None:
        raise InputError(f"Name the label column (`label=`): {examples(table.names or [], 20)}.")
    column = table.pick(name)
    return RawLabels(blank_out(table.column(column), dataset.unlabelled), table, (column,))


def read_labels_and_split(dataset: Dataset, options: TaskOptions, multilabel: bool) -> RawLabels:
    """Read the labels to train on, with any split and groups that come with them."""
    labels, nodes = read_labels(dataset, options.label, multilabel), dataset.nodes
    if (table := nodes.table) is None:
        if options.split or options.group:
            raise InputError(_HAS_OWN_LABELS)
        all_train = np.full(len(nodes.ids), TRAIN_OR_VAL)
        return replace(
            labels, split=_split_from_attributes(nodes) if options.has_test else all_train
        )
    if nodes.id_index in labels.columns or (
        options.split and table.pick(options.split) in (*labels.columns, nodes.id_index)
    ):
        raise InputError("The id, the label and the split must be three different columns.")
    split, split_columns = split_from_table(table, options.split)
    if not options.has_test:
        split = np.full(len(table), TRAIN_OR_VAL)
    elif split is None:
        split = _split_from_attributes(nodes)
    labels = replace(labels, columns=(*labels.columns, *split_columns), split=split)
    if options.group is None:
        return labels
    if (group_column := table.pick(options.group)) in labels.columns:
        raise InputError("The group (`group=`) must be another column than the label or the split.")
    cells = table.column(group_column)
    names = np.array([name.strip() for name in as_text(unify_numbers(cells))], object)
    groups = np.where(blank(cells), -1, pd.factorize(names)[0])
    if split is not None:
        check_groups_are_whole(split, groups, cells)
    return replace(labels, columns=(*labels.columns, group_column), groups=groups)


def _split_from_attributes(nodes: NodeSet) -> Split | None:
    """Return the split in the masks of a PyG `Data`, if it has any."""
    present = {part: name for part, name in enumerate(MASKS) if name in (nodes.attributes or {})}
    return split_from_masks(
        {part: (name, _node_attribute(nodes, name).astype(bool)) for part, name in present.items()}
    )


def blank_out(cells: NDArray[Any], unlabelled: tuple[str, ...]) -> NDArray[Any]:
    """Replace the values that the user says stand for a missing label by blanks."""
    if not unlabelled:
        return cells

    def key(text: str) -> str:
        return whole_number(text) or fold_text(text)

    texts, keys = as_text(cells), set(map(key, unlabelled))
    matched = {text for text in set(texts) if key(text) in keys}
    is_matched = np.array([text in matched for text in texts])
    if absent := [value for value in unlabelled if key(value) not in map(key, matched)]:
        log.warning("No node has the label %s, which `unlabelled=` names.", examples(absent))
    return np.where(is_matched | blank(cells), np.array(None), cells)


def _node_attribute(nodes: NodeSet, name: str) -> NDArray[Any]:
    """Return an attribute of a PyG `Data` that must have one value per node."""
    values = torch.as_tensor((nodes.attributes or {})[name]).detach().cpu().to_dense().numpy()
    if values.shape[:1] == (len(nodes.ids),) == (values.size,):
        return np.ravel(values)
    if name in MASKS and values.shape[:-1] == (len(nodes.ids),):
        raise InputError(
            f"{name} holds {values.shape[1]} splits. Choose one, in each mask: "
            f"data.{name} = data.{name}[:, 0]."
        )
    advice = ' For several labels a node, use `task="multilabel"`.' * (name == "y")
    raise InputError(f"{name} must hold one value per node, not shape {values.shape}.{advice}")
