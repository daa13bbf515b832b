"""The estimator that gives each node a number."""

from typing import Any, Unpack

import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import RegressorTags

from geomoe.estimators.base import NodeArguments
from geomoe.estimators.node import NodeEstimator


class NodeRegressor(NodeEstimator):
    """Learns a number from some nodes, and predicts it for all, with an interval.

    It takes the arguments and the kinds of data that `NodeClassifier` does. In a `Data`, a `y` of
    NaN is unlabelled.

    It predicts the mean, or the median if the label has a long tail. For predictions that add up to
    a total, pass `settings={"point_estimate": "mean"}`.

    Example:
        >>> import networkx as nx
        >>> import pandas as pd
        >>> graph = nx.path_graph(60)
        >>> height = pd.Series({node: node / 2 for node in graph if node != 30})
        >>> model = NodeRegressor(settings={"max_epochs": 20}).fit(graph, label=height)
        >>> [[lower, upper]] = model.predict_interval(graph, only=30)
        >>> bool(lower < model.predict(graph, only=30)[0] < upper)
        True
    """

    task = "regression"

    def predict(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[NodeArguments],
    ) -> NDArray[Any]:
        """Predict each node's number.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            An array with a number for each node, in the label's units.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = NodeRegressor("gcn").fit(graph, label=[d for _, d in graph.degree])
            >>> model.predict(graph).shape
            (34,)
        """
        numbers: NDArray[Any] = self._table(data, nodes, id, reading)["prediction"].to_numpy()
        return numbers

    def predict_interval(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        **reading: Unpack[NodeArguments],
    ) -> NDArray[Any]:
        """Predict an interval for each node's number.

        The setting `interval_coverage` is the share of nodes whose interval should hold the truth.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            An array of shape `(nodes, 2)`, with the lower and the upper end of each interval.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = NodeRegressor("gcn").fit(graph, label=[d for _, d in graph.degree])
            >>> model.predict_interval(graph).shape
            (34, 2)
        """
        bounds: NDArray[Any] = self._table(data, nodes, id, reading)[["lower", "upper"]].to_numpy()
        return bounds

    def explain(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        embeddings: bool = False,
        **reading: Unpack[NodeArguments],
    ) -> pd.DataFrame:
        """Return each node's prediction and interval together with its curvature and its routing.

        Args:
            data: The graph, in any form that `fit` takes.
            nodes: The node table, if `data` is a list of edges.
            id: The column of `nodes` that the edges refer to. By default, the one used in training.
            embeddings: Whether to add a column `embedding_N` for each dimension.
            **reading: `only` for some node ids, `known_labels`, and `fit`'s reading options.

        Returns:
            A table with the columns `id`, `prediction`, `lower`, `upper`, `curvature` and each
                expert's weight, and then `known_label` and `known_split` as they were in training.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = NodeRegressor("gcn").fit(graph, label=[d for _, d in graph.degree])
            >>> list(model.explain(graph))[:4]
            ['id', 'prediction', 'lower', 'upper']
        """
        return self._table(data, nodes, id, reading, embeddings=embeddings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
