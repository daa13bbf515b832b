"""Tables that only look like lists of edges, and lists of edges that only look like others."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from geomoe._util.errors import InputError
from geomoe.io.edges import read_edges, read_graph
from geomoe.io.options import ReadOptions

NETWORK = nx.connected_watts_strogatz_graph(40, 4, 0.4, seed=1)
EDGES = list(NETWORK.edges)
MATRIX = nx.to_pandas_adjacency(nx.relabel_nodes(NETWORK, "p{}".format))
BIOGRID = "#Interaction ID,ID Interactor A,ID Interactor B,Name Interactor A,Name Interactor B"


def rows(pattern, header=None, edges=EDGES):
    lines = [pattern.format(a=a, b=b, row=row, few=row % 3) for row, (a, b) in enumerate(edges)]
    return "\n".join([header, *lines] if header else lines)


@pytest.fixture
def read(tmp_path):
    def written(content, name="edges.csv"):
        (tmp_path / name).write_text(content)
        return read_graph(tmp_path / name)

    return written


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (rows("1600{row},{a},{b}", "timestamp,sender,receiver"), "time.csv"),
        (rows("9{row}0,{a},{b}", "when,sender,receiver"), "when.csv"),
        (rows("{row},{a},{b}", "id,user1,user2"), "edge-id.csv"),
        (rows("p{a},0.{row},p{b}", "a,w,b"), "weight-between.csv"),
        (rows("{a},p{a},{b},p{b}", "a_id,a_name,b_id,b_name"), "ids-and-names.csv"),
        (rows("{row},p{a},p{b}"), "index-without-header.csv"),
        (rows("{row},{row},p{a},p{b}", ",index,a,b"), "index-twice.csv"),
        (rows("9{row},{a},{b},p{a},p{b}", BIOGRID) + "\n999,1,-,p1,drug", "biogrid.csv"),
        (rows("{a},{b}", "source,target") + "\nsource,target\n0,39", "joined.csv"),
        (rows("{a} {b}", "// a graph"), "slashes.txt"),
        (rows("{a}) item,{b}) item", "source,target"), "enumerated.csv"),
        (rows('"({a}, 99]","({b}, 99]"', "source,target"), "intervals.csv"),
        ("\n".join(f"{n}: " + " ".join(map(str, NETWORK[n])) for n in NETWORK), "colons.adjlist"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_the_graph_is_found(read, content, name):
    assert nx.is_isomorphic(nx.Graph(read(content, name).edges.tolist()), NETWORK)


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        (rows("p{a},p{b},db{few}", "tf,target,source"), "'tf' and 'target' have more ids"),
        (rows("1{a},1{b}", "userId,movieId"), "`bipartite=True`"),
        (rows("p{a},p{b}") + "\np1,NULL", "'NULL' counts as a node"),
        (rows("{a},{b}") + "\n1,-1", "'-1' counts as a node"),
    ],
    ids=["source-is-no-end", "two-sides", "null", "minus-one"],
)
def test_a_doubtful_reading_gets_a_notice(read, caplog, content, notice):
    read(content)
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (MATRIX.replace(0, np.nan).to_csv(na_rep="NA"), "na.csv", "adjacency matrix"),
        (MATRIX.replace(0, np.nan).to_csv(), "blanks.csv", "adjacency matrix"),
        ((MATRIX.iloc[:, :12] * np.arange(12)).to_csv(), "oblong.csv", "adjacency matrix"),
        ("\n".join(" ".join(map(str, NETWORK[n])) for n in NETWORK), "metis.txt", "list of nodes"),
        ("\n".join(nx.generate_multiline_adjlist(NETWORK)), "multi.adjlist", "line for each edge"),
        (
            "\n".join(f"{n},{n * 3 % 40},{n * 7 % 40},{n * 9 % 40}" for n in NETWORK),
            "nearest-three.csv",
            ".adjlist",
        ),
        (rows("c{a},name{a},x{b}"), "code-and-name.csv", "no two of their edges meet"),
        (pd.DataFrame(EDGES).to_json(), "columns.json", "records"),
        (json.dumps(nx.adjacency_data(NETWORK)), "adjacency.json", "node_link_data"),
        ("1 a\n2 b\n#\n1 2\n", "trivial.tgf", "Trivial Graph Format"),
    ],
    ids=lambda value: value if len(value) < 18 and "\n" not in value else "",
)
def test_another_layout_is_named(read, content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


@pytest.mark.parametrize(
    "network",
    [nx.star_graph(30), nx.balanced_tree(2, 4), nx.path_graph(5), nx.complete_graph(4), NETWORK],
    ids=["star", "tree", "path", "clique", "small-world"],
)
@pytest.mark.parametrize(
    ("pattern", "header"),
    [
        ("{a},{b}", None),
        ("{b},{a},{few}", "id,parent_id,depth"),
        ("{a},{b},1,10{row}", None),
        ("{a},{b}", "user_id,friend_id"),
    ],
)
def test_ordinary_graphs_raise_no_alarm(read, caplog, network, pattern, header):
    graph = read(rows(pattern, header, network.edges))
    assert nx.utils.edges_equal(graph.ids[graph.edges].astype(int).tolist(), network.edges)
    assert graph.sides is None
    assert [message for message in caplog.messages if "not used" not in message] == []


def test_a_square_table_of_ids_and_decimals_is_no_matrix(read):
    assert read(rows("{a},{b}" + ",0.{row}5" * 8, None, EDGES[::8])).num_edges == 10


def test_repeats_do_not_make_a_forest_two_sided(read):
    assert (
        read(rows("m{a},p{b}", "source,target", [(n % 4, n) for n in range(12)] * 3)).sides is None
    )


def random_edges(seed, nodes, edges):
    pairs = list(nx.gnm_random_graph(nodes, edges, seed=seed).edges)
    return np.random.default_rng(seed).permutation(pairs)


def as_lines(*columns):
    return "\n".join(" ".join(map(str, row)) for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    "times",
    [
        np.arange(1200) // 4,
        np.arange(1200) // 12,
        np.arange(1200),
        np.arange(1200) * 20 + 31220,
        np.arange(1200) / 8,
    ],
    ids=["steps-like-ids", "few-steps", "row-numbers", "seconds", "fractions"],
)
def test_a_time_before_the_ends_is_refused_until_they_are_named(read, tmp_path, times):
    edges = random_edges(0, 500, 1200)
    with pytest.raises(InputError, match="`source=2` and `target=3`"):
        read(as_lines(times, *edges.T), "log.txt")
    assert read_graph(tmp_path / "log.txt", None, ReadOptions(2, 3)).num_edges == 1200


@pytest.mark.parametrize(
    ("content", "choice"),
    [
        (rows("{row}00,{a},{b}"), "`source=2` and `target=3`"),
        (rows("{a},{few},{b}"), "`source=1` and `target=3`"),
        (rows("17000001{row:02},u{a},item{b}"), "`source=2` and `target=3`"),
        (rows("2024-01-0{few},u{a},item{b}"), "`source=2` and `target=3`"),
        (rows("9{row}0,{a},{b}", "tick,sender,receiver"), "'sender' and 'receiver'"),
    ],
    ids=["time", "weight-between", "unix-time", "date", "unknown-header"],
)
def test_ends_in_doubt_are_refused(read, content, choice):
    with pytest.raises(InputError, match=choice):
        read(content)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("third", ["weight", "step", "row"])
def test_a_third_column_in_the_range_of_the_ids_raises_no_doubt(read, seed, is_sorted, third):
    edges = random_edges(seed, 100, 400)
    edges = edges[np.argsort(edges[:, 0])] if is_sorted else edges
    values = {
        "weight": np.random.default_rng(seed).integers(1, 100, 400),
        "step": np.arange(400) // 4,
        "row": np.arange(400),
    }
    assert read(as_lines(*edges.T, values[third]), "edges.txt").num_edges == 400


def plays():
    """Returns users, items and counts, of which the counts span the same numbers as the users."""
    rng = np.random.default_rng(0)
    pairs = np.unique(rng.integers(1, [100, 1000], (1000, 2)), axis=0)
    return *pairs.T, rng.integers(1, 100, len(pairs))


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("weight", [None, "3"])
@pytest.mark.parametrize("header", ["", "user item plays", "user item weight", "user item x"])
def test_counts_in_the_range_of_one_side_are_no_end(tmp_path, header, weight, bipartite):
    users, items, counts = plays()
    (path := tmp_path / "plays.txt").write_text(f"{header}\n{as_lines(users, items, counts)}")
    edge_list = read_edges(path, (), ReadOptions(weight=weight, bipartite=bipartite))
    targets = [str(id).rpartition(":")[2] for id in edge_list.ids[edge_list.pairs[:, 1]]]
    assert targets == list(map(str, items))


@pytest.mark.parametrize("argument", ["weight", "time"])
def test_a_column_that_is_given_another_use_settles_the_ends(tmp_path, argument):
    edges, values = random_edges(0, 500, 1200), np.arange(1200) // 12 + 1
    (path := tmp_path / "log.txt").write_text(as_lines(values, *edges.T))
    assert read_edges(path, (), ReadOptions(**{argument: 1})).endpoint_names == ("2", "3")
    path.write_text(as_lines(values, *(edges.T + 1)))
    assert read_edges(path, (), ReadOptions(**{argument: 3})).endpoint_names == ("1", "2")


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_few_steps_before_the_ends_of_a_sparse_graph_are_refused(read, is_sorted):
    rng = np.random.default_rng(0)
    steps, edges = rng.integers(0, 100, 1000), rng.permuted(random_edges(0, 1000, 1000), axis=1)
    with pytest.raises(InputError, match="`source=2` and `target=3`"):
        read(as_lines(np.sort(steps) if is_sorted else steps, *edges.T), "log.txt")


@pytest.mark.parametrize("header", ["employee,manager,mentor", "employee,reviewer,mentor"])
def test_a_second_column_of_few_nodes_is_no_relation(read, header):
    lines = [f"e{n},e{n % 5},e{n * 7 % 50 + 8}" for n in range(8, 58)]
    graph = read("\n".join([header, *lines]))
    assert nx.utils.edges_equal(graph.ids[graph.edges].tolist(), [x.split(",")[:2] for x in lines])


@pytest.mark.parametrize("nodes", [100, 500])
def test_sorted_hubs_with_weights_in_the_range_of_the_ids_raise_no_doubt(read, nodes):
    edges = np.array(nx.barabasi_albert_graph(nodes, 2, seed=0).edges)
    weights = np.random.default_rng(0).integers(1, nodes, len(edges))
    assert read(as_lines(*edges.T, weights), "edges.txt").num_edges == len(edges)


def test_self_loops_do_not_hide_a_time_before_the_ends(read):
    edges = np.random.default_rng(0).integers(0, 20, (300, 2))
    with pytest.raises(InputError, match="`source=2` and `target=3`"):
        read(as_lines(np.arange(300) // 3 * 20 + 31220, *edges.T), "log.txt")


def test_ratings_of_a_few_items_raise_no_doubt(read):
    users, items = np.divmod(np.arange(600), 12)
    ratings = np.random.default_rng(0).integers(1, 11, 600)
    assert read(as_lines(users + 101, items + 1, ratings), "ratings.txt").num_edges == 600


def test_an_edge_id_is_no_end_even_where_the_ends_share_no_ids(read):
    graph = read(rows("e{row},u{a},v{b}", "id,user_a,user_b"))
    assert graph.ids[graph.edges].tolist() == [[f"u{a}", f"v{b}"] for a, b in EDGES]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("ann bob\ncy di\ndi ed\n", "igraph.ncol"),
        ("ann bob {}\ncy di {}\ndi ed {}\n", "networkx.edgelist"),
        ("u7,i9\nu12,i3\nu12,i40\n", "numbered.csv"),
    ],
)
def test_a_first_edge_whose_ends_never_recur_is_no_header(read, content, name):
    assert read(content, name).num_edges == 3


@pytest.mark.parametrize(
    "edges",
    [
        pd.DataFrame({"source": [2**60 + 1], "target": [float(2**60)]}),
        pd.DataFrame({"source": np.float32([2**24 + 2]), "target": [1]}),
        pd.DataFrame({"source": ["1.23457E+11"], "target": ["123456789013"]}),
    ],
    ids=["float64", "float32", "spreadsheet"],
)
def test_ids_that_floats_have_rounded_are_refused(edges):
    with pytest.raises(InputError, match="floating-point"):
        read_graph(edges)


def test_ids_that_only_look_rounded_are_read(read):
    assert read("source,target\n1e+15,1.25E+02\n125,9007199254740993\n").num_nodes == 3
    assert read("source,target\n12e34,ab0f\nab0f,c3d1\n").num_nodes == 3
