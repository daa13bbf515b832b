"""DGMAE (Zheng et al. 2025): a masked auto-encoder that also keeps neighbours' differences."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph, default_float
from geomoe.nn.baselines.common import Pretrained
from geomoe.nn.batch import Batch
from geomoe.nn.conv import layer_sizes
from geomoe.nn.conv.attention import EuclideanGATConv, attention_weights
from geomoe.nn.features import Features, drop_features, linear
from geomoe.nn.kernels.dropout import dropout, plain_dropout
from geomoe.nn.network import Output, Stage
from geomoe.nn.randomness import current_generator, random_integers, random_permutation
from geomoe.nn.sparse import Pattern, SparseMatrix, gather

_ATTENTION_DROPOUT, _PROJECTOR_DROPOUT = 0.1, 0.2
_REPLACE_RATE = 0.05  # The fraction of masked nodes that get a random node's features.
_MEAN_KEEP_PROBABILITY, _MAX_KEEP_PROBABILITY = 0.3, 0.7


class DGMAE(Pretrained):
    """A masked auto-encoder that also preserves neighbours' differences (Zheng et al. 2025).

    A stack of GAT layers learns without labels, as `stages` describes. A linear classifier then
    learns on its frozen output.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of graph layers.
        dropout: The dropout rate on the features, and between layers.
        heads: The number of attention heads, among which `hidden_channels` is split evenly.
        pretrain_epochs: The length of pre-training. At 0, the whole model learns from the labels.
        masked_share: The fraction of nodes that each step of pre-training masks.
        discrepancy_weight: The weight of the loss on neighbours' differences. Reconstruction gets
            the rest.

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
        super().__init__(num_hops=num_layers + 1)  # The decoder takes one more hop.
        width = hidden_channels
        self.layers = nn.ModuleList(
            EuclideanGATConv(*size, _ATTENTION_DROPOUT, heads, drop_weights=False)
            for size in layer_sizes(in_channels, width, num_layers)
        )
        self.activations = nn.ModuleList(nn.PReLU() for _ in range(num_layers))
        self.token = nn.Parameter(torch.zeros(in_channels))  # The features of a masked node.
        self.bridge = nn.Linear(width, width, False)  # The map from the encoder to the decoder.
        self.decoder = EuclideanGATConv(width, in_channels)
        # `projector` and then `projection` map an embedding to the width of the features.
        self.projector = nn.Sequential(nn.Linear(width, width, False), nn.PReLU())
        self.projection = nn.Linear(width, in_channels, False)
        self.classifier = nn.Linear(width, out_channels)
        self.dropout, self.epochs = dropout, pretrain_epochs
        self.masked_share, self.discrepancy_weight = masked_share, discrepancy_weight

    def encode(self, batch: Batch) -> Output:
        embedding = self.embedding(batch.x, batch.graph)
        return Output(self.classifier(embedding), embedding)

    def represent(self, x: Features, graph: MessageGraph) -> Tensor:
        return self._run_encoder(self._first_map(x), graph.full_adjacency)[0]

    def stages(self) -> Sequence[Stage]:
        """List the model's one stage of pre-training.

        Returns:
            The stage `"reconstruction"`, which afterwards freezes all but the classifier.
        """
        frozen = self.parameters_except(self.classifier)
        rates: dict[str, Any] = {"learning_rate": 1e-3, "weight_decay": 2e-4}
        return [Stage("reconstruction", self.epochs, self.pretraining_loss, frozen, **rates)]

    def pretraining_loss(
        self, x: Features, graph: MessageGraph, curvature: Tensor | None
    ) -> Tensor:
        """Return the weighted sum of two scaled cosine errors.

        Masked nodes must reconstruct their features. Visible nodes must predict how their features
        differ from their neighbours'. Neither prediction is formed at the features' width, which
        can be large: each stays factored as `codes @ matrix.T` for `cosine_error`.
        """
        adjacency, mapped, features = graph.full_adjacency, self._first_map(x), x.to_dense()
        order = random_permutation(len(x), mapped.device)
        masked, visible = order.tensor_split([max(1, int(self.masked_share * len(x)))])
        hidden, messages = self._run_encoder(self._mask(mapped, masked), adjacency)
        remasked = self.bridge(hidden).index_fill(0, masked, 0)
        codes, decoder_matrix = self._run_decoder(remasked, adjacency)
        matrix = torch.cat([decoder_matrix, self.projection.weight], 1)
        width, gram, projected = codes.size(1), matrix.T @ matrix, linear(x, matrix.T)
        targets = gather(projected[:, :width], masked), features.norm(dim=1)[masked]
        reconstruction = cosine_error(gather(codes, masked), gram[:width, :width], *targets, 3)

        # The discrepancy is predicted as the projection of an unmasked pass, minus the decoding.
        neighbours = self._sample_edges(messages.detach(), adjacency)
        unmasked = self.projector(gather(self.represent(x, adjacency), visible))
        unmasked = plain_dropout(unmasked, _PROJECTOR_DROPOUT) if self.training else unmasked
        discrepancy_codes = torch.cat([-gather(codes, visible), unmasked], 1)
        targets = (
            gather(projected - neighbours @ projected, visible),
            (neighbours @ features).sub_(features).norm(dim=1)[visible],
        )
        discrepancy = cosine_error(discrepancy_codes, gram, *targets, 4)
        return torch.lerp(reconstruction, discrepancy, self.discrepancy_weight)

    def _layer(self, depth: int) -> EuclideanGATConv:
        layer = self.layers[depth]
        assert isinstance(layer, EuclideanGATConv)
        return layer

    def _first_map(self, x: Features) -> Tensor:
        """Apply dropout and the first layer's linear map."""
        return linear(drop_features(x, self.dropout, self.training), self._layer(0).weight)

    def _mask(self, mapped: Tensor, masked: Tensor) -> Tensor:
        """Replace the masked nodes' rows with the mask token, or a few with random nodes' rows.

        Masking after the first linear map gives the same result, and keeps sparse features sparse.
        """
        token = linear(self.token[None], self._layer(0).weight)
        donors = random_integers(len(mapped), masked[: int(_REPLACE_RATE * len(masked))])
        tokens = token.expand(len(masked) - len(donors), -1)
        return mapped.index_copy(0, masked, torch.cat([gather(mapped, donors), tokens]))

    def _run_encoder(self, mapped: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        """Continue from `_first_map`, and return the output and the last layer's messages."""
        hidden = self.activations[0](self._layer(0).propagate(mapped, adjacency))
        for depth in range(1, len(self.layers)):
            mapped = linear(dropout(hidden, self.dropout, self.training), self._layer(depth).weight)
            hidden = self.activations[depth](self._layer(depth).propagate(mapped, adjacency))
        return hidden, mapped

    def _run_decoder(self, hidden: Tensor, adjacency: Adjacency) -> tuple[Tensor, Tensor]:
        """Return codes and a matrix, such that the decoder's output is `codes @ matrix.T`."""
        hidden, layer = dropout(hidden, self.dropout, self.training), self.decoder
        attention = attention_weights(hidden, layer.attention[0] @ layer.weight, adjacency)
        codes = adjacency.weighted(dropout(attention, _ATTENTION_DROPOUT, self.training)) @ hidden
        matrix = torch.cat([layer.weight, layer.bias[:, None]], 1)
        return functional.pad(codes, (0, 1), value=1), matrix

    @torch.no_grad()
    def _sample_edges(self, messages: Tensor, adjacency: Adjacency) -> SparseMatrix:
        """Draw edges by the last layer's attention, and normalise them symmetrically."""
        pattern, vectors = adjacency.pattern, self._layer(-1).attention
        heads = zip(messages.chunk(len(vectors), 1), vectors, strict=True)
        attention = torch.stack([attention_weights(*head, adjacency) for head in heads]).mean(0)
        draws = torch.empty_like(attention).uniform_(generator=current_generator(attention.device))
        is_drawn = draws < keep_probabilities(attention)
        rows, columns = pattern.rows[is_drawn], pattern.columns[is_drawn]
        sample = Pattern.from_sorted(rows, columns, pattern.height, pattern.width)
        degrees = sample.indptr.diff()
        inverse_roots = torch.where(degrees > 0, degrees.to(default_float()).rsqrt(), 0)
        return SparseMatrix(sample, inverse_roots[rows] * inverse_roots[columns])


def keep_probabilities(attention: Tensor) -> Tensor:
    """Return each edge's probability of being drawn, which is higher where attention is low."""
    dissimilarity = 1 - attention.sigmoid()
    probabilities = _MEAN_KEEP_PROBABILITY * dissimilarity / dissimilarity.mean()
    return probabilities.clamp_max(_MAX_KEEP_PROBABILITY)


def cosine_error(
    codes: Tensor, gram: Tensor, projected_targets: Tensor, target_norms: Tensor, power: int
) -> Tensor:
    """Return the mean of `(1 - cosine) ** power` between `codes @ W.T` and some targets.

    `gram` is `W.T @ W`, `projected_targets` is `targets @ W`, and `target_norms` holds the targets'
    lengths. So neither the predictions nor the targets are needed at full width.
    """
    norms = (codes @ gram * codes).sum(1).clamp_min(1e-12).sqrt()
    cosines = (codes * projected_targets).sum(1) / (norms * target_norms.clamp_min(1e-6))
    return (1 - cosines).pow(power).sum() / max(len(codes), 1)
