"""What a finished model made of the graph it was trained on. The report is drawn from this."""

import json
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe.runs import Tensors


@dataclass(frozen=True)
class Outcome:
    """Arrays with a row per node, apart from ``edges``. A link run has none of the last four."""

    ids: list[str]
    edges: NDArray[Any]
    curvature: NDArray[Any]
    embedding: NDArray[Any]
    experts: list[str]
    weights: NDArray[Any]
    label: NDArray[Any] | None = None
    part: NDArray[Any] | None = None
    prediction: NDArray[Any] | None = None
    confidence: NDArray[Any] | None = None

    def to_tensors(self) -> Tensors:
        """Lists of text are stored as the bytes of their JSON."""
        arrays = {
            name: np.frombuffer(json.dumps(value).encode(), np.uint8)
            if isinstance(value, list)
            else value
            for name, value in vars(self).items()
            if value is not None
        }
        return {name: torch.tensor(array) for name, array in arrays.items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        arrays: dict[str, Any] = {
            f.name: tensors[f.name].numpy() for f in fields(cls) if f.name in tensors
        }
        texts = {name: json.loads(arrays[name].tobytes()) for name in ("ids", "experts")}
        return cls(**arrays | texts)
