"""Estimates how large a regression's error tends to be at each node.

The estimate scales the width of the node's prediction interval, as in normalised conformal
prediction.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from geomoe.tasks.targets.log_scale import Floats

_MIN_NODES = 20
_RIDGE_ALPHAS = np.logspace(0, 4, 9)
# Errors are clipped to these multiples of their upper quartile, so that no single error dominates.
_MIN_ERROR, _MAX_ERROR = 0.1, 10.0


class ErrorScale(BaseModel):
    """A log-linear model of the absolute error, scaled so that the median node's factor is 1.

    Attributes:
        weights: The coefficient of each feature in the log of the factor.
        bias: The intercept of the log of the factor.
        low: The smallest log factor among the fitted nodes. Smaller ones are clipped to it.
        high: The largest log factor among the fitted nodes. Larger ones are clipped to it.
    """

    weights: list[float]
    bias: float
    low: float
    high: float

    @classmethod
    def fit(cls, features: Floats, errors: Floats) -> tuple[Self | None, Floats]:
        """Fit a ridge regression of the log of the absolute `errors` on the nodes' `features`.

        Returns:
            The model, and each node's leave-one-out factor. Such a factor does not depend on the
            node's own error, so it is valid for taking a conformal quantile. If there are too few
            nodes, or most errors are zero, the model is `None` and every factor is 1.
        """
        from sklearn.linear_model import RidgeCV  # Prediction does not need it.

        quartile = np.quantile(errors, 0.75)
        if len(errors) < _MIN_NODES or not quartile:
            return None, np.ones(len(errors))
        targets = np.log(errors.clip(_MIN_ERROR * quartile, _MAX_ERROR * quartile) / quartile)
        ridge = RidgeCV(_RIDGE_ALPHAS, scoring="neg_mean_squared_error", store_cv_results=True)
        ridge.fit(features, targets)
        leave_one_out = ridge.cv_results_[:, np.argmin(np.abs(_RIDGE_ALPHAS - ridge.alpha_))]
        fitted = ridge.predict(features)
        median = np.median(fitted)
        low, high = fitted.min() - median, fitted.max() - median
        model = cls(
            weights=ridge.coef_.tolist(), bias=ridge.intercept_ - median, low=low, high=high
        )
        return model, np.exp((leave_one_out - median).clip(low, high))

    def __call__(self, features: Floats) -> Floats:
        """Return the factor by which each node's interval is widened or narrowed."""
        factors: Floats = np.exp((features @ self.weights + self.bias).clip(self.low, self.high))
        return factors
