"""The known labels around each node, as they would be without one edge."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from geomoe.data.known import KnownLabels
from geomoe.graph import Graph

_MOST_WORK, _FEWEST_TARGETS = 10_000_000, 3  # Arcs times targets; and targets beyond that.


@dataclass
class LabelCuts:
    """A blend's networks share one, and ask for the same edge in turn."""

    graph: Graph
    known: KnownLabels
    labels: Tensor
    _last: tuple[tuple[int, int], list[int], Tensor] | None = None

    def without(self, edge: tuple[int, int], nodes: Tensor) -> Tensor:
        """In a large graph, only the targets that count most around the first end are redone."""
        if self._last is None or self._last[0] != edge:
            self._last = edge, *self._redone(edge)
        _, columns, redone = self._last
        labels = self.labels[nodes := nodes.to(redone.device)]
        labels[:, :, columns] = redone[nodes]
        return labels

    def _redone(self, edge: tuple[int, int]) -> tuple[list[int], Tensor]:
        known, graph, values = self.known, self.graph, self.known.links.values.clone()
        for node, other in (edge, edge[::-1]):
            row = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
            values[graph.indptr[node] + row.searchsorted(other)] = 0
        sizes = self.labels[edge[0], :, :-1].abs().amax(0)
        chosen = torch.argsort(-sizes)[: max(_FEWEST_TARGETS, _MOST_WORK // len(values))]
        targets, prior = known.targets[:, chosen], known.prior[chosen]
        cut = replace(known, links=known.links.with_values(values), targets=targets, prior=prior)
        return [*chosen.tolist(), len(sizes)], cut.nearby()
