import numpy as np
import pandas as pd
import pytest
from geomoe.tasks.multilabel import MultilabelTask

from geomoe.data.labels import GivenLabels, Targets
from geomoe.tasks.node import NodeTask


def task_of(task, labels):
    nodes = pd.DataFrame({"id": range(len(labels)), "y": labels})
    return task.read([(0, 1)], nodes, Targets("y"), id="id")


def offered(task, cells):
    given = GivenLabels(np.array(cells, object), None, (1,))
    return task.read_offered(given, task.data, task.classes)[0].tolist()


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "1.0", "other", "other"], ["1", "other"]),
        (["False", "false", "True", "true"], ["False", "True"]),
    ],
)
def test_two_spellings_of_a_value_are_one_class(labels, classes):
    task = task_of(NodeTask, labels * 10)
    assert task.classes == classes
    assert task.label[:4].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("cells", [["TRUE", "false", "maybe"], [1, 0.0, 2]])
def test_known_labels_may_be_spelt_in_another_way(cells):
    assert offered(task_of(NodeTask, [False, True] * 10), cells) == [1, 0, -1]


def test_several_labels_are_matched_likewise():
    task = task_of(MultilabelTask, ["1;2", "1.0", "2"] * 10)
    assert task.classes == ["1", "2"]
    assert offered(task, ["2.0", "1;2.0"]) == [[0, 1], [1, 1]]
