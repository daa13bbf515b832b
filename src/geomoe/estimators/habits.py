"""What scikit-learn's tools expect of an estimator, beyond fitting and predicting."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from geomoe.config.settings import Settings
from geomoe.store.manifest import Run

_NESTED = "settings__"


class Habits(BaseEstimator):  # type: ignore[misc]
    settings: Mapping[str, Any] | None
    run_: Run

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments. If ``deep``, also ``settings__NAME`` for each setting that was given."""
        nested = dict(self.settings or {}) if deep else {}
        return dict(super().get_params(deep)) | {_NESTED + key: own for key, own in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Changes arguments, or single settings.

        Example:
            >>> from geomoe import NodeClassifier
            >>> NodeClassifier().set_params(seed=1, settings__dropout=0.3).settings
            {'dropout': 0.3}
        """
        nested = {
            k.removeprefix(_NESTED): params.pop(k) for k in [*params] if k.startswith(_NESTED)
        }
        if unknown := nested.keys() - Settings.model_fields.keys():
            raise ValueError(f"Invalid parameter {_NESTED + min(unknown)!r}: no such setting.")
        super().set_params(**params)
        if nested:  # A new mapping, since the old one may be another estimator's too.
            self.settings = {**(self.settings or {}), **nested}
        return self

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns that the model uses. Those of a matrix are ``x[0]``, ``x[1]`` and so on."""
        check_is_fitted(self, "run_")
        return np.array(self.run_.encoding.column_names, object)

    @property
    def n_features_in_(self) -> int:
        """How many those are."""
        return len(self.feature_names_in_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The features that those columns became, such as ``power=solar`` or ``notes: barley``."""
        check_is_fitted(self, "run_")
        return np.array(self.run_.encoding.feature_names, object)
