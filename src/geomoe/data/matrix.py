"""A matrix of node features, which may be dense, sparse or memory-mapped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from geomoe._util.arrays import as_writable_view
from geomoe._util.chunks import releasing_pages
from geomoe.data.matrix_ranges import MatrixRanges, MatrixSummary
from geomoe.nn.features import is_mostly_zero

MIN_WORD_FEATURES = 100  # Fewer sparse features than this are not treated as a bag of words.

_CELLS_PER_CHUNK = 1 << 22
_MAPPED_BYTES_PER_READ = 1 << 27


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """A matrix with a row for each node. Its methods avoid loading a memory-mapped file whole.

    Attributes:
        source: The array, SciPy matrix or tensor that the user passed. It is not copied.
    """

    source: Any

    def __getstate__(self) -> dict[str, Any]:
        """Leave the tensor out of a pickle, where it would be a copy of a memory-mapped file."""
        return {name: value for name, value in vars(self).items() if name != "tensor"}

    @cached_property
    def tensor(self) -> Tensor:
        """The matrix as a two-dimensional CPU tensor, either dense or coalesced COO."""
        x = _as_tensor(self.source).detach().cpu()
        x = x.clone() if x.is_inference() else x  # Autograd refuses inference-mode tensors.
        x = x.float() if x.dtype == torch.bfloat16 else x  # NumPy has no such type.
        return x.reshape(len(x), -1) if x.layout == torch.strided else x.to_sparse_coo().coalesce()

    @property
    def width(self) -> int:
        return self.tensor.size(1)

    @cached_property
    def is_bag_of_words(self) -> bool:
        """Whether the matrix is wide and mostly zero, as word counts are."""
        return self.width >= MIN_WORD_FEATURES and is_mostly_zero(self.tensor)

    def to_numpy_or_csr(self) -> NDArray[Any] | sparse.csr_array:
        """Return a dense matrix as an array that shares its memory, and a sparse one as CSR."""
        x = self.tensor
        if not x.is_sparse:
            return x.numpy()
        return sparse.csr_array((x.values().float().numpy(), tuple(x.indices().numpy())), x.shape)

    def fit_ranges(self) -> MatrixRanges:
        """Return the range of each column without its outliers."""
        return MatrixRanges.fit(self.tensor, self._summary, self.chunks)

    def capped(self, ranges: MatrixRanges) -> "FeatureMatrix":
        """Return a copy in which values far beyond `ranges` are capped, or `self` if none is."""
        x = ranges.capped(self.tensor, self._summary, self.chunks)
        return self if x is self.tensor else FeatureMatrix(x)

    @cached_property
    def _summary(self) -> MatrixSummary:
        return MatrixSummary.from_matrix(self.tensor, self.chunks)

    def chunks(self) -> Iterator[Tensor]:
        """Yield the rows in chunks, releasing the pages of a memory-mapped file after each."""
        x = self.tensor
        chunks = [x] if x.is_sparse else x.split(_CELLS_PER_CHUNK // self.width + 1)
        return releasing_pages(chunks, self.source)

    def rows(self, nodes: NDArray[np.int64]) -> Tensor:
        """Return the rows of the given nodes."""

        def select(rows: NDArray[np.int64]) -> Tensor:
            return self.tensor.index_select(0, torch.from_numpy(rows))

        if self.tensor.is_sparse:
            return select(nodes)
        return torch.from_numpy(self.read_in_order(lambda rows: select(rows).numpy(), nodes))

    def read_in_order(
        self, read: Callable[[NDArray[np.int64]], Any], nodes: NDArray[np.int64]
    ) -> Any:
        """Return `read(nodes)`, an array or a CSR array, touching one part of the file at a time.

        The system maps many pages around each row that is read. So a few thousand scattered rows,
        read at once, would bring a whole memory-mapped file into memory.
        """
        mapped_bytes = self.source.nbytes if isinstance(self.source, np.memmap) else 0
        if (num_reads := min(mapped_bytes // _MAPPED_BYTES_PER_READ, len(nodes))) < 2:
            return read(nodes)
        order = nodes.argsort()
        groups = releasing_pages(np.array_split(nodes[order], num_reads), self.source)
        blocks = [read(group) for group in groups]
        if any(map(sparse.issparse, blocks)):
            return sparse.vstack([*map(sparse.csr_array, blocks)], "csr")[order.argsort()]
        return np.concatenate(blocks)[order.argsort()]


def _as_tensor(matrix: Any) -> Tensor:
    if not sparse.issparse(matrix):
        return torch.as_tensor(as_writable_view(matrix))
    entries = matrix.tocoo()
    indices, values = torch.tensor(np.stack(entries.coords)), torch.tensor(entries.data)
    if values.float().isfinite().all():  # Otherwise it has outliers, which must be capped first.
        values = values.float()
    return torch.sparse_coo_tensor(indices, values, entries.shape, check_invariants=False)
