import numpy as np
import pandas as pd
import pytest
import torch
from geomoe.data.classes import read_classes
from geomoe.data.graph_data import read_data

from geomoe._util.errors import InputError
from geomoe.data.labels import Targets
from geomoe.data.splits import UNUSED
from geomoe.io.split_words import TEST, TRAIN, VAL
from tests import samples


def labels_of(kind, named=None, **columns):
    nodes = pd.DataFrame({"id": range(len(kind)), "kind": kind, **columns})
    return read_classes(read_data([(0, 1)], nodes, id="id"), Targets("KIND", named), 0)


def test_the_split_is_stratified_and_rare_classes_train(caplog):
    labels = labels_of(["NA"] * 50 + ["b"] * 10 + ["lone", None])
    assert labels.classes == ["b", "lone", "NA"]
    counts = [np.bincount(labels.split[labels.codes == c], minlength=3).tolist() for c in range(3)]
    assert counts == [[6, 2, 2], [1, 0, 0], [30, 10, 10]]
    assert labels.split[-1] == UNUSED
    assert "'lone (1)'" in caplog.text


def test_empty_text_is_no_label():
    assert labels_of(["a", "b", "", " "] * 5).classes == ["a", "b"]


def test_whole_numbers_stay_whole_beside_blanks():
    assert repr(labels_of([10, 9, np.nan] * 5).classes) == "[9, 10]"


@pytest.mark.parametrize(("column", "named"), [("split", None), ("fold", "fold")])
def test_the_users_split_is_taken(column, named):
    parts = {column: ["Train", "valid", "TEST", None, "train"]}
    labels = labels_of([*"abab", None], named, **parts)
    assert labels.split.tolist() == [TRAIN, VAL, TEST, UNUSED, UNUSED]
    assert labels.columns == (1, 2)


@pytest.mark.parametrize(
    "names",
    ["train_mask val_mask test_mask", "is_train is_valid is_test", "Train Validation Test"],
)
def test_mask_columns_are_a_split(names):
    split = np.arange(12) % 3
    masks = {name: split == role for role, name in enumerate(names.split())}
    labels = labels_of(list("ab") * 6, **masks)
    assert labels.split.tolist() == split.tolist()
    assert labels.columns == (1, 2, 3, 4)


@pytest.mark.parametrize("names", ["in_training", "is_valid", "test", "is_valid is_test"])
def test_flags_that_are_no_split_stay_features(names):
    flags = dict.fromkeys(names.split(), np.arange(20) < 3)
    assert labels_of(list("ab") * 10, **flags).columns == (1,)


def test_validation_nodes_come_from_training_when_absent():
    labels = labels_of(list("ab") * 10, "part", part=["train"] * 10 + ["test"] * 10)
    assert np.bincount(labels.split).tolist() == [8, 2, 10]
    assert (labels.split[10:] == TEST).all()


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
        labels_of(kind, **options)


def test_masks_may_not_overlap():
    data = samples.data()
    data.train_mask, data.val_mask = torch.arange(90) < 50, torch.arange(90) > 40
    with pytest.raises(InputError, match="overlaps"):
        read_classes(read_data(data), Targets(), 0)


def test_mask_columns_may_not_overlap_and_other_columns_that_do_are_no_split():
    first, second = np.arange(12) < 8, np.arange(12) > 5
    with pytest.raises(InputError, match="'is_train', 'is_test' overlap"):
        labels_of(list("ab") * 6, is_train=first, is_test=second)
    assert len(labels_of(list("ab") * 6, train=first, test=second).columns) == 1
