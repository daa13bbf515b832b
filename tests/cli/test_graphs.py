"""The commands on collections of graphs."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from geomoe.curvature import ollivier_ricci
from tests.graphs.samples import as_tables, marked_trees, molecules
from tests.graphs.test_reading import write_tu

GRAPHS, LABELS = marked_trees(80)
TABLES = "edges.csv --nodes nodes.csv --graphs graphs.csv"


@pytest.fixture
def files(tmp_path):
    for name, table in as_tables(GRAPHS, LABELS).items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "tu").mkdir()
    write_tu(tmp_path / "tu", GRAPHS, LABELS)
    molecules().assign(long=lambda t: (t["smiles"].str.len() > 11).astype(int)).to_csv(
        tmp_path / "m.csv", index=False
    )
    return tmp_path


def frame(printed):
    return pd.read_csv(io.StringIO(printed.out))


@pytest.mark.parametrize(("data", "id"), [(TABLES, "g1"), ("tu", "2")])
def test_train_predict_explain_and_report(geomoe, data, id):
    scores = json.loads(
        geomoe(f"train {data} --label label --set max_epochs=20 --out run --json").out
    )
    assert scores["test"]["accuracy"] > 0.9
    for _ in range(2):
        geomoe(f"predict run {data} --out a.csv")
    assert (pd.read_csv("a.csv")["prediction"] == LABELS).mean() > 0.9
    assert frame(geomoe(f"predict run {data} --only {id}"))["prediction"].tolist() == [1]
    assert "\nedge " in geomoe(f"explain run {data} --graph {id}").out
    assert "held-out graphs" in geomoe(f"explain run {data} --repeats 1").out
    geomoe("report run")


def test_the_labels_table_decides_the_level(geomoe):
    assert "Test nodes" in geomoe(f"train {TABLES} --label kind --model trees --out run").out
    assert frame(geomoe(f"predict run {TABLES}"))["id"][0] == "g0:0"
    assert (
        "test graphs"
        in geomoe(f"train {TABLES} --label graphs.label --task regression --model trees").out
    )


def test_molecules_with_several_labels_train_tune_and_compare(geomoe):
    pytest.importorskip("rdkit")
    data = "m.csv --smiles smiles --label acid --label long --set max_epochs=3"
    assert "Macro ROC AUC" in geomoe(f"train {data} --out run").out
    assert "probability_long" in frame(geomoe("predict run m.csv --probabilities"))
    geomoe(f"tune {data} --trials 2")
    assert "trees" in geomoe(f"benchmark {data} --model trees --seeds 1 --jobs 1").out
    assert "train a model for each label" in geomoe(f"train {data} --task regression", 2).err


def test_curvature_gives_a_row_for_each_graph(geomoe):
    table = frame(geomoe(f"curvature {TABLES} --level graph"))
    alone = pd.concat([ollivier_ricci(graph).to_frame("graph") for graph in GRAPHS[:5]])
    np.testing.assert_allclose(table[list(alone)][:5], alone, atol=1e-9)
    assert table["graph"].tolist() == [f"g{number}" for number in range(80)]
    assert list(frame(geomoe("curvature tu"))) == ["graph", "source", "target", "curvature"]
