import numpy as np
import pandas as pd
import pytest
import torch

from geomoe._util.errors import InputError
from geomoe.data.labels import TaskOptions, read_labels_and_split
from geomoe.data.reading import read_dataset
from geomoe.data.splits import UNUSED
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.tasks import load_task
from tests import samples


def node_table(kind, **columns):
    return pd.DataFrame({"id": range(len(kind)), "kind": kind, **columns})


def task_of(kind, named=None, **columns):
    options = TaskOptions("KIND", named)
    return load_task("node", [(0, 1)], node_table(kind, **columns), options, id="id")[0]


def columns_read(kind, named=None, **columns):
    """Return the positions of the columns that are taken as the label or as the split."""
    dataset = read_dataset([(0, 1)], node_table(kind, **columns), id="id")
    return read_labels_and_split(dataset, TaskOptions("KIND", named), False).columns


def test_the_split_is_stratified_and_rare_classes_train(caplog):
    task = task_of(["NA"] * 50 + ["b"] * 10 + ["lone", None])
    assert task.target.classes == ["b", "lone", "NA"]
    counts = [np.bincount(task.split[task.labels == c], minlength=3).tolist() for c in range(3)]
    assert counts == [[6, 2, 2], [1, 0, 0], [30, 10, 10]]
    assert task.split[-1] == UNUSED
    assert "'lone (1)'" in caplog.text


def test_empty_text_is_no_label():
    assert task_of(["a", "b", "", " "] * 5).target.classes == ["a", "b"]


def test_whole_numbers_stay_whole_beside_blanks():
    assert repr(task_of([10, 9, np.nan] * 5).target.classes) == "[9, 10]"


@pytest.mark.parametrize(("column", "named"), [("split", None), ("fold", "fold")])
def test_the_users_split_is_taken(column, named):
    parts = {column: ["Train", "valid", "TEST", None, "train"]}
    task = task_of([*"abab", None], named, **parts)
    assert task.split.tolist() == [TRAIN, VAL, TEST, UNUSED, UNUSED]
    assert columns_read([*"abab", None], named, **parts) == (1, 2)


@pytest.mark.parametrize(
    "names",
    ["train_mask val_mask test_mask", "is_train is_valid is_test", "Train Validation Test"],
)
def test_mask_columns_are_a_split(names):
    split = np.arange(12) % 3
    masks = {name: split == role for role, name in enumerate(names.split())}
    task = task_of(list("ab") * 6, **masks)
    assert task.split.tolist() == split.tolist()
    assert columns_read(list("ab") * 6, **masks) == (1, 2, 3, 4)


@pytest.mark.parametrize("names", ["in_training", "is_valid", "test", "is_valid is_test"])
def test_flags_that_are_no_split_stay_features(names):
    flags = dict.fromkeys(names.split(), np.arange(20) < 3)
    assert columns_read(list("ab") * 10, **flags) == (1,)


def test_validation_nodes_come_from_training_when_absent():
    task = task_of(list("ab") * 10, "part", part=["train"] * 10 + ["test"] * 10)
    assert np.bincount(task.split).tolist() == [8, 2, 10]
    assert (task.split[10:] == TEST).all()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (["a", "a", None], {}, "1 distinct value"),
        (range(1001), {}, "from 2 to 1,000"),
        (["a", "b"], {}, "Too few labels"),
        (["a", "b"], {"named": "part", "part": ["train", "holdout"]}, "'holdout'"),
        (["a", "b"], {"named": "kind"}, "three different columns"),
    ],
)
def test_unusable_labels(kind, options, message):
    with pytest.raises(InputError, match=message):
        task_of(kind, **options)


def test_masks_may_not_overlap():
    data = samples.data()
    data.train_mask, data.val_mask = torch.arange(90) < 50, torch.arange(90) > 40
    with pytest.raises(InputError, match="overlaps"):
        load_task("node", data)


def test_mask_columns_may_not_overlap_and_other_columns_that_do_are_no_split():
    first, second = np.arange(12) < 8, np.arange(12) > 5
    with pytest.raises(InputError, match="'is_train', 'is_test' overlap"):
        task_of(list("ab") * 6, is_train=first, is_test=second)
    assert len(columns_read(list("ab") * 6, train=first, test=second)) == 1
