"""The dense inputs of a batch, as the argument ``context`` of ``Network.run``."""

from typing import NamedTuple

from torch import Tensor

from geomoe.nn.batch import SeedNodes as Focus
from geomoe.nn.label_inputs import label_codes, nearby_labels

__all__ = ["Context", "Focus", "label_codes", "nearby_labels"]


class Context(NamedTuple):
    numbers: Tensor
    """Shape ``(nodes, width)``."""
    labels: Tensor | None = None
    """Shape ``(nodes, LABEL_RANGES, targets + 1)``, from :func:`nearby_labels`."""
    prior: Tensor | None = None
    """Where the targets are shares, each one's mean over the training nodes."""
    focus: "Focus | None" = None

    def rows(self, nodes: Tensor) -> "Context":
        labels = None if self.labels is None else self.labels.index_select(0, nodes)
        return Context(self.numbers.index_select(0, nodes), labels, self.prior)
