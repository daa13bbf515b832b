"""Several labels a node."""

from typing import Any, Unpack

from numpy.typing import NDArray

from geomoe.estimators.base import ForNodes
from geomoe.estimators.node import NodeClassifier
from geomoe.tasks.multilabel import MultilabelTask, label_probabilities


class MultilabelClassifier(NodeClassifier):
    """A :class:`NodeClassifier` for nodes that have any number of labels.

    The label column holds lists, such as ``a;b`` or ``["a", "b"]``; ``[]`` is no labels, and a
    blank is unknown. A ``Data``'s ``y`` has a column of 0 and 1 for each label.

    Example:
        >>> import networkx as nx
        >>> graph = nx.karate_club_graph()
        >>> for node, own in graph.nodes(data=True):
        ...     own["tags"] = [own.pop("club")] + ["busy"] * (graph.degree[node] > 4)
        >>> model = MultilabelClassifier(settings={"max_epochs": 20}).fit(graph, label="tags")
        >>> model.classes_.tolist(), model.predict(graph).shape
        (['Mr. Hi', 'Officer', 'busy'], (34, 3))
    """

    task = MultilabelTask

    def predict(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[ForNodes]
    ) -> NDArray[Any]:
        """A row of 0 and 1 for each node, with a column for each of ``classes_``.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> labels = [[node % 2, node > 9] for node in graph]
            >>> model = MultilabelClassifier("gcn").fit(graph, label=labels)
            >>> model.predict(graph).shape
            (34, 2)
        """
        inference, rows = self._infer_for(data, nodes, id, reading)
        return MultilabelTask.decisions(inference)[rows].astype(int)

    def predict_proba(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[ForNodes]
    ) -> NDArray[Any]:
        """Each node's probability of each label.

        Example:
            >>> import networkx as nx
            >>> graph = nx.karate_club_graph()
            >>> labels = [[node % 2, node > 9] for node in graph]
            >>> model = MultilabelClassifier("gcn").fit(graph, label=labels)
            >>> model.predict_proba(graph, only=0).shape
            (1, 2)
        """
        inference, rows = self._infer_for(data, nodes, id, reading)
        return label_probabilities(inference)[rows]
