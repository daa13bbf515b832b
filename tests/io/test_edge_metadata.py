import logging
from datetime import UTC, date, datetime

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from geomoe._util.errors import InputError
from geomoe.graph import as_graph
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.options import ReadOptions

ALL = {"time": "when", "edge_split": "part", "edge_label": "link"}
LOG = (
    "a,b,3,train,1,2 b,a,1,Train,yes,5 c,c,2,val,1,1 "
    "b,c,4,dev,true,1 a,c,5,TEST,1.0,0 a,d,6,test,0,"
)
EVE = datetime(2024, 12, 31, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 86_400


def read(edges, nodes=None, **options):
    return read_graph_and_nodes(edges, nodes, ReadOptions(**options)).graph


def named(graph, pairs):
    return ["".join(map(str, ends)) for ends in graph.ids[pairs]]


def chain(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"source": range(rows), "target": range(1, rows + 1), **columns})


@pytest.fixture
def events(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("source,target,when,part,link,calls\n" + LOG.replace(" ", "\n"))
    return path


@pytest.mark.parametrize("options", [ALL, {"time": 3, "edge_split": "4", "edge_label": 5}])
def test_rows_keep_repeats_and_non_links_but_the_graph_does_not(events, options, caplog):
    caplog.set_level(logging.INFO, "geomoe")
    graph = read(events, weight="calls", **options)
    rows = graph.rows
    assert named(graph, rows.pairs) == ["ab", "ba", "bc", "ad"]
    assert rows.times.tolist() == [3, 1, 4, 6]
    assert rows.parts.tolist() == [0, 0, 1, 2]
    assert rows.is_link.tolist() == [True, True, True, False]
    assert rows.weights.tolist() == [2, 5, 1, 0]
    assert (rows.pairs.dtype, rows.times.dtype, rows.parts.dtype) == (np.int64, np.float64, np.int8)
    assert (named(graph, graph.edges), graph.weights.tolist()) == (["ab", "bc"], [7, 1])
    assert "not used" not in caplog.text
    assert (
        "times run from 1 to 6; the split has 2 training, 1 validation and 1 test rows; 1 row is "
        "not a link." in caplog.text
    )


def test_only_what_is_asked_for_is_read(events, caplog):
    assert read(events).rows is None
    rows = read(events, time="when").rows
    assert (rows.weights, rows.parts, rows.is_link.tolist()) == (None, None, [True] * 5)
    assert "not used: the edges' columns 'part', 'link', 'calls'" in caplog.text


def test_a_repeated_non_link_is_no_repeated_edge(caplog):
    graph = read(pd.DataFrame({"u": [*"caac"], "v": [*"dbbd"], "y": [0, 1, 0, 0]}), edge_label="y")
    assert (named(graph, graph.edges), graph.num_nodes) == (["ab"], 4)
    assert "simple" not in caplog.text


def test_rows_follow_a_node_table(events):
    graph = read(events, pd.DataFrame({"id": [*"dcbae"]}), **ALL)
    assert graph.ids.tolist() == [*"dcbae"]
    assert named(graph, graph.rows.pairs) == ["ab", "ba", "bc", "ac", "ad"]


def test_equal_ids_on_two_sides_are_no_self_loop():
    frame = pd.DataFrame({"u": [1, 2, 2], "i": [1, 1, 3], "t": [7, 8, 9]})
    graph = read(frame, bipartite=True, time="t")
    assert named(graph, graph.rows.pairs) == ["u:1i:1", "u:2i:1", "u:2i:3"]
    assert graph.rows.times.tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1999", "2004.5", "-3"], [1999, 2004.5, -3]),
        (["20241231", "20250101"], [20241231, 20250101]),
        (["2024-12-31", "2024-12-31T02:00+01:00", "2024-12-31 03:00:00.5Z"], [0, HOUR, 10_800.5]),
        (["31/12/2024", "02/01/2025"], [0, 2 * DAY]),
        (["12/31/24 6:00 PM", "1/2/25 1:00 AM"], [18 * HOUR, 2 * DAY + HOUR]),
        (["31 Dec 2024", "January 1, 2025"], [0, DAY]),
        (["2024-12-31 01:00 EST", "2024-12-31 2:00 pm EST"], [HOUR, 14 * HOUR]),
        (["2024-12", "2025-01"], [-30 * DAY, DAY]),
    ],
)
def test_written_times(tmp_path, cells, expected):
    chain(t=cells).to_csv(tmp_path / "edges.csv", index=False)
    rows = read(tmp_path / "edges.csv", time="t").rows
    assert (rows.times - EVE * rows.are_dates).tolist() == expected


@pytest.mark.parametrize("stored", [False, True], ids=["frame", "parquet"])
@pytest.mark.parametrize(
    "cells",
    [
        pd.to_datetime(["2024-12-31", "2025-01-01"]),
        pd.to_datetime(["2024-12-31 09:00", "2025-01-01 09:00"]).tz_localize("Asia/Tokyo"),
        [date(2024, 12, 31), date(2025, 1, 1)],
    ],
    ids=["naive", "zoned", "dates"],
)
def test_typed_dates(tmp_path, cells, stored, caplog):
    caplog.set_level(logging.INFO, "geomoe")
    chain(t=cells).to_parquet(path := tmp_path / "edges.parquet")
    assert read(path if stored else chain(t=cells), time="t").rows.times.tolist() == [
        EVE,
        EVE + DAY,
    ]
    assert "times run from 2024-12-31 to 2025-01-01." in caplog.text


@pytest.mark.parametrize(
    ("option", "cells", "message"),
    [
        ("time", [1, None], "a blank for edge 2"),
        ("time", [1, np.inf], "'inf' for edge 2"),
        ("time", [True, False], "'True' for edge 1"),
        ("time", pd.to_datetime(["2024-12-31", None]), "a blank for edge 2"),
        ("time", ["soon", "2024-12-31"], "'soon' for edge 1"),
        ("time", ["2024-12-31", "2024-02-30"], "'2024-02-30' for edge 2"),
        ("time", ["2023", "2024-12-31"], "'2024-12-31' for edge 2"),
        ("time", ["2024-12-31", "2023"], "'2023' for edge 2"),
        ("time", ["01/01/2024", "03/04/2024"], "'03/04/2024', whose order"),
        ("time", ["25/12/2024", "12/25/2024"], "'25/12/2024', whose order"),
        ("time", ["24-01-15", "24-02-03"], "'24-01-15', whose order"),
        ("time", ["2024-12-31 10:00 EST", "2024-12-31 9:00 PST"], ".*PST', whose zones differ"),
        ("time", [31122024, 1012025], "'31122024', which seems to end with its year"),
        ("edge_split", ["train", None], "a blank for edge 2"),
        ("edge_split", ["train", "holdout"], "'holdout' for edge 2"),
        ("edge_split", [0, 1], "'0' for edge 1"),
        ("edge_label", [1, -1], "'-1' for edge 2"),
        ("edge_label", [1, None], "a blank for edge 2"),
    ],
)
def test_a_doubtful_cell_is_named(option, cells, message):
    argument = option.removeprefix("edge_")
    with pytest.raises(InputError, match=f"column 'x' for `{argument}=` holds {message}"):
        read(chain(x=cells), **{option: "x"})


def test_edges_take_the_split_words_of_nodes():
    words = ["train", "training", "val", "valid", "validation", "dev", "test", "testing"]
    parts = read(chain(x=words), edge_split="x").rows.parts
    assert parts.tolist() == [0, 0, 1, 1, 1, 1, 2, 2]


def test_labels_must_leave_an_edge():
    with pytest.raises(InputError, match="marks no row as a link"):
        read(chain(x=[False, False]), edge_label="x")


def test_an_end_is_no_time(events):
    with pytest.raises(InputError, match="column 2 is an end, so it cannot be `time=`"):
        read(events, time=2)


@pytest.mark.parametrize("form", ["memory", "graphml", "edgelist"])
def test_parallel_edges_of_networkx_are_rows(tmp_path, form, caplog):
    source = nx.MultiGraph()
    source.add_edge("a", "b", when="Dec 31, 2024, 01:00", part="train", link=True, w=1)
    source.add_edge("a", "b", when="Dec 31, 2024, 02:00", part="test", link=True, w=2)
    source.add_edge("b", "c", when="Dec 31, 2024, 03:00", part="test", link=False, w=-1)
    if form != "memory":
        getattr(nx, f"write_{form}")(source, source := tmp_path / f"graph.{form}")
    graph = read(source, weight="w", **ALL)
    assert named(graph, graph.rows.pairs) == ["ab", "ab", "bc"]
    assert (graph.rows.times - EVE).tolist() == [HOUR, 2 * HOUR, 3 * HOUR]
    assert (graph.rows.parts.tolist(), graph.rows.weights.tolist()) == ([0, 2, 2], [1, 2, 0])
    assert (named(graph, graph.edges), graph.weights.tolist()) == (["ab"], [3])
    assert "not used" not in caplog.text
    with pytest.raises(InputError, match=r"no (attribute|column) 'day'.*'when'"):
        read(source, time="day")
    assert read(source, edge_label="gone", lenient=True).rows is None


def test_a_data_object_gives_a_value_for_each_column():
    data = Data(
        edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 3]]),
        when=torch.tensor([5, 5, 6, 1_700_000_001]),
        part=["train", "train", "test", "test"],
        link=torch.tensor([True, True, True, False]),
        edge_weight=torch.tensor([2.0, 2.0, 3.0, -1.0]),
        short=torch.ones(3),
        num_nodes=4,
    )
    graph = read(data, **ALL)
    assert graph.rows.pairs.tolist() == data.edge_index.T.tolist()
    assert graph.rows.times.tolist() == [5, 5, 6, 1_700_000_001]
    assert graph.rows.parts.tolist() == [0, 0, 2, 2]
    assert (graph.edges.tolist(), graph.weights.tolist()) == ([[0, 1], [1, 2]], [2, 3])
    with pytest.raises(InputError, match="3 values for 4 edges"):
        read(data, time="short")
    data.edge_label, data.edge_label_index = data.link, data.edge_index.flip(1)
    with pytest.raises(InputError, match="describes edge_label_index"):
        read(data, edge_label="edge_label")


@pytest.mark.parametrize(
    "source", [[(0, 1)], np.array([[0, 1]]), sparse.csr_array(1 - np.eye(2)), as_graph([(0, 1)])]
)
def test_sources_without_columns(source):
    with pytest.raises(InputError, match="no column for `split=`"):
        read(source, edge_split="part")
    with pytest.raises(InputError, match="no column for `time=`"):
        read(source, lenient=True, **ALL)
    graph = read(source, edge_split="part", edge_label="link", lenient=True)
    assert (graph.rows, graph.num_edges) == (None, 1)


def test_lenient_reading_applies_the_columns_that_are_there():
    frame = chain(when=[1, 2], link=[1, 0])
    rows = read(frame, lenient=True, **ALL).rows
    assert (rows.parts, rows.is_link.tolist()) == (None, [True, False])
    assert read(frame, edge_split=5, lenient=True).rows is None
    with pytest.raises(InputError, match="no column 'part'"):
        read(frame, **ALL)
    with pytest.raises(InputError, match="no column 'when'"):
        read(frame.drop(columns="when"), lenient=True, **ALL)


@pytest.mark.parametrize(("name", "is_offered"), [("sent_date", True), ("candidate", False)])
def test_an_unused_time_is_offered(name, is_offered, caplog):
    read(chain(**{name: [5, 6]}))
    assert (f"`time=` takes '{name}'" in caplog.text) == is_offered


def test_bitcoin_ratings(shared):
    path = shared / "tables" / "soc-sign-bitcoinotc.csv.gz"
    graph, frame = read(path, time=4), pd.read_csv(path, header=None)
    assert np.array_equal(graph.ids[graph.rows.pairs].astype(int), frame[[0, 1]])
    np.testing.assert_allclose(graph.rows.times, frame[3], rtol=1e-15)


def test_a_published_split(shared):
    frame = pd.read_csv(shared / "links" / "USAir.csv.gz").query("split == 1")
    graph = read(frame, edge_split="part", edge_label="link")
    assert graph.num_edges == frame.link.sum() == 2126
    assert np.array_equal(graph.rows.is_link, frame.link)
    assert np.array_equal(graph.rows.parts == 2, frame.part == "test")
