"""From a source to the tensors that a network takes, by an encoding that is saved with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from torch import Tensor

from geomoe.curvature.cache import curvature_profile
from geomoe.errors import InputError
from geomoe.graph import Graph
from geomoe.nn.adjacency import Adjacency
from geomoe.nn.features import Features, compact, is_mostly_zero
from geomoe.nn.network import Network, Output
from geomoe.tables.features import ColumnEncoding, encode_columns
from geomoe.training.scaling import Bins, Standardiser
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
        """Puts the graph where ``network`` is."""
        like = next(network.parameters())
        x, edge_index = x.to(like), torch.from_numpy(graph.edge_index()).to(like.device)
        return cls(
            compact(x),
            Adjacency.from_edge_index(edge_index, graph.num_nodes),
            torch.tensor(curvature).to(like),
        )

    def through(self, network: Network) -> Output:
        return network.run(self.x, self.adjacency, self.curvature)


class Encoding(BaseModel):
    """How a source becomes features: a table's columns or a ``Data``'s ``x``, then structure."""

    id_column: str | None = None
    columns: list[ColumnEncoding] = []
    x_width: int = 0
    x_bins: Bins | None = None
    x_scaling: Literal["none", "row"] | Standardiser = "none"
    structure: Standardiser | None = None

    @property
    def width(self) -> int:
        of_structure = len(self.structure.means) if self.structure else 0
        of_x = self.x_bins.width if self.x_bins else self.x_width
        return sum(column.width for column in self.columns) + of_x + of_structure

    @classmethod
    def fit(
        cls,
        source: Source,
        columns: list[ColumnEncoding],
        profile: NDArray[Any],
        settings: Settings,
    ) -> Encoding:
        encoding = cls(columns=columns, id_column=source.nodes.id_name if source.nodes else None)
        if (x := source.x) is not None:
            encoding.x_width, scaling = x.size(1), settings.feature_scaling
            if settings.feature_bins:
                encoding.x_bins = Bins.fit(x, settings.feature_bins)
                x = encoding.x_bins(x)
            if scaling == "auto":
                scaling = "none" if is_mostly_zero(x) else "standard"
            is_standard = scaling == "standard"
            encoding.x_scaling = Standardiser.fit(x.to_dense().numpy()) if is_standard else scaling  # type: ignore[assignment]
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
        if self.x_bins:
            x = self.x_bins(x)
        if isinstance(self.x_scaling, Standardiser):
            return torch.from_numpy(self.x_scaling(x.to_dense().numpy()))
        if self.x_scaling == "row":
            return x * x.abs().sum(1, keepdim=True).to_dense().clamp_min(1e-12).reciprocal()
        return x


def measure(graph: Graph, settings: Settings, seed: int, progress: bool) -> NDArray[np.float64]:
    """The curvature profile, whose first column is equation 2."""
    profile = curvature_profile(graph, settings.idleness, settings.curvature_method, progress)
    if settings.shuffle_curvature:
        # Not the seed alone: a split is drawn with that, and would be the same permutation.
        return np.random.default_rng([seed, len(profile)]).permutation(profile)
    return profile


def _structure(graph: Graph, profile: NDArray[Any]) -> NDArray[np.float64]:
    """A node's log degree, a summary of its neighbours', and its curvature profile."""
    log_degree = np.log1p(graph.degrees)
    return np.column_stack([log_degree, graph.summarise(log_degree[graph.indices]), profile])


def _to_tensor(matrix: sparse.coo_array) -> Tensor:
    positions = torch.from_numpy(np.stack(matrix.coords)).long()
    values = torch.from_numpy(matrix.data).float()
    return torch.sparse_coo_tensor(positions, values, matrix.shape, check_invariants=False)
