"""The cosine similarities in the contrastive loss, which is equation 10 of the GeoMoE paper."""

import torch
from torch import Tensor
from torch.nn import functional

from geomoe.nn.sparse import gather


def similarities(fused: Tensor, experts: Tensor, negatives: Tensor) -> Tensor:
    """Return each embedding's cosines with its node's experts, and then with its negatives."""
    fused, experts = (functional.normalize(v, dim=-1, eps=1e-6) for v in (fused, experts))
    negative_vectors = gather(fused, negatives.flatten()).view(len(negatives), *fused.shape)
    return (torch.cat([experts, negative_vectors]) * fused).sum(-1)
