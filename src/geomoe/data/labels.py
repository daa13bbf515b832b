"""The labels and the split that came with a graph, before a task gives them a meaning."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.graph_data import MASKS, GraphData
from geomoe.data.grouped_splits import Groups, check_groups_are_whole
from geomoe.data.splits import TRAIN_OR_VAL, Split, split_from_masks, split_from_table
from geomoe.io.cells import as_text, blank, folded
from geomoe.io.ids import unify_numbers, whole_number


@dataclass(frozen=True)
class Targets:
    """Where the user says that the answers are.

    Attributes:
        values: The labels themselves, instead of a column's name.
        came_apart: They were given so, and are not what the data has under their name.
        classes: The names of several labels, if they came in an order.
        has_no_test: All labelled nodes train or validate, whatever split the data has.
        group: A column whose equal values keep nodes in one part of the split.
        has_legacy_split: Whether to draw the split as formats 1 and 2 did, to resume such a run.
            They neither kept duplicates together nor recognised the two sides of a graph.
    """

    label: str | None = None
    split: str | None = None
    values: Any = None
    came_apart: bool = False
    classes: tuple[str, ...] = ()
    has_no_test: bool = False
    group: str | None = None
    has_legacy_split: bool = False


@dataclass(frozen=True)
class GivenLabels:
    """The labels, split and groups that the user supplied for the nodes.

    ``values`` has a row per node. ``columns`` are the node table's that were read, if any.
    ``groups`` numbers the values of the group column, with -1 for a blank.
    """

    values: NDArray[Any]
    split: Split | None
    columns: tuple[int, ...] = ()
    groups: Groups | None = None


def read_label_values(data: GraphData, name: str | None, several: bool = False) -> GivenLabels:
    """Read the labels without any split. With ``several``, a ``y`` may have many columns."""
    if data.attributes is not None and data.nodes is None:
        if name:
            raise InputError("A dataset or a PyG Data carries its own labels and split.")
        if "y" not in data.attributes:
            raise InputError("The Data object has no labels in y.")
        y = torch.as_tensor(data.attributes["y"]).detach().cpu().to_dense()
        if several and y.shape[:-1] == (data.graph.num_nodes,):
            return GivenLabels(y.numpy(), None)
        return GivenLabels(_without(_per_node(data, "y"), data.unlabelled), None)
    if data.nodes is None:
        raise InputError("Labels need a node table (`nodes=`) and their column in it (`label=`).")
    table = data.nodes.table
    if name is None:
        raise InputError(f"Name the label column (`label=`): {examples(table.names or [], 20)}.")
    label = table.pick(name)
    return GivenLabels(_without(table.columns[label], data.unlabelled), None, (label,))


def read_labels(data: GraphData, targets: Targets, several: bool = False) -> GivenLabels:
    """Read the labels to train on, with any split and groups that come with them."""
    given = read_label_values(data, targets.label, several)
    if data.nodes is None:
        if targets.split or targets.group:
            raise InputError("A dataset or a PyG Data carries its own labels and split.")
        return replace(given, split=_split_in_masks(data))
    table, [label] = data.nodes.table, given.columns
    if label == data.nodes.id_index or (
        targets.split and table.pick(targets.split) in (label, data.nodes.id_index)
    ):
        raise InputError("The id, the label and the split must be three different columns.")
    split, split_columns = split_from_table(table, targets.split)
    if targets.has_no_test:
        split = np.full(len(table), TRAIN_OR_VAL)
    elif split is None:
        split = _split_in_masks(data)
    values, columns = given.values, (label, *split_columns)
    if targets.group is None:
        return GivenLabels(values, split, columns)
    if (group := table.pick(targets.group)) in columns:
        raise InputError("The group (`group=`) must be another column than the label or the split.")
    cells = table.columns[group]
    names = np.array([name.strip() for name in as_text(unify_numbers(cells))], object)
    groups = np.where(blank(cells), -1, pd.factorize(names)[0])
    if split is not None:
        check_groups_are_whole(split, groups, cells)
    return GivenLabels(values, split, (*columns, group), groups)


def _split_in_masks(data: GraphData) -> Split | None:
    present = [(role, name) for role, name in enumerate(MASKS) if name in (data.attributes or {})]
    return split_from_masks({r: (name, _per_node(data, name).astype(bool)) for r, name in present})


def _without(cells: NDArray[Any], unlabelled: tuple[str, ...]) -> NDArray[Any]:
    """Blanks the labels that stand for none."""
    if not unlabelled:
        return cells

    def key(text: str) -> str:
        return whole_number(text) or folded(text)

    texts, keys = as_text(cells), set(map(key, unlabelled))
    meant = {text for text in set(texts) if key(text) in keys}
    is_meant = np.array([text in meant for text in texts]) & ~blank(cells)
    if absent := [value for value in unlabelled if key(value) not in map(key, meant)]:
        log.warning("No node has the label %s, which `unlabelled=` names.", examples(absent))
    return np.where(is_meant | blank(cells), np.array(None), cells)


def _per_node(data: GraphData, name: str) -> NDArray[Any]:
    values = torch.as_tensor((data.attributes or {})[name]).detach().cpu().numpy()
    if values.shape[:1] == (data.graph.num_nodes,) == (values.size,):
        return np.ravel(values)
    if name in MASKS and values.shape[:-1] == (data.graph.num_nodes,):
        raise InputError(
            f"{name} holds {values.shape[1]} splits. Choose one, in each mask: "
            f"data.{name} = data.{name}[:, 0]."
        )
    advice = ' For several labels a node, use `task="multilabel"`.' * (name == "y")
    raise InputError(f"{name} must hold one value per node, not shape {values.shape}.{advice}")
