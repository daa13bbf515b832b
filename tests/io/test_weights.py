import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import io, sparse
from torch_geometric.data import Data

from geomoe._util.errors import InputError
from geomoe.graph import as_graph
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.options import ReadOptions

PATH = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])


def read(edges, weight, nodes=None, **options):
    return read_graph_and_nodes(edges, nodes, ReadOptions(weight=weight, **options)).graph


def weights(graph):
    names = ("".join(sorted(map(str, ends))) for ends in graph.ids[graph.edges])
    return dict(zip(names, graph.weights.tolist(), strict=True))


@pytest.fixture
def csv(tmp_path):
    def write(rows):
        path = tmp_path / "edges.csv"
        path.write_text("source,target,calls\n" + rows.replace(" ", "\n"))
        return path

    return write


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,b,2 b,c,1 a,b,3", {"ab": 5, "bc": 1}),
        ("a,b,2 b,a,2 b,c,1", {"ab": 2, "bc": 1}),
        ("a,b,2 b,a,3 a,b,1 b,c,1 c,b,1", {"ab": 3, "bc": 1}),
        ("a,b,2 b,a,3 b,c,1 c,b,1 c,d,1", {"ab": 5, "bc": 2, "cd": 1}),
        ("a,c,0 a,b,2 b,a,0 b,c,1 c,c,", {"ab": 2, "bc": 1}),
    ],
    ids=["log", "mirrored", "mirrored-log", "directed", "zero-and-loop"],
)
@pytest.mark.parametrize("weight", ["calls", 3])
def test_listings_of_an_edge_become_one_weight(csv, rows, expected, weight):
    assert weights(read(csv(rows), weight)) == expected


def test_weights_follow_their_edges_through_a_join_and_two_sides(csv):
    nodes = pd.DataFrame({"id": list("cdba")})
    assert weights(read(csv("a,b,2 b,c,1"), "calls", nodes)) == {"ab": 2, "bc": 1}
    assert read(csv("1,2,3 2,1,3 1,1,4"), "calls", bipartite=True).weights.tolist() == [3, 3, 4]


@pytest.mark.parametrize(
    ("cell", "notice"),
    [("-1", "holds -1"), ("", "is blank"), ("x", "holds x"), ("inf", "holds inf")],
)
def test_a_bad_weight_is_refused_with_its_cell(csv, cell, notice):
    with pytest.raises(InputError, match=rf"edges.csv: column 'calls' {notice}.*\('b', 'c'\)"):
        read(csv(f"a,b,2 b,c,{cell}"), "calls")


def test_what_holds_no_weights_is_refused(csv):
    for edges, weight, notice in [
        (csv("a,b,0 b,c,0"), "calls", "0 for every edge"),
        (pd.DataFrame({"source": [1], "target": [2]}), "target", "is an end"),
        (nx.Graph([(0, 1, {"km": 1})]), "calls", "no attribute 'calls'.*'km'"),
        (Data(edge_index=PATH, num_nodes=3), "calls", "no attribute 'calls'"),
        (sparse.eye_array(2), "calls", 'weight="weight"'),
        ([(0, 1)], "calls", "no columns"),
    ]:
        with pytest.raises(InputError, match=notice):
            read(edges, weight)


def test_every_source_gives_the_same_weights(tmp_path):
    network = nx.Graph([(0, 1, {"weight": 2.0}), (1, 2, {"weight": 6.0})])
    matrix = nx.to_scipy_sparse_array(network)
    io.mmwrite(tmp_path / "a.mtx", matrix)
    for kind in ("graphml", "gexf", "gml", "edgelist"):
        getattr(nx, f"write_{kind}")(network, tmp_path / f"a.{kind}")
    nx.write_pajek(network, tmp_path / "a.net")
    data = Data(edge_index=PATH, weight=torch.tensor([[2], [2], [6], [6]]), num_nodes=3)
    frame = nx.to_pandas_edgelist(network)
    for source in [network, network.to_directed(), matrix, data, frame, *tmp_path.iterdir()]:
        assert read(source, "weight").weights.tolist() == [2, 6], source
        assert read(source, None).arc_weights() is None


@pytest.mark.parametrize("unit", [1, 1e-300, 1e306])
def test_arc_weights_lie_beside_the_indices_with_a_mean_of_one(unit):
    network = nx.gnm_random_graph(20, 50, seed=0)
    for number, edge in enumerate(network.edges.values(), 1):
        edge["weight"] = number * unit
    graph = as_graph(network, weight="weight")
    arcs = graph.arc_weights()
    assert arcs.dtype == np.float32
    expected = nx.to_numpy_array(network)[tuple(graph.edge_index())] / unit / 25.5
    np.testing.assert_allclose(arcs, expected, rtol=1e-6)
    assert graph.lengths is None
    assert graph.fingerprint() == as_graph(network).fingerprint()


def test_a_datas_edge_weight_is_taken_unasked_and_removes_no_edge():
    edge_weight = torch.tensor([3.0, 3, 0, 0], requires_grad=True)
    data = Data(edge_index=PATH, edge_weight=edge_weight, num_nodes=3)
    assert read(data, None).arc_weights().tolist() == [2, 2, 0, 0]
    assert read(data, "edge_weight").num_edges == 1


@pytest.mark.parametrize("values", [[1, 1, -1, -1], [1, 1, np.nan, 1], [1, 1], [0, 0, 0, 0]])
def test_an_unusable_edge_weight_is_warned_of_only_when_it_is_wanted(values, caplog):
    data = Data(edge_index=PATH, edge_weight=torch.tensor(values), num_nodes=3)
    graph = as_graph(data)
    assert graph.num_edges == 2
    assert not caplog.text
    assert graph.arc_weights() is None
    assert "edge_weight cannot be used" in caplog.text


def test_a_model_is_offered_unused_columns_as_weights(csv, caplog):
    read(csv("a,b,2 b,c,1"), "calls")
    assert "not used" not in caplog.text
    read(csv("a,b,2 b,c,1"), None)
    assert "`weight=` takes one" in caplog.text
