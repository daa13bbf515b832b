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
from geomoe.data.labels import Targets
from geomoe.data.supplied import as_cells, as_pandas
from geomoe.estimators.labelled import LabelledEstimator
from geomoe.tasks.multilabel import label_lists

_ONLY_FOR_FIT = ("ignore", "category", "text", "text_model")


class OnGraph(BaseEstimator):  # type: ignore[misc]
    """Binds an estimator to a graph. Then ``X`` lists ids of nodes, and ``y`` their labels.

    A fit sees the whole graph and its features, but no label beyond ``y``: not a ``Data``'s, nor
    a column that has the name of ``y`` or repeats it. A fifth of ``y`` validates, and none tests.

    Args:
        estimator: One that predicts a class, a number or labels for each node.
        data, nodes: As its ``fit`` takes them.
        reading: Its arguments on reading, such as ``{"id": "name", "ignore": ["notes"]}``.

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
        estimator: LabelledEstimator,
        data: Any,
        nodes: Any = None,
        reading: Mapping[str, Any] | None = None,
    ) -> None:
        self.estimator, self.data, self.nodes, self.reading = estimator, data, nodes, reading

    def fit(self, X: Any, y: Any) -> Self:
        """Trains a copy of the estimator, which is then ``estimator_``."""
        if not isinstance(self.estimator, LabelledEstimator):
            raise InputError("OnGraph takes an estimator that predicts something for each node.")
        labels, ids = as_pandas(y), _ids(X)
        if len(ids) != len(labels):
            raise InputError(f"X has {len(ids):,} ids, and y has {len(labels):,} labels.")
        labels = labels.set_axis(pd.Index(ids, name="ids of X", tupleize_cols=False))
        targets = Targets(values=labels[~labels.index.duplicated()], has_no_test=True)
        reading: Any = dict(self.reading or {})
        self.estimator_ = clone(self.estimator).fit_to(
            targets, self.data, self.nodes, reading.pop("id", None), reading, None, False, False
        )
        self.estimator_.run_.label_came_apart = True  # So it answers in y's type, not the table's.
        if hasattr(self.estimator_, "classes_"):
            is_matrix = isinstance(labels, pd.DataFrame)
            self.classes_ = (
                np.asarray(labels.columns) if is_matrix else np.sort(self.estimator_.classes_)
            )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """For those ids, in their order."""
        return self._asked("predict", X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """With a column for each of ``classes_``."""
        return self._asked("predict_proba", X)

    def score(self, X: Any, y: Any) -> float:
        """Accuracy, R², or for several labels micro F1."""
        predicted = self.predict(X)
        if predicted.ndim == 2:
            lists = label_lists(as_cells(as_pandas(y)))
            truth = [[str(name) in (own or ()) for name in self.classes_] for own in lists]
            return float(f1_score(truth, predicted, average="micro", zero_division=0))
        return float((accuracy_score if hasattr(self, "classes_") else r2_score)(y, predicted))

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """The graph is shared, not copied for each fold."""
        return type(self)(clone(self.estimator), self.data, self.nodes, self.reading)

    def _asked(self, method: str, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "estimator_")
        reading = {k: v for k, v in (self.reading or {}).items() if k not in _ONLY_FOR_FIT}
        found = getattr(self.estimator_, method)(self.data, self.nodes, only=_ids(X), **reading)
        if found.ndim == 1:
            return np.asarray(found)
        # Scorers expect sorted classes.
        table = pd.DataFrame(found, columns=list(map(str, self.estimator_.classes_)))
        return np.asarray(table.reindex(columns=list(map(str, self.classes_))))


def _ids(X: Any) -> NDArray[Any]:
    if getattr(X, "ndim", 1) == 1:
        return np.fromiter(X.tolist() if hasattr(X, "tolist") else X, object)
    if X.shape[1:] != (1,):
        raise InputError(f"X must list ids of nodes, in one column. It has shape {tuple(X.shape)}.")
    return np.asarray(X, object)[:, 0]
