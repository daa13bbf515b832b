"""The estimators that predict a column of the edges."""

from dataclasses import replace
from typing import Any, Self

from geomoe.data.labels import TaskOptions
from geomoe.estimators.classification import NodeClassifier
from geomoe.estimators.node import NodeEstimator
from geomoe.estimators.regression import NodeRegressor


class _LabelOnEdges(NodeEstimator):
    def _fit(self, data: Any, nodes: Any, options: TaskOptions, *rest: Any, **named: Any) -> Self:
        return super()._fit(data, nodes, replace(options, is_on_edges=True), *rest, **named)


class EdgeClassifier(_LabelOnEdges, NodeClassifier):
    """Predicts a class for each row of a table of edges. It takes `NodeClassifier`'s arguments.

    `label` names a column of the edges, in which a blank is unlabelled. Results have a row for each
    listed edge, repeated ones too. An edge's id, as `only` and `why` take it, is its row from 0.

    Example:
        >>> import networkx as nx
        >>> graph = nx.karate_club_graph()
        >>> edges = nx.to_pandas_edgelist(graph)
        >>> edges["close"] = edges.pop("weight") > 2
        >>> model = EdgeClassifier(settings={"max_epochs": 5}).fit(edges, label="close")
        >>> model.predict_proba(edges).shape
        (78, 2)
    """


class EdgeRegressor(_LabelOnEdges, NodeRegressor):
    """Predicts a number for each row of a table of edges, as `EdgeClassifier` does a class.

    It takes the arguments that `NodeClassifier` does.

    Example:
        >>> import networkx as nx
        >>> edges = nx.to_pandas_edgelist(nx.karate_club_graph())
        >>> model = EdgeRegressor(settings={"max_epochs": 5}).fit(edges, label="weight")
        >>> model.predict(edges).shape
        (78,)
    """
