"""How large a regression's error tends to be at each node, which sets the width of its interval."""

from typing import Self

import numpy as np
from pydantic import BaseModel
from sklearn.linear_model import RidgeCV

from geomoe.tasks.targets.log_scale import Floats

_FEWEST_NODES = 20
_PENALTIES = np.logspace(0, 4, 9)
# Errors are clipped to these multiples of their upper quartile, so that no single one counts much.
_SMALLEST_ERROR, _LARGEST_ERROR = 0.1, 10.0


class ErrorScale(BaseModel):
    """A log-linear model of the absolute error, scaled so that the median node's factor is 1.

    Attributes:
        low, high: The range of the log factors on the nodes that it was fitted to.
    """

    weights: list[float]
    bias: float
    low: float
    high: float

    @classmethod
    def fit(cls, features: Floats, errors: Floats) -> tuple[Self | None, Floats]:
        """Fit a ridge regression, or nothing if there are too few nodes.

        Returns:
            The model, and each node's factor from a fit that left that node out. Those factors
            do not know the node's own error, so a conformal quantile can be taken with them.
        """
        typical = np.quantile(errors, 0.75)
        if len(errors) < _FEWEST_NODES or not typical:
            return None, np.ones(len(errors))
        targets = np.log(errors.clip(_SMALLEST_ERROR * typical, _LARGEST_ERROR * typical) / typical)
        ridge = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
        ridge.fit(features, targets)
        left_out = ridge.cv_results_[:, np.argmin(np.abs(_PENALTIES - ridge.alpha_))]
        fitted = ridge.predict(features)
        median = np.median(fitted)
        low, high = fitted.min() - median, fitted.max() - median
        model = cls(
            weights=ridge.coef_.tolist(), bias=ridge.intercept_ - median, low=low, high=high
        )
        return model, np.exp((left_out - median).clip(low, high))

    def __call__(self, features: Floats) -> Floats:
        """Return each node's factor."""
        factors: Floats = np.exp((features @ self.weights + self.bias).clip(self.low, self.high))
        return factors
