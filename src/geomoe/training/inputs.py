"""From a source to the tensors that a network takes, by an encoding that is saved with it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from torch import Tensor

from geomoe.console import log
from geomoe.curvature.cache import curvature_profile
from geomoe.errors import InputError
from geomoe.graph import Graph
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.features import Features, compact, is_mostly_zero
from geomoe.nn.network import Network, Output
from geomoe.tables.features import ColumnEncoding, encode_columns, fit_columns
from geomoe.training.settings import Settings
from geomoe.training.sources import Source


@dataclass(frozen=True)
class Inputs:
    """One graph, ready on a device."""

    x: Features
    adjacency: Adjacency
    curvature: Tensor

    @classmethod
    def prepare(
        cls, graph: Graph, x: Tensor, curvature: NDArray[np.float64], network: Network
    ) -> Inputs:
        """Puts the graph where ``network`` is, in the form that it takes."""
        like = next(network.parameters())
        x, edge_index = x.to(like), torch.from_numpy(graph.edge_index()).to(like.device)
        return cls(
            compact(x) if network.takes_sparse else x.to_dense(),
            Adjacency.from_edge_index(edge_index, graph.num_nodes),
            torch.tensor(curvature).to(like),
        )

    def through(self, network: Network) -> Output:
        return network.run(self.x, self.adjacency, self.curvature)


class Standardiser(BaseModel):
    means: list[float]
    deviations: list[float]

    @classmethod
    def fit(cls, values: NDArray[Any]) -> Standardiser:
        deviations = values.std(axis=0, dtype=np.float64)
        return cls(
            means=values.mean(axis=0, dtype=np.float64).tolist(),
            deviations=np.where(deviations > 1e-9, deviations, 1).tolist(),
        )

    def __call__(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray((values - self.means) / self.deviations, np.float32)


class Encoding(BaseModel):
    """How a source becomes features: a table's columns or a ``Data``'s ``x``, then structure."""

    id_column: str | None = None
    columns: list[ColumnEncoding] = []
    x_width: int = 0
    x_scaling: Literal["none", "row"] | Standardiser = "none"
    structure: Standardiser | None = None

    @property
    def width(self) -> int:
        of_structure = len(self.structure.means) if self.structure else 0
        return sum(column.width for column in self.columns) + self.x_width + of_structure

    @classmethod
    def fit(
        cls, source: Source, profile: NDArray[Any], settings: Settings, reserved: Collection[int]
    ) -> Encoding:
        """``reserved`` are the positions of columns that must not become features."""
        encoding = cls()
        if source.nodes is not None:
            encoding.id_column = source.nodes.id_name
            encoding.columns = fit_columns(source.nodes.table, {source.nodes.id_index, *reserved})
        if (x := source.x) is not None:
            encoding.x_width, scaling = x.size(1), settings.feature_scaling
            if scaling == "auto":
                scaling = "none" if is_mostly_zero(x) else "standard"
            is_standard = scaling == "standard"
            encoding.x_scaling = Standardiser.fit(x.to_dense().numpy()) if is_standard else scaling  # type: ignore[assignment]
        if not encoding.width:
            log.info("There are no features, so nodes are described by degree and curvature.")
        if settings.structural_features or not encoding.width:
            encoding.structure = Standardiser.fit(_structure(source.graph, profile))
        return encoding

    def features(self, source: Source, profile: NDArray[Any]) -> Tensor:
        """A dense or sparse matrix on the CPU."""
        parts = []
        if self.columns:
            if source.nodes is None:
                names = ", ".join(column.name for column in self.columns)
                raise InputError(f"This model needs a node table with the columns {names}.")
            parts.append(_to_tensor(encode_columns(source.nodes.table, self.columns)))
        if self.x_width:
            parts.append(self._scaled(source.x))
        if self.structure:
            parts.append(torch.from_numpy(self.structure(_structure(source.graph, profile))))
        if any(part.is_sparse for part in parts):
            parts = [part.to_sparse_coo() for part in parts]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def _scaled(self, x: Tensor | None) -> Tensor:
        if x is None or x.size(1) != self.x_width:
            found = "none" if x is None else x.size(1)
            raise InputError(
                f"This model needs a dataset or a PyG Data with {self.x_width} features per node; "
                f"this graph has {found}."
            )
        if isinstance(self.x_scaling, Standardiser):
            return torch.from_numpy(self.x_scaling(x.to_dense().numpy()))
        if self.x_scaling == "row":
            return x * x.abs().sum(1, keepdim=True).to_dense().clamp_min(1e-12).reciprocal()
        return x


def measure(graph: Graph, settings: Settings, progress: bool) -> NDArray[np.float64]:
    """The curvature profile, whose first column is equation 2."""
    return curvature_profile(graph, settings.idleness, settings.curvature_method, progress)


def _structure(graph: Graph, profile: NDArray[Any]) -> NDArray[np.float64]:
    """A node's log degree, a summary of its neighbours', and its curvature profile."""
    log_degree = np.log1p(graph.degrees)
    return np.column_stack([log_degree, graph.summarise(log_degree[graph.indices]), profile])


def _to_tensor(matrix: sparse.coo_array) -> Tensor:
    positions = torch.from_numpy(np.stack(matrix.coords)).long()
    values = torch.from_numpy(matrix.data).float()
    return torch.sparse_coo_tensor(positions, values, matrix.shape, check_invariants=False)
