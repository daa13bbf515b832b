import torch
from torch_geometric.utils import remove_self_loops, to_undirected

# A triangle with a tail, and an isolated last node.
EDGE_INDEX = torch.tensor([[0, 1, 1, 2, 2, 0, 2, 3], [1, 0, 2, 1, 0, 2, 3, 2]])
NODES = 5


def random_graph(nodes, edges, seed=0):
    """Directed, with some repeats and loops."""
    return torch.randint(nodes, (2, edges), generator=torch.Generator().manual_seed(seed))


def weighted_graph(nodes, edges):
    """Return an undirected graph without repeats or loops, and symmetric weights."""
    edge_index, _ = remove_self_loops(random_graph(nodes, edges))
    return to_undirected(edge_index, 0.1 + 2 * torch.rand(edge_index.size(1)))


def dense_with_loops(edge_index, nodes, edge_weight=None):
    matrix = torch.eye(nodes, dtype=torch.float64)
    matrix[edge_index[1], edge_index[0]] = 1 if edge_weight is None else 0
    if edge_weight is None:
        return matrix
    return matrix.index_put((edge_index[1], edge_index[0]), edge_weight.double(), accumulate=True)
