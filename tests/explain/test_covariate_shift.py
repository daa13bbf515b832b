"""The verdict says when the unlabelled nodes look unlike the labelled ones, and only then."""

import networkx as nx
import numpy as np
import pytest

from geomoe import NodeClassifier
from geomoe.report import write_report
from tests.explain import planted


def report(is_unlabelled, tmp_path, graph=None):
    edges, nodes = planted.tables(graph)
    nodes["y"] = (nodes["cause"] > 0).astype(object).mask(is_unlabelled(nodes))
    model = NodeClassifier(settings={"preset": "plain", "max_epochs": 30})
    return write_report(model.fit(edges, nodes, label="y"), tmp_path / "a.html").read_text("utf-8")


def test_a_shift_in_a_column_is_named(tmp_path):
    page = report(lambda nodes: nodes["age"].rank(method="first") > 380, tmp_path)
    assert "The 120 unlabelled nodes look unlike the test nodes, mostly in their “age”:" in page
    assert "But the unlabelled nodes look different." in page


def test_a_shift_in_the_structure_is_named(tmp_path):
    graph = nx.barabasi_albert_graph(500, 2, seed=0)
    page = report(lambda _: np.array([degree == 2 for _, degree in graph.degree]), tmp_path, graph)
    assert "mostly in their degree" in page


@pytest.mark.parametrize("share", [0, 0.03, 0.5])
def test_nodes_that_are_unlabelled_at_random_raise_no_alarm(share, tmp_path):
    page = report(lambda _: np.random.default_rng(5).random(500) < share, tmp_path)
    assert "unlabelled nodes look" not in page
