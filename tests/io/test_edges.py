import gzip
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from geomoe._util.errors import InputError
from geomoe.io import table
from geomoe.io.edges import read_graph

EDGES = [["007", "7"], ["7", "NA"], ["NA", "#tag"], ["#tag", "O'Neil"], ["O'Neil", "007"]]
BODY = "".join(f"{source},{target}\n" for source, target in EDGES)
CLEAN = "source,target\n" + BODY


def read(tmp_path, content, name="edges.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_graph(path, **options)


def named(graph):
    return graph.ids[graph.edges].tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("no-header.csv", BODY),
        ("other-header.csv", "follower,followed\n" + BODY),
        ("shouting.CSV", "FROM,TO\n" + BODY),
        ("semicolons.csv", CLEAN.replace(",", ";")),
        ("tabs.tsv", CLEAN.replace(",", "\t")),
        ("padded.csv", CLEAN.replace(",", " , ")),
        ("spaces.edgelist", "# a comment, with a comma\n" + BODY.replace(",", "   ")),
        ("spaces.txt", CLEAN.replace(",", " ")),
        ("commas.txt", CLEAN),
        ("windows.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("title.csv", "Our network\n\n" + CLEAN),
        ("padded-title.csv", "Our network,\n,\n" + CLEAN),
        ("title-with-comma.csv", "Our network, in March\n" + CLEAN),
        ("title-with-number.csv", "Network,2024\n" + CLEAN),
        ("comment.csv", "# Exported in March\n" + CLEAN),
        ("comma-and-space.edges", BODY.replace(",", ", ")),
        ("empty-rows.csv", "\n" + CLEAN.replace("NA\n", "NA\n\n,\n") + "\n\n"),
        ("empty-column.csv", CLEAN.replace("\n", ",\n")),
        ("swapped.csv", "target,note,source\n" + "".join(f"{t},x,{s}\n" for s, t in EDGES)),
        ("row-numbers.csv", ",a,b\n" + "".join(f"{n},{s},{t}\n" for n, (s, t) in enumerate(EDGES))),
        ("zipped.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("like a [pattern]*'.csv", CLEAN),
        ("mixed-endings.csv", CLEAN.replace("\n", "\r\n", 2).replace("NA\n", "NA\r")),
        ("padded-quotes.csv", "".join(f'"{s}" , "{t}" \n' for s, t in EDGES)),
        ("commas.edges", BODY),
        ("lines.jsonl", "".join(f'{{"to": "{t}", "from": "{s}"}}\n' for s, t in EDGES)),
        ("times.csv", "a,b,start,end\n" + BODY.replace("\n", ",2001,2005\n")),
        ("neo4j.csv", "k,:START_ID(P),:END_ID(P)\n" + "".join(f"x,{s},{t}\n" for s, t in EDGES)),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert named(read(tmp_path, content, name)) == EDGES


def test_parquet_and_frames_keep_their_types(tmp_path):
    frame = pd.DataFrame({"a": [30, 10**12], "b": [10**12, -1]})
    frame.to_parquet(tmp_path / "edges.parquet")
    assert (
        named(read_graph(frame))
        == named(read_graph(tmp_path / "edges.parquet"))
        == frame.values.tolist()
    )


def test_a_first_row_that_might_be_an_edge_is_never_dropped_in_silence(tmp_path, caplog):
    assert named(read(tmp_path, "ann,bob\ncy,di\ndi,ed\n")) == [["cy", "di"], ["di", "ed"]]
    assert "'ann', 'bob' for a header" in caplog.text


@pytest.mark.parametrize(
    ("last", "notice"), [("Ann,1\nANN,2", "'Ann' and 'ANN'"), ("n/a,1", "nodes too: 'n/a'")]
)
def test_ids_that_look_mistyped_get_a_notice(tmp_path, caplog, last, notice):
    read(tmp_path, "".join(f"{n},{n + 1}\n" for n in range(30)) + last)
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("content", "column"),
    [("from;to;KM\na;b;1,5\nb;c;1.200,25\n", "km"), ("a,b,1.5\nb,c,1200.25\n", "3")],
)
def test_lengths(tmp_path, content, column):
    assert read(tmp_path, content, lengths=column).lengths.tolist() == [1.5, 1200.25]
    assert read(tmp_path, content).lengths is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("source,target\n", "no edges"),
        ("a b\nb c\n", "one column"),
        (CLEAN + "x,\n", "an end is missing in 1 row"),
        ("from,to,km\na,b,1\nb,c,2\nc,d,4\nd,e,5\nb,f,3\nTotal,,15\n", "an end is missing"),
        ("source,target\na,b\nb,c,d\nc,d,e\nd,e,f\n", "more cells than the header"),
        ("source,target\nZoë,b\n".encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "`encoding="),
        (CLEAN.encode("utf-16-le"), "`encoding="),
        ('source,target\na,b\n"b,c\nc,d\n', "line 3 has an unclosed quote"),
        (",a,b,c\na,0,2,3\nb,1,0,5\nc,7,2,0\n", "adjacency matrix"),
        ("0,1,1\n1,0,1\n1,1,0\n", "adjacency matrix"),
        ("0,1,2,3\n1,0,2,3\n2,0,1,3\n3,0,1,2\n4,5,6,7\n5,4,6,7\n6,4,5,7\n7,4,5,6\n", "adjacency l"),
        ("source,target\n(0, 1),(0, 2)\n(0, 2),(1, 2)\n", "more cells than the header"),
        ("source,target\n1,2 3\n2,1 3\n3,1 2\n", "lists of neighbours"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="more than 10 cells"):
        read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("usa-airports.edgelist", 1190, 13_599),
        ("PTBR_edges.csv", 1912, 31_299),
        ("email-Enron.txt.gz", 36_692, 183_831),
        ("github-edges.csv.gz", 37_700, 289_003),
        ("arxiv-edges.parquet", 169_343, 1_157_799),
    ],
)
def test_real_files(shared, name, nodes, edges):
    graph = read_graph(shared / "tables" / name)
    assert (graph.num_nodes, graph.num_edges) == (nodes, edges)


@pytest.mark.parametrize(
    ("name", "edges"),
    [
        ("bars.tsv", [["sp|1|A", "sp|2|B"], ["sp|2|B", "sp|3|C"], ["sp|3|C", "sp|1|A"]]),
        ("bars.csv", [["sp|1|A", "sp|2|B"], ["sp|2|B", "sp|3|C"], ["sp|3|C", "sp|1|A"]]),
        ("quotes.tsv", [["a", '"b'], ["c", "a"], ["c", 'd"'], ["a", '"Weird Al" Y']]),
        ("two-quotes.tsv", [["a", '"b'], ["c", "a"], ["c", 'd"']]),
        ("names.csv", [["Ann Lee", "Ann"], ["Ann", "Lee"], ["Lee", "Ann Lee"], ["Lee Ann", "Lee"]]),
        ("not-all-whole.csv", [["1", "1.0"], ["1.0", "1.5"], ["1.5", "1"]]),
        ("hashes.csv", [["# 1", "a"], ["a", "b"], ["b", "# 1"]]),
        ("words.csv", [["cat", "head"], ["head", "tail"], ["tail", "cat"]]),
    ],
)
def test_ids_that_look_like_syntax(tmp_path, name, edges):
    separator = "\t" if name.endswith(".tsv") else ","
    assert named(read(tmp_path, "".join(separator.join(e) + "\n" for e in edges), name)) == edges


def test_a_title_with_a_number_above_numbered_nodes(tmp_path):
    assert named(read(tmp_path, "Flights,2024\nfrom,to\n1,2\n2,3\n")) == [["1", "2"], ["2", "3"]]


def test_commas_or_spaces_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="commas or by spaces"):
        read(tmp_path, "0 1 0,5\n1 2 0,25\n", "edges.txt")


def test_ends_in_later_columns_are_named(tmp_path, caplog):
    caplog.set_level("INFO")
    read(tmp_path, "one,other,from,to\na,b,2001,2005\n")
    assert "2 nodes and 1 edge, from columns 'from' and 'to'; the first is '2001' to" in caplog.text
    assert "not used: the edges' columns 'one', 'other'. `source=`" in caplog.text


def test_long_decimal_and_binary_ids_in_parquet(tmp_path):
    rows = pa.table({"a": [Decimal(2**64 + 1)], "b": [b"x"]})
    pq.write_table(rows, tmp_path / "edges.parquet")
    assert named(read_graph(tmp_path / "edges.parquet")) == [[str(2**64 + 1), "x"]]


@pytest.mark.parametrize("space", ["\u202f", "\u3000", "\u200b", "\ufeff"])
def test_invisible_padding_makes_no_new_node(space, tmp_path):
    assert named(read(tmp_path, CLEAN.replace("NA,", f"NA{space},"))) == EDGES


def test_a_frames_padded_ids_are_named(caplog):
    read_graph(pd.DataFrame({"source": ["ann", "bo"], "target": [" bo", " ann"]}))
    assert "look alike" in caplog.text


def test_an_end_is_not_taken_for_lengths(tmp_path):
    with pytest.raises(InputError, match="column target is an end"):
        read(tmp_path, "source,target\n1,2\n2,3\n", lengths="target")
