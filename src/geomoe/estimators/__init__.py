"""The public classes that fit and predict, in scikit-learn's manner."""

from geomoe.estimators.base import GraphEstimator
from geomoe.estimators.classification import MultilabelClassifier, NodeClassifier
from geomoe.estimators.graph import GraphClassifier, GraphMultilabelClassifier, GraphRegressor
from geomoe.estimators.link import LinkPredictor
from geomoe.estimators.regression import NodeRegressor
from geomoe.tasks import task_type

_ESTIMATORS: dict[str, type[GraphEstimator]] = {
    estimator.task: estimator
    for estimator in (
        NodeClassifier,
        NodeRegressor,
        MultilabelClassifier,
        LinkPredictor,
        GraphClassifier,
        GraphRegressor,
        GraphMultilabelClassifier,
    )
}


def estimator_for(task: str) -> type[GraphEstimator]:
    """Return the estimator class for a task's name, or raise `InputError` for an unknown one."""
    task_type(task)
    return _ESTIMATORS[task]
