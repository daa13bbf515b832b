"""Molecules from SMILES, through Python and the command line."""

import numpy as np
import pytest

from geomoe import GraphClassifier, InputError
from geomoe.io.collections import read_collection
from tests.graphs.samples import molecules

Chem = pytest.importorskip("rdkit.Chem")


def test_a_molecule_has_its_atoms_and_bonds():
    graphs = read_collection(["CC(=O)[O-].[Na+] ", "c1ccccc1"], None, {})
    assert graphs.nodes.column(graphs.nodes.find("element")).tolist() == [*"CCOO", "Na", *"C" * 6]
    assert graphs.nodes.column(graphs.nodes.find("charge")).tolist()[:5] == [0, 0, 0, -1, 1]
    assert graphs.pairs[:3].tolist() == [[0, 1], [1, 2], [1, 3]]
    assert graphs.edges.column(0).tolist() == ["single", "double", "single", *["aromatic"] * 6]


def test_the_split_is_by_scaffold_and_an_invalid_molecule_keeps_its_row(caplog):
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    table = molecules().rename(columns={"smiles": "structure"})
    table.loc[[3, 50], "structure"] = ["C1CC(", None]
    model = GraphClassifier("trees").fit(table, smiles="structure", label="acid")
    assert "row 4 ('C1CC('), row 51" in caplog.text
    assert model.scores_["test"]["roc_auc"] > 0.95
    result = model.explain(table)
    assert result["structure"].equals(table["structure"])
    assert np.flatnonzero(result["prediction"].isna()).tolist() == [3, 50]
    assert result["known_split"][[3, 50]].isna().all()
    valid = result.dropna(subset="prediction")
    parts = valid["known_split"].groupby(valid["structure"].map(MurckoScaffoldSmiles))
    assert (parts.nunique() == 1).all()
    assert model.predict(["OC(=O)CCCCCCC", "nonsense", "CCCCCCN"]).tolist() == [1, None, 0]
    assert model.predict(["nonsense"]).tolist() == [None]


def test_two_spellings_of_a_molecule_get_one_prediction():
    table = molecules()
    model = GraphClassifier(settings={"max_epochs": 5}).fit(table["smiles"], table["acid"])
    first, second = model.predict_proba(["c1ccncc1CC(=O)O", "OC(=O)CC1=CN=CC=C1"])
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_table_without_molecules_says_what_to_name():
    with pytest.raises(InputError, match="Name one with `smiles=`"):
        GraphClassifier().fit(molecules().rename(columns={"smiles": "mol"}), label="acid")
