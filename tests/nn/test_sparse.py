import copy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GCNConv

from geomoe.nn import sparse
from geomoe.nn.adjacency import Adjacency, AdjacencyCache
from geomoe.nn.sparse import SparseMatrix
from tests.nn.graphs import EDGE_INDEX, NODES, dense_with_loops, random_graph


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(sparse, "_ENTRIES_PER_CHUNK", 5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scatters", [True, False])
@pytest.mark.parametrize("width", [3, 20])
def test_products_and_their_gradients_match_dense_ones(dtype, scatters, width, monkeypatch):
    monkeypatch.setattr(sparse, "_MAX_SCATTERED", 10**6 * scatters)
    torch.manual_seed(0)
    dense = torch.randn(9, 7, dtype=dtype).relu() * (torch.arange(9) % 4 > 0)[:, None]
    pattern, filled = SparseMatrix.from_tensor(dense).pattern, dense != 0
    values = dense[filled].requires_grad_()
    left, right = (torch.randn(n, width, dtype=dtype, requires_grad=True) for n in (9, 7))
    for ours, theirs, inputs in [
        (
            SparseMatrix(pattern, values) @ right,
            dense.masked_scatter(filled, values) @ right,
            values,
        ),
        (pattern.dots(left, right), (left @ right.T)[filled], left),
    ]:
        upstream = torch.randn_like(ours)
        assert_close(ours, theirs)
        assert_close(
            *(torch.autograd.grad(out, [inputs, right], upstream) for out in (ours, theirs))
        )


@pytest.mark.parametrize(
    ("height", "width", "entries"), [(0, 3, 0), (4, 0, 0), (5, 3, 0), (5, 3, 40)]
)
def test_the_transpose_is_stable_and_keeps_repeated_entries(height, width, entries):
    torch.manual_seed(0)
    rows = torch.randint(height or 1, (entries,)).sort().values
    columns = torch.randint(width or 1, (entries,))
    transposed, order = sparse.Pattern.from_sorted(rows, columns, height, width).transposed
    expected = columns.argsort(stable=True)
    assert (transposed.height, transposed.width) == (width, height)
    assert order.tolist() == expected.tolist()
    assert transposed.columns.tolist() == rows[expected].tolist()
    assert transposed.rows.tolist() == columns[expected].tolist()
    assert {transposed.indptr.dtype, transposed.columns.dtype, order.dtype} == {torch.int32}


def test_sparse_layouts_convert_alike():
    dense = torch.randn(6, 4).relu()
    for matrix in (dense, dense.to_sparse_coo()):
        assert torch.equal(SparseMatrix.from_tensor(matrix).to_dense(), dense)


def test_normalisations_of_a_directed_graph():
    edge_index = random_graph(12, 40)
    adjacency, matrix = Adjacency.from_edge_index(edge_index, 12), dense_with_loops(edge_index, 12)
    degrees = matrix.sum(1, keepdim=True)
    assert_close(adjacency.mean.to_dense(), (matrix / degrees).float())
    assert_close(adjacency.symmetric.to_dense(), (matrix / (degrees * degrees.T).sqrt()).float())


def test_a_graph_is_prepared_again_only_when_it_changes():
    prepare, edge_index = AdjacencyCache(), EDGE_INDEX.clone()
    first = prepare(edge_index, NODES)
    assert prepare(edge_index.clone(), NODES) is first
    assert copy.deepcopy(prepare)(edge_index, NODES) is not first
    edge_index.numpy()[0, 0] = 4  # A change that PyTorch itself does not notice.
    assert prepare(edge_index, NODES).mean.to_dense()[1, 4] > 0
    assert prepare(edge_index, NODES + 1).pattern.height == NODES + 1


@pytest.mark.parametrize("bad", [EDGE_INDEX.T, EDGE_INDEX - 1, EDGE_INDEX + 2, EDGE_INDEX.float()])
def test_a_bad_edge_index_is_refused(bad):
    with pytest.raises(ValueError, match="edge_index"):
        Adjacency.from_edge_index(bad, NODES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_squared_gaps_and_their_gradient(dtype):
    torch.manual_seed(0)
    pattern = SparseMatrix.from_tensor((torch.rand(4, 7) < 0.5).float()).pattern
    x, weights = torch.randn(7, 3, dtype=dtype, requires_grad=True), torch.rand(len(pattern.rows))
    actual, expected = (
        pattern.squared_distances(x),
        (x[pattern.rows] - x[pattern.columns]).square().sum(1),
    )
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad((gaps * weights).sum(), x) for gaps in (actual, expected))
    torch.testing.assert_close(*gradients)


def test_weighted_adjacency_matches_pyg_and_a_dense_one():
    torch.manual_seed(0)
    # Directed, with repeats, a listed loop, a node of no weight at all, and an isolated one.
    edge_index = torch.randint(8, (2, 60))
    edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    edge_index = torch.cat([edge_index, torch.tensor([[3, 8], [3, 8]])], 1)
    weight, x = torch.rand(edge_index.size(1)) * 5, torch.randn(10, 4)
    weight[-1] = 0
    adjacency = Adjacency.from_edge_index(edge_index, 10, weight)
    conv = GCNConv(4, 3, bias=False)
    assert_close(adjacency.symmetric @ conv.lin(x), conv(x, edge_index, weight))
    dense = torch.eye(10)
    dense[3, 3] = dense[8, 8] = 0
    dense.index_put_(tuple(edge_index.flip(0)), weight, accumulate=True)
    assert_close(adjacency.mean @ x, (dense / dense.sum(1, keepdim=True)).nan_to_num() @ x)


@pytest.mark.parametrize("weight", [[1.0], [1.0, -1.0], [1.0, torch.nan]])
def test_unusable_edge_weights_are_refused(weight):
    with pytest.raises(ValueError, match="edge_weight must"):
        Adjacency.from_edge_index(torch.tensor([[0, 1], [1, 0]]), 2, torch.tensor(weight))
