"""Known labels as a model input: each node receives the labels of the nodes around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.chunks import large_zeros
from geomoe.data.message_graphs import adjacency_tensor
from geomoe.data.relational.relations import ArcChannels
from geomoe.graph import Graph
from geomoe.nn.label_inputs import nearby_labels
from geomoe.nn.sparse import SparseMatrix


class ObservedLabels(NamedTuple):
    """The labels that a model may take as input.

    Attributes:
        labels: Each node's label as its target type stores it, including those to be hidden.
        vectors: Each node's label as a row of numbers, such as a one-hot vector.
        is_known: Whether the model may see each node's label. Other rows must not be read.
        prior: The mean of `vectors` over the training nodes.
        are_frequencies: Whether a mean of `vectors` gives the frequency of each class or label.
    """

    labels: NDArray[Any]
    vectors: NDArray[np.float32]
    is_known: NDArray[np.bool_]
    prior: NDArray[np.float32]
    are_frequencies: bool


@dataclass(frozen=True)
class LabelPropagation:
    """Averages the observed labels around each node, on the model's device.

    Attributes:
        paths: For each path of relations, the weight of every arc in each of the path's steps.
    """

    adjacency: SparseMatrix
    vectors: Tensor
    is_known: Tensor
    prior: Tensor
    paths: Sequence[Sequence[Tensor]] = ()

    @classmethod
    def from_labels(
        cls,
        observed: ObservedLabels,
        graph: Graph,
        arc_weights: NDArray[Any] | None,
        like: Tensor,
        channels: ArcChannels | None = None,
        num_senders: int | None = None,
    ) -> Self:
        """Put the labels and the adjacency matrix on the device of `like`, in its dtype.

        If `graph` has only some nodes' rows of a larger matrix, `num_senders` counts its columns.
        """
        adjacency = adjacency_tensor(graph, arc_weights, num_senders)
        # Held-out labels are erased here, so that no later step can leak one.
        vectors = large_zeros(observed.vectors.shape, np.float32)
        np.copyto(vectors, observed.vectors, where=observed.is_known[:, None])
        arrays = vectors, observed.is_known, observed.prior
        labels, is_known, prior = (torch.from_numpy(array).to(like) for array in arrays)
        paths = []
        if channels:
            used = {channel for path in channels.label_paths for channel in path}
            steps = {c: torch.from_numpy(channels.weights[:, [c]].toarray()[:, 0]) for c in used}
            paths = [[steps[channel].to(like) for channel in path] for path in channels.label_paths]
        return cls(adjacency.to(like), labels, is_known, prior, paths)

    def propagate(self, with_senders: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Return the value of `Batch.nearby_labels`. `nearby_labels` describes the argument."""
        arguments = self.vectors, self.is_known[:, None], self.prior, self.paths, with_senders
        return nearby_labels(self.adjacency, *arguments)[0]

    def arrays_to_hash(self) -> list[NDArray[Any]]:
        """Return the arrays that determine the propagated labels, for use in a cache key."""
        pattern, steps = self.adjacency.pattern, [step for path in self.paths for step in path]
        tensors = [pattern.indptr, pattern.columns, self.adjacency.values, *steps]
        tensors += [self.vectors, self.is_known, self.prior]
        return [np.array([*map(len, self.paths)]), *(t.detach().cpu().numpy() for t in tensors)]

    def propagate_without(self, groups: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Return `Batch.nearby_labels` for each group of nodes, with that group's labels hidden.

        One pass over the edges serves all the groups.
        """
        is_known = torch.stack([self.is_known.index_fill(0, nodes, 0) for nodes in groups], 1)
        return nearby_labels(self.adjacency, self.vectors, is_known, self.prior, self.paths)
