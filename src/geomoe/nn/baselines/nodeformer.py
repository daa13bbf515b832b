"""NodeFormer (Wu et al. 2022): attention over all nodes, made linear by random features."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.features import affine
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.network import ExtendedOutput, Network, Output
from geomoe.nn.randomness import current_generator
from geomoe.nn.sparse import Pattern, SparseMatrix

_FLOOR = 1e-6
_TWO_HOPS = WeakKeyDictionary[Adjacency, SparseMatrix]()


class KernelAttention(nn.Module):
    """One layer. Training draws its directions anew in each pass; prediction keeps one set."""

    directions: Tensor

    def __init__(
        self, width: int, heads: int, features: int, draws: int, temperature: float
    ) -> None:
        super().__init__()
        self.maps, self.out = nn.Linear(width, 3 * heads * width), nn.Linear(heads * width, width)
        self.hop_weights = nn.Parameter(torch.full((2, heads, 1), 0.1))
        self.register_buffer("directions", random_directions(features, torch.empty(width)))
        self.heads, self.draws, self.temperature = heads, draws, temperature

    def forward(self, z: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        """The result, and in training the loss of the attention that real edges get."""
        queries, keys, values = self.maps(z).unflatten(1, (3, self.heads, -1)).unbind(1)
        directions = (
            random_directions(len(self.directions), z[0]) if self.training else self.directions
        )
        queries, keys = (
            self.kernel(queries, directions, (2,)),
            self.kernel(keys, directions, (0, 2)),
        )
        weights = z.new_ones(len(z), self.heads, 1)
        if self.training:  # exp(Gumbel / temperature), scaled to at most 1.
            noise = z.new_empty(len(z), self.heads, self.draws)
            noise = -noise.exponential_(generator=current_generator(z.device)).clamp_min(1e-9).log()
            weights = ((noise - noise.amax(0)) / self.temperature).exp()
        result = attended(queries, keys, values, weights)
        for matrix, weight in zip(
            (adjacency.symmetric, two_hops(adjacency)), self.hop_weights, strict=True
        ):
            result = result + weight.sigmoid() * (matrix @ values.flatten(1)).view_as(values)
        loss = edge_loss(queries, keys, adjacency.pattern) if self.training else z.new_zeros(())
        return self.out(result.flatten(1)), loss

    def kernel(self, u: Tensor, directions: Tensor, shifted_over: tuple[int, ...]) -> Tensor:
        """Features whose dot products are ``exp(q . k / (temperature sqrt(width)))`` on average."""
        u = u / math.sqrt(self.temperature * math.sqrt(u.size(2)))
        along = u @ directions.T
        exponents = (
            along - u.square().sum(2, keepdim=True) / 2 - along.detach().amax(shifted_over, True)
        )
        return (exponents.exp() + _FLOOR) / math.sqrt(len(directions))


class NodeFormer(Network):
    """Each node attends to all, and also averages its neighbours within one and two hops.

    Example:
        >>> import torch
        >>> model = NodeFormer(8, 3, hidden_channels=16, num_layers=2, dropout=0.0, heads=4)
        >>> model(torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])).shape
        torch.Size([3, 3])
    """

    sees_all = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 32,
        num_layers: int = 2,
        dropout: float = 0.0,
        heads: int = 4,
        random_features: int = 30,
        gumbel_draws: int = 10,
        temperature: float = 0.25,
        edge_loss_weight: float = 1.0,
    ) -> None:
        super().__init__(num_hops=2 * num_layers)
        self.input = nn.Linear(in_channels, hidden_channels)
        sizes = hidden_channels, heads, random_features, gumbel_draws
        self.layers = nn.ModuleList(KernelAttention(*sizes, temperature) for _ in range(num_layers))
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_channels) for _ in range(num_layers + 1))
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.dropout, self.edge_loss_weight = dropout, edge_loss_weight

    def encode(self, batch: Batch) -> Output:
        x, graph = batch.x, batch.graph
        z = functional.elu(self.norms[0](affine(x, self.input)))
        z, losses = dropout(z, self.dropout, self.training), []
        for depth, layer in enumerate(self.layers, 1):
            change, loss = layer(z, graph.whole)
            z = dropout(self.norms[depth](z + change), self.dropout, self.training)
            losses.append(loss)
        return ExtendedOutput(self.classifier(z), z).keeping(torch.stack(losses).mean())

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        assert isinstance(output, ExtendedOutput)
        return self.edge_loss_weight * output.own


def attended(queries: Tensor, keys: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """The mean over draws. Each has shape ``(nodes, heads, ...)``, and ``weights`` one per draw."""
    results = []
    for head in range(queries.size(1)):
        q, k, v, w = (own[:, head].contiguous() for own in (queries, keys, values, weights))
        shares, result = (w.size(1) * q @ (k.T @ w)).reciprocal(), torch.zeros_like(v)
        for weight, share in zip(w.T.contiguous(), shares.T.contiguous(), strict=True):
            result.addcmul_(share[:, None], q @ (k.T @ (weight[:, None] * v)))
        results.append(result)
    return torch.stack(results, 1)


def edge_loss(queries: Tensor, keys: Tensor, pattern: Pattern) -> Tensor:
    heads = zip(queries.unbind(1), keys.unbind(1), strict=True)
    on_edges = torch.stack([pattern.dots(*own) for own in heads], 1).log()
    totals = (queries * keys.sum(0)).sum(2).log()
    degrees = pattern.indptr.diff()[:, None]
    return (totals - pattern.sum(on_edges) / degrees).sum() / on_edges.numel()


def random_directions(count: int, like: Tensor) -> Tensor:
    """In orthogonal blocks, each as long as a Gaussian vector of the length of ``like``."""
    width, generator = len(like), current_generator(like.device)
    gaussian = like.new_empty(-(-count // width), width, width).normal_(generator=generator)
    blocks = torch.linalg.qr(gaussian)
    # QR alone favours some signs.
    units = (blocks.Q * blocks.R.diagonal(dim1=1, dim2=2).sign()[:, None]).mT.flatten(0, 1)[:count]
    lengths = like.new_empty(count, width).normal_(generator=generator).norm(dim=1, keepdim=True)
    return torch.as_tensor(units * lengths)


def two_hops(adjacency: Adjacency) -> SparseMatrix:
    """The pattern of the adjacency's square, symmetrically normalised. It is made once."""
    if adjacency not in _TWO_HOPS:
        pattern, like = adjacency.pattern, adjacency.symmetric.values
        columns, indptr = (own.cpu().numpy() for own in (pattern.columns, pattern.indptr))
        links = sparse.csr_array(
            (np.ones(len(columns), bool), columns, indptr), (pattern.height,) * 2
        )
        square = links @ links
        square.sort_indices()
        counts = np.diff(square.indptr)
        roots = (counts**-0.5).astype(np.float32)
        values = roots.repeat(counts) * roots[square.indices]
        with torch.inference_mode(False):
            matrix = SparseMatrix.from_csr(square.indptr, square.indices, values, pattern.height)
            _TWO_HOPS[adjacency] = matrix.to(like)
    return _TWO_HOPS[adjacency]
