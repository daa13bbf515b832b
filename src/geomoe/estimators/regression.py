"""Node regression."""

from typing import Any, Unpack

import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import RegressorTags

from geomoe.estimators.base import ForNodes
from geomoe.estimators.labelled import LabelledEstimator
from geomoe.tasks.regression import RegressionTask


class NodeRegressor(LabelledEstimator):
    """Learns a number from some nodes, and predicts it for all, with an interval.

    It takes the arguments and the kinds of data that :class:`NodeClassifier` does. In a ``Data``,
    a ``y`` of NaN is unlabelled.

    It predicts the mean, or the median if the label has a long tail. For predictions that add up to
    a total, pass ``settings={"point_estimate": "mean"}``.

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

    task = RegressionTask

    def predict(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[ForNodes]
    ) -> NDArray[Any]:
        """Each node's number.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = NodeRegressor("gcn").fit(graph, label=[d for _, d in graph.degree])
            >>> model.predict(graph).shape
            (34,)
        """
        numbers: NDArray[Any] = self.results(data, nodes, id, reading)["prediction"].to_numpy()
        return numbers

    def predict_interval(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[ForNodes]
    ) -> NDArray[Any]:
        """Shape ``(nodes, 2)``. The setting ``interval_coverage`` says how often it should hold.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = NodeRegressor("gcn").fit(graph, label=[d for _, d in graph.degree])
            >>> model.predict_interval(graph).shape
            (34, 2)
        """
        bounds: NDArray[Any] = self.results(data, nodes, id, reading)[["lower", "upper"]].to_numpy()
        return bounds

    def explain(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        embeddings: bool = False,
        **reading: Unpack[ForNodes],
    ) -> pd.DataFrame:
        """Per node: ``id``, ``prediction``, ``lower``, ``upper``, ``curvature`` and the routing.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> model = NodeRegressor("gcn").fit(graph, label=[d for _, d in graph.degree])
            >>> list(model.explain(graph))[:4]
            ['id', 'prediction', 'lower', 'upper']
        """
        return self.results(data, nodes, id, reading, embeddings=embeddings)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
