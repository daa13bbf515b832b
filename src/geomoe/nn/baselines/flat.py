"""PyG's own models, behind the interface of the training loop. Their logits are their embedding."""

from torch import Tensor, nn
from torch_geometric.nn import SGConv
from torch_geometric.nn.models import GCN, SGFormer

from geomoe.nn.adjacency import Adjacency
from geomoe.nn.features import Features
from geomoe.nn.fused.dropout import dropout
from geomoe.nn.network import Network, Output

_ATTENTION_DROPOUT = 0.2


class Stock(Network):
    """Any module that is called as ``model(x, edge_index)``."""

    takes_sparse = False

    def __init__(self, model: nn.Module, input_dropout: float) -> None:
        super().__init__()
        self.model, self.input_dropout = model, input_dropout

    def encode(self, x: Features, adjacency: Adjacency, curvature: Tensor | None) -> Output:
        logits = self.call(dropout(x.to_dense(), self.input_dropout, self.training), adjacency)
        return Output(logits, logits)

    def call(self, x: Tensor, adjacency: Adjacency) -> Tensor:
        logits: Tensor = self.model(x, adjacency.edge_index)
        return logits


class SGC(Stock):
    """Propagates the features once for each pair of features and graph that it is given."""

    def __init__(self, in_channels: int, out_channels: int, hops: int) -> None:
        super().__init__(SGConv(in_channels, out_channels, K=hops, cached=True), 0.0)
        self._cached_for: tuple[Tensor, Adjacency, int] | None = None

    def call(self, x: Tensor, adjacency: Adjacency) -> Tensor:
        last = self._cached_for
        if last is None or last[0] is not x or last[1] is not adjacency or last[2] != x._version:
            self.model._cached_x = None  # type: ignore[assignment]
            self._cached_for = x, adjacency, x._version
        return super().call(x, adjacency)


class GraphTransformer(Stock):
    """SGFormer, over the whole graph as one batch."""

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, layers: int, dropout: float
    ) -> None:
        model = SGFormer(
            in_channels,
            hidden_channels,
            out_channels,
            trans_num_layers=1,
            trans_dropout=_ATTENTION_DROPOUT,
            graph_weight=0.8,
        )
        # PyG's own graph branch, with batch norm and a skip from the input, overfits few labels.
        model.graph_conv = GCN(in_channels, hidden_channels, layers, hidden_channels, dropout)
        super().__init__(model, 0.0)

    def call(self, x: Tensor, adjacency: Adjacency) -> Tensor:
        one_graph = adjacency.edge_index.new_zeros(len(x))
        log_probabilities: Tensor = self.model(x, adjacency.edge_index, one_graph)
        return log_probabilities - log_probabilities.mean(1, keepdim=True)  # Undoes log_softmax.
