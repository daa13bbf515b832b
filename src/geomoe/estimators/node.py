"""Node classification."""

from collections.abc import Sequence
from typing import Any, ClassVar, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import ClassifierTags

from geomoe.estimators.base import ForNodes
from geomoe.estimators.label_types import in_type_of
from geomoe.estimators.labelled import LabelledEstimator
from geomoe.tasks.base import Task
from geomoe.tasks.node import NodeTask, class_array, class_probabilities


class NodeClassifier(LabelledEstimator):
    """Learns the labels of some nodes, and predicts those of all.

    Args:
        model: ``"geomoe"``, the default, or a baseline such as ``"gcn"``.
        recipe: ``"auto"``, ``"paper"``, ``"tuned"``, or the path of a TOML file.
        settings: Values that take precedence over the recipe's.
        experts: For a geometry, a function from ``(in_channels, out_channels)`` to a module of
            your own that serves as its expert.
        seed: Fixes the split, the initial weights and dropout. ``None`` draws one.
        split_seed: Fixes the split instead, so that ``seed`` varies the training alone.
        device: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
        threads: CPU threads to use. By default, one for each available core.
        minutes: Goes on to train variations of the best presets, until about this long has passed.
        progress: Whether long work shows a bar on a terminal.

    Every method takes ``data`` as a PyG ``Data``, a networkx graph with node attributes, or edges
    (a file, a data frame or pairs) with the table ``nodes`` (a file or a data frame). Results have
    one row per node, in the order of the ``Data``, the graph or the node table; or with ``only``,
    one for each of those ids.

    The default model takes known labels as input. At prediction, ``known_labels`` says which:
    ``"trained"``, the training labels that the run remembers, if the graph is that of training;
    ``"given"``, every label in the data that is passed; or ``"none"``.

    Example:
        >>> from geomoe.datasets import load_dataset
        >>> data = load_dataset("demo")
        >>> model = NodeClassifier(settings={"max_epochs": 20}).fit(data)
        >>> model.score(data) > model.scores_["baseline"]["test"]["accuracy"]
        True
        >>> list(model.why(data, node=7))
        ['id', 'prediction', 'probability', 'kind', 'name', 'value', 'effect', 'without']
    """

    task: ClassVar[type[Task]] = NodeTask

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of :meth:`predict_proba`'s columns."""
        return class_array(self.run_.classes)

    def predict(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[ForNodes]
    ) -> NDArray[Any]:
        """Each node's likeliest class; or of two classes, the one that the threshold gives.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> set(model.predict(graph)) <= {"Mr. Hi", "Officer"}
            True
        """
        inference, rows = self._infer_for(data, nodes, id, reading)
        return np.asarray(class_array(inference.classes)[NodeTask.decisions(inference)[rows]])

    def predict_proba(
        self, data: Any, nodes: Any = None, *, id: str | None = None, **reading: Unpack[ForNodes]
    ) -> NDArray[Any]:
        """Each node's probability of each class.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> model.predict_proba(graph, only=[0, 33]).shape
            (2, 2)
        """
        inference, rows = self._infer_for(data, nodes, id, reading)
        return class_probabilities(inference)[rows]

    def explain(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        probabilities: bool = False,
        embeddings: bool = False,
        **reading: Unpack[ForNodes],
    ) -> pd.DataFrame:
        """Per node: ``id``, ``prediction``, ``confidence``, ``curvature`` and each expert's weight.

        Then ``known_label`` and ``known_split`` as in training, and the table's own id column.
        On request, also a ``probability_CLASS`` per class and an ``embedding_N`` per dimension.

        Example:
            >>> import networkx as nx
            >>> from geomoe import NodeClassifier
            >>> graph = nx.karate_club_graph()
            >>> model = NodeClassifier("gcn").fit(graph, label="club")
            >>> list(model.explain(graph))
            ['id', 'prediction', 'confidence', 'curvature', 'known_label', 'known_split']
        """
        return self.results(
            data, nodes, id, reading, probabilities=probabilities, embeddings=embeddings
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_label=self.task is not NodeTask)
        return tags

    def _classes_for(self, nodes: Any) -> Sequence[Any]:
        if self.task is not NodeTask or self.run_.label_came_apart:
            return self.blend_.classes
        return in_type_of(nodes, self.run_.label, self.blend_.classes)
