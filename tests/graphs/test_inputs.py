"""Other ways in which users pass graphs and their labels."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from geomoe import GraphClassifier, GraphRegressor, InputError
from tests.graphs.samples import as_pyg, as_tables, marked_trees, molecules

GRAPHS, LABELS = marked_trees(80)
PYG = as_pyg(GRAPHS, LABELS)


@pytest.fixture(scope="module")
def fitted():
    return GraphClassifier("trees").fit(PYG, [graph.y for graph in PYG])


@pytest.fixture(scope="module")
def of_molecules():
    pytest.importorskip("rdkit")
    return GraphClassifier("trees").fit(molecules(), label="acid")


def test_a_loader_and_a_batch_give_a_row_for_each_graph(fitted):
    expected = fitted.predict_proba(PYG)
    assert fitted.classes_.tolist() == [0, 1]
    for graphs in (DataLoader(PYG, 32), Batch.from_data_list(PYG)):
        np.testing.assert_array_equal(fitted.predict_proba(graphs), expected)


def test_an_x_of_another_width_is_refused(fitted):
    wider = PYG[0].clone()
    wider.x = torch.cat([wider.x, wider.x], 1)
    with pytest.raises(InputError, match="an x of width 3, not 6"):
        fitted.predict([wider])


def test_a_column_with_blanks_can_be_explained_and_may_be_missing_from_a_graph(tmp_path):
    graphs = [nx.path_graph(25 + number % 7) for number in range(60)]
    for number, graph in enumerate(graphs):
        if number % 4:
            graph.graph["heat"] = number % 5 + 0.5
            nx.set_node_attributes(graph, {node: node % 3 + 0.5 for node in graph}, "charge")
    model = GraphClassifier("trees").fit(graphs, [len(g) > 27 for g in graphs], out=tmp_path)
    assert len(model.why(graphs, graph=0))
    expected = model.predict_proba(graphs)[:1]
    np.testing.assert_allclose(model.predict_proba(graphs[:1]), expected, 1e-4)


def test_a_coordinate_called_y_is_a_feature():
    tables = as_tables(GRAPHS, LABELS)
    tables["nodes"]["y"] = np.random.default_rng(0).random(len(tables["nodes"]))
    plan = GraphClassifier("trees").fit(tables).run_.preprocessor.collection
    assert [encoding.name for encoding in plan.parts["nodes"].encodings] == ["kind", "y"]


def test_several_labels_may_be_minus_one_and_one_or_a_flat_y():
    def probabilities(data, **arguments):
        return GraphClassifier("trees").fit(data, **arguments).predict_proba(data)

    tables, matrix = as_tables(GRAPHS, LABELS), np.stack([LABELS, 1 - LABELS], 1)
    tables["graphs"][["label", "other"]] = matrix
    expected = probabilities(tables, label=["label", "other"])
    tables["graphs"][["label", "other"]] = 2 * matrix - 1
    np.testing.assert_array_equal(probabilities(tables, label=["label", "other"]), expected)
    for graph, row in zip(graphs := as_pyg(GRAPHS, LABELS), matrix, strict=True):
        graph.y = torch.tensor(row)
    assert probabilities(graphs).shape == (80, 2)


def test_mistaken_labels_get_a_message_that_names_the_cause():
    with pytest.raises(InputError, match="a model for each label"):
        GraphRegressor("trees").fit(PYG, np.random.default_rng(0).random((80, 2)))
    for graph in (graphs := as_pyg(GRAPHS, LABELS)):
        graph.y = graph.x.argmax(1)
    with pytest.raises(InputError, match="use NodeClassifier"):
        GraphClassifier("trees").fit(graphs)


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_a_blank_in_a_file_of_one_column_keeps_its_row(of_molecules, name, tmp_path, caplog):
    table = pd.DataFrame({"smiles": ["CC(=O)O", None, "CCO"]})
    (table.to_csv if name.endswith("csv") else table.to_excel)(tmp_path / name, index=False)
    result = of_molecules.predict_proba(tmp_path / name)
    np.testing.assert_array_equal(result, of_molecules.predict_proba(table))
    assert np.isnan(result[:, 0]).tolist() == [False, True, False]
    assert "row 2 (a blank)" in caplog.text


def test_molecules_without_a_header_are_refused(of_molecules, tmp_path):
    (tmp_path / "new.smi").write_text("CCO ethanol\nCC(=O)O vinegar\n")
    with pytest.raises(InputError, match="no header, as it starts with the molecule 'CCO'"):
        of_molecules.predict(tmp_path / "new.smi", smiles="1")


def test_why_names_a_graph_that_it_cannot_explain(of_molecules):
    with pytest.raises(InputError, match="There is no graph '9'"):
        of_molecules.why(["CCO", "C("], graph=9)
    with pytest.raises(InputError, match="The graph 1 is not a valid molecule"):
        of_molecules.why(["CCO", "C("], graph=1)
