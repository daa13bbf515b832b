"""Labels that a network is shown, as the input of other nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.graph import Graph
from geomoe.nn.context import nearby_labels
from geomoe.nn.sparse import SparseMatrix


class Evidence(NamedTuple):
    """The known labels, in the form in which the network takes them as input.

    ``targets`` has a row per node. ``prior`` is their mean over the training nodes. ``labels`` are
    the labels that the targets were made from, as a run keeps them.
    """

    targets: NDArray[np.float32]
    is_known: NDArray[np.bool_]
    prior: NDArray[np.float32]
    are_shares: bool
    labels: NDArray[Any] | None = None


@dataclass(frozen=True)
class KnownLabels:
    links: SparseMatrix
    targets: Tensor
    is_known: Tensor
    prior: Tensor

    @classmethod
    def prepare(
        cls, graph: Graph, arc_weights: NDArray[Any] | None, evidence: Evidence, like: Tensor
    ) -> Self:
        values = np.ones(len(graph.indices), np.float32) if arc_weights is None else arc_weights
        links = SparseMatrix.from_csr(graph.indptr, graph.indices, values, graph.num_nodes).to(like)
        # Other labels are wiped here, so that no later step could let one through.
        targets = np.where(evidence.is_known[:, None], evidence.targets, 0)
        arrays = targets, evidence.is_known, evidence.prior
        return cls(links, *(torch.from_numpy(own).to(like) for own in arrays))

    def nearby(self) -> Tensor:
        return nearby_labels(self.links, self.targets, self.is_known[:, None], self.prior)[0]

    def nearby_without(self, groups: Sequence[Tensor]) -> Tensor:
        """For each group, with its nodes' labels hidden. One pass over the edges serves all."""
        known = torch.stack([self.is_known.index_fill(0, nodes, 0) for nodes in groups], 1)
        return nearby_labels(self.links, self.targets, known, self.prior)
