import io
import json

import pandas as pd
import pytest

from geomoe import GraphEmbedder


@pytest.fixture
def files(tmp_path):
    (tmp_path / "roads.csv").write_text("from;to;km\na;b;1,5\nb;=c;2\n=c;d;4\nx;y;1\n")
    (tmp_path / "pairs.csv").write_text("source,target\na,d\na,x\n")
    (tmp_path / "new.csv").write_text("from,to,km\nd,e,3\n")
    return tmp_path


def table(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_from_a_file_to_answers_without_it(geomoe, files):
    printed = geomoe(
        "embed roads.csv --length km --dimensions 2 --space Euclidean --out run --json"
    )
    assert json.loads(printed.out) == GraphEmbedder.load(files / "run").scores_
    assert json.loads(printed.out)["distortion"] < 1e-3
    (files / "roads.csv").unlink()
    coordinates = table(geomoe("predict run"))
    assert list(coordinates) == ["id", "euclidean_1", "euclidean_2", "component"]
    assert coordinates["id"].tolist() == ["a", "b", "'=c", "d", "x", "y"]
    measured = table(geomoe("predict run --pairs pairs.csv"))["distance"]
    assert measured.tolist() == pytest.approx([7.5, float("inf")], rel=1e-3)
    nearest = table(geomoe("predict run new.csv --only e --top 2"))
    assert nearest["target"].tolist() == ["d", "'=c"]
    assert nearest["distance"].tolist() == pytest.approx([3, 7], rel=0.02)
    for flags, message in [
        ("--probabilities", "--probabilities does not apply"),
        ("--pairs pairs.csv --top 2", "Ask for --pairs"),
        ("--length km", "--length says how to read DATA"),
        ("--only z", "lacks: 'z'"),
        ("pairs.csv", "no column 'km'"),
    ]:
        assert message in geomoe(f"predict run {flags}", status=2).err


def test_the_summary_says_what_won_and_what_is_left_undefined(geomoe):
    printed = geomoe("embed demo-tree --dimensions 2").out
    assert "The space hyperbolic won" in printed
    assert "below the Euclidean one" in printed
    printed = geomoe("embed roads.csv --dimensions 3 --space mixture").out
    assert "no metric" in printed
    assert "2 components" in printed
