import hashlib
import json
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from geomoe._util.errors import InputError
from geomoe.features.columns import (
    ColumnChoices,
    ColumnEncoding,
    category,
    encode_columns,
    plan_columns,
)
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.numbers import read_numbers
from geomoe.io.reading import read_table
from geomoe.io.table import Table

FIXTURES = Path(__file__).parents[1] / "fixtures"


def table(**columns):
    return read_table(pd.DataFrame(columns))


def encoded(fitted, applied=None):
    return encode_columns(applied or fitted, plan_columns(fitted, ()).encodings).toarray()


def numbers(cells, separator):
    return read_numbers(np.array(cells, object), "n", Table("t", [], separator=separator)).tolist()


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1.5", "-2e3", "+.5"], ",", [1.5, -2000, 0.5]),
        (["1,234", "5"], ",", [1234, 5]),
        (["1,234", "5"], ";", [1.234, 5]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["0,125", "1 234,5"], "\t", [0.125, 1234.5]),
        (["$1,234.50", "(3)", "\u22124", "50%", "0.7-"], ",", [1234.5, -3, -4, 0.5, -0.7]),
    ],
)
def test_spellings_of_numbers(cells, separator, values):
    assert numbers(cells, separator) == values


@pytest.mark.parametrize(
    ("cells", "separator"), [(["1,234"], "\t"), (["1.234", "12"], ";"), (["1,5", "2.5"], ";")]
)
def test_an_unclear_decimal_mark_is_not_guessed(cells, separator):
    with pytest.raises(InputError, match="decimal mark"):
        numbers(cells, separator)


def test_numbers_are_standardised_and_blanks_flagged():
    expected = [[-1, 0], [0, 1], [1, 0], [0, 1]]
    np.testing.assert_allclose(encoded(table(n=["2", None, "6", "N/A"])), expected)
    np.testing.assert_allclose(encoded(table(n=[2, np.nan, 6, np.nan])), expected)


def test_skewed_numbers_get_a_log_scale():
    views = np.random.default_rng(0).lognormal(5, 2, 500)
    logs = np.log1p(views)
    np.testing.assert_allclose(encoded(table(n=views))[:, 0], (logs - logs.mean()) / logs.std())


@pytest.mark.parametrize("cells", [[True, False], ["TRUE", "false"], ["Yes", "no"], ["1", "0"]])
def test_spellings_of_booleans(cells):
    assert encoded(table(flag=cells)).tolist() == [[1], [-1]]


def test_categories_carry_over_to_new_rows():
    fitted = table(colour=["red", "Blue", "RED", "blue", None], zip=["007", "7", "7", "007", "7"])
    new = table(other=[1, 2, 3], ZIP=["7", "007", "8"], colour=["blue", "pink", None])
    assert encoded(fitted, new).tolist() == [[1, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]]


def test_each_column_that_is_left_out_says_why(caplog):
    caplog.set_level(logging.INFO)
    rows = range(30)
    columns = {
        "another id": ("user_id", [1000 + n for n in rows]),
        "all blank": ("notes", [None] * 30),
        "the same in every row": ("country", ["PT"] * 30),
        "a split": ("fold", ["train", "test"] * 15),
        "'99/90/2020', ... cannot be read": ("joined", [f"99/9{n % 9}/2020" for n in rows]),
        "text that differs": ("email", [f"{n}@example.org" for n in rows]),
    }
    assert not plan_columns(table(**dict(columns.values())), ()).encodings
    for reason, (name, _) in columns.items():
        assert f"{name!r}: left out, as {reason}" in caplog.text


def test_stray_text_among_numbers_is_an_error():
    with pytest.raises(InputError, match="'weight' holds numbers, but also '12 kg'"):
        plan_columns(table(weight=[*map(str, range(50)), "12 kg"]), ())
    with pytest.raises(InputError, match="should hold numbers"):
        encoded(table(n=[1, 2]), table(n=["1", "two"]))


def test_too_many_categories_are_refused(monkeypatch):
    monkeypatch.setattr(category, "MAX_CATEGORIES", 2)
    with pytest.raises(InputError, match="3 categories; the limit is 2"):
        plan_columns(table(town=list("aabbcc")), ())


def test_new_rows_are_not_read_against_the_decimal_mark_of_training():
    def from_csv(*cells):
        return Table("t", [np.array(cells, object)], ["n"], ",")

    with pytest.raises(InputError, match="decimal mark"):
        encoded(from_csv("1,5", "2,250"), from_csv("1,500", "2,250"))


def test_an_index_or_a_padded_number_is_still_a_number():
    prices = [f"{n}.5" for n in range(30)]
    assert encoded(table(price_index=prices, padded=["05", *prices[1:]])).shape == (30, 2)


@pytest.mark.parametrize(
    ("run", "digest"), [("run", "fc10aa2909aedf41"), ("link", "1e466ffbcdf6653f")]
)
def test_a_format_1_encoding_gives_the_bytes_that_its_run_hashed(run, digest):
    folder = FIXTURES / "format-1"
    saved = json.loads((folder / run / "run.json").read_text())["encoding"]["columns"]
    nodes = read_graph_and_nodes(folder / "edges.csv", folder / "nodes.csv").nodes
    cells = encode_columns(nodes.table, TypeAdapter(list[ColumnEncoding]).validate_python(saved))
    content = b"".join(array.tobytes() for array in [*cells.coords, cells.data])
    assert hashlib.sha256(content).hexdigest().startswith(digest)


def test_columns_in_a_block_get_what_each_gets_alone():
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, rng.uniform(0.1, 2, 12), (300, 12))
    values[:, 6:][rng.random((300, 6)) < 0.02] = np.nan
    columns = {f"c{n}": cells for n, cells in enumerate(values.T)}
    alone = [encoded(table(**{name: cells})) for name, cells in columns.items()]
    np.testing.assert_array_equal(encoded(table(**columns)), np.hstack(alone))


@pytest.mark.parametrize("kind", [int, str])
def test_columns_that_are_mostly_zero_stay_sparse(kind):
    words = np.random.default_rng(0).random((200, 30)) < 0.05
    fitted = read_table(pd.DataFrame(words.astype(int).astype(kind)))
    np.testing.assert_array_equal(encoded(fitted), words)


@pytest.mark.parametrize(
    "write", [list, np.array, str, lambda v: str(np.array(v)), lambda v: ", ".join(map(str, v))]
)
def test_a_vector_in_one_cell(write):
    values = np.random.default_rng(0).random((20, 3)).round(3)
    fitted = table(v=[write(row) for row in values.tolist()])
    kinds = TypeAdapter(list[ColumnEncoding])
    saved = kinds.validate_json(kinds.dump_json(plan_columns(fitted, ()).encodings))
    expected = (values - values.mean(0)) / values.std(0)
    np.testing.assert_allclose(encode_columns(fitted, saved).toarray(), expected)
    with pytest.raises(InputError, match="should hold 3 numbers"):
        encode_columns(table(v=["[1, 2]"]), saved)


def test_an_ignored_column_is_not_even_read():
    fitted = table(weight=[*map(str, range(50)), "12 kg"], n=range(51))
    assert [
        column.name for column in plan_columns(fitted, (), ColumnChoices(["Weight"])).encodings
    ] == ["n"]
    with pytest.raises(InputError, match="no column 'wieght'"):
        plan_columns(fitted, (), ColumnChoices(["wieght"]))


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"n": [None] * 39 + [1]}, "blanker than in training, so predictions may be off: 'n' (98%"),
        ({"c": ["new"] * 40}, "'c' (100% of rows, against 0%)"),
        ({"c": ["a", None] * 20}, "'c' (50% of rows, against 0%)"),
        ({"n": np.arange(40) * 1000}, "Far outside its range in training"),
        ({"n": np.arange(40) + 5}, None),
    ],
)
def test_new_rows_unlike_those_of_training_get_a_warning(caplog, change, warning):
    columns = {"n": np.arange(40), "c": ["a", "b"] * 20}
    encoded(table(**columns))
    assert not caplog.messages
    encoded(table(**columns), table(**columns | change))
    assert warning in caplog.text if warning else not caplog.messages
