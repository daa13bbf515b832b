"""The linear model from which boosting starts. Trees alone fit a smooth trend poorly."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from geomoe.tasks.targets.base import Criterion
from geomoe.training.tree_samples import TreeSamples

_PENALTIES = (30, 100, 300, 1000, 3000, 10_000, 100_000)
_FOLDS = 5
_MIN_DEVIATION = 1e-3
_MAX_SCALE = 30.0
_SHRINKAGE = 0.5  # At full strength the linear model is confident, and leaves the trees too little.
_MAX_ROWS_FOR_SCALE, _MAX_ITERATIONS = 5000, 30


def fit_linear_logits(
    samples: TreeSamples,
    targets: Tensor,
    criterion: Criterion,
    num_outputs: int,
    penalty: float | None = None,
) -> tuple[Tensor, Tensor, Tensor, float]:
    """Fit ridge regression to the targets, and scale and shift its output to serve as logits.

    Cross-validation among the training nodes chooses the penalty, the scale and the shift.

    Args:
        samples: The features.
        targets: The criterion's target for each row of `samples.train_features`.
        criterion: The loss of the logits.
        num_outputs: The number of logits.
        penalty: The penalty, if it is already known.

    Returns:
        The weight and the bias of a linear layer, each training row's out-of-fold logits, and the
            penalty. The trees learn from those logits, since the layer fits its own rows too well.
    """
    features, folds = samples.train_features, samples.train_rows % _FOLDS
    y = targets if targets.dim() == 2 else torch.eye(num_outputs)[targets]
    mean, deviation = features.mean(0), features.std(0, correction=0) + _MIN_DEVIATION
    x, y = (features - mean).div_(deviation), y - y.mean(0)
    masks = [folds == fold for fold in range(_FOLDS)]
    grams = torch.stack([(rows := x[mask]).T @ rows for mask in masks]).double()
    moments = torch.stack([x[mask].T @ y[mask] for mask in masks]).double()
    gram, moment = grams.sum(0), moments.sum(0)

    def solve(gram: Tensor, moment: Tensor, penalty: float) -> Tensor:
        weight: Tensor = torch.linalg.solve(gram + penalty * torch.eye(len(gram)), moment)
        return weight.float()

    def out_of_fold(penalty: float) -> Tensor:
        predicted = torch.empty_like(y)
        for mask, fold_gram, fold_moment in zip(masks, grams, moments, strict=True):
            predicted[mask] = x[mask] @ solve(gram - fold_gram, moment - fold_moment, penalty)
        return predicted

    predictions = {value: out_of_fold(value) for value in ([penalty] if penalty else _PENALTIES)}
    penalty = min(predictions, key=lambda value: float((predictions[value] - y).square().sum()))
    step = len(y) // _MAX_ROWS_FOR_SCALE + 1
    scale, shift = _scale_and_shift(predictions[penalty][::step], targets[::step], criterion)
    scale *= _SHRINKAGE
    weight = scale * solve(gram, moment, penalty).T / deviation
    return weight, shift - weight @ mean, scale * predictions[penalty] + shift, penalty


def _scale_and_shift(
    predicted: Tensor, targets: Tensor, criterion: Criterion
) -> tuple[float, Tensor]:
    """Return the factor, and the offset of each output, that give `predicted` the lowest loss."""

    def value_and_gradient(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        with torch.enable_grad():
            parameters = torch.tensor(values, dtype=predicted.dtype, requires_grad=True)
            loss = criterion.loss(parameters[0] * predicted + parameters[1:], targets)
            # The penalty keeps the offset of a class without training nodes finite.
            loss = loss + parameters[1:].square().mean() / len(predicted)
            return loss.item(), torch.autograd.grad(loss, parameters)[0].double().numpy()

    start = np.append(1.0, np.zeros(predicted.size(1)))
    bounds = [(0, _MAX_SCALE), *[(None, None)] * predicted.size(1)]
    options = {"maxiter": _MAX_ITERATIONS}
    solution = minimize(value_and_gradient, start, jac=True, bounds=bounds, options=options).x
    return float(solution[0]), torch.tensor(solution[1:], dtype=predicted.dtype)
