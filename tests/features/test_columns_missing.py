"""A column that the model was trained with must be there, and readable, at prediction."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from geomoe import InputError, NodeClassifier
from geomoe.data.preprocessor import Preprocessor
from geomoe.data.reading import read_dataset
from geomoe.features.columns import encode_columns, plan_columns
from geomoe.io.reading import read_table

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2"
EDGES, NODES = (pd.read_csv(FIXTURES / f"{n}.csv", na_filter=False) for n in ("edges", "nodes"))
EVERY_KIND = ["size", "colour", "active", "notes", "founded", "goods", "spot"]


@pytest.fixture(scope="module")
def saved_model():
    return NodeClassifier.load(FIXTURES / "blend")


def encoded(fitted, applied):
    return encode_columns(
        read_table(applied), plan_columns(read_table(fitted), ()).encodings
    ).toarray()


@pytest.mark.parametrize("column", EVERY_KIND)
def test_a_missing_column_is_refused(saved_model, column):
    with pytest.raises(InputError, match=f"no column '{column}', which the model was trained"):
        saved_model.predict(EDGES, NODES.drop(columns=column))


def test_all_missing_columns_are_named_at_once(saved_model):
    with pytest.raises(InputError, match="no column 'notes', 'goods',"):
        saved_model.predict(EDGES, NODES.drop(columns=["notes", "goods"]))


def test_a_model_of_text_alone_needs_a_node_table():
    columns = plan_columns(read_table(NODES[["notes"]]), ()).encodings
    with pytest.raises(InputError, match="needs a node table with the columns 'notes'"):
        Preprocessor(columns=columns).transform(read_dataset(EDGES).nodes)


@pytest.mark.parametrize("blank", [None, np.nan, "N/A", "nan", "-"])
@pytest.mark.parametrize("column", EVERY_KIND)
def test_a_wholly_blank_column_is_refused(column, blank):
    with pytest.raises(InputError, match=f"column '{column}' is blank in every row"):
        encoded(NODES[[column]], NODES.assign(**{column: blank}))


@pytest.mark.parametrize("column", ["colour", "notes", "goods"])
def test_numbers_in_place_of_names_are_refused(column):
    recoded = NODES.assign(**{column: pd.factorize(NODES[column])[0]})
    with pytest.raises(InputError, match=f"column '{column}' holds '0', '1'.* where training had"):
        encoded(NODES[[column]], recoded)


@pytest.mark.parametrize(
    ("column", "empty"),
    [
        *(("goods", cell) for cell in ("[]", [], "['']", "[null]", '["NA"]')),
        *(("notes", cell) for cell in (" \n", " n/a ", "...", "[]")),
    ],
)
def test_a_column_of_empty_cells_is_refused(saved_model, column, empty):
    emptied = NODES.assign(**{column: [empty] * len(NODES)})
    with pytest.raises(InputError, match=f"column '{column}' is blank in every row"):
        encoded(NODES[[column]], emptied)
    with pytest.raises(InputError, match=f"column '{column}' is blank in every row"):
        saved_model.predict(EDGES, emptied)


def test_empty_lists_are_compared_with_their_share_in_training(caplog):
    fitted = pd.DataFrame({"tags": [["a", "b"], ["b"], [], [], []] * 20})
    encoded(fitted, fitted)
    assert not caplog.messages
    encoded(fitted, fitted.assign(tags="[]"))
    assert "'tags' (100% of rows, against 60%)" in caplog.text


@pytest.mark.parametrize("column", ["notes", "spot"])
def test_one_placeholder_in_every_row_gets_a_warning(caplog, column):
    placeholder = re.sub(r"[\d.]+", "0", NODES[column][0])
    encoded(NODES[[column]], NODES.assign(**{column: placeholder}))
    assert "The same in every row" in caplog.text


def test_a_few_rows_may_all_be_blank():
    fitted = pd.DataFrame({"n": range(40), "c": ["a", "b"] * 20})
    assert encoded(fitted, fitted[:3].assign(n=None, c=None)).tolist() == [[0, 0, 0]] * 3


def test_a_column_that_was_mostly_blank_may_be_wholly_blank():
    fitted = pd.DataFrame({"n": [1, 3] * 5 + [None] * 30})
    assert encoded(fitted, fitted[10:]).tolist() == [[0, 1]] * 30


def test_a_word_for_blank_among_vectors():
    fitted = pd.DataFrame({"v": ["NA", "[1, 2]", "[3, 6]"]})
    assert encoded(fitted, fitted).tolist() == [[0, 1, 0, 1], [-1, 0, -1, 0], [1, 0, 1, 0]]


def test_some_of_the_training_nodes_keep_their_features():
    nodes = pd.DataFrame({"id": range(100), "n": [None] * 30 + [1, 3] * 35})
    dataset = read_dataset([(0, 1)], nodes, id="id")
    features, rows = Preprocessor.fit(dataset, ()).transform(dataset.nodes), np.arange(25)
    whole = features.table.toarray()
    np.testing.assert_array_equal(features.subset(rows).table.toarray(), whole[rows])
