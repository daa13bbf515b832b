"""What a finished model made of the graph it was trained on. The report is drawn from this."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.texts import packed, unpacked
from geomoe.tasks.base import Inference, Task

_TEXTS = ("ids", "experts")
_ARRAYS = ("edges", "curvature", "embedding", "weights")


@dataclass(frozen=True)
class Outcome:
    """Arrays with a row per node, apart from ``edges``. ``results`` are the task's own."""

    ids: list[str]
    experts: list[str]
    edges: NDArray[Any]
    curvature: NDArray[Any]
    embedding: NDArray[Any]
    weights: NDArray[Any]
    results: dict[str, NDArray[Any]]

    @staticmethod
    def tensors_of(task: Task, inference: Inference) -> dict[str, Tensor]:
        """All but what the run's memory holds, which shares the file."""
        weights, nodes = inference.expert_weights(), inference.graph.num_nodes
        arrays = task.outcome(inference) | {
            "curvature": inference.curvature,
            "embedding": inference.embedding,
            "weights": np.array([*weights.values()], np.float32).reshape(-1, nodes).T,
            "experts": packed(list(weights)),
        }
        return {
            name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        ids, experts = (unpacked(tensors[name].numpy()) for name in _TEXTS)
        arrays = {name: tensors[name].numpy() for name in _ARRAYS}
        return cls(ids, experts, **arrays, results=cls.results_in(tensors))

    @staticmethod
    def results_in(tensors: dict[str, Tensor]) -> dict[str, NDArray[Any]]:
        return {name: own.numpy() for name, own in tensors.items() if name not in _TEXTS + _ARRAYS}
