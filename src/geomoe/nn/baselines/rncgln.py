"""RNCGLN (Zhu et al. 2024): a transformer over nodes, which sees the graph only in its loss."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomoe.nn.adjacency import Adjacency, MessageGraph
from geomoe.nn.batch import Batch
from geomoe.nn.features import Features, affine, linear, squared_norms
from geomoe.nn.kernels.dropout import dropout
from geomoe.nn.network import ExtendedOutput, Network, Output
from geomoe.nn.per_node import resized_on_load
from geomoe.nn.sparse import SparseMatrix

_WALK, _WIDENING = 4, 16
_CONFIDENT, _CERTAIN = 0.9, 0.95
_ROWS_AT_ONCE = 128
_FEWEST_NORMED = 3  # Of fewer features, a layer norm leaves only their order.


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.before_attention, self.before_widening = nn.LayerNorm(width), nn.LayerNorm(width)
        self.maps, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen = nn.Linear(width, _WIDENING * width)
        self.narrow = nn.Linear(_WIDENING * width, width)
        self.heads, self.dropout = heads, dropout

    def forward(self, z: Tensor) -> Tensor:
        z = z + self.attention(self.before_attention(z))
        widened = self.widen(self.before_widening(z)).relu_()
        return z + dropout(self.narrow(widened), self.dropout, self.training)

    def attention(self, z: Tensor) -> Tensor:
        """Linear in the nodes: keys are normalised over nodes, and queries over channels."""
        queries, keys, values = self.maps(z).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        result = queries.softmax(2) @ (keys.mT.softmax(2) @ values)
        out: Tensor = self.out(result.transpose(0, 1).flatten(1))
        return out


class RNCGLN(Network):
    """Its loss draws together the nodes that walks join, in memory quadratic in the nodes.

    From epoch ``self_training_from``, each new best model teaches the later ones: its confident
    predictions become labels, and its likenesses thin the walks to the ``kept_share``.

    Example:
        >>> import torch
        >>> model = RNCGLN(8, 3, hidden_channels=16, num_layers=2, dropout=0.4, heads=4)
        >>> model(torch.randn(3, 8), torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])).shape
        torch.Size([3, 3])
    """

    sees_all = True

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
    ) -> None:
        super().__init__(num_hops=0)
        if hidden_channels % heads:
            raise ValueError(f"{heads} heads must divide hidden_channels evenly.")
        self.norm, self.input = nn.LayerNorm(in_channels), nn.Linear(in_channels, hidden_channels)
        self.state_norm = nn.LayerNorm(hidden_channels)
        self.blocks = nn.Sequential(
            *(Block(hidden_channels, heads, dropout) for _ in range(num_layers))
        )
        self.classifier = nn.Linear(hidden_channels, out_channels)
        self.dropout, self.graph_loss_weight = dropout, graph_loss_weight
        self.self_training_from, self.kept_share = self_training_from, kept_share
        self.register_buffer("taught_chances", torch.zeros(0, out_channels))
        self.register_buffer("taught_states", torch.zeros(0, hidden_channels))
        resized_on_load(self, "taught_chances", "taught_states")
        self.register_load_state_dict_post_hook(RNCGLN._forget_walks)
        self._walks: tuple[Adjacency, Tensor] | None = None

    def encode(self, batch: Batch) -> Output:
        x = batch.x
        z = dropout(self.normed_input(x), self.dropout, self.training)
        embedding, states = self.blocks(z), functional.normalize(self.state_norm(z))
        return ExtendedOutput(self.classifier(embedding), embedding).keeping(states)

    def normed_input(self, x: Features) -> Tensor:
        """``input(norm(x))``. Sparse features stay so, since the norm is applied afterwards."""
        if self.input.in_features < _FEWEST_NORMED:
            return affine(x, self.input)
        if not isinstance(x, SparseMatrix):
            return torch.as_tensor(self.input(self.norm(x.to_dense())))
        mean = x.pattern.sum(x.values)[:, None] / x.pattern.width
        variance = (squared_norms(x) / x.pattern.width - mean**2).clamp_min(0)
        weight = self.input.weight * self.norm.weight
        centred = linear(x, weight) - mean * weight.sum(1)
        return torch.addcmul(
            self.input(self.norm.bias), centred, (variance + self.norm.eps).rsqrt()
        )

    def classification_loss(
        self, logits: Tensor, labels: Tensor, class_weights: Tensor | None = None
    ) -> Tensor:
        """As released, the softmax is taken twice, which bounds what a wrong label can cost."""
        return functional.cross_entropy(logits.softmax(1), labels, class_weights)

    def penalty(self, output: Output, graph: MessageGraph) -> Tensor | None:
        assert isinstance(output, ExtendedOutput)
        loss = self.graph_loss_weight * graph_loss(output.own, self.walks(graph.whole))
        if not len(self.taught_chances):
            return loss
        confidence, likeliest = self.taught_chances.max(1)
        certain = functional.one_hot(likeliest, output.logits.size(1)).to(confidence)
        targets = torch.where(confidence[:, None] >= _CERTAIN, certain, self.taught_chances)
        errors = functional.cross_entropy(output.logits.softmax(1), targets, reduction="none")
        is_taught = confidence >= _CONFIDENT
        return loss + (errors * is_taught).sum() / is_taught.sum().clamp_min(1)

    def learn_from_best(self, epoch: int, predict: Callable[[], Output]) -> None:
        if epoch >= self.self_training_from:
            output = predict()
            assert isinstance(output, ExtendedOutput)
            self.taught_chances, self.taught_states = output.logits.softmax(1), output.own
            self._walks = None

    @torch.no_grad()
    def walks(self, adjacency: Adjacency) -> Tensor:
        """The chance of each walk's end, thinned by what has been taught."""
        if self._walks is None or self._walks[0] is not adjacency:
            walks = adjacency.mean.to_dense()
            for _ in range(_WALK - 1):
                walks = adjacency.mean @ walks
            if len(self.taught_states):
                walks *= (self.taught_states @ self.taught_states.T).fill_diagonal_(0).clamp_min_(0)
                best = walks.topk(max(1, int(self.kept_share * len(walks))), sorted=False)
                walks.zero_().scatter_(1, best.indices, best.values)
            self._walks = adjacency, walks
        return self._walks[1]

    def _forget_walks(self, _: Any) -> None:
        self._walks = None


def graph_loss(states: Tensor, walks: Tensor) -> Tensor:
    """``states`` have length 1. A node's likeness to itself counts as 0."""
    # The gradient is worked out block by block, so that ``walks`` is the only square matrix.
    z = states.detach()
    loss, slopes = z.new_zeros(()), torch.zeros_like(z)
    for start in range(0, len(z), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        likeness = (z[rows] @ z.T).exp_()
        likeness.diagonal(start).fill_(1)
        walked = walks[rows] * likeness
        of_all, of_walked = likeness.sum(1, True), walked.sum(1, True) + 1e-8
        loss += (of_all / of_walked).log().sum()
        pulls = likeness.addcmul_(walked, of_all / of_walked, value=-1)
        pulls.diagonal(start).zero_()
        slopes[rows] += pulls @ z / of_all
        slopes.addmm_(pulls.T, z[rows] / of_all)
    return (loss + ((states - z) * slopes).sum()) / len(z)
