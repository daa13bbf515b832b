"""The result of running a trained model on a graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError, examples
from geomoe.config.settings import Settings
from geomoe.data.dataset import Dataset
from geomoe.data.prepared import PreparedGraph
from geomoe.data.training_graph import TrainingGraphState
from geomoe.graph import Graph
from geomoe.io.pairs import find_nodes
from geomoe.nn.network import Network, Output
from geomoe.tasks.targets.base import Calibration, SampleOutputs, Target


@dataclass(frozen=True, eq=False)
class Prediction:
    """An ensemble's output on one graph, with what is needed to turn it into a user's table.

    Attributes:
        prepared: The graph.
        output: The ensemble's logits before calibration, with the embedding and the routing of
            its main network.
        network: The main network, which is the one with the largest weight.
        settings: The main network's settings.
        target: What the logits predict.
        calibration: How the logits become predictions.
        training_graph: What the run stored about the graph that it was trained on.
        predict_on: Runs the same model on another graph, such as this one without an edge.
    """

    prepared: PreparedGraph
    output: Output
    network: Network
    settings: Settings
    target: Target[Any]
    calibration: Calibration
    training_graph: TrainingGraphState
    predict_on: Callable[[PreparedGraph], "Prediction"]

    @property
    def graph(self) -> Graph:
        return self.prepared.graph

    @cached_property
    def curvature(self) -> NDArray[np.float64]:
        """Each node's curvature, as the main network was given it."""
        return self.prepared.curvature_profile(self.settings)[:, 0]

    @property
    def embedding(self) -> NDArray[Any]:
        return self.output.embedding.cpu().numpy()

    @property
    def node_outputs(self) -> SampleOutputs:
        """The output in the form that a target type takes, with a row for each node."""
        return SampleOutputs(self.output.logits, self.output.embedding, self.graph.degrees)

    def outputs_of(self, rows: NDArray[np.int64] | slice) -> SampleOutputs:
        """Return some rows of `node_outputs`."""
        logits, embedding, degrees = self.node_outputs
        return SampleOutputs(logits[rows], embedding[rows], degrees[rows])

    def expert_weights(self) -> dict[str, NDArray[Any]]:
        """Return each expert's gate weight at each node. A model without experts has none."""
        if (routing := self.output.routing) is None:
            return {}
        return dict(zip(routing.geometries, routing.weights.T.cpu().numpy(), strict=True))

    def routing_columns(self) -> dict[str, NDArray[Any]]:
        """Return the result columns `curvature` and `weight_GEOMETRY`."""
        weights = {f"weight_{name}": values for name, values in self.expert_weights().items()}
        return {"curvature": self.curvature} | weights

    def embedding_columns(self) -> dict[str, NDArray[Any]]:
        """Return the result columns `embedding_0`, `embedding_1` and so on."""
        return {f"embedding_{index}": values for index, values in enumerate(self.embedding.T)}


def node_rows(dataset: Dataset, only: Any) -> NDArray[np.int64] | slice:
    """Return the positions of the ids in `only`, in its order, or else of all the samples."""
    if only is None:
        return slice(dataset.num_samples)
    rows = find_nodes(dataset.graph, only, repeats=True)
    if len(others := rows[rows >= dataset.num_samples]):
        raise InputError(f"{examples(dataset.graph.ids[others])} is not in the labelled table.")
    return rows
