"""Use a module of your own as the hyperbolic expert."""

import torch

from geomoe import NodeClassifier
from geomoe.datasets import load_dataset
from geomoe.nn import HGCNConv, PoincareBall


class TwoHopBall(torch.nn.Module):
    """An expert that has a `manifold` attribute takes and returns points on that manifold."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.manifold = PoincareBall(-0.1, learnable=True)
        self.first = HGCNConv(in_channels, out_channels, self.manifold)
        self.second = HGCNConv(out_channels, out_channels, self.manifold)

    def forward(self, x, edge_index):
        near = self.first(x, edge_index)
        return self.manifold.add(near, self.second(near, edge_index))


model = NodeClassifier(experts={"hyperbolic": TwoHopBall}).fit(load_dataset("demo"))
print(f"Test accuracy: {model.scores_['test']['accuracy']:.3f}")
