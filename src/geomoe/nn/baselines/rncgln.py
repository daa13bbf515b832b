"""RNCGLN (Zhu et al. 2024): a transformer over nodes, which sees the graph only in its loss."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.baselines.hooks import OutputWithExtra, resize_on_load
from geomoe.nn.batch import Batch
from geomoe.nn.features import Features, affine, linear, squared_norms
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.network import Network, Output
from geomoe.nn.sparse import SparseMatrix

_WALK_LENGTH = 4
_FEED_FORWARD_RATIO = 16
# The confidence from which a prediction becomes a soft pseudo-label, and a one-hot one.
_SOFT_LABEL_CONFIDENCE, _HARD_LABEL_CONFIDENCE = 0.9, 0.95
_ROWS_AT_ONCE = 128
_MIN_NORMED_FEATURES = 3  # A layer norm of fewer features would leave only their order.


class TransformerBlock(nn.Module):
    """A pre-norm transformer layer over all nodes, with linear attention."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        # The layer norms before the attention and before the feed-forward network.
        self.before_attention, self.before_widening = nn.LayerNorm(width), nn.LayerNorm(width)
        # `maps` gives the queries, the keys and the values.
        self.maps, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        # The two layers of the feed-forward network.
        self.widen = nn.Linear(width, _FEED_FORWARD_RATIO * width)
        self.narrow = nn.Linear(_FEED_FORWARD_RATIO * width, width)
        self.heads, self.dropout = heads, dropout

    def forward(self, z: Tensor) -> Tensor:
        z = z + self.attention(self.before_attention(z))
        widened = self.widen(self.before_widening(z)).relu_()
        return z + dropout(self.narrow(widened), self.dropout, self.training)

    def attention(self, z: Tensor) -> Tensor:
        """Attend in linear time, by a softmax of keys over nodes and of queries over channels."""
        queries, keys, values = self.maps(z).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        result = queries.softmax(2) @ (keys.mT.softmax(2) @ values)
        out: Tensor = self.out(result.transpose(0, 1).flatten(1))
        return out


class RNCGLN(Network):
    """A self-training transformer over nodes, with the graph in its loss (Zhu et al. 2024).

    The logits do not depend on the edges. `penalty` draws together the nodes that random walks
    join, in memory quadratic in the nodes. So `edge_weight` is refused in a call: give it to
    `prepare`, and pass that graph to `penalty`, which treats the weights as constants.

    Args:
        in_channels: The number of features of each node.
        out_channels: The number of logits of each node.
        hidden_channels: The width of the hidden layers.
        num_layers: The number of transformer layers.
        dropout: The dropout rate between layers.
        heads: The number of attention heads, among which `hidden_channels` is split evenly.
        graph_loss_weight: The weight of the graph loss in `penalty`.
        self_training_from: From this epoch on, each new best model's confident predictions become
            pseudo-labels, and its similarities prune the walks.
        kept_share: The fraction of all nodes that remain as the ends of each node's pruned walks.
        input_norm: Whether a layer norm is applied to each node's features. It discards their mean
            and scale, which is a large loss if there are few features.
        double_softmax: Whether the cross-entropy is taken of the probabilities instead of the
            logits, as in the authors' code. That bounds what a wrong label can cost, but the
            gradient of a confident mistake vanishes, so a whole class may never be learned.

    Example:
        >>> import torch
        >>> model = RNCGLN(8, 3, hidden_channels=16, num_layers=2, dropout=0.4, heads=4)
        >>> model(torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])).shape
        torch.Size([3, 3])
    """

    has_global_attention = True

    taught_chances: Tensor
    taught_states: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int = 128,
        num_layers: int = 2,
        dropout: float = 0.4,
        heads: int = 8,
        graph_loss_weight: float = 1.0,
        self_training_from: int = 200,
        kept_share: float = 0.1,
        input_norm: bool = True,
        double_softmax: bool = True,
    ) -> None:
        super().__init__(num_hops=0)
        if hidden_channels % heads:
            raise ValueError(f"{heads} heads must divide hidden_channels evenly.")
        self.norm, self.input = nn.LayerNorm(in_channels), nn.Linear(in_channels, hidden_channels)
        self.state_norm = nn.LayerNorm(hidden_channels)
        self.blocks = nn.Sequential(
            *(TransformerBlock(hidden_channels, heads, dropout) for _ in range(num_layers))
        )
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.dropout, self.graph_loss_weight = dropout, graph_loss_weight
        self.self_training_from, self.kept_share = self_training_from, kept_share
        self.input_norm = input_norm and in_channels >= _MIN_NORMED_FEATURES
        self.double_softmax = double_softmax
        # The teacher of self-training is the best model so far. `taught_chances` holds its class
        # probabilities, and `taught_states` its unit vectors for `graph_loss`. Both have a row
        # for each node once self-training has begun, and no rows before.
        self.register_buffer("taught_chances", torch.zeros(0, out_channels))
        self.register_buffer("taught_states", torch.zeros(0, hidden_channels))
        resize_on_load(self, "taught_chances", "taught_states")
        self.register_load_state_dict_post_hook(RNCGLN._clear_walks)
        self._walks: tuple[Adjacency, Tensor] | None = None

    def encode(self, batch: Batch) -> Output:
        z = dropout(self.normed_input(batch.x), self.dropout, self.training)
        embedding, states = self.blocks(z), functional.normalize(self.state_norm(z))
        output = OutputWithExtra(self.classifier(embedding), embedding)
        output.extra = states
        return output

    def normed_input(self, x: Features) -> Tensor:
        """Return `input(norm(x))`. Sparse features stay sparse, as the norm is applied last."""
        if not self.input_norm:
            return affine(x, self.input)
        if not isinstance(x, SparseMatrix):
            return torch.as_tensor(self.input(self.norm(x.to_dense())))
        mean = x.pattern.sum(x.values)[:, None] / x.pattern.width
        variance = (squared_norms(x) / x.pattern.width - mean**2).clamp_min(0)
        weight = self.input.weight * self.norm.weight
        centred = linear(x, weight) - mean * weight.sum(1)
        inverse_deviation = (variance + self.norm.eps).rsqrt()
        return torch.addcmul(self.input(self.norm.bias), centred, inverse_deviation)

    def classification_loss(
        self, logits: Tensor, labels: Tensor, class_weights: Tensor | None = None
    ) -> Tensor:
        """Return the cross-entropy, which with `double_softmax` is that of the probabilities."""
        return functional.cross_entropy(self._loss_input(logits), labels, class_weights)

    def _loss_input(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) if self.double_softmax else logits

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        """Compute the graph loss, plus the loss on pseudo-labels once self-training has begun.

        Args:
            output: The result of `run`.
            graph: The graph that `run` was given, from `prepare`.

        Returns:
            A scalar to add to the loss.
        """
        assert isinstance(output, OutputWithExtra)
        loss = self.graph_loss_weight * graph_loss(output.extra, self.walks(graph.full_adjacency))
        if not len(self.taught_chances):
            return loss
        confidence, predicted = self.taught_chances.max(1)
        one_hot = functional.one_hot(predicted, output.logits.size(1)).to(confidence)
        is_hard = confidence[:, None] >= _HARD_LABEL_CONFIDENCE
        targets = torch.where(is_hard, one_hot, self.taught_chances)
        errors = functional.cross_entropy(
            self._loss_input(output.logits), targets, reduction="none"
        )
        is_confident = confidence >= _SOFT_LABEL_CONFIDENCE
        return loss + (errors * is_confident).sum() / is_confident.sum().clamp_min(1)

    def learn_from_best(self, epoch: int, predict: Callable[[], Output]) -> None:
        """Keep this epoch's probabilities and states, from epoch `self_training_from` on."""
        if epoch >= self.self_training_from:
            output = predict()
            assert isinstance(output, OutputWithExtra)
            self.taught_chances, self.taught_states = output.logits.softmax(1), output.extra
            self._walks = None

    @torch.no_grad()
    def walks(self, adjacency: Adjacency) -> Tensor:
        """Return the dense matrix of the probability that a walk from one node ends at another.

        Once self-training has begun, the entries are weighted by the best model's similarities, and
        only the largest `kept_share` of each row remain.
        """
        if self._walks is None or self._walks[0] is not adjacency:
            walks = adjacency.mean.to_dense()
            for _ in range(_WALK_LENGTH - 1):
                walks = adjacency.mean @ walks
            if len(self.taught_states):
                walks *= (self.taught_states @ self.taught_states.T).fill_diagonal_(0).clamp_min_(0)
                best = walks.topk(max(1, int(self.kept_share * len(walks))), sorted=False)
                walks.zero_().scatter_(1, best.indices, best.values)
            self._walks = adjacency, walks
        return self._walks[1]

    def _clear_walks(self, _: Any) -> None:
        self._walks = None


def graph_loss(states: Tensor, walks: Tensor) -> Tensor:
    """Return the contrastive loss whose positives are weighted by `walks`.

    The rows of `states` have length 1. A node's cosine with itself counts as 0.
    """
    # The gradient is worked out block by block, so that `walks` is the only square matrix.
    z = states.detach()
    loss, gradient = z.new_zeros(()), torch.zeros_like(z)
    for start in range(0, len(z), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        similarity = (z[rows] @ z.T).exp_()
        similarity.diagonal(start).fill_(1)
        weighted = walks[rows] * similarity
        total, weighted_total = similarity.sum(1, True), weighted.sum(1, True) + 1e-8
        loss += (total / weighted_total).log().sum()
        coefficients = similarity.addcmul_(weighted, total / weighted_total, value=-1)
        coefficients.diagonal(start).zero_()
        gradient[rows] += coefficients @ z / total
        gradient.addmm_(coefficients.T, z[rows] / total)
    # The second term has the value 0, and gives autograd the gradient that was computed above.
    return (loss + ((states - z) * gradient).sum()) / len(z)
