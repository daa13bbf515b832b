"""Describes a change to a model's inputs, and applies it to a matrix of those inputs.

Every column of a network's input has a source, as `InputEncoder.sources` gives it. The source is
the number of the feature that the column is made from, or a code such as `STRUCTURE`. A
perturbation names sources, so it suits every network however that network encodes its inputs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geomoe.data.dense_encoder import WORD_COUNT
from geomoe.data.preprocessor import Preprocessor

Nodes = NDArray[np.int64]  # Positions in the graph.
Matrix = Any  # An array or a CSR array, with a row for each node.

_MAX_DENSE_WIDTH = 256
_MAX_SPARSE_DENSITY = 0.4


class Perturbation(NamedTuple):
    """A change to a model's inputs. The default changes nothing.

    Attributes:
        sources: The sources whose input columns are replaced.
        node_mask: The nodes of the graph at which they are replaced. By default, all nodes.
        donors: For each node of the graph, the background node whose values it receives, as an
            index into `InferenceSession.background_nodes`. By default, the values become
            `InputBlock.reference`.
        removed_edge: The two ends of an edge to remove.
        without_routing: Whether the first expert of each mixture serves every node.
    """

    sources: NDArray[np.int64] | tuple[int, ...] = ()
    node_mask: NDArray[np.bool_] | None = None
    donors: NDArray[np.int64] | None = None
    removed_edge: tuple[int, int] | None = None
    without_routing: bool = False


UNPERTURBED = Perturbation()


@dataclass(frozen=True)
class InputBlock:
    """One of a network's input matrices, such as `Batch.x`, for the nodes of a subgraph.

    Attributes:
        nodes: The node that each row belongs to.
        values: The input matrix.
        background: The same input for the background nodes, which supply replacement values.
        sources: The source of each column.
        has_zero_reference: Whether zero stands for no information, as it does for observed labels.
    """

    nodes: Nodes
    values: Matrix
    background: Matrix
    sources: NDArray[np.int64]
    has_zero_reference: bool = False

    @cached_property
    def reference(self) -> NDArray[Any]:
        """The row that carries no information: the background's mean, or zero for sparse inputs."""
        if self.has_zero_reference or sparse.issparse(self.values):
            return np.zeros(len(self.sources), np.float32)
        return np.asarray(self.background.mean(axis=0))

    def perturbed(self, perturbation: Perturbation) -> Matrix:
        """Return a perturbed copy of `values`, or `values` itself if no column is affected."""
        column_mask = np.isin(self.sources, perturbation.sources)
        if not column_mask.any():
            return self.values
        node_mask, donors = perturbation.node_mask, perturbation.donors
        row_mask = np.ones(len(self.nodes), bool) if node_mask is None else node_mask[self.nodes]
        replaced = self._replaced_sparse if sparse.issparse(self.values) else self._replaced_dense
        return replaced(row_mask, column_mask, None if donors is None else donors[self.nodes])

    def _replaced_dense(
        self, row_mask: NDArray[np.bool_], column_mask: NDArray[np.bool_], donors: Nodes | None
    ) -> Matrix:
        values, columns = self.values.copy(), np.flatnonzero(column_mask)
        if columns[-1] - columns[0] + 1 == len(columns):  # A slice is several times faster.
            span = slice(columns[0], columns[-1] + 1)
            values[row_mask, span] = (
                self.reference[span] if donors is None else self.background[donors[row_mask], span]
            )
        elif donors is None:
            values[np.ix_(row_mask, columns)] = self.reference[columns]
        else:
            values[np.ix_(row_mask, columns)] = self.background[:, columns][donors[row_mask]]
        return values

    def _replaced_sparse(
        self, row_mask: NDArray[np.bool_], column_mask: NDArray[np.bool_], donors: Nodes | None
    ) -> Matrix:
        untouched = _select_entries(self.values, ~_entry_mask(self.values, row_mask, column_mask))
        if donors is None:
            return untouched
        donated = _select_entries(self.background, column_mask[self.background.indices])[donors]
        return untouched + _select_entries(donated, _entry_mask(donated, row_mask, column_mask))


class ColumnIndex:
    """Maps the user's columns to the features that are made from them.

    The columns of the node table come first, and those of the feature matrix follow.

    Attributes:
        names: The name of each column.
        starts: The first feature of each column, followed by the number of features.
        column_of_feature: The column that each feature is made from.
    """

    def __init__(self, preprocessor: Preprocessor) -> None:
        self.names = preprocessor.column_names
        widths = [column.width for column in preprocessor.columns] + [1] * preprocessor.matrix_width
        self.starts = np.cumsum([0, *widths])
        self.column_of_feature = np.repeat(np.arange(len(widths)), widths)
        sparse_features = np.flatnonzero(preprocessor.is_sparse_feature)
        word_columns = np.unique(self.column_of_feature[sparse_features])
        # The word count is an input too. It belongs to a column only if no other adds to it.
        is_from_one_column = len(word_columns) == 1 and not preprocessor.matrix_width
        self._word_count_column = int(word_columns[0]) if is_from_one_column else None

    def __len__(self) -> int:
        return len(self.names)

    @property
    def num_features(self) -> int:
        return len(self.column_of_feature)

    @property
    def all_sources(self) -> NDArray[np.int64]:
        """The sources of all the columns together."""
        return self.sources(np.arange(len(self)))

    def sources(self, columns: Any) -> NDArray[np.int64]:
        """Return the sources to perturb for a column's number, or for an array of such numbers."""
        is_chosen, word_column = np.isin(np.arange(len(self)), columns), self._word_count_column
        has_word_count = is_chosen.all() if word_column is None else is_chosen[word_column]
        features = np.flatnonzero(is_chosen[self.column_of_feature])
        return np.append(features, WORD_COUNT) if has_word_count else features

    def strongest(self, feature_effects: NDArray[Any], count: int) -> NDArray[np.int64]:
        """Return the `count` columns whose features have the largest total effect, in any sign."""
        totals = np.abs(np.bincount(self.column_of_feature, feature_effects, len(self)))
        return np.sort(np.argsort(-totals, kind="stable")[:count])


def to_same_format(*matrices: Matrix) -> list[Matrix]:
    """Return the matrices as CSR if the first is wide and mostly zero, and otherwise as arrays."""
    height, width = (first := matrices[0]).shape
    nonzeros = first.nnz if sparse.issparse(first) else np.count_nonzero(first)
    if width > _MAX_DENSE_WIDTH and nonzeros < _MAX_SPARSE_DENSITY * height * width:
        return [sparse.csr_array(matrix) for matrix in matrices]
    return [matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in matrices]


def _entry_mask(
    matrix: sparse.csr_array, row_mask: NDArray[np.bool_], column_mask: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return, for each stored entry, whether both its row and its column are in the masks."""
    return np.asarray(row_mask.repeat(np.diff(matrix.indptr)) & column_mask[matrix.indices])


def _select_entries(matrix: sparse.csr_array, entry_mask: NDArray[np.bool_]) -> sparse.csr_array:
    """Return a matrix of the same shape that has only the stored entries in the mask."""
    indptr = np.append(0, entry_mask.cumsum())[matrix.indptr]
    entries = matrix.data[entry_mask], matrix.indices[entry_mask], indptr
    return sparse.csr_array(entries, matrix.shape)
