import io
import math
import subprocess
import sys
import textwrap

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from geomoe.curvature import forman_ricci, ollivier_ricci


@pytest.fixture
def files(tmp_path):
    edges = nx.to_pandas_edgelist(nx.karate_club_graph()).rename(columns={"weight": "calls"})
    edges.assign(year=2020 + edges.index % 3).to_csv(tmp_path / "club.csv", index=False)
    return tmp_path


def frame(printed):
    return pd.read_csv(io.StringIO(printed.out))


@pytest.mark.parametrize(
    ("flags", "measure", "arguments"),
    [
        ("--weight calls --directed", ollivier_ricci, {"weight": "calls", "directed": True}),
        (
            "--length calls --base e --power 1",
            ollivier_ricci,
            {"lengths": "calls", "base": math.e, "power": 1},
        ),
        ("--method forman", forman_ricci, {}),
        (
            "--method augmented-forman --weight 3",
            forman_ricci,
            {"variant": "augmented", "weight": "calls"},
        ),
        ("--method balanced-forman", forman_ricci, {"variant": "balanced"}),
    ],
)
def test_flags_are_arguments_and_other_columns_stay(geomoe, flags, measure, arguments):
    table = frame(geomoe(f"curvature club.csv {flags}"))
    np.testing.assert_allclose(table.pop("curvature"), measure("club.csv", **arguments).edge_values)
    pd.testing.assert_frame_equal(table, pd.read_csv("club.csv"))


def test_over_time(geomoe):
    summary = frame(geomoe("curvature club.csv --time year --level graph"))
    assert summary[["time", "edges"]].values.tolist() == [[2020, 26], [2021, 52], [2022, 78]]
    whole = frame(geomoe("curvature club.csv --level graph"))
    assert summary.iloc[-1, 1:].tolist() == pytest.approx(whole.iloc[0].tolist())
    recent = frame(geomoe("curvature club.csv --time year --window 1 --method forman"))
    assert len(recent) == 78
    assert recent["time"].equals(recent["year"])
    by_node = frame(geomoe("curvature club.csv --time year --level node"))
    assert by_node.groupby("time").size().tolist() == summary["nodes"].tolist()


def test_communities(geomoe):
    table = frame(printed := geomoe("communities club.csv"))
    assert list(table) == ["id", "community"]
    score = nx.community.modularity(
        nx.karate_club_graph(), table.groupby("community")["id"].agg(set), None
    )
    assert f"Found 4 communities with modularity {score:.4f}" in printed.err
    geomoe("communities club.csv --count 2 --weight calls --rounds 3 --no-tidy --out two.graphml")
    assert {label for _, label in nx.read_graphml("two.graphml").nodes(data="community")} == {0, 1}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("curvature club.csv --method forman --length calls", "--length is for Ollivier"),
        ("curvature club.csv --method jaccard --directed", "--directed needs the exact"),
        ("curvature club.csv --base big", "--base must be a number"),
        ("curvature club.csv --every month", "--every needs --time"),
        ("curvature club.csv --time year --out g.html", "Cannot tell the format"),
        ("curvature club.csv --out g.svg", ".gexf, .html"),
        ("communities club.csv --count 35", "--count must be from 1 to 34"),
        ("communities club.csv --out club.csv", "is an input"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(geomoe, command, message):
    printed = geomoe(command, status=2)
    assert not printed.out
    assert message in printed.err.splitlines()[-1]


def test_nothing_here_loads_torch(files):
    script = """
        import sys
        from geomoe.cli import app
        for command in [
            "communities club.csv --out g.png",
            "curvature club.csv --directed --out g.gexf",
            "curvature club.csv --method balanced-forman --out g.tsv",
            "curvature club.csv --time year --weight calls --out g.parquet",
        ]:
            app(command.split(), standalone_mode=False)
        print("torch" in sys.modules)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=files, capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr
    assert (files / "g.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(files.glob("g.*"))) == 4
