import numpy as np
import pandas as pd
import pytest

from geomoe.data.labels import RawLabels, TaskOptions
from geomoe.io.reading import read_table
from geomoe.tasks import load_task


def task_of(name, labels):
    nodes = pd.DataFrame({"id": range(len(labels)), "y": labels})
    return load_task(name, [(0, 1)], nodes, TaskOptions("y"), id="id")[0]


def encoded(task, cells):
    table = read_table(pd.DataFrame({"y": np.array(cells, object)}))
    return task.target.encode(RawLabels(table.column(0), table, (0,)))[0].tolist()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "1.0", "other", "other"], ["1", "other"]),
        (["False", "false", "True", "true"], ["False", "True"]),
    ],
)
def test_two_spellings_of_a_value_are_one_class(labels, classes):
    task = task_of("node", labels * 10)
    assert task.target.classes == classes
    assert task.labels[:4].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("cells", [["TRUE", "false", "maybe"], [1, 0.0, 2]])
def test_known_labels_may_be_spelt_in_another_way(cells):
    assert encoded(task_of("node", [False, True] * 10), cells) == [1, 0, -1]


def test_several_labels_are_matched_likewise():
    task = task_of("multilabel", ["1;2", "1.0", "2"] * 10)
    assert task.target.classes == ["1", "2"]
    assert encoded(task, ["2.0", "1;2.0"]) == [[0, 1], [1, 1]]
