import torch

# A triangle with a tail, and an isolated last node.
EDGE_INDEX = torch.tensor([[0, 1, 1, 2, 2, 0, 2, 3], [1, 0, 2, 1, 0, 2, 3, 2]])
NODES = 5


def random_graph(nodes, edges, seed=0):
    """Directed, with some repeats and loops."""
    return torch.randint(nodes, (2, edges), generator=torch.Generator().manual_seed(seed))


def dense_with_loops(edge_index, nodes):
    matrix = torch.eye(nodes, dtype=torch.float64)
    matrix[edge_index[1], edge_index[0]] = 1
    return matrix
