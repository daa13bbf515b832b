from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from geomoe import InputError, NodeClassifier
from geomoe._util import chunks
from geomoe.data.labels import TaskOptions
from geomoe.features.columns import ColumnChoices, encode_columns, plan_columns
from geomoe.features.columns.category import CategoryColumn
from geomoe.io.reading import read_table
from geomoe.tasks import load_task

FIELD = Path(__file__).parents[1] / "fixtures" / "field"
EDGES = FIELD / "codes-edges.csv"
NODES = pd.read_parquet(FIELD / "codes-nodes.parquet")
ONE_HOT = pd.get_dummies(NODES["zone"]).to_numpy()


def table(cells):
    return read_table(pd.DataFrame({"c": cells}))


def encoded(fitted, applied=None, **choices):
    encodings = plan_columns(table(fitted), (), ColumnChoices(**choices)).encodings
    return encode_columns(table(fitted if applied is None else applied), encodings).toarray()


def features(nodes, options=None, **reading):
    _, task = load_task("node", EDGES, nodes, options or TaskOptions("kind"), **reading)
    return task.features.table.toarray()


def test_numeric_codes_that_pandas_saved_as_categories():
    np.testing.assert_array_equal(features(FIELD / "codes-nodes.parquet"), ONE_HOT)


@pytest.mark.parametrize("stored", [int, float, str])
@pytest.mark.parametrize("route", ["frame", "arrow frame", "pandas file", "arrow file"])
def test_the_category_type_is_respected(route, stored, tmp_path):
    nodes = NODES.astype({"zone": stored}).astype({"zone": "category"})
    arrow, path = pa.Table.from_pandas(nodes).replace_schema_metadata(), tmp_path / "n.parquet"
    if route == "arrow frame":
        nodes = arrow.to_pandas(types_mapper=pd.ArrowDtype)
    elif route.endswith("file"):
        nodes.to_parquet(path) if route == "pandas file" else pq.write_table(arrow, path)
        nodes = path
    np.testing.assert_array_equal(features(nodes), ONE_HOT)


def test_the_type_is_respected_in_a_file_that_is_read_in_portions(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_ROWS_AT_ONCE", 64)
    nodes = NODES.assign(kind=(NODES["kind"] == "u").astype(int)).astype({"zone": "category"})
    nodes.to_parquet(tmp_path / "n.parquet")
    np.testing.assert_array_equal(features(tmp_path / "n.parquet"), ONE_HOT)


def test_the_type_outlasts_labels_given_apart():
    nodes = NODES.astype({"zone": "category"})
    np.testing.assert_array_equal(features(nodes, TaskOptions(values=nodes["kind"])), ONE_HOT)


def test_parquets_own_compression_by_dictionary_is_no_type(tmp_path):
    NODES.to_parquet(tmp_path / "n.parquet", use_dictionary=True)
    assert features(tmp_path / "n.parquet").shape == (200, 1)


def test_dates_that_have_the_type_stay_dates():
    days = pd.date_range("2024-01-01", periods=30).repeat(2)
    np.testing.assert_array_equal(encoded(pd.Categorical(days)), encoded(days))


@pytest.mark.parametrize("category", ["zone", ["Zone"], 2])
def test_a_column_can_be_named_a_category(category, tmp_path):
    NODES.to_csv(tmp_path / "n.csv", index=False)
    np.testing.assert_array_equal(features(tmp_path / "n.csv", category=category), ONE_HOT)


def test_a_named_category_may_be_rare():
    assert encoded([5, 5, 1, 2, 3], category="c").tolist() == [[1], [1], [0], [0], [0]]
    assert not plan_columns(table([1, 2, 3]), (), ColumnChoices(category="c")).encodings


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"category": "zome"}, "no column 'zome'"),
        ({"category": "kind"}, "the id, the label or the split"),
        ({"category": "zone", "ignore": "zone"}, "also in `ignore=`"),
        ({"category": "zone", "text": "zone"}, "both `text=` and `category=`"),
    ],
)
def test_a_column_that_cannot_be_a_category(reading, message):
    with pytest.raises(InputError, match=message):
        features(NODES, **reading)


def test_a_category_that_comes_back_as_a_float():
    model = NodeClassifier("mlp", settings={"max_epochs": 60})
    model.fit(EDGES, FIELD / "grade-train.csv", label="kind")
    result = model.predict(EDGES, FIELD / "grade-predict.csv")
    assert result.tolist() == pd.read_csv(FIELD / "grade-predict.csv")["kind"].tolist()


SPELLINGS = {
    "floats": (["2", "10"], ["2.0", "10.00"]),
    "typed numbers": (["2.0", "10.0"], [2, 10]),
    "decimal commas": ([2.0, 2.5], ["2,0", "2,5"]),
    "thousands": ([1020, 1234567], ["1,020", "1 234 567"]),
    "exponents": ([100000, 5], ["1e+05", "5"]),
    "fractions": (["0.10", "0.30"], np.float32([0.1, 0.3])),
    "booleans": ([True, False], ["TRUE", "false"]),
    "booleans as numbers": (["True", "False"], [1.0, 0.0]),
    "lost zeros": (["007", "02134"], [7, 2134.0]),
    "dates": (["2024-01-01", "2024-02-01"], pd.to_datetime(["2024-01-01", "2024-02-01"])),
    "padding": (["a", "b"], [" a", "B "]),
}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_category_is_found_in_another_spelling(name, step):
    fitted, applied = SPELLINGS[name][::step]
    expected = encoded(np.repeat(fitted, 2), category="c")[::2]
    assert expected.sum(0).tolist() == [1, 1]
    np.testing.assert_array_equal(encoded(np.repeat(fitted, 2), applied, category="c"), expected)


def test_two_spellings_in_training_are_one_category():
    assert encoded(["2", "2.0", "x", "X"]).tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize(("first", "second"), [("007", "7"), ("1.1", "1.10"), ("1000", "1e3")])
def test_codes_that_a_table_tells_apart_stay_apart(first, second):
    both, only_first = [first, second] * 2, [first, first, second]
    assert encoded(both, [first, second], category="c").tolist() == [[1, 0], [0, 1]]
    assert encoded(only_first, category="c").tolist() == [[1], [1], [0]]


def test_a_value_that_fits_two_codes_is_neither():
    assert encoded(["07", "007"] * 2, [7]).tolist() == [[0, 0]]


def test_long_codes_do_not_match_by_rounding():
    assert encoded([2**60] * 2, [2**60 + 1], category="c").tolist() == [[0]]


def test_an_old_run_keeps_the_spellings_that_it_told_apart():
    saved = CategoryColumn(name="c", categories=["2", "2.0", "3.0"])
    result = encode_columns(table(["2", "2.0", "3"]), [saved]).toarray()
    np.testing.assert_array_equal(result, np.eye(3))


def test_the_items_of_lists_are_matched_likewise():
    fitted = ["1;2", "2;3", "1;3", "1.0", "2"]
    np.testing.assert_array_equal(encoded(fitted, ["1.0;2.0", "1"]), encoded(fitted)[[0, 3]])
