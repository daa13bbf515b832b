"""Dense inputs beside a node's features: its place in the graph, and the labels around it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.nn.sparse import SparseMatrix

LABEL_RANGES = 3

_LONGEST_WALK = 9
_PSEUDO_COUNTS = (1.0, 0.1, 0.1)  # How many labels the prior is worth, at each range.


def label_codes(classes: int, components: int) -> NDArray[np.float32] | None:
    """Return a unit vector of ``components`` numbers for each class, or ``None`` to stay one-hot.

    The vectors are nearly orthogonal, so the mean code of some labels, multiplied by a class's
    code, is close to that class's share among them. They are rows of a discrete cosine transform
    at random frequencies, which become orthogonal as ``components`` nears ``classes``.
    """
    if not 0 < components < classes:
        return None
    # Saved runs rely on these numbers, and only the legacy generator's never change.
    frequencies = np.random.RandomState(0).permutation(classes)[:components] + 0.5
    codes = np.cos(np.pi / classes * np.outer(np.arange(classes) + 0.5, frequencies))
    return np.asarray(codes / np.linalg.norm(codes, axis=1, keepdims=True), np.float32)


def nearby_labels(links: SparseMatrix, targets: Tensor, known: Tensor, prior: Tensor) -> Tensor:
    """The mean of the known targets around each node, less the prior, and then their log count.

    The ranges are one step, two steps, and walks of up to nine. A step spreads a node's evidence
    over its neighbours, so hubs do not drown the rest. Nodes that are not ``known`` give nothing.
    That has shape ``(nodes, cases)``, and the result ``(cases, nodes, ranges, targets + 1)``.
    """
    degrees = links.pattern.sum(links.values)[:, None]
    spread = torch.where(degrees > 0, 1 / degrees, 0)
    evidence = torch.cat([targets - prior, torch.ones_like(degrees)], 1)[:, None] * known[..., None]
    totals = evidence.new_empty(known.size(1), len(targets), LABEL_RANGES, evidence.size(2))

    def keep(place: int, sums: Tensor) -> None:
        sums = sums.view_as(evidence).transpose(0, 1)
        count = sums[..., -1:].clamp_min(0)
        totals[:, :, place] = sums / (count + _PSEUDO_COUNTS[place])
        totals[:, :, place, -1:] = count.log1p() / 2

    keep(0, walks := links @ evidence.flatten(1))
    reached = links @ (walks * spread)
    returned = links.with_values(links.values.square()) @ spread
    keep(1, reached - returned * evidence.flatten(1))
    walks += reached
    for _ in range(2, _LONGEST_WALK):
        reached = links @ reached.mul_(spread)
        walks += reached
    keep(2, walks)
    return totals
