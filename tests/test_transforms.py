import networkx as nx
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.utils import add_self_loops, from_networkx

from geomoe.transforms import SDRF, FormanRicci, OllivierRicci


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
