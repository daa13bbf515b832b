"""MotifRGC (Sun et al. 2024): a free point for each node in several curved spaces."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import MessageGraph
from geomoe.nn.baselines.pretrained import Pretrained
from geomoe.nn.batch import Batch
from geomoe.nn.conv.gcn import EuclideanGCNConv
from geomoe.nn.features import Features, drop_features, linear
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.manifolds import Stereographic
from geomoe.nn.models.experts import Expert
from geomoe.nn.network import Output, Stage
from geomoe.nn.per_node import resized_on_load
from geomoe.nn.randomness import current_generator, random_integers, random_permutation
from geomoe.nn.sparse import Pattern, gather

_POINT_RATE = 0.1  # Of the other weights' learning rate.
_MOST_LOG_RATIO = 3.0  # A point beside one of the directions would give an infinite feature.
_TEMPERATURE, _MOST_CONTRASTED, _RADIUS_SQUARED = 0.2, 1024, 2.0


class MotifRGC(Pretrained):
    """It learns by contrast and motifs, then by links, and last a GCN classifies its frozen result.

    Its first call makes a point for each row of ``x``. It then serves those nodes only.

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
        self.tangents = nn.Parameter(torch.zeros(0, factors, dimensions))
        resized_on_load(self, "tangents")
        self.register_buffer(
            "directions", functional.normalize(torch.randn(factors, dimensions, dimensions), dim=2)
        )
        self.register_buffer("phases", 2 * math.pi * torch.rand(factors, dimensions))

        def encoder(width: int) -> Expert:
            sizes = pairwise([width, 2 * hidden_channels, hidden_channels])
            return Expert([EuclideanGCNConv(*size) for size in sizes])

        self.of_features, self.of_points = encoder(in_channels), encoder(dimensions)
        self.norm = nn.LayerNorm((factors + 1) * hidden_channels)
        self.hidden = EuclideanGCNConv(
            in_channels + (factors + 1) * hidden_channels, hidden_channels
        )
        self.classifier = EuclideanGCNConv(hidden_channels, out_channels)
        self.in_channels, self.dropout, self.epochs = in_channels, dropout, pretrain_epochs

    @torch.inference_mode(False)
    @torch.no_grad()
    def adapt_to(self, x: Features) -> None:
        """Points start in random directions, all at one random share of the ball's radius."""
        generator = current_generator(self.tangents.device)
        points = self.tangents.new_empty(len(x), *self.tangents.shape[1:])
        points.normal_(generator=generator)
        radii = 0.9 * torch.empty_like(points[0, :, :1]).uniform_(generator=generator)
        self.tangents.data = functional.normalize(points, dim=2) * radii.atanh() / _POINT_RATE

    def encode(self, batch: Batch) -> Output:
        x, graph = batch.x, batch.graph
        adjacency, embedding = graph.whole, self.embedding(x, graph)
        weights = self.hidden.weight.split([self.in_channels, embedding.size(1)], 1)
        parts = (drop_features(part, self.dropout, self.training) for part in (x, embedding))
        hidden = self.hidden.propagate(torch.add(*map(linear, parts, weights)), adjacency).relu()
        logits = self.classifier.in_tangent_space(
            dropout(hidden, self.dropout, self.training), adjacency
        )
        return Output(logits, embedding)

    def represent(self, x: Features, graph: MessageGraph) -> Tensor:
        embedding: Tensor = self.norm(torch.cat(self._views(x, graph, self.waves(x, graph)), 1))
        return embedding

    def waves(self, x: Features, graph: MessageGraph) -> list[Tensor]:
        """Each space's points as flat features: eigenfunctions of its Laplacian."""
        if not len(self.tangents):
            self.adapt_to(x)
        tangents: Tensor = self.tangents
        found = []
        if (nodes := graph.nodes) is not None:
            tangents = gather(tangents, nodes.to(tangents.device))
        elif len(x) != len(tangents):
            raise ValueError(f"The model has points for {len(tangents)} nodes, and got {len(x)}.")
        for factor, space in enumerate(self.spaces):
            assert isinstance(space, Stereographic)
            points = space.exp0(_POINT_RATE * tangents[:, factor])
            squares = points.square().sum(1, keepdim=True)
            gaps = squares + 1 - 2 * points @ self.directions[factor].T
            ratios = (1 + space.curvature * squares).clamp_min(1e-6) / gaps.clamp_min(1e-6)
            logs = ratios.log().clamp_max(_MOST_LOG_RATIO)
            found.append(
                ((points.size(1) - 1) * logs / 2).exp() * (logs + self.phases[factor]).cos()
            )
        return found

    def stages(self) -> Sequence[Stage]:
        frozen = self.all_but(self.hidden, self.classifier)
        return [
            Stage("motifs", self.epochs, self.motif_loss, (), 0.01, 0.0),
            Stage("links", self.epochs, self.link_loss, frozen, 0.01, 0.0),
        ]

    def motif_loss(self, x: Features, graph: MessageGraph, curvature: Tensor | None) -> Tensor:
        waves, pattern = self.waves(x, graph), graph.whole.pattern
        some = random_permutation(len(x), pattern.columns.device)[:_MOST_CONTRASTED]
        flat, *curved = (gather(view, some) for view in self._views(x, graph, waves))
        contrast = torch.stack([symmetric_contrast(flat, view) for view in curved]).mean()
        return contrast + triple_loss(torch.cat(waves, 1), *drawn_triples(pattern))

    def link_loss(self, x: Features, graph: MessageGraph, curvature: Tensor | None) -> Tensor:
        embedding, pattern = self.represent(x, graph), graph.whole.pattern
        apart = Pattern(pattern.indptr, random_integers(len(x), pattern.columns), len(x))
        linked, unlinked = (
            _RADIUS_SQUARED - own.squared_gaps(embedding) for own in (pattern, apart)
        )
        errors = functional.softplus(-linked) + functional.softplus(unlinked) * (
            apart.columns != pattern.rows
        )
        return (errors * (pattern.rows != pattern.columns)).mean()

    def _views(self, x: Features, graph: MessageGraph, waves: Sequence[Tensor]) -> list[Tensor]:
        return [
            self.of_features.alone(x, graph.whole),
            *(self.of_points.alone(own, graph.whole) for own in waves),
        ]


def symmetric_contrast(first: Tensor, second: Tensor) -> Tensor:
    """InfoNCE both ways, with a node's own pair left out of the denominator."""
    logits = functional.normalize(first) @ functional.normalize(second).T / _TEMPERATURE
    others = logits.exp().diagonal_scatter(logits.new_zeros(len(logits)))
    totals = (others.sum(0) + 1e-9).log() + (others.sum(1) + 1e-9).log()
    return (totals / 2 - logits.diagonal()).mean()


def drawn_triples(pattern: Pattern) -> tuple[Tensor, Tensor]:
    """As many paths of two steps as nodes, and a copy of each that starts at a random node.

    Their kinds are 0 for a triangle, 1 for an open path, and 2 for neither.
    """
    rows, columns = pattern.rows.long(), pattern.columns.long()
    drawn = random_integers(len(rows), rows.new_empty(pattern.height))
    middle, first = rows[drawn], columns[drawn]
    shares = torch.empty_like(middle, dtype=torch.float32)
    shares.uniform_(generator=current_generator(rows.device))
    steps = shares * pattern.indptr.diff()[middle]
    last = columns[(pattern.indptr[middle] + steps.long()).clamp_max(len(rows) - 1)]
    starts = torch.cat([first, random_integers(pattern.width, first)])
    triples = torch.stack([starts, middle.repeat(2), last.repeat(2)])
    triples = triples[:, (triples != triples.roll(1, 0)).all(0)]
    keys = rows * pattern.width + columns
    begins, closes = torch.isin(triples[0] * pattern.width + triples[1:], keys)
    return triples, torch.where(begins, 1 - closes.long(), 2)


def triple_loss(waves: Tensor, triples: Tensor, kinds: Tensor) -> Tensor:
    u, v, w = (gather(waves, own) for own in triples)
    uv, vw, uw = (_RADIUS_SQUARED - (a - b).square().sum(1) for a, b in [(u, v), (v, w), (u, w)])
    path = functional.logsigmoid(uv) + functional.logsigmoid(vw)
    logs = [
        path + functional.logsigmoid(uw),
        path + functional.logsigmoid(-uw),
        (-path.expm1()).log(),
    ]
    return -torch.stack(logs, 1).gather(1, kinds[:, None]).sum() / max(len(kinds), 1)
