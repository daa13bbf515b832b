"""DGMAE (Zheng et al. 2025): a masked auto-encoder that also keeps neighbours' differences."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph, default_float
from geomoe.nn.baselines.pretrained import Pretrained
from geomoe.nn.batch import Batch
from geomoe.nn.conv.attention import EuclideanGATConv
from geomoe.nn.features import Features, drop_features, linear
from geomoe.nn.kernels.attention import attention
from geomoe.nn.kernels.dropout import dropout, plain_dropout
from geomoe.nn.network import Output, Stage
from geomoe.nn.randomness import current_generator, random_integers, random_permutation
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

_ATTENTION_DROPOUT, _PROJECTOR_DROPOUT, _SWAPPED = 0.1, 0.2, 0.05
_USUAL_KEPT, _MOST_KEPT = 0.3, 0.7


class DGMAE(Pretrained):
    """A stack of GAT layers learns without labels. A linear classifier then learns on its result.

    Example:
        >>> import torch
        >>> sizes = {"hidden_channels": 16, "num_layers": 2, "heads": 4}
        >>> model = DGMAE(8, 3, **sizes, dropout=0.2, pretrain_epochs=100)
        >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> [stage] = model.stages()
        >>> stage.loss(x, model.prepare(edge_index, 3), None).shape, model(x, edge_index).shape
        (torch.Size([]), torch.Size([3, 3]))
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 512,
        num_layers: int = 2,
        dropout: float = 0.2,
        heads: int = 4,
        pretrain_epochs: int = 200,
        masked_share: float = 0.5,
        discrepancy_weight: float = 0.1,
    ) -> None:
        super().__init__(num_hops=num_layers + 1)  # With the decoder's hop.
        width = hidden_channels
        self.layers = nn.ModuleList(
            EuclideanGATConv(
                width if depth else in_channels, width, _ATTENTION_DROPOUT, heads, False
            )
            for depth in range(num_layers)
        )
        self.activations = nn.ModuleList(nn.PReLU() for _ in range(num_layers))
        self.token = nn.Parameter(torch.zeros(in_channels))
        self.bridge = nn.Linear(width, width, False)
        self.decoder = EuclideanGATConv(width, in_channels)
        self.projector = nn.Sequential(nn.Linear(width, width, False), nn.PReLU())
        self.projection = nn.Linear(width, in_channels, False)
        self.classifier = nn.Linear(width, out_channels)
        self.dropout, self.epochs = dropout, pretrain_epochs
        self.masked_share, self.discrepancy_weight = masked_share, discrepancy_weight

    def encode(self, batch: Batch) -> Output:
        x, graph = batch.x, batch.graph
        embedding = self.embedding(x, graph)
        return Output(self.classifier(embedding), embedding)

    def represent(self, x: Features, graph: MessageGraph) -> Tensor:
        return self._encoded(self._mapped(x), graph.whole)[0]

    def stages(self) -> Sequence[Stage]:
        frozen = self.all_but(self.classifier)
        return [Stage("reconstruction", self.epochs, self.pretraining_loss, frozen, 1e-3, 2e-4)]

    def pretraining_loss(
        self, x: Features, graph: MessageGraph, curvature: Tensor | None
    ) -> Tensor:
        adjacency, mapped, wanted = graph.whole, self._mapped(x), x.to_dense()
        order = random_permutation(len(x), mapped.device)
        masked, shown = order.tensor_split([max(1, int(self.masked_share * len(x)))])
        hidden, messages = self._encoded(self._masked(mapped, masked), adjacency)
        # Neither result is spelt out at the features' width: see ``cosine_error``.
        codes, decoding = self.decoded(self.bridge(hidden).index_fill(0, masked, 0), adjacency)
        both = torch.cat([decoding, self.projection.weight], 1)
        width, gram, along = codes.size(1), both.T @ both, linear(x, both.T)
        targets = gather(along[:, :width], masked), wanted.norm(dim=1)[masked]
        reconstruction = cosine_error(gather(codes, masked), gram[:width, :width], *targets, 3)

        kept = self._drawn_edges(messages.detach(), adjacency)
        whole = self.projector(gather(self._encoded(self._mapped(x), adjacency)[0], shown))
        whole = plain_dropout(whole, _PROJECTOR_DROPOUT) if self.training else whole
        gaps = torch.cat([-gather(codes, shown), whole], 1)
        targets = (
            gather(along - kept @ along, shown),
            (kept @ wanted).sub_(wanted).norm(dim=1)[shown],
        )
        discrepancy = cosine_error(gaps, gram, *targets, 4)
        return torch.lerp(reconstruction, discrepancy, self.discrepancy_weight)

    def decoded(self, hidden: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        """Codes and a matrix, such that the decoder's result is ``codes @ matrix.T``."""
        hidden, layer = dropout(hidden, self.dropout, self.training), self.decoder
        shares = attention(adjacency.pattern, hidden, layer.attention[0] @ layer.weight)
        codes = adjacency.weighted(dropout(shares, _ATTENTION_DROPOUT, self.training)) @ hidden
        return functional.pad(codes, (0, 1), value=1), torch.cat(
            [layer.weight, layer.bias[:, None]], 1
        )

    def _masked(self, mapped: Tensor, masked: Tensor) -> Tensor:
        """Masking after the first linear map gives the same, and keeps sparse features sparse."""
        token = linear(self.token[None], self._layer(0).weight)
        others = random_integers(len(mapped), masked[: int(_SWAPPED * len(masked))])
        tokens = token.expand(len(masked) - len(others), -1)
        return mapped.index_copy(0, masked, torch.cat([gather(mapped, others), tokens]))

    @torch.no_grad()
    def _drawn_edges(self, messages: Tensor, adjacency: Adjacency) -> SparseMatrix:
        vectors = self._layer(-1).attention
        heads = zip(messages.chunk(len(vectors), 1), vectors, strict=True)
        shares = torch.stack([attention(adjacency.pattern, *own) for own in heads]).mean(0)
        draws = torch.empty_like(shares).uniform_(generator=current_generator(shares.device))
        return normalised(adjacency.pattern, draws < keep_chances(shares))

    def _layer(self, depth: int) -> EuclideanGATConv:
        layer = self.layers[depth]
        assert isinstance(layer, EuclideanGATConv)
        return layer

    def _mapped(self, x: Features) -> Tensor:
        return linear(drop_features(x, self.dropout, self.training), self._layer(0).weight)

    def _encoded(self, mapped: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        """With the last layer's messages."""
        hidden = self.activations[0](self._layer(0).propagate(mapped, adjacency))
        for depth in range(1, len(self.layers)):
            mapped = linear(dropout(hidden, self.dropout, self.training), self._layer(depth).weight)
            hidden = self.activations[depth](self._layer(depth).propagate(mapped, adjacency))
        return hidden, mapped


def keep_chances(attention: Tensor) -> Tensor:
    """An edge that gets little attention is more often kept."""
    unlikeness = 1 - attention.sigmoid()
    return (_USUAL_KEPT * unlikeness / unlikeness.mean()).clamp_max(_MOST_KEPT)


def normalised(pattern: Pattern, is_kept: Tensor) -> SparseMatrix:
    """The kept entries, symmetrically normalised."""
    rows, columns = pattern.rows[is_kept], pattern.columns[is_kept]
    kept = Pattern.from_sorted(rows, columns, pattern.height, pattern.width)
    degrees = kept.indptr.diff()
    roots = torch.where(degrees > 0, degrees.to(default_float()).rsqrt(), 0)
    return SparseMatrix(kept, roots[rows] * roots[columns])


def cosine_error(codes: Tensor, gram: Tensor, along: Tensor, lengths: Tensor, power: int) -> Tensor:
    """Between ``codes @ W.T`` and targets, given ``W.T @ W``, ``targets @ W`` and their lengths."""
    own_lengths = (codes @ gram * codes).sum(1).clamp_min(1e-12).sqrt()
    cosines = (codes * along).sum(1) / (own_lengths * lengths.clamp_min(1e-6))
    return (1 - cosines).pow(power).sum() / max(len(codes), 1)
