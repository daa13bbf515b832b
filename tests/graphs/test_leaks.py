"""What would make the scores on whole graphs too high."""

import numpy as np
import pandas as pd
import pytest
import torch

from geomoe import GraphClassifier, NodeClassifier
from geomoe.io.split_words import TEST
from tests.graphs.samples import as_pyg, as_tables, marked_trees, molecules

GRAPHS, LABELS = marked_trees(100)
NOISE = np.random.default_rng(0).permutation(LABELS)


def used_columns(model):
    parts = model.run_.preprocessor.collection.parts.values()
    return [encoding.name for part in parts for encoding in part.encodings]


def test_a_label_or_an_id_that_was_joined_to_the_nodes_is_left_out(caplog):
    tables = as_tables(GRAPHS, NOISE)
    own = tables["graphs"].assign(number=range(100), heat=np.linspace(0.5, 9.25, 100))
    tables["nodes"] = tables["nodes"].merge(own.rename(columns={"label": "copy"}), on="graph")
    assert used_columns(GraphClassifier("trees").fit(tables)) == ["kind", "heat"]
    assert "label or id: 'nodes.copy', 'nodes.number'" in caplog.text


def test_labels_that_are_passed_as_a_matrix_are_not_also_features():
    pytest.importorskip("rdkit")
    table = molecules().assign(other=lambda t: np.arange(len(t)) % 2)
    model = GraphClassifier("trees").fit(table, table[["acid", "other"]].to_numpy())
    assert not {"acid", "other"} & set(model.run_.preprocessor.column_names)


def test_copies_of_a_graph_stay_in_one_part_of_the_split():
    model = GraphClassifier("trees").fit(as_tables(GRAPHS * 2, [*NOISE, *NOISE]))
    first, second = np.split(model.pipeline_.training_graph.split, 2)
    assert np.array_equal(first, second)


def test_a_graph_of_training_is_known_by_its_content_and_not_by_its_position():
    graphs = as_pyg(GRAPHS, NOISE)
    model = GraphClassifier("trees").fit(graphs)
    assert model.score(graphs[::-1]) == model.score(graphs) == model.scores_["test"]["accuracy"]
    for graph in (others := as_pyg(GRAPHS, NOISE)):
        graph.x = graph.x.roll(1, 1)
    assert model.explain(others)["known_split"].isna().all()
    is_test = model.pipeline_.training_graph.split == TEST
    expected = model.predict([*others, graphs[is_test.argmax()]]) == [*NOISE, NOISE[is_test][0]]
    assert model.score([*others, graphs[is_test.argmax()]]) == pytest.approx(expected.mean())


def test_the_nodes_of_a_graph_stay_together_in_a_folder_without_a_table_of_graphs(tmp_path):
    tables = as_tables(GRAPHS, NOISE, ids_restart=False)
    nodes = tables["nodes"].merge(tables["graphs"], on="graph")
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    tables["edges"].drop(columns="graph").to_csv(tmp_path / "edges.csv", index=False)
    parts = NodeClassifier("trees").fit(tmp_path, label="label").explain(tmp_path)["known_split"]
    assert parts.groupby(nodes["graph"]).nunique().max() == 1


def test_labelled_nodes_keep_the_split_that_their_graphs_came_with():
    words = np.resize(["train", "train", "val", "test"], 100)
    tables = as_tables(GRAPHS, NOISE)
    tables["graphs"] = tables["graphs"].assign(split=words).drop(columns="label")
    model = NodeClassifier("trees").fit(tables, label="nodes.kind")
    expected = np.repeat(words, [len(graph) for graph in GRAPHS]).tolist()
    assert model.explain(tables)["known_split"].tolist() == expected
    for graph, word in zip(graphs := as_pyg(GRAPHS, NOISE), words, strict=True):
        graph.y, graph.x = graph.x.argmax(1), torch.rand(graph.num_nodes, 2)
        for part in ("train", "val", "test"):
            graph[f"{part}_mask"] = torch.full((graph.num_nodes,), bool(word == part))
    table = NodeClassifier("trees").fit(graphs).explain(graphs)
    assert pd.Series(table["known_split"]).tolist() == expected
