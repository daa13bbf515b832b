"""Several trained predictors, weighted by stacking on the validation samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.data.prepared import PreparedGraph
from geomoe.nn.network import Output
from geomoe.tasks.base import Task
from geomoe.tasks.targets.base import Calibration
from geomoe.training.predictor import NetworkPredictor, Predictor
from geomoe.training.runtime import threads_for


@dataclass(frozen=True)
class Ensemble:
    """A weighted mean of the members' logits, and its calibration.

    Attributes:
        members: The predictors.
        weights: A weight for each member. They add up to 1.
        calibration: How the mean of the logits becomes a prediction.
    """

    members: Sequence[Predictor]
    weights: Sequence[float]
    calibration: Calibration

    @classmethod
    def from_coefficients(
        cls, task: Task, candidates: Sequence[Predictor], coefficients: NDArray[np.float64]
    ) -> Self:
        """Return the ensemble that adds up the candidates' logits, each times its coefficient.

        The sum of the coefficients scales the logits, which is temperature scaling. A candidate
        whose coefficient is 0 is left out. If that leaves no neural network, the best one stays
        with no weight, since the embedding and the routing come from a network.
        """
        scale = float(coefficients.sum())
        order = np.argsort(-coefficients, kind="stable")[: np.count_nonzero(coefficients)]
        members, weights = [candidates[i] for i in order], (coefficients[order] / scale).tolist()
        if (networks := list(filter(_is_neural, candidates))) and not any(map(_is_neural, members)):
            members.append(max(networks, key=lambda network: network.best.merit))
            weights.append(0.0)
        # Only settings such as `label_transform` are read, which the candidates share.
        return cls(members, weights, task.initial_calibration(candidates[0].settings, scale))

    @property
    def main_network(self) -> NetworkPredictor:
        """The neural network with the largest weight, whose embedding and routing are reported.

        It is the trees only if the user trained nothing else.
        """
        ranks = {
            member: (_is_neural(member), weight)
            for member, weight in zip(self.members, self.weights, strict=True)
            if isinstance(member, NetworkPredictor)
        }
        return max(ranks, key=ranks.__getitem__)

    def output(
        self, prepared: PreparedGraph, routing: bool = True, nodes: Tensor | None = None
    ) -> Output:
        """Return the main network's output, with its logits replaced by the weighted mean."""
        with threads_for(prepared.graph):
            return self.combine(member.predict(prepared, routing, nodes) for member in self.members)

    def combine(self, outputs: Iterable[Output]) -> Output:
        """Return `output`, given the output of each member."""
        total: Tensor | float = 0.0
        for member, weight, output in zip(self.members, self.weights, outputs, strict=True):
            total = weight * output.logits + total
            if member is self.main_network:
                main_output = output
        return main_output._replace(logits=torch.as_tensor(total))


def _is_neural(predictor: Predictor) -> bool:
    return isinstance(predictor, NetworkPredictor) and not predictor.settings.is_trees
