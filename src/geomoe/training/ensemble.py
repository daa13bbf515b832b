"""Several trained predictors, weighted by stacking on the validation samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from geomoe._util.ranks import on_main_process
from geomoe.data.prepared import PreparedGraph
from geomoe.nn.network import Output
from geomoe.tasks.base import Task
from geomoe.tasks.targets.base import Calibration
from geomoe.training.predictor import NetworkPredictor, Predictor

_MIN_SHARE = 0.05  # A member with less is dropped, which spares running it at prediction.
_COEFFICIENT_BOUNDS = (1e-4, 20.0)
_PRIOR_SAMPLES = 2.0  # The prior for equal weights and a scale of 1 counts as this many samples.


@dataclass(frozen=True)
class Ensemble:
    """A weighted mean of the members' logits, and its calibration.

    Attributes:
        members: The predictors.
        weights: A positive weight for each member. They add up to 1.
        calibration: How the mean of the logits becomes a prediction.
    """

    members: Sequence[Predictor]
    weights: Sequence[float]
    calibration: Calibration

    @classmethod
    def fit(cls, task: Task, candidates: Sequence[Predictor], prepared: PreparedGraph) -> Self:
        """Weigh the candidates on the validation samples, and keep those that count.

        The sum of the fitted coefficients scales the logits, which is temperature scaling. If the
        task's outputs cannot be averaged, the best candidate on validation stands alone.
        """
        # Only settings such as `calibrate` and `class_weights` are read, which candidates share.
        settings = candidates[0].settings
        if (stacking := task.stacking_data(settings)) is None:
            best = max(candidates, key=lambda candidate: candidate.best.merit)
            return cls([best], [1.0], task.initial_calibration(settings))
        coefficients = np.ones(1)
        if len(candidates) > 1 or settings.calibrate:
            logits = torch.stack(
                [c.predict(prepared).logits.cpu()[stacking.rows] for c in candidates]
            )
            is_network = np.array([isinstance(c, NetworkPredictor) for c in candidates])
            coefficients = on_main_process(
                lambda: _sparse_coefficients(logits, stacking.loss, is_network)
            )
        scale = float(coefficients.sum())
        order = np.argsort(-coefficients, kind="stable")[: np.count_nonzero(coefficients)]
        members, weights = [candidates[i] for i in order], (coefficients[order] / scale).tolist()
        return cls(members, weights, task.initial_calibration(settings, scale))

    @property
    def main_network(self) -> NetworkPredictor:
        """The network with the largest weight, whose embedding and routing are reported."""
        networks = {
            m: w
            for m, w in zip(self.members, self.weights, strict=True)
            if isinstance(m, NetworkPredictor)
        }
        return max(networks, key=networks.__getitem__)

    def output(self, prepared: PreparedGraph, routing: bool = True) -> Output:
        """Return the main network's output, with its logits replaced by the weighted mean."""
        total: Tensor | float = 0.0
        for member, weight in zip(self.members, self.weights, strict=True):
            output = member.predict(prepared, routing)
            total = weight * output.logits + total
            if member is self.main_network:
                main_output = output
        return main_output._replace(logits=torch.as_tensor(total))


def _sparse_coefficients(
    logits: Tensor, loss: Callable[[Tensor], Tensor], is_network: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return a coefficient for each member's logits, dropping the least until none is too small.

    One network always stays, since the embedding and the routing come from a network.
    """
    is_active = np.ones(len(logits), bool)
    while True:
        coefficients = np.zeros(len(logits))
        coefficients[is_active] = _fit_coefficients(logits[torch.from_numpy(is_active)], loss)
        is_last_network = is_network & (np.count_nonzero(is_network & is_active) == 1)
        droppable = np.where(is_active & ~is_last_network, coefficients, np.inf)
        if droppable.min() >= _MIN_SHARE * coefficients.sum():
            return coefficients
        is_active[droppable.argmin()] = False


def _fit_coefficients(logits: Tensor, loss: Callable[[Tensor], Tensor]) -> NDArray[np.float64]:
    """Minimise the loss of a positive combination of `logits`, whose first axis is members."""
    # Rounding decides where the optimiser stops, so sorting makes the given order irrelevant.
    order = np.argsort([loss(member_logits).item() for member_logits in logits], kind="stable")
    logits, count = logits[torch.from_numpy(order)], len(logits)

    def value_and_gradient(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        with torch.enable_grad():
            coefficients = torch.tensor(values, dtype=logits.dtype, requires_grad=True)
            scale = coefficients.sum()
            prior = (coefficients / scale - 1 / count).square().sum() + scale.log().square()
            total = loss(torch.tensordot(coefficients, logits, 1))
            total = total + _PRIOR_SAMPLES * prior / logits.size(1)
            return total.item(), torch.autograd.grad(total, coefficients)[0].double().numpy()

    start, bounds = np.full(count, 1 / count), [_COEFFICIENT_BOUNDS] * count
    solution = minimize(value_and_gradient, start, jac=True, bounds=bounds).x
    return np.asarray(solution[order.argsort()])
