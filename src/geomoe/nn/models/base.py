"""What the two forms of GeoMoE share: experts by geometry, and the gate's weights."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from geomoe.nn.manifolds import Manifold
from geomoe.nn.models.gate import CurvatureLean
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import Pairs
from geomoe.nn.regions import GEOMETRIES, regions


class RoutedNetwork(Network):
    gate_lean: CurvatureLean | None

    def __init__(
        self, num_hops: int, experts: Collection[str], gate_temperature: float, threshold: float
    ) -> None:
        super().__init__(num_hops)
        if not experts or not set(experts) <= set(GEOMETRIES):
            raise ValueError(f"experts must be some of {GEOMETRIES}, not {experts!r}.")
        self.geometries = tuple(geometry for geometry in GEOMETRIES if geometry in experts)
        self.gate_temperature, self.curvature_threshold = gate_temperature, threshold

    _is_unrouted = False

    def spaces(self) -> list[Manifold]:
        """The manifold that each expert's results are tangent to."""
        raise NotImplementedError

    def log_weights(self, gate_logits: Tensor, curvature: Tensor | None) -> Tensor:
        """Equation 6, for logits of shape ``(experts, nodes)``."""
        if self._is_unrouted:
            return nn.functional.pad(
                torch.zeros_like(gate_logits[:1]), (0, 0, 0, len(gate_logits) - 1), value=-torch.inf
            )
        if self.gate_lean:
            if curvature is None:
                raise ValueError(
                    "This gate sees curvature: pass each node's as the third argument."
                )
            curvature = curvature[: gate_logits.size(1)]
            region = regions(curvature, self.curvature_threshold, self.geometries)
            gate_logits = gate_logits + self.gate_lean(curvature, region)
        return (gate_logits / self.gate_temperature).log_softmax(0)

    @contextmanager
    def unrouted(self) -> Iterator[None]:
        """Within this, the first expert serves every node. It is the flat one, if there is one."""
        self._is_unrouted = True
        try:
            yield
        finally:
            self._is_unrouted = False

    def spared_from_decay(self) -> list[nn.Parameter]:
        # Under weight decay a gate falls to the most common expert. The paper's is left to it.
        return list(self.gate_lean.parameters()) if self.gate_lean else []

    def squared_distances(self, output: Output, pairs: Pairs) -> Tensor:
        return self.distance_terms(output, pairs).sum(0)

    @property
    def distance_count(self) -> int:
        return len(self.geometries)

    def distance_terms(self, output: Output, pairs: Pairs) -> Tensor:
        """Each expert's on its own manifold, under the mean of the two nodes' weights.

        Fused vectors would not do: those of nodes that use different experts are not comparable.
        """
        assert output.routing is not None
        _, vectors, log_weights = output.routing
        terms = [
            torch.add(*pairs.ends(weights)) / 2 * self.squared_distances_on(space, own, pairs)
            for space, own, weights in zip(self.spaces(), vectors, log_weights.exp(), strict=True)
        ]
        return torch.stack(terms)
