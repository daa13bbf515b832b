"""MotifRGC (Sun et al. 2024): a free point for each node in several curved spaces."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.baselines.common import Pretrained, map_features_and_embedding
from geomoe.nn.baselines.hooks import resize_on_load
from geomoe.nn.batch import Batch
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.features import Features
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Stereographic
from geomoe.nn.models.experts import LayerStack
from geomoe.nn.network import Output, Stage
from geomoe.nn.randomness import current_generator, random_integers, random_permutation
from geomoe.nn.sparse import Pattern, gather

_POINT_SCALE = 0.1  # Storing the points divided by this makes them learn this much more slowly.
_MAX_LOG_RATIO = 3.0  # A point beside one of the directions would give an infinite feature.
_TEMPERATURE = 0.2
_MAX_CONTRASTED_NODES = 1024
_RADIUS_SQUARED = 2.0  # The squared distance at which a link has a probability of one half.


class MotifRGC(Pretrained):
    """A free point for each node in several curved spaces, trained on motifs (Sun et al. 2024).

    The points learn by contrast and motifs, and then by links, as `stages` describes. A GCN then
    classifies their frozen encoding. The first call makes a point for each row of `x`, and the
    model serves only those nodes afterwards.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of each encoding, and of the classifier.
        dropout: The dropout rate in the classifier.
        pretrain_epochs: The length of each stage of pre-training. At 0, the whole model learns from
            the labels.
        factors: The number of curved spaces.
        dimensions: The dimension of each space.

    Example:
        >>> import torch
        >>> model, x = MotifRGC(8, 3), torch.randn(3, 8)
        >>> [stage.name for stage in model.stages()]
        ['motifs', 'links']
        >>> model(x, torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])).shape
        torch.Size([3, 3])
    """

    directions: Tensor
    phases: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 32,
        dropout: float = 0.5,
        pretrain_epochs: int = 200,
        factors: int = 3,
        dimensions: int = 8,
    ) -> None:
        super().__init__(num_hops=4)
        self.spaces = nn.ModuleList(Stereographic(-1.0, learnable=True) for _ in range(factors))
        # Each node's point in each space, as a tangent vector at the origin.
        self.tangents = nn.Parameter(torch.zeros(0, factors, dimensions))
        resize_on_load(self, "tangents")
        # The fixed random directions and phases of `fourier_features`.
        directions = torch.randn(factors, dimensions, dimensions)
        self.register_buffer("directions", functional.normalize(directions, dim=2))
        self.register_buffer("phases", 2 * math.pi * torch.rand(factors, dimensions))

        def encoder(width: int) -> LayerStack:
            sizes = pairwise([width, 2 * hidden_channels, hidden_channels])
            return LayerStack([EuclideanGCNConv(*size) for size in sizes])

        # Two GCNs: `of_features` encodes the node features, and `of_points` encodes the Fourier
        # features of any one space's points.
        self.of_features, self.of_points = encoder(in_channels), encoder(dimensions)
        embedding_channels = (factors + 1) * hidden_channels
        self.norm = nn.LayerNorm(embedding_channels)
        # `hidden` and `classifier` are the two layers of the classifying GCN.
        self.hidden = EuclideanGCNConv(in_channels + embedding_channels, hidden_channels)
        self.classifier = EuclideanGCNConv(hidden_channels, out_channels)
        self.dropout, self.epochs = dropout, pretrain_epochs

    @torch.inference_mode(False)
    @torch.no_grad()
    def init_from_data(self, x: Features) -> None:
        """Create a random point for each node. A space's points share one random radius."""
        generator = current_generator(self.tangents.device)
        points = self.tangents.new_empty(len(x), *self.tangents.shape[1:])
        points.normal_(generator=generator)
        radii = 0.9 * torch.empty_like(points[0, :, :1]).uniform_(generator=generator)
        self.tangents.data = functional.normalize(points, dim=2) * radii.atanh() / _POINT_SCALE

    def encode(self, batch: Batch) -> Output:
        x, adjacency = batch.x, batch.graph.full_adjacency
        embedding = self.embedding(x, batch.graph)
        weight = self.hidden.weight
        mapped = map_features_and_embedding(x, embedding, weight, self.dropout, self.training)
        hidden = self.hidden.propagate(mapped, adjacency).relu()
        hidden = dropout(hidden, self.dropout, self.training)
        return Output(self.classifier.in_tangent_space(hidden, adjacency), embedding)

    def represent(self, x: Features, graph: MessageGraph) -> Tensor:
        views = self._views(x, graph, self.fourier_features(x, graph))
        embedding: Tensor = self.norm(torch.cat(views, 1))
        return embedding

    def fourier_features(self, x: Features, graph: MessageGraph) -> list[Tensor]:
        """Return each space's points as flat features: random eigenfunctions of its Laplacian."""
        if not len(self.tangents):
            self.init_from_data(x)
        tangents: Tensor = self.tangents
        features = []
        if (nodes := graph.nodes) is not None:
            tangents = gather(tangents, nodes.to(tangents.device))
        elif len(x) != len(tangents):
            raise ValueError(f"The model has points for {len(tangents)} nodes, and got {len(x)}.")
        for factor, space in enumerate(self.spaces):
            assert isinstance(space, Stereographic)
            points = space.exp0(_POINT_SCALE * tangents[:, factor])
            squares = points.square().sum(1, keepdim=True)
            squared_distances = squares + 1 - 2 * points @ self.directions[factor].T
            numerators = (1 + space.curvature * squares).clamp_min(1e-6)
            poisson_kernel = numerators / squared_distances.clamp_min(1e-6)
            logs = poisson_kernel.log().clamp_max(_MAX_LOG_RATIO)
            amplitudes = ((points.size(1) - 1) * logs / 2).exp()
            features.append(amplitudes * (logs + self.phases[factor]).cos())
        return features

    def stages(self) -> Sequence[Stage]:
        """List the model's two stages of pre-training.

        Returns:
            The stages `"motifs"` and `"links"`. The second freezes all but the classifying GCN.
        """
        frozen = self.parameters_except(self.hidden, self.classifier)
        rates: dict[str, Any] = {"learning_rate": 0.01, "weight_decay": 0.0}
        return [
            Stage("motifs", self.epochs, self.motif_loss, (), **rates),
            Stage("links", self.epochs, self.link_loss, frozen, **rates),
        ]

    def motif_loss(self, x: Features, graph: MessageGraph, curvature: Tensor | None) -> Tensor:
        """Return the contrastive loss between flat and curved views, plus `triple_loss`."""
        point_features, pattern = self.fourier_features(x, graph), graph.full_adjacency.pattern
        nodes = random_permutation(len(x), pattern.columns.device)[:_MAX_CONTRASTED_NODES]
        flat, *curved = (gather(view, nodes) for view in self._views(x, graph, point_features))
        contrast = torch.stack([symmetric_contrast(flat, view) for view in curved]).mean()
        return contrast + triple_loss(torch.cat(point_features, 1), *sample_triples(pattern))

    def link_loss(self, x: Features, graph: MessageGraph, curvature: Tensor | None) -> Tensor:
        """Return the logistic loss on every edge, and on as many random pairs."""
        embedding, pattern = self.represent(x, graph), graph.full_adjacency.pattern
        negatives = Pattern(pattern.indptr, random_integers(len(x), pattern.columns), len(x))
        linked = functional.softplus(pattern.squared_distances(embedding) - _RADIUS_SQUARED)
        unlinked = functional.softplus(_RADIUS_SQUARED - negatives.squared_distances(embedding))
        errors = linked + unlinked * (negatives.columns != pattern.rows)
        return (errors * (pattern.rows != pattern.columns)).mean()

    def _views(
        self, x: Features, graph: MessageGraph, point_features: Sequence[Tensor]
    ) -> list[Tensor]:
        """Return a GCN's encoding of the node features, and then one of each space's points."""
        return [
            self.of_features.run(x, graph.full_adjacency),
            *(self.of_points.run(factor, graph.full_adjacency) for factor in point_features),
        ]


def symmetric_contrast(first: Tensor, second: Tensor) -> Tensor:
    """Return InfoNCE in both directions, with a node's own pair left out of the denominator."""
    logits = functional.normalize(first) @ functional.normalize(second).T / _TEMPERATURE
    others = logits.exp().diagonal_scatter(logits.new_zeros(len(logits)))
    totals = (others.sum(0) + 1e-9).log() + (others.sum(1) + 1e-9).log()
    return (totals / 2 - logits.diagonal()).mean()


def sample_triples(pattern: Pattern) -> tuple[Tensor, Tensor]:
    """Draw as many two-step paths as nodes, and a copy of each that starts at a random node.

    Returns:
        The triples, of shape `(3, count)`, without those that repeat a node, and the kind of each:
        0 for a triangle, 1 for an open path, and 2 for neither.
    """
    rows, columns = pattern.rows.long(), pattern.columns.long()
    entries = random_integers(len(rows), rows.new_empty(pattern.height))
    middle, first = rows[entries], columns[entries]
    fractions = torch.empty_like(middle, dtype=torch.float32)
    fractions.uniform_(generator=current_generator(rows.device))
    offsets = fractions * pattern.indptr.diff()[middle]
    last = columns[(pattern.indptr[middle] + offsets.long()).clamp_max(len(rows) - 1)]
    starts = torch.cat([first, random_integers(pattern.width, first)])
    triples = torch.stack([starts, middle.repeat(2), last.repeat(2)])
    triples = triples[:, (triples != triples.roll(1, 0)).all(0)]
    keys = rows * pattern.width + columns
    has_first_edge, has_closing_edge = torch.isin(triples[0] * pattern.width + triples[1:], keys)
    return triples, torch.where(has_first_edge, 1 - has_closing_edge.long(), 2)


def triple_loss(point_features: Tensor, triples: Tensor, kinds: Tensor) -> Tensor:
    """Return the negative log likelihood of the triples' kinds. Closer nodes link more often."""
    u, v, w = (gather(point_features, nodes) for nodes in triples)
    uv, vw, uw = (_RADIUS_SQUARED - (a - b).square().sum(1) for a, b in [(u, v), (v, w), (u, w)])
    path = functional.logsigmoid(uv) + functional.logsigmoid(vw)
    logs = [
        path + functional.logsigmoid(uw),
        path + functional.logsigmoid(-uw),
        (-path.expm1()).log(),
    ]
    return -torch.stack(logs, 1).gather(1, kinds[:, None]).sum() / max(len(kinds), 1)
