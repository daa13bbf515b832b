"""From a graph's data to features, by an encoding that is saved with the run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from torch import Tensor

from geomoe._util.chunks import let_go
from geomoe._util.errors import InputError
from geomoe._util.ranks import ALONE, Ranks
from geomoe.config.settings import Settings
from geomoe.data.context_encoding import STRUCTURE, ContextEncoding
from geomoe.data.graph_data import GraphData, as_csr, table_is_words
from geomoe.data.matrix_ranges import MatrixRanges
from geomoe.features.columns import ColumnEncoding
from geomoe.features.scaling import Bins, Standardiser
from geomoe.features.structure import structural_features
from geomoe.nn.features import is_mostly_zero

Nodes = NDArray[np.int64] | slice
RowScaling = Literal["none", "row", "length"]  # Each row sums to 1, or has length 1.
FeatureRows = Callable[[Nodes], Tensor]

_MOST_CELLS_FITTED = 1 << 24
_WIDEST_DENSE_TABLE = 256


class Encoding(BaseModel):
    """How nodes get their features: a table's columns, then a matrix, then structure.

    With a ``context``, that takes the structure and any narrow numbers, and the rest stay here.
    """

    id_column: str | None = None
    columns: list[ColumnEncoding] = []
    x_width: int = 0
    x_ranges: MatrixRanges = MatrixRanges()
    x_bins: Bins | None = None
    x_scaling: RowScaling | Standardiser = "none"
    structure: Standardiser | None = None
    table_scaling: RowScaling = "none"
    context: ContextEncoding | None = None

    @property
    def width(self) -> int:
        of_structure = len(self.structure.means) if self.structure else 0
        of_x = self.x_bins.width if self.x_bins else self.x_width * self.scales_matrix
        return len(self._table_features) + of_x + of_structure

    @property
    def context_width(self) -> int:
        return self.context.width if self.context else 0

    @property
    def scales_matrix(self) -> bool:
        return bool(self.x_width) and not (self.context and self.context.takes_matrix)

    @property
    def column_names(self) -> list[str]:
        """The table's columns that are used, and then the matrix's."""
        return [column.name for column in self.columns] + self._matrix_names

    @property
    def feature_names(self) -> list[str]:
        return [name for own in self.columns for name in own.feature_names] + self._matrix_names

    @property
    def origins(self) -> NDArray[np.int64]:
        """What each of :meth:`features` is made from: a place in :attr:`feature_names`, or not."""
        of_x = sum(column.width for column in self.columns) + np.arange(self.x_width)
        of_x = of_x.repeat(self.x_bins.widths if self.x_bins else int(self.scales_matrix))
        structure = np.full(len(self.structure.means) if self.structure else 0, STRUCTURE)
        return np.concatenate([self._table_features, of_x, structure])

    @property
    def _matrix_names(self) -> list[str]:
        return [f"x[{place}]" for place in range(self.x_width)]

    @property
    def _table_features(self) -> NDArray[np.int64]:
        features = np.arange(sum(column.width for column in self.columns))
        return np.delete(features, self.context.table_features if self.context else [])

    @classmethod
    def fit(
        cls,
        data: GraphData,
        columns: list[ColumnEncoding],
        profile: NDArray[Any],
        settings: Settings,
    ) -> Encoding:
        encoding = cls(columns=columns, id_column=data.nodes.id_name if data.nodes else None)
        for_words: RowScaling = "length" if settings.has_context else "none"
        if settings.has_context:
            encoding.context = ContextEncoding.fit(data, columns, profile, settings)
        if table_is_words(columns):
            chosen = settings.feature_scaling
            encoding.table_scaling = chosen if chosen in ("none", "row") else for_words
        encoding.x_width = 0 if data.x is None else data.x.size(1)
        encoding.x_ranges = data.x_ranges
        if (x := data.x) is not None and encoding.scales_matrix:
            # Evenly spaced rows stand for an x that may not fit in memory.
            x = _reader(x)(slice(None, None, x.numel() // _MOST_CELLS_FITTED + 1))
            if settings.feature_bins and not settings.has_context:
                encoding.x_bins = Bins.fit(x.to_dense().numpy(), settings.feature_bins)
                x = torch.from_numpy(encoding.x_bins(x.to_dense().numpy()))
            if settings.feature_scaling in ("none", "row"):
                encoding.x_scaling = settings.feature_scaling
            elif settings.feature_scaling == "auto" and is_mostly_zero(x):
                encoding.x_scaling = for_words
            else:
                encoding.x_scaling = Standardiser.fit(x.to_dense().numpy())
        if not settings.has_context and (settings.structural_features or not encoding.width):
            encoding.structure = Standardiser.fit(structural_features(data.graph, profile))
        return encoding

    def features(self, data: GraphData, profile: NDArray[Any], ranks: Ranks = ALONE) -> FeatureRows:
        """A function from nodes to their features, dense or sparse, on the CPU."""
        blocks: list[FeatureRows] = []
        if len(self._table_features):
            of_table = _reader(ranks.once_per_machine(lambda _: self._table(data)))
            blocks.append(lambda nodes: _scaled(of_table(nodes), self.table_scaling))
        if self.x_width and ((x := data.x) is None or x.size(1) != self.x_width):
            raise InputError(
                f"This model needs {self.x_width} features per node, from a dataset, a Data "
                f"or `features=`; this graph has {'none' if x is None else x.size(1)}."
            )
        if self.scales_matrix:
            of_matrix = partial(_matrix_rows, _reader(data.x), data.matrix)
            blocks.append(lambda nodes: _scaled(self._binned(of_matrix(nodes)), self.x_scaling))
        if scaling := self.structure:
            structure = ranks.once_per_machine(
                lambda _: scaling(structural_features(data.graph, profile))
            )
            blocks.append(_reader(torch.from_numpy(structure)))
        blocks = blocks or [_reader(torch.empty(data.graph.num_nodes, 0))]

        def rows(nodes: Nodes) -> Tensor:
            found = [block(nodes) for block in blocks]
            if any(block.is_sparse for block in found):
                found = [block.to_sparse_coo() for block in found]
            return torch.cat(found, 1) if len(found) > 1 else found[0]

        return rows

    def _table(self, data: GraphData) -> Tensor | sparse.csr_array:
        cells = data.encoded(self.columns).astype(np.float32).tocsc()[:, self._table_features]
        is_narrow = cells.shape[1] <= _WIDEST_DENSE_TABLE
        return torch.from_numpy(cells.toarray("C")) if is_narrow else cells.tocsr()

    def _binned(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.x_bins(x.to_dense().numpy())) if self.x_bins else x


def _scaled(x: Tensor, scaling: RowScaling | Standardiser) -> Tensor:
    if isinstance(scaling, Standardiser):
        return torch.from_numpy(scaling(x.to_dense().numpy()))
    if scaling == "none":
        return x
    sizes = (x.abs() if scaling == "row" else x.square()).sum(1, keepdim=True).to_dense()
    return x * (sizes if scaling == "row" else sizes.sqrt()).clamp_min(1e-12).reciprocal()


def _matrix_rows(read: FeatureRows, matrix: object, nodes: Nodes) -> Tensor:
    if isinstance(nodes, slice):  # A pass over a mapped file need not keep what it has passed.
        let_go(matrix)
    return read(nodes)


def _dense_rows(matrix: Tensor, nodes: Nodes) -> Tensor:
    if isinstance(nodes, slice):
        return matrix[nodes].float()
    return matrix.index_select(0, torch.from_numpy(nodes)).float()


def _reader(matrix: Tensor | sparse.csr_array) -> FeatureRows:
    """Reads rows as float32. A dense matrix is not copied, so it may be memory-mapped."""
    if isinstance(matrix, Tensor) and not matrix.is_sparse:
        return partial(_dense_rows, matrix)
    by_row = as_csr(matrix) if isinstance(matrix, Tensor) else matrix

    def read(nodes: Nodes) -> Tensor:
        rows = by_row[nodes].tocoo()
        positions, values = torch.from_numpy(np.stack(rows.coords)).long(), torch.tensor(rows.data)
        return torch.sparse_coo_tensor(positions, values, rows.shape, check_invariants=False)

    return read
