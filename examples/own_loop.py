"""Train GeoMoE as a plain PyTorch module, in a training loop of your own."""

import torch
from torch.nn.functional import cross_entropy

from geomoe.datasets import load_dataset
from geomoe.nn import GeometricLoss, GeoMoE
from geomoe.transforms import OllivierRicci

torch.manual_seed(0)
data = OllivierRicci()(load_dataset("demo"))  # Adds data.curvature. Any PyG Data will do.
model = GeoMoE(data.num_features, 16, int(data.y.max()) + 1, gate_sees_curvature=True)
geometric_loss = GeometricLoss(alignment_weight=0.1, contrastive_weight=0.1)
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

for _ in range(100):
    optimiser.zero_grad()
    output = model.run(data.x, data.edge_index, data.curvature)
    task_loss = cross_entropy(output.logits[data.train_mask], data.y[data.train_mask])
    (task_loss + geometric_loss(output, data.curvature)).backward()
    optimiser.step()

predicted = model.eval()(data.x, data.edge_index, data.curvature).argmax(1)
print(f"Test accuracy: {(predicted == data.y)[data.test_mask].float().mean():.3f}")
