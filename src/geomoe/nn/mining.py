"""The search for hard negatives (section 4.3), in bounded memory."""

import torch
from torch import Tensor
from torch.nn import functional

from geomoe.nn.kernels.best import best_of_other_groups
from geomoe.nn.randomness import random_permutation

_SIMILARITIES_AT_ONCE = 1 << 19  # Small enough to stay in cache on a CPU.
_SIMILARITIES_AT_ONCE_ON_GPU = 1 << 25


@torch.no_grad()
def hard_negatives(
    positives: Tensor, fused: Tensor, groups: Tensor, count: int, pool: int | None
) -> Tensor:
    """For each node, the nodes of other groups whose fused vectors are most like its positive.

    A graph of more than ``pool`` nodes is searched through a random pool of that size, so that the
    time is linear. The result has shape ``(count, nodes)``, with -1 where there are too few.
    """
    nodes = len(fused)
    if pool is None or nodes <= pool:
        candidates = torch.arange(nodes, device=fused.device)
    else:
        candidates = random_permutation(nodes, fused.device)[:pool]
    directions = functional.normalize(fused[candidates], dim=1).T.contiguous()
    their_groups, groups = groups[candidates].int(), groups.int()
    found = min(count, len(candidates))
    at_once = _SIMILARITIES_AT_ONCE if fused.is_cpu else _SIMILARITIES_AT_ONCE_ON_GPU
    rows = max(1, at_once // len(candidates))
    chosen = torch.full((nodes, count), -1, device=fused.device)
    for queries, own, out in zip(
        *(t.split(rows) for t in (positives, groups, chosen)), strict=True
    ):
        position = best_of_other_groups(queries @ directions, own, their_groups, found)
        out[:, :found] = torch.where(position >= 0, candidates[position], -1)
    return chosen.T.contiguous()
