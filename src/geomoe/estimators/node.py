"""Node classification."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe.estimators.base import GraphEstimator, Pass
from geomoe.estimators.saving import PathLike, Saving
from geomoe.outcome import Outcome
from geomoe.training.problem import Problem
from geomoe.training.tasks import NodeTask, Task


class NodeClassifier(GraphEstimator):
    """Learns the labels of some nodes, and predicts those of all.

    Args:
        model: ``"geomoe"``, the default, or a baseline such as ``"gcn"``.
        recipe: ``"auto"``, ``"paper"``, or the path of a TOML file.
        settings: Values that take precedence over the recipe's.
        experts: For a geometry, a function from ``(in_channels, out_channels)`` to a module of
            your own that serves as its expert.
        seed: Fixes the split, the initial weights and dropout.
        device: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
        progress: Whether long work shows a bar on a terminal.

    Every method takes ``data`` as a PyG ``Data``, a networkx graph with node attributes, or edges
    (a file, a data frame or pairs) with the table ``nodes`` (a file or a data frame). Results have
    one row per node, in the order of the ``Data``, the graph or the node table.
    """

    _task = "node"

    def fit(
        self,
        data: Any,
        nodes: Any = None,
        *,
        label: str | None = None,
        id: str | None = None,
        split: str | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> Self:
        """Trains, and keeps the epoch that did best on the validation nodes.

        Args:
            label: The column to predict; blank cells are unlabelled. A ``Data`` has ``y`` instead.
            id: The column that edges refer to. By default, the one that holds all their ends.
            split: A column of ``train``, ``val`` and ``test``. A ``Data`` has masks instead.
                Without either, labelled nodes are split 60/20/20 within each class.
            out: A folder in which to keep the run, during training and after it.
            resume: Carries on the unfinished run in ``out``.
            overwrite: Allows ``out`` to hold other files, or a run to replace.
        """
        label, id, split = (None if name is None else str(name) for name in (label, id, split))
        saving = Saving.plan(out, resume, overwrite)
        return self._fit(Problem.read("node", data, nodes, label, id, split, self.seed), saving)

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in the order of :meth:`predict_proba`'s columns."""
        classes = self.run_.classes
        is_numeric = len(set(map(type, classes))) == 1 and not isinstance(classes[0], str)
        return np.array(classes, None if is_numeric else object)

    def predict(self, data: Any, nodes: Any = None, *, id: str | None = None) -> NDArray[Any]:
        """Each node's likeliest class."""
        likeliest = self.predict_proba(data, nodes, id=id).argmax(1)
        predictions: NDArray[Any] = self.classes_[likeliest]
        return predictions

    def predict_proba(self, data: Any, nodes: Any = None, *, id: str | None = None) -> NDArray[Any]:
        """Each node's probability of each class."""
        return _probabilities(self._apply(data, nodes, id))

    def explain(
        self,
        data: Any,
        nodes: Any = None,
        *,
        id: str | None = None,
        probabilities: bool = False,
        embeddings: bool = False,
    ) -> pd.DataFrame:
        """Per node: ``id``, ``prediction``, ``confidence``, ``curvature`` and each expert's weight.

        On request, also a ``probability_CLASS`` per class and an ``embedding_N`` per dimension.
        """
        seen = self._apply(data, nodes, id)
        chances = _probabilities(seen)
        columns = {
            "id": seen.graph.ids,
            "prediction": self.classes_[chances.argmax(1)],
            "confidence": chances.max(1),
            "curvature": seen.curvature,
        }
        columns |= {f"weight_{name}": weight for name, weight in seen.expert_weights().items()}
        if probabilities:
            columns |= {
                f"probability_{c}": p for c, p in zip(self.classes_, chances.T, strict=True)
            }
        if embeddings:
            vectors = seen.output.embedding.cpu().numpy()
            columns |= {f"embedding_{index}": values for index, values in enumerate(vectors.T)}
        return pd.DataFrame(columns)

    def _outcome(self, seen: Pass, task: Task) -> Outcome:
        assert isinstance(task, NodeTask)
        chances = _probabilities(seen)
        return replace(
            super()._outcome(seen, task),
            label=task.labels.codes.astype(np.int16),
            part=task.labels.parts.astype(np.int8),
            prediction=chances.argmax(1).astype(np.int16),
            confidence=chances.max(1),
        )


def _probabilities(seen: Pass) -> NDArray[Any]:
    return seen.output.logits.softmax(1).cpu().numpy()
