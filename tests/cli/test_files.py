"""Files as the field saves them, from the command line to the results."""

import io
import re
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from geomoe import NodeClassifier
from geomoe._util.errors import InputError
from geomoe.curvature import ollivier_ricci

FIELD = Path(__file__).parents[1] / "fixtures" / "field"
QUICK = "--set max_epochs=2 --model gcn --out run --overwrite"
GIVEN_AWAY = "given away|tells the label"


@pytest.fixture
def files(tmp_path):
    return shutil.copytree(FIELD, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def train(geomoe):
    """Trains on a node file, and returns the notices."""
    return lambda nodes, status=0: (
        geomoe(f"train e120.csv --label y {QUICK} --nodes {nodes}", status).err
    )


@pytest.fixture
def plain(geomoe):
    return pd.read_csv("plain.csv")


def frame(printed):
    return pd.read_csv(io.StringIO(printed.out), dtype=str, keep_default_na=False)


def classes():
    return NodeClassifier.load("run").classes_.tolist()


@pytest.mark.parametrize("name", ["plain.csv", "float-ids.csv", "float-ids-with-row-number.csv"])
def test_nodes_are_joined_on_their_id(geomoe, train, name):
    notices, nodes = train(name), pd.read_csv(name)
    assert re.search("Joining .*on (column )?'id'", notices)
    assert "120 nodes" in notices
    for label, count in nodes["y"].value_counts().items():
        assert f"'{label}' ({count})" in notices
    assert not re.search(GIVEN_AWAY, notices)
    predicted = frame(geomoe(f"predict run e120.csv --nodes {name}"))
    assert predicted["id"].tolist() == [str(int(id)) for id in nodes["id"]]


@pytest.mark.parametrize(
    ("name", "cause"), [("no-id.csv", "no id column"), ("linqs.content", "has no header")]
)
def test_node_files_that_are_refused(train, name, cause):
    assert cause in train(name, status=2)


def test_a_node_file_without_a_header_has_numbered_columns(geomoe):
    geomoe(f"train e120.csv --nodes linqs.content --id 1 --label 4 {QUICK}")
    assert classes() == sorted(set(pd.read_table("linqs.content", header=None)[3]))


@pytest.mark.parametrize(
    ("name", "value"), [("labels-minus-one.csv", "-1"), ("labels-na.csv", "NA")]
)
def test_a_label_that_stands_for_none(train, name, value):
    assert re.search(f"'{value}' counts as a class.*--unlabelled", train(name))
    assert len(classes()) == 3
    assert "counts as a class" not in train(f"{name} --unlabelled {value}")
    assert list(map(str, classes())) == ["0", "1"]


def test_one_and_one_point_zero_are_one_class(train):
    train("labels-mixed-float.csv")
    assert list(map(str, classes())) == ["0", "1"]


def test_labels_of_other_tasks_are_pointed_out(train, plain):
    assert "--task multilabel" in train("labels-multi.csv")
    plain.assign(y=np.maximum(plain["id"], 30) / 8).to_csv("prices.csv", index=False)
    assert "--task regression" in train("prices.csv")


def test_a_vector_in_a_cell_is_three_features(train):
    assert re.search(r"Column 'feat': .*\b3\b", train("dgl-vector-cell.csv"))


def test_mask_columns_are_the_split(train):
    notices = train("mask-columns.csv")
    assert "Using the split in 'train_mask', 'val_mask', 'test_mask'" in notices
    assert "Column 'train_mask'" not in notices


def test_a_graph_file_needs_only_its_label(geomoe, shared):
    shutil.copyfile(shared / "communities" / "football.gml", "football.gml")
    assert "115 nodes and 613 edges" in geomoe(f"train football.gml --label gt {QUICK}").err
    assert len(classes()) == 12
    predicted = frame(geomoe("predict run football.gml"))
    assert predicted["id"].tolist() == list(map(str, nx.read_gml("football.gml")))


def test_named_ends_and_an_encoding_in_every_command(geomoe, plain):
    edges = pd.read_csv("e120.csv").map("Zoë{}".format).set_axis(["payer", "payee"], axis=1)
    edges.insert(0, "bank", "x")
    edges.insert(0, "branch", "y")
    edges.to_csv("paid.csv", index=False, encoding="cp1252")
    plain.assign(id=plain["id"].map("Zoë{}".format)).to_csv("n.csv", index=False, encoding="cp1252")
    assert "--encoding" in geomoe("curvature paid.csv", status=2).err
    reading = "paid.csv --source payer --target 4 --encoding cp1252"
    measured = frame(geomoe(f"curvature {reading}"))
    assert measured[["source", "target"]].values.tolist() == edges.values[:, 2:].tolist()
    notices = geomoe(f"train {reading} --nodes n.csv --label y {QUICK}").err
    assert "from columns 'payer' and 'payee'; the first is 'Zoë0' to 'Zoë118'" in notices
    assert "'edges.bank': left out, as the same in every row" in notices
    assert "summaries" not in notices
    assert frame(geomoe(f"predict run {reading} --nodes n.csv"))["id"][0] == "Zoë0"


def test_a_weight_of_zero_is_no_edge(geomoe):
    command = f"train zero-weight-rows.csv --task link {QUICK}"
    assert "20 nodes and 32 edges" in geomoe(f"{command} --weight weight").err
    assert re.search("'weight' is 0. With --weight", geomoe(command, status=2).err)


def test_two_sides_in_every_command(geomoe):
    assert "--bipartite" in geomoe("curvature bipartite-user-item.csv").err
    reading = "bipartite-user-item.csv --bipartite"
    assert len(frame(geomoe(f"curvature {reading}"))) == 78
    assert "35 nodes (two sides of 20 and 15)" in geomoe(f"train {reading} --task link {QUICK}").err
    Path("pairs.csv").write_text("source,target\n1,1\n")
    scored = frame(geomoe(f"predict run {reading} --pairs pairs.csv"))
    assert scored.values[:, :2].tolist() == [["user_id:1", "item_id:1"]]


def test_suggestions_cross_the_sides_and_can_be_scored_again(geomoe):
    text = Path("bipartite-distinct.csv").read_text()
    Path("likes.csv").write_text(text.replace("\nu", "\n@u"))
    geomoe(f"train likes.csv --task link {QUICK}")
    geomoe("predict run likes.csv --top 3 --out top.csv")
    top = pd.read_csv("top.csv")
    assert len(top) == 3 * 130
    assert set(top["source"].str[:2].str.strip("0123456789")) == {"'@", "i"}
    assert (top["source"].str.startswith("i") != top["target"].str.startswith("i")).all()
    geomoe("predict run likes.csv --pairs top.csv --out again.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), top.drop(columns="reason"))


def test_a_sparse_matrix_serves_the_command_line_and_python(geomoe, train):
    matrix = sparse.random_array((120, 40), density=0.1, rng=np.random.default_rng(0)).tocsr()
    sparse.save_npz("x.npz", matrix)
    assert not re.search(GIVEN_AWAY, train("plain.csv --features x.npz"))
    predicted = frame(geomoe("predict run e120.csv --nodes plain.csv --features x.npz"))
    model = NodeClassifier.load("run")
    for features in ("x.npz", matrix, matrix.toarray()):
        in_python = model.predict("e120.csv", "plain.csv", features=features)
        assert in_python.tolist() == predicted["prediction"].tolist()
    assert "--features" in geomoe("predict run e120.csv --nodes plain.csv", status=2).err


@pytest.mark.parametrize("layout", ["npy", "npz"])
def test_a_matrix_that_gives_the_label_away(train, plain, layout):
    matrix = np.random.default_rng(0).random((120, 6))
    matrix[:, 4] += 2 * (plain["y"] == "a")
    np.save("x.npy", matrix)
    sparse.save_npz("x.npz", sparse.csr_array(matrix))
    assert "the matrix of features, in columns 4 " in train(f"plain.csv --features x.{layout}")


@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_column_that_gives_the_label_away_can_be_ignored(geomoe, train, plain, noise):
    plain.assign(leak=(plain["y"] == "a") + noise * plain["f"]).to_csv("n.csv", index=False)
    assert re.search("'leak'.*--ignore", train("n.csv"))
    assert not re.search(GIVEN_AWAY, train("n.csv --ignore leak"))
    assert len(frame(geomoe("predict run e120.csv --nodes plain.csv"))) == 120
    assert "no column 'leek'" in train("n.csv --ignore leek", status=2)


def test_curvature_is_not_written_to_a_graph_with_other_ids():
    measured = ollivier_ricci(FIELD / "e120.csv")
    with pytest.raises(InputError, match="none of the measured nodes"):
        measured.to_networkx(nx.path_graph(120))
