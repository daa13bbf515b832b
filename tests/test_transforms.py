"""The PyG transforms keep every attribute in line with `edge_index`."""

import networkx as nx
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import add_self_loops, from_networkx

from geomoe import InputError
from geomoe.transforms import BORF, SDRF, FormanRicci, OllivierRicci


def test_values_line_up_with_edge_index():
    tree = nx.random_labeled_tree(12, seed=0)
    data = from_networkx(tree)
    data.edge_index = add_self_loops(data.edge_index)[0].flip(1)
    out = OllivierRicci()(data)
    for (u, v), value in zip(out.edge_index.T.tolist(), out.edge_curvature, strict=True):
        expected = 0 if u == v else 1 / tree.degree(u) + 1 / tree.degree(v) - 1
        assert value == pytest.approx(expected, abs=1e-6)
    assert out.curvature.shape == (12,)
    assert "curvature" not in data


def test_graphs_can_be_batched_and_may_lack_edges():
    graphs = [OllivierRicci()(from_networkx(g)) for g in (nx.cycle_graph(4), nx.empty_graph(2))]
    assert torch.equal(Batch.from_data_list(graphs).curvature, torch.tensor([0.5] * 4 + [0] * 2))


def test_directions_weights_and_forman():
    data = from_networkx(nx.DiGraph([(0, 1, {"w": 3}), (1, 2, {"w": 1}), (1, 3, {"w": 3})]))
    directed = OllivierRicci(weight="w", directed=True)
    assert directed(data).edge_curvature.tolist() == [-0.5, -0.5, -0.5]
    assert repr(directed).endswith("lengths=None, weight='w', directed=True)")
    assert FormanRicci()(data).edge_curvature.tolist() == [0, 0, 0]


def test_repr_carries_the_arguments():
    expected = "OllivierRicci(idleness=0, method='jaccard', lengths=None)"
    assert repr(OllivierRicci(0, "jaccard")) == expected


def test_rewiring_gives_new_edges_a_weight_and_drops_stale_curvature():
    data = SDRF(3)(OllivierRicci()(from_networkx(nx.karate_club_graph())))
    assert set(data.weight[data.edge_added].tolist()) == {1}
    assert not {"curvature", "edge_curvature"} & set(data.keys())


def as_many_edges_as_nodes():
    """A barbell and enough isolated nodes. Each edge's values tell its ends."""
    graph = nx.barbell_graph(4, 0)
    graph.add_nodes_from(range(26))
    data = from_networkx(graph)
    data.weight = 2.0 + data.edge_index.sum(0)
    data.edge_name = [f"{u}-{v}" for u, v in data.edge_index.T.tolist()]
    data.x, data.y, data.train_mask = torch.eye(26), torch.arange(26), torch.arange(26) < 9
    data.node_name = [str(node) for node in range(26)]
    assert data.num_edges == data.num_nodes
    return data


@pytest.mark.parametrize("transform", [SDRF(3), BORF(2, 3, 1)], ids=repr)
def test_rewiring_tells_edge_attributes_from_as_many_node_attributes(transform):
    data = as_many_edges_as_nodes()
    data.pos_edge_label_index, data.pos_edge_label = data.edge_index.flip(1), torch.ones(26)
    out = transform(data)
    assert out.edge_added.any()
    assert torch.equal(out.weight, torch.where(out.edge_added, 1, 2.0 + out.edge_index.sum(0)))
    old_edges = out.edge_index.T[~out.edge_added].tolist()
    assert [name for name in out.edge_name if name] == [f"{u}-{v}" for u, v in old_edges]
    for name in ("x", "y", "train_mask", "node_name", "pos_edge_label", "pos_edge_label_index"):
        assert out[name] is data[name]


@pytest.mark.parametrize("name", ["capacity", "knowledge", "hedge_fund", "anode", "keep_mask"])
def test_rewiring_refuses_an_attribute_that_could_be_of_nodes_or_edges(name):
    data = as_many_edges_as_nodes()
    data[name] = torch.arange(26)
    with pytest.raises(InputError, match=f"edge_{name} or node_{name}"):
        SDRF(3)(data)


@pytest.mark.parametrize("transform", [OllivierRicci(), FormanRicci(weight="weight")], ids=repr)
def test_curvature_does_not_depend_on_the_number_of_nodes(transform):
    data = as_many_edges_as_nodes()
    actual = transform(data)
    expected = transform(Data(edge_index=data.edge_index, weight=data.weight, num_nodes=27))
    assert torch.equal(actual.edge_curvature, expected.edge_curvature)
    assert torch.equal(actual.curvature, expected.curvature[:26])
