"""The base class of the two GeoMoEs: a set of experts, one for each geometry, under a gate."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from geomoe.nn.manifolds import Manifold
from geomoe.nn.models.gate import CurvaturePrior
from geomoe.nn.network import Network, Output
from geomoe.nn.pairs import NodePairs
from geomoe.nn.regions import GEOMETRIES, regions


class MixtureOfExperts(Network):
    """A model whose gate weighs a Euclidean, a hyperbolic and a spherical expert for each node.

    Attributes:
        geometries: The geometries that have an expert, in the order of `GEOMETRIES`.
        gate_lean: The term that makes the gate favour the expert of each node's curvature, or
            `None` if the gate does not see curvature.
    """

    gate_lean: CurvaturePrior | None
    _uses_first_expert_only = False

    def __init__(
        self,
        num_hops: int,
        experts: Collection[str],
        gate_temperature: float,
        curvature_threshold: float,
    ) -> None:
        super().__init__(num_hops)
        if not experts or not set(experts) <= set(GEOMETRIES):
            raise ValueError(f"experts must be some of {GEOMETRIES}, not {experts!r}.")
        self.geometries = tuple(geometry for geometry in GEOMETRIES if geometry in experts)
        self.gate_temperature, self.curvature_threshold = gate_temperature, curvature_threshold

    def reset_parameters(self) -> None:
        """Initialise all weights afresh, as in a new model."""
        for module in self.modules():
            if module is not self and hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]

    def manifolds(self) -> list[Manifold]:
        """Return the manifold that each expert's output is tangent to."""
        raise NotImplementedError

    def log_weights(self, gate_logits: Tensor, curvature: Tensor | None) -> Tensor:
        """Turn the gate's logits, of shape `(experts, nodes)`, into log weights (equation 6)."""
        if self._uses_first_expert_only:
            log_weights = torch.full_like(gate_logits, -torch.inf)
            log_weights[0] = 0
            return log_weights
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
    def first_expert_only(self) -> Iterator[None]:
        """Send every node to the first expert, which is the Euclidean one if the model has one."""
        self._uses_first_expert_only = True
        try:
            yield
        finally:
            self._uses_first_expert_only = False

    def no_decay_parameters(self) -> list[nn.Parameter]:
        # Under weight decay a gate collapses to the most common expert, so the prior is exempt.
        return list(self.gate_lean.parameters()) if self.gate_lean else []

    def squared_distances(self, output: Output, pairs: NodePairs) -> Tensor:
        return self.distance_terms(output, pairs).sum(0)

    def distance_terms(self, output: Output, pairs: NodePairs) -> Tensor:
        """Return each expert's squared distance on its manifold, times the pair's mean weight.

        The fused embeddings would not do: those of nodes with different experts are not comparable.
        """
        assert output.routing is not None
        _, experts, log_weights = output.routing
        per_expert = zip(self.manifolds(), experts, log_weights.exp(), strict=True)
        terms = []
        for manifold, vectors, weights in per_expert:
            mean_weight = torch.add(*pairs.ends(weights)) / 2
            terms.append(mean_weight * self.squared_distances_on(manifold, vectors, pairs))
        return torch.stack(terms)

    @property
    def num_distance_terms(self) -> int:
        return len(self.geometries)


def fuse(experts: Tensor, weights: Tensor) -> Tensor:
    """Return the gate-weighted sum of the experts' outputs (equation 4).

    The shapes are `(experts, nodes, channels)` and `(experts, nodes)`.
    """
    return (weights[..., None] * experts).sum(0)


def expert_curvatures(hyperbolic: float, spherical: float) -> dict[str, float]:
    """Return the curvature of each geometry's space, after checking the two signs."""
    if not hyperbolic < 0 < spherical:
        raise ValueError("hyperbolic_curvature must be negative, and spherical_curvature positive.")
    return {"euclidean": 0.0, "hyperbolic": hyperbolic, "spherical": spherical}
