"""What scikit-learn's tools expect of an estimator, beyond fitting and predicting."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from geomoe.config.settings import Settings
from geomoe.training.pipeline import Pipeline

_NESTED = "settings__"


class SklearnMixin(BaseEstimator):  # type: ignore[misc]
    """Exposes each setting as a parameter `settings__NAME`, and names the features."""

    settings: Mapping[str, Any] | None
    pipeline_: Pipeline

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments.

        Args:
            deep: Whether to add `settings__NAME` for each setting that was given.

        Returns:
            The arguments by name.
        """
        nested = self.settings if deep and isinstance(self.settings, Mapping) else {}
        return dict(super().get_params(deep)) | {_NESTED + k: v for k, v in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments, or single settings.

        Args:
            **params: New values by name. `settings__NAME` changes one setting and keeps the others.

        Returns:
            The estimator.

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
        """The names of the columns that the model uses. A matrix's are `x[0]`, `x[1]` and so on."""
        check_is_fitted(self, "pipeline_")
        return np.array(self.pipeline_.preprocessor.column_names, object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model uses."""
        return len(self.feature_names_in_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the features that the columns became.

        Args:
            input_features: Ignored. scikit-learn's interface has this argument.

        Returns:
            Names such as `power=solar` for a category, or `notes: barley` for a word.
        """
        check_is_fitted(self, "pipeline_")
        return np.array(self.pipeline_.preprocessor.feature_names, object)
