"""A finished model's results on its training graph, from which the report is drawn."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.arrays import pack_json, unpack_json
from geomoe.data.training_graph import TrainingGraphState
from geomoe.tasks.prediction import Prediction

_COMMON_TENSORS = ("experts", "curvature", "embedding", "weights")


@dataclass(frozen=True)
class Outcome:
    """The content of a finished run's outcome file. Arrays have a row per node.

    Attributes:
        training_graph: The edges, and any labels and split.
        ids: The node ids as text.
        experts: The geometry of each expert, if the model has experts.
        curvature: Each node's curvature.
        embedding: Each node's embedding.
        weights: The gate's weights, with a column for each expert.
        columns: What `Target.saved_columns` gave, such as `prediction` and `confidence`.
    """

    training_graph: TrainingGraphState
    ids: list[str]
    experts: list[str]
    curvature: NDArray[Any]
    embedding: NDArray[Any]
    weights: NDArray[Any]
    columns: dict[str, NDArray[Any]]

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        """Read the tensors of the outcome file."""
        state, arrays = (
            TrainingGraphState.from_tensors(tensors),
            {k: t.numpy() for k, t in tensors.items()},
        )
        experts, curvature, embedding, weights = (arrays.pop(name) for name in _COMMON_TENSORS)
        columns = {name: array for name, array in arrays.items() if name not in vars(state)}
        return cls(
            state,
            unpack_json(state.ids),
            unpack_json(experts),
            curvature,
            embedding,
            weights,
            columns,
        )


def outcome_tensors(prediction: Prediction) -> dict[str, Tensor]:
    """Return what a prediction adds to the outcome file, beside the `TrainingGraphState`."""
    weights, num_nodes = prediction.expert_weights(), prediction.graph.num_nodes
    arrays = prediction.target.saved_columns(prediction.calibration, prediction.node_outputs) | {
        "experts": pack_json(list(weights)),
        "curvature": prediction.curvature,
        "embedding": prediction.embedding,
        "weights": np.array([*weights.values()], np.float32).reshape(-1, num_nodes).T,
    }
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}
