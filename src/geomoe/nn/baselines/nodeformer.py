"""NodeFormer (Wu et al. 2022): attention over all nodes, made linear by random features."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.baselines.hooks import OutputWithExtra
from geomoe.nn.batch import Batch
from geomoe.nn.features import affine
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.network import Network, Output
from geomoe.nn.randomness import current_generator
from geomoe.nn.sparse import Pattern, SparseMatrix

_MIN_FEATURE = 1e-6  # Keeps the random features positive.
_TWO_HOPS = WeakKeyDictionary[Pattern, SparseMatrix]()  # The cache of `two_hops`.


class KernelAttention(nn.Module):
    """One layer of attention over all nodes, approximated by Performer's random features.

    Training draws new random directions in each pass. Prediction keeps one set, to be repeatable.
    """

    directions: Tensor

    def __init__(
        self, width: int, heads: int, features: int, draws: int, temperature: float
    ) -> None:
        super().__init__()
        # `maps` gives the queries, the keys and the values.
        self.maps, self.out = nn.Linear(width, 3 * heads * width), nn.Linear(heads * width, width)
        # The logits of each head's weight on the means within one hop and within two.
        self.hop_weights = nn.Parameter(torch.full((2, heads, 1), 0.1))
        self.register_buffer("directions", random_directions(features, torch.empty(width)))
        self.heads, self.draws, self.temperature = heads, draws, temperature

    def forward(self, z: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        """Return the layer's output and its `edge_loss`, which is 0 outside training."""
        queries, keys, values = self.maps(z).unflatten(1, (3, self.heads, -1)).unbind(1)
        directions = self.directions
        if self.training:
            directions = random_directions(len(directions), z[0])
        queries = self.kernel(queries, directions, (2,))
        keys = self.kernel(keys, directions, (0, 2))
        weights = z.new_ones(len(z), self.heads, 1)
        if self.training:  # Each key is weighted by exp(Gumbel noise / temperature), at most 1.
            noise = z.new_empty(len(z), self.heads, self.draws)
            noise = -noise.exponential_(generator=current_generator(z.device)).clamp_min(1e-9).log()
            weights = ((noise - noise.amax(0)) / self.temperature).exp()
        result = kernel_attention(queries, keys, values, weights)
        hops = adjacency.symmetric, two_hops(adjacency)
        for matrix, weight in zip(hops, self.hop_weights, strict=True):
            result = result + weight.sigmoid() * (matrix @ values.flatten(1)).view_as(values)
        loss = edge_loss(queries, keys, adjacency.pattern) if self.training else z.new_zeros(())
        return self.out(result.flatten(1)), loss

    def kernel(self, u: Tensor, directions: Tensor, shifted_over: tuple[int, ...]) -> Tensor:
        """Return random features whose dot products estimate `exp(q . k / (temperature sqrt(d)))`.

        For stability, the largest projection over the axes `shifted_over` is subtracted. That
        scales the features by a factor which cancels in the attention.
        """
        u = u / math.sqrt(self.temperature * math.sqrt(u.size(2)))
        projections = u @ directions.T
        shift = projections.detach().amax(shifted_over, keepdim=True)
        exponents = projections - u.square().sum(2, keepdim=True) / 2 - shift
        return (exponents.exp() + _MIN_FEATURE) / math.sqrt(len(directions))


class NodeFormer(Network):
    """Attention over all nodes, made linear by random features (Wu et al. 2022).

    Each layer also averages the neighbours within one hop and within two. `edge_weight` applies to
    the first of these only. Add `penalty` to the loss in training.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of attention layers.
        dropout: The dropout rate between layers.
        heads: The number of attention heads, each of width `hidden_channels`.
        random_features: The number of random features that approximate the softmax.
        gumbel_draws: The number of Gumbel-softmax samples that are averaged in training.
        temperature: The temperature of the Gumbel-softmax.
        edge_loss_weight: The weight of `penalty`.

    Example:
        >>> import torch
        >>> model = NodeFormer(8, 3, hidden_channels=16, num_layers=2, dropout=0.0, heads=4)
        >>> model(torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])).shape
        torch.Size([3, 3])
    """

    has_global_attention = True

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
        z = functional.elu(self.norms[0](affine(batch.x, self.input)))
        z, losses = dropout(z, self.dropout, self.training), []
        for depth, layer in enumerate(self.layers, 1):
            update, loss = layer(z, batch.graph.full_adjacency)
            z = dropout(self.norms[depth](z + update), self.dropout, self.training)
            losses.append(loss)
        output = OutputWithExtra(self.classifier(z), z)
        output.extra = torch.stack(losses).mean()
        return output

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        """Compute the loss that asks the attention to favour the edges.

        Args:
            output: The result of `run`.
            graph: The graph that `run` was given, from `prepare`.

        Returns:
            A scalar to add to the loss. It is 0 outside training.
        """
        assert isinstance(output, OutputWithExtra)
        return self.edge_loss_weight * output.extra


def kernel_attention(queries: Tensor, keys: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """Return the attention-weighted values, averaged over the Gumbel draws, in linear time.

    Each argument has shape `(nodes, heads, k)`. `queries` and `keys` are random features, and
    `weights` holds each key's Gumbel weight in each draw.
    """
    results = []
    for head in range(queries.size(1)):
        q, k, v, w = (part[:, head].contiguous() for part in (queries, keys, values, weights))
        normalisers, result = (w.size(1) * q @ (k.T @ w)).reciprocal(), torch.zeros_like(v)
        for weight, normaliser in zip(w.T.contiguous(), normalisers.T.contiguous(), strict=True):
            result.addcmul_(normaliser[:, None], q @ (k.T @ (weight[:, None] * v)))
        results.append(result)
    return torch.stack(results, 1)


def edge_loss(queries: Tensor, keys: Tensor, pattern: Pattern) -> Tensor:
    """Return the mean over edges of minus the log attention, over the receiver's degree."""
    heads = zip(queries.unbind(1), keys.unbind(1), strict=True)
    on_edges = torch.stack([pattern.dots(query, key) for query, key in heads], 1).log()
    totals = (queries * keys.sum(0)).sum(2).log()
    degrees = pattern.indptr.diff()[:, None]
    return (totals - pattern.sum(on_edges) / degrees).sum() / on_edges.numel()


def random_directions(count: int, like: Tensor) -> Tensor:
    """Draw `count` Gaussian vectors of the size of `like`, orthogonal within each square block."""
    width, generator = len(like), current_generator(like.device)
    gaussian = like.new_empty(math.ceil(count / width), width, width).normal_(generator=generator)
    blocks = torch.linalg.qr(gaussian)
    # QR alone favours some signs, so they are corrected by the diagonal of R.
    units = (blocks.Q * blocks.R.diagonal(dim1=1, dim2=2).sign()[:, None]).mT.flatten(0, 1)[:count]
    lengths = like.new_empty(count, width).normal_(generator=generator).norm(dim=1, keepdim=True)
    return torch.as_tensor(units * lengths)


def two_hops(adjacency: Adjacency) -> SparseMatrix:
    """Return the unweighted, symmetrically normalised graph of two hops. It is cached."""
    pattern = adjacency.pattern
    if pattern not in _TWO_HOPS:
        columns, indptr = pattern.columns.cpu().numpy(), pattern.indptr.cpu().numpy()
        shape = pattern.height, pattern.height
        links = sparse.csr_array((np.ones(len(columns), bool), columns, indptr), shape)
        square = links @ links
        square.sort_indices()
        counts = np.diff(square.indptr)
        inverse_roots = (counts**-0.5).astype(np.float32)
        values = inverse_roots.repeat(counts) * inverse_roots[square.indices]
        with torch.inference_mode(False):
            matrix = SparseMatrix.from_csr(square.indptr, square.indices, values, pattern.height)
            _TWO_HOPS[pattern] = matrix.to(adjacency.symmetric.values)
    return _TWO_HOPS[pattern]
