"""scikit-learn's own checks of an estimator, through `OnGraph`.

The checks invent a feature matrix for `X`, where `OnGraph` takes node ids. So `RowsAsNodes` hands
that matrix, unchecked, to the library as the features of a graph that has no edges.
"""

import re
from copy import copy

import numpy as np
import pytest
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch_geometric.data import Data

from geomoe import (
    InputError,
    LinkPredictor,
    MultilabelClassifier,
    NodeClassifier,
    NodeRegressor,
    OnGraph,
)

SETTINGS = {"max_epochs": 20, "learning_rate": 0.05, "dropout": 0, "input_dropout": 0}

NOT_APPLICABLE = {
    "check_estimators_empty_data_messages": "a graph without features is valid data",
    "check_array_api_input": "the library does not claim to follow the array API",
    "check_fit1d": "a one-dimensional x is one feature for each node, as in PyG",
    "check_supervised_y_2d": "a single column of labels is accepted without a warning",
}
# These checks want scikit-learn's wording. The library must refuse their data in its own words.
REFUSALS = {
    "check_n_features_in_after_fitting": "needs 4 features per node",
    "check_fit2d_predict1d": "needs 3 features per node",
    "check_fit2d_1sample": "1 distinct value|two different numbers",
    "check_classifiers_regression_target": "Too few labels",
    "check_complex_data": "matrix of numbers|should hold numbers",
    "check_dtype_object": "matrix of numbers",
}


def as_graph(X):
    x = X if hasattr(X, "shape") and not hasattr(X, "iloc") else np.asarray(X)
    return Data(x, torch.empty(2, 0, dtype=torch.long), num_nodes=x.shape[0])


class RowsAsNodes(BaseEstimator):
    """Makes each row of `X` a node, and leaves all else to `OnGraph`."""

    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        graph = as_graph(X)
        self.model_ = OnGraph(self.estimator, graph).fit(range(graph.num_nodes), y)
        return self

    def predict(self, X):
        return self._call("predict", X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X):
        return self._call("predict_proba", X)

    def score(self, X, y):
        return self._call("score", X, y)

    @property
    def classes_(self):
        return self.model_.classes_

    @property
    def n_features_in_(self):
        return self.model_.estimator_.n_features_in_

    def _call(self, method, X, *arguments):
        check_is_fitted(self)
        graph = as_graph(X)
        model = copy(self.model_).set_params(data=graph)
        return getattr(model, method)(range(graph.num_nodes), *arguments)

    def __sklearn_tags__(self):
        tags = get_tags(OnGraph(self.estimator, None))
        tags.input_tags.one_d_array = tags.input_tags.string = False
        tags.input_tags.sparse = True
        return tags


def applicable_checks():
    for kind in (NodeClassifier, NodeRegressor):
        estimator = RowsAsNodes(kind("mlp", settings=SETTINGS))
        for _, check in estimator_checks.estimator_checks_generator(estimator):
            name = check.func.__name__
            # These train in nine sparse formats, and every task reads features with the same code.
            is_repeat = kind is NodeRegressor and "sparse" in name
            if name not in NOT_APPLICABLE and not is_repeat:
                yield pytest.param(
                    estimator, check, REFUSALS.get(name), id=f"{kind.__name__}-{name}"
                )


@pytest.mark.parametrize(("estimator", "check", "refusal"), list(applicable_checks()))
def test_checks_that_train(estimator, check, refusal):
    if refusal is None:
        check(estimator)
        return
    with pytest.raises((InputError, AssertionError)) as raised:
        check(estimator)
    error = raised.value.__cause__ or raised.value
    assert isinstance(error, InputError)
    assert re.search(refusal, str(error))


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_mixin_order,
    ],
)
@pytest.mark.parametrize(
    "estimator",
    [
        NodeClassifier(),
        NodeRegressor(),
        MultilabelClassifier(),
        LinkPredictor(),
        OnGraph(NodeClassifier(), "edges.csv"),
        OnGraph(NodeRegressor(), "edges.csv"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_checks_that_need_no_data(estimator, check):
    check(type(estimator).__name__, estimator)
