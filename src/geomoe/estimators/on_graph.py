"""An estimator whose samples are the nodes of one graph, for scikit-learn's model selection."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import accuracy_score, f1_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from geomoe._util.errors import InputError
from geomoe.data.external_labels import as_cells, as_pandas
from geomoe.data.labels import TaskOptions
from geomoe.estimators.node import NodeEstimator
from geomoe.tasks.targets.multilabel import label_lists

_ONLY_FOR_FIT = ("ignore", "category", "text", "text_model")


class OnGraph(BaseEstimator):  # type: ignore[misc]
    """Binds an estimator to a graph, so that `X` can list node ids and `y` their labels.

    A fit sees the whole graph and its features, but no label beyond `y`. It ignores the `y` of a
    `Data`, and any column that has the name of `y` or repeats it. A fifth of `y` is used for
    validation, and none for testing.

    Args:
        estimator: An estimator that predicts a class, a number or labels for each node.
        data: The graph, as the estimator's `fit` takes it.
        nodes: The node table, if `data` is a list of edges.
        reading: Further arguments of that `fit`, such as `{"id": "name", "ignore": ["notes"]}`.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> from geomoe import NodeClassifier, OnGraph
        >>> from geomoe.datasets import load_dataset
        >>> data = load_dataset("demo")
        >>> model = OnGraph(NodeClassifier("gcn", settings={"max_epochs": 20}), data)
        >>> cross_val_score(model, range(data.num_nodes), data.y.numpy(), cv=2).shape
        (2,)
    """

    def __init__(
        self,
        estimator: NodeEstimator,
        data: Any,
        nodes: Any = None,
        reading: Mapping[str, Any] | None = None,
    ) -> None:
        self.estimator, self.data, self.nodes, self.reading = estimator, data, nodes, reading

    def fit(self, X: Any, y: Any) -> Self:
        """Train a copy of the estimator, which is then `estimator_`.

        Args:
            X: The ids of the labelled nodes, as a sequence or as one column.
            y: Their labels.

        Returns:
            This object, fitted.
        """
        if not isinstance(self.estimator, NodeEstimator):
            raise InputError("OnGraph takes an estimator that predicts something for each node.")
        if y is None:
            raise InputError("OnGraph requires y to be passed, but the target y is None.")
        labels, ids = as_pandas(y), _ids(X)
        if len(ids) != len(labels):
            raise InputError(f"X has {len(ids):,} ids, and y has {len(labels):,} labels.")
        labels = labels.set_axis(pd.Index(ids, name="ids of X", tupleize_cols=False))
        options = TaskOptions(values=labels[~labels.index.duplicated()], has_test=False)
        self.estimator_ = clone(self.estimator)._fit(
            self.data, self.nodes, options, self.reading or {}
        )
        self.estimator_.run_.label_is_external = True  # So it answers in y's type, not the table's.
        if hasattr(self.estimator_, "classes_"):
            is_matrix = isinstance(labels, pd.DataFrame)
            self.classes_ = (
                np.asarray(labels.columns) if is_matrix else np.sort(self.estimator_.classes_)
            )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the labels of some nodes.

        Args:
            X: The ids of the nodes.

        Returns:
            A prediction for each id, in their order.
        """
        return self._predict_with("predict", X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Predict some nodes' probability of each class or label.

        Args:
            X: The ids of the nodes.

        Returns:
            An array with a row for each id, and a column for each of `classes_`.
        """
        return self._predict_with("predict_proba", X)

    def score(self, X: Any, y: Any) -> float:
        """Score the predictions for some nodes.

        Args:
            X: The ids of the nodes.
            y: Their true labels.

        Returns:
            The accuracy for classes, R² for numbers, or micro F1 for several labels.
        """
        predicted = self.predict(X)
        if predicted.ndim == 2:
            lists = label_lists(as_cells(as_pandas(y)))
            truth = [[str(name) in (names or ()) for name in self.classes_] for names in lists]
            return float(f1_score(truth, predicted, average="micro", zero_division=0))
        return float((accuracy_score if hasattr(self, "classes_") else r2_score)(y, predicted))

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy that shares the graph, so that no fold copies it."""
        return type(self)(clone(self.estimator), self.data, self.nodes, self.reading)

    def _predict_with(self, method: str, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "estimator_")
        reading = {k: v for k, v in (self.reading or {}).items() if k not in _ONLY_FOR_FIT}
        values = getattr(self.estimator_, method)(self.data, self.nodes, only=_ids(X), **reading)
        if values.ndim == 1:
            return np.asarray(values)
        # Scorers expect sorted classes.
        table = pd.DataFrame(values, columns=list(map(str, self.estimator_.classes_)))
        return np.asarray(table.reindex(columns=list(map(str, self.classes_))))


def _ids(X: Any) -> NDArray[Any]:
    if getattr(X, "ndim", 1) == 1:
        return np.fromiter(X.tolist() if hasattr(X, "tolist") else X, object)
    if X.shape[1:] != (1,):
        raise InputError(f"X must list ids of nodes, in one column. It has shape {tuple(X.shape)}.")
    return np.asarray(X, object)[:, 0]
