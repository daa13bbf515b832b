import numpy as np
import pandas as pd
import pytest

from geomoe._util.errors import InputError
from geomoe.io.writing import check_destination, write_table

IDS = ["007", "NA", 'a,"b"\nc', "-3", "-1.5e3", "=1+1", "+4", "-x", "@sum", "\tx", " =1"]
COLUMNS = {"id": np.array(IDS, object), "value": -np.arange(len(IDS)) / 3}


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz"])
def test_text_files_keep_precision_and_disarm_formulas(tmp_path, name):
    write_table(COLUMNS, tmp_path / name)
    options = {"dtype": str, "keep_default_na": False}
    frame = pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",", **options)
    assert frame["id"].tolist() == IDS[:5] + ["'" + text for text in IDS[5:]]
    assert list(map(float, frame["value"])) == COLUMNS["value"].tolist()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_parquet_is_exact(tmp_path):
    write_table(COLUMNS, tmp_path / "out.parquet")
    rows = list(pd.read_parquet(tmp_path / "out.parquet").itertuples(index=False, name=None))
    assert rows == list(zip(IDS, COLUMNS["value"], strict=True))


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "format"), ("no/a.csv", "does not exist"), ("in.csv", "input")]
)
def test_bad_destinations(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_destination(tmp_path / name, [tmp_path / "in.csv"])


def test_names_that_differ_in_case_keep_apart_in_parquet(tmp_path):
    columns = {
        "a": np.array([1]),
        "A": np.array([2]),
        "id": np.array([(0, "x")], "i8,U1").astype(object),
    }
    write_table(columns, tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").to_dict("records") == [
        {"a": 1, "A": 2, "id": "(0, 'x')"}
    ]


def test_a_header_is_disarmed_too(tmp_path):
    write_table({"=id": np.array([1])}, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "'=id\n1\n"
