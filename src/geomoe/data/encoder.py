"""Scales a graph's features for one network, and assembles its `Batch`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse
from torch import Tensor

from geomoe._util.array_store import compute_rows
from geomoe._util.chunks import node_spans, release_pages
from geomoe._util.ranks import once_per_machine
from geomoe.config.settings import Settings
from geomoe.data.collections.batches import GraphInputs
from geomoe.data.dense_encoder import STRUCTURE, DenseEncoder
from geomoe.data.matrix import FeatureMatrix
from geomoe.data.prepared import PreparedGraph
from geomoe.data.preprocessor import Preprocessor
from geomoe.features.scaling import Bins, Standardiser
from geomoe.nn.batch import Batch
from geomoe.nn.features import StoredFeatures, is_mostly_zero, sparse_or_dense
from geomoe.nn.sparse import SparseMatrix

Rows = NDArray[np.int64] | slice
RowReader = Callable[[Rows], Tensor]  # Returns the given rows, dense or sparse, on the CPU.
# With "row" each row's absolute values add up to 1, and with "length" each row has length 1.
RowScaling = Literal["none", "row", "length"]

_MAX_CELLS_FITTED = 1 << 24
_MAX_DENSE_TABLE_WIDTH = 256


class InputEncoder(BaseModel):
    """How one network's inputs are made from a `PreparedGraph`. It is saved with the network.

    `Batch.x` has the table's features, then the matrix, then any structural features. If the model
    also takes `Batch.dense_x`, the structure and any narrow numeric features go there instead.

    Attributes:
        table_scaling: How the rows of the table's features are normalised.
        matrix_bins: The bins that replace the matrix's values, if any.
        matrix_scaling: How the matrix is normalised, after any binning.
        structure: The scaling of the structural features, if `Batch.x` includes them.
        dense: The encoder of `Batch.dense_x`, if the model takes that.
        graphs: What the model takes from the nodes and edges, if each sample is a whole graph.
    """

    table_scaling: RowScaling = "none"
    matrix_bins: Bins | None = None
    matrix_scaling: RowScaling | Standardiser = "none"
    structure: Standardiser | None = None
    dense: DenseEncoder | None = None
    graphs: GraphInputs | None = None

    @classmethod
    def fit(cls, prepared: PreparedGraph, settings: Settings) -> Self:
        """Fit the scaling that `settings` ask for to the training graph, or to its past."""
        prepared = prepared.for_fitting
        preprocessor, matrix, scaling = (
            prepared.preprocessor,
            prepared.features.matrix,
            settings.feature_scaling,
        )
        encoder = cls(
            dense=DenseEncoder.fit(prepared, settings) if settings.takes_dense_x else None
        )
        word_scaling: RowScaling = "length" if encoder.dense else "none"
        if preprocessor.table_is_bag_of_words:
            encoder.table_scaling = scaling if scaling in ("none", "row") else word_scaling
        if matrix and encoder.includes_matrix(preprocessor):
            # Evenly spaced rows stand for a matrix that may not fit in memory.
            step = matrix.tensor.numel() // _MAX_CELLS_FITTED + 1
            x = _matrix_reader(matrix)(slice(None, None, step))
            if settings.feature_bins and not encoder.dense:
                encoder.matrix_bins = Bins.fit(x.to_dense().numpy(), settings.feature_bins)
                x = encoder._binned(x)
            if scaling in ("none", "row"):
                encoder.matrix_scaling = scaling
            elif scaling == "auto" and is_mostly_zero(x):
                encoder.matrix_scaling = word_scaling
            else:
                encoder.matrix_scaling = Standardiser.fit(x.to_dense().numpy())
        if preprocessor.collection:
            encoder.graphs = GraphInputs.fit(prepared, settings)
        elif not encoder.dense and (
            settings.structural_features or not encoder.width(preprocessor)
        ):
            encoder.structure = Standardiser.fit(prepared.structural_features(settings))
        return encoder

    def transform(
        self, prepared: PreparedGraph, settings: Settings, like: Tensor, in_chunks: bool
    ) -> Batch:
        """Return the batch of the whole graph.

        Args:
            prepared: The graph.
            settings: The network's settings.
            like: A tensor with the network's device and dtype.
            in_chunks: Whether to leave the edges and `x` where they are, perhaps on disk. The
                batch can then be sampled for training, or processed in chunks for prediction.
        """
        curvature = torch.tensor(prepared.curvature_profile(settings)[:, 0]).to(like)
        read_x = self._x_reader(prepared, settings)
        graph = prepared.message_graph(settings, like, in_chunks)
        x = (
            _stored(read_x, prepared.graph.num_nodes, like)
            if in_chunks
            else sparse_or_dense(read_x(slice(None)), like)
        )
        batch = Batch(x, graph, curvature, relations=prepared.relation_weights(settings))
        if dense := self.dense:
            dense_x = _dense_x(dense, prepared, settings)
            batch = replace(batch, dense_x=torch.from_numpy(dense_x).to(like))
        if propagated := prepared.propagated_labels(settings, like, in_chunks):
            (propagation, nearby), observed = propagated, prepared.observed_labels
            prior = propagation.prior if observed and observed.are_frequencies else None
            batch = replace(batch, nearby_labels=nearby, label_prior=prior)
        return self.graphs.add_to(batch, prepared, settings, like) if self.graphs else batch

    def includes_matrix(self, preprocessor: Preprocessor) -> bool:
        """Return whether there is a matrix, and it goes to `Batch.x`."""
        return bool(preprocessor.matrix_width) and not (self.dense and self.dense.takes_matrix)

    def width(self, preprocessor: Preprocessor) -> int:
        """Return the number of columns of the `Batch.x` that the network is given."""
        width = len(self.sources(preprocessor))
        if self.graphs and not self.graphs.is_for_trees:  # Each node has all its graph's features.
            width += self.graphs.width + (self.dense.width if self.dense else 0)
        return width

    @property
    def dense_width(self) -> int:
        """The number of columns of the `Batch.dense_x` that the network is given."""
        width = self.dense.width if self.dense else 0
        if self.graphs:
            return width + self.graphs.width if self.graphs.is_for_trees else 0
        return width

    def sources(self, preprocessor: Preprocessor) -> NDArray[np.int64]:
        """Return, for each column of `Batch.x`, the feature that it is made from or `STRUCTURE`."""
        repeats = (
            self.matrix_bins.widths if self.matrix_bins else self.includes_matrix(preprocessor)
        )
        from_matrix = preprocessor.table_width + np.arange(preprocessor.matrix_width).repeat(
            repeats
        )
        from_structure = np.full(len(self.structure.means) if self.structure else 0, STRUCTURE)
        return np.concatenate([self._table_features(preprocessor), from_matrix, from_structure])

    def _table_features(self, preprocessor: Preprocessor) -> NDArray[np.int64]:
        """Return the numbers of the table's features that go to `Batch.x`."""
        dense_features = self.dense.table_features if self.dense else []
        return np.delete(np.arange(preprocessor.table_width), dense_features)

    def _x_reader(self, prepared: PreparedGraph, settings: Settings) -> RowReader:
        """Return a function that computes any rows of `Batch.x`."""
        features, preprocessor = prepared.features, prepared.preprocessor
        readers: list[RowReader] = []
        if len(table_features := self._table_features(preprocessor)):
            read_table = _reader(once_per_machine(lambda: _table_block(prepared, table_features)))
            readers.append(lambda rows: _scaled(read_table(rows), self.table_scaling))
        if features.matrix and self.includes_matrix(preprocessor):
            read_matrix = _matrix_reader(features.matrix)
            readers.append(
                lambda rows: _scaled(self._binned(read_matrix(rows)), self.matrix_scaling)
            )
        if standardise := self.structure:
            structure = once_per_machine(
                lambda: standardise(prepared.structural_features(settings))
            )
            readers.append(_reader(torch.from_numpy(structure)))
        readers = readers or [_reader(torch.empty(features.num_nodes, 0))]

        def read(rows: Rows) -> Tensor:
            blocks = [reader(rows) for reader in readers]
            if any(block.is_sparse for block in blocks):
                blocks = [block.to_sparse_coo() for block in blocks]
            return torch.cat(blocks, 1) if len(blocks) > 1 else blocks[0]

        return read

    def _binned(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.matrix_bins(x.to_dense().numpy())) if self.matrix_bins else x


def _dense_x(dense: DenseEncoder, prepared: PreparedGraph, settings: Settings) -> NDArray[Any]:
    """Return the dense input features of all nodes, as `dense` encodes them.

    For a large graph they are cached, since they are slow to compute and are kept on disk.
    """
    encode = partial(once_per_machine, partial(dense.transform, prepared, settings))
    if len(node_spans(prepared.graph.indptr)) == 1:
        return encode()
    return prepared.cached((dense.model_dump_json(), settings.model_dump_json()), encode)


def _table_block(prepared: PreparedGraph, columns: NDArray[np.int64]) -> Tensor | sparse.csr_array:
    """Return some of the table's features, as a dense tensor if they are few."""
    table = prepared.features.table_by_row
    if len(columns) > _MAX_DENSE_TABLE_WIDTH:
        return table.astype(np.float32)[:, columns]

    def read(rows: slice) -> list[NDArray[np.float32]]:
        return [table[rows].astype(np.float32)[:, columns].toarray()]

    return torch.from_numpy(compute_rows(read, node_spans(prepared.graph.indptr))[0])


def _scaled(x: Tensor, scaling: RowScaling | Standardiser) -> Tensor:
    if isinstance(scaling, Standardiser):
        return torch.from_numpy(scaling(x.to_dense().numpy()))
    if scaling == "none":
        return x
    sums = (x.abs() if scaling == "row" else x.square()).sum(1, keepdim=True).to_dense()
    return x * (sums if scaling == "row" else sums.sqrt()).clamp_min(1e-12).reciprocal()


def _stored(read_x: RowReader, num_nodes: int, like: Tensor) -> StoredFeatures:
    """Return features whose rows are computed, and moved to the device, only when asked for."""

    def read(nodes: Tensor | slice) -> Tensor | SparseMatrix:
        x = read_x(nodes if isinstance(nodes, slice) else nodes.numpy())
        return sparse_or_dense(x, like) if x.is_sparse else x.to(like)

    return StoredFeatures(read, num_nodes)


def _matrix_reader(matrix: FeatureMatrix) -> RowReader:
    read_rows = _reader(matrix.to_numpy_or_csr() if matrix.tensor.is_sparse else matrix.tensor)

    def read(rows: Rows) -> Tensor:
        if isinstance(rows, slice):  # A pass over a memory-mapped file need not keep its pages.
            release_pages(matrix.source)
        return read_rows(rows)

    return read


def _reader(block: Tensor | sparse.csr_array) -> RowReader:
    """Return a function that reads rows as float32. The block is not copied."""

    def read(rows: Rows) -> Tensor:
        if not isinstance(block, Tensor):
            entries = block[rows].tocoo()
            indices = torch.from_numpy(np.stack(entries.coords)).long()
            values = torch.tensor(entries.data)
            return torch.sparse_coo_tensor(indices, values, entries.shape, check_invariants=False)
        if isinstance(rows, slice):
            return block[rows].float()
        return block.index_select(0, torch.from_numpy(rows)).float()

    return read
