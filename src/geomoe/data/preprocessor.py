"""Turns the user's node columns and feature matrix into numbers, alike for every model of a run."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.data.collections.plan import CollectionPlan, EncodedGraphs
from geomoe.data.dataset import Dataset, NodeSet
from geomoe.data.matrix import MIN_WORD_FEATURES, FeatureMatrix
from geomoe.data.matrix_ranges import MatrixRanges
from geomoe.data.relational.arguments import choices_by_table
from geomoe.data.relational.dating import unused_date_column
from geomoe.data.relational.plan import LabelInputs, RelationalPlan
from geomoe.data.sparse_rows import to_csr
from geomoe.features.columns import ColumnEncoding, ColumnUse, encode_columns, plan_columns
from geomoe.features.pairs import FeatureSimilarity
from geomoe.features.subtrees import row_colours

_SKETCH_WIDTH = 4
_HASH_GRID = 1 << 20  # So fine that only equal cells get equal hashes.


class Preprocessor(BaseModel):
    """How the node table and the matrix become features. It is fitted once and saved with the run.

    A column becomes one or more features: a category, for example, becomes one for each value.
    Features are numbered with the table's first and the matrix's after them.

    Attributes:
        id_column: The id column of the training table, which is preferred at prediction.
        columns: The encoding of each table column that is used.
        column_uses: How each column was used, or why it was not, for the report.
        matrix_width: The number of columns of the feature matrix, or 0 if there is none.
        matrix_ranges: The ranges beyond which the matrix's values are capped.
        relational: How linked tables become summaries and channels, if the data has any.
        collection: How the nodes and the edges are encoded, if each sample is a whole graph.
        unused_date_column: A column of dates through which rows may have seen their future.
    """

    id_column: str | None = None
    columns: list[ColumnEncoding] = []
    column_uses: list[ColumnUse] = []
    matrix_width: int = 0
    matrix_ranges: MatrixRanges = MatrixRanges()
    relational: RelationalPlan | None = None
    collection: CollectionPlan | None = None
    unused_date_column: str | None = None

    @classmethod
    def fit(
        cls, dataset: Dataset, excluded: Collection[int], label: LabelInputs | None = None
    ) -> Self:
        """Choose an encoding for each column, and say how the columns are used.

        Args:
            dataset: The training data.
            excluded: The positions of columns that must not become features, such as the label.
            label: The label column, if the labels of earlier rows are inputs.
        """
        nodes = dataset.nodes
        fitted = cls(id_column=nodes.id_column)
        if nodes.table is not None:
            reserved, rows = {nodes.id_index, *excluded}, dataset.rows_to_fit
            if linked := dataset.linked:
                reserved |= linked.role_columns(linked.layout.table)
            table = nodes.table if rows is None else nodes.table.rows(rows)
            plan = plan_columns(table, reserved, dataset.column_choices)
            fitted.columns, fitted.column_uses = plan.encodings, plan.uses
        if (graphs := dataset.collection) is None:
            fitted.unused_date_column = unused_date_column(dataset, excluded)
        else:
            arguments = {**dataset.arguments, "text_model": dataset.column_choices.text_model}
            fitted.collection, uses = CollectionPlan.fit(
                graphs, choices_by_table(graphs.tables, arguments)
            )
            fitted.column_uses += uses
        if dataset.linked:
            fitted._fit_relational(dataset, {nodes.id_index, *excluded}, label)
        if nodes.matrix:
            fitted.matrix_width, fitted.matrix_ranges = (
                nodes.matrix.width,
                nodes.matrix.fit_ranges(),
            )
        if not fitted.has_features:
            log.info("There are no features, so nodes are described by degree and curvature.")
        return fitted

    def _fit_relational(
        self, dataset: Dataset, excluded: Collection[int | None], label: LabelInputs | None
    ) -> None:
        self.relational = RelationalPlan.fit(dataset, excluded, label)
        self.column_uses += self.relational.uses
        if summaries := self.relational.summary_encodings(dataset):
            self.columns += summaries
            names, description = [summary.name for summary in summaries], "summaries of linked rows"
            self.column_uses.append(
                ColumnUse(description=description, names=names[:12], count=len(names))
            )
            log.info(
                "Features include %d %s, such as %s.", len(names), description, examples(names, 3)
            )

    def encode_graphs(self, dataset: Dataset, checks_drift: bool) -> EncodedGraphs | None:
        """Return the features of the nodes and the edges, if the dataset is a collection."""
        if self.collection is None or dataset.collection is None:
            return None
        return self.collection.encode(dataset.collection, checks_drift)

    def with_summaries(self, dataset: Dataset) -> Dataset:
        """Return the dataset with what its linked tables add. `transform` needs that."""
        return self.relational.apply(dataset) if self.relational else dataset

    @property
    def is_summary_feature(self) -> NDArray[np.bool_]:
        """For each of the table's features, whether it summarises linked rows."""
        widths = [column.width for column in self.columns]
        return np.repeat([column.kind == "summary" for column in self.columns], widths).astype(bool)

    def transform(self, nodes: NodeSet, checks_drift: bool = True) -> "NodeFeatures":
        """Return the features of `nodes`. `encode_columns` explains `checks_drift`.

        Raises:
            InputError: If the nodes lack the table or the matrix that training had.
        """
        table_features, matrix = sparse.coo_array((len(nodes.ids), 0)), None
        if self.columns and nodes.table is None:
            names = examples((column.name for column in self.columns), 20)
            raise InputError(f"This model needs a node table with the columns {names}.")
        if self.columns and nodes.table is not None:
            table_features = encode_columns(nodes.table, self.columns, checks_drift)
        if self.matrix_width:
            if not nodes.matrix or nodes.matrix.width != self.matrix_width:
                raise InputError(
                    f"This model needs {self.matrix_width} features per node, from a dataset, a "
                    "Data or `features=`; this graph has "
                    f"{nodes.matrix.width if nodes.matrix else 'none'}."
                )
            matrix = nodes.matrix.capped(self.matrix_ranges)
        return NodeFeatures(self, table_features, matrix)

    @property
    def has_features(self) -> bool:
        return bool(self.columns or self.matrix_width or self.collection)

    @property
    def table_width(self) -> int:
        """The number of features that come from the table."""
        return sum(column.width for column in self.columns)

    @property
    def column_names(self) -> list[str]:
        """The names of the table columns that are used, followed by those of the matrix."""
        return [column.name for column in self.columns] + self._matrix_names

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature, such as `power=solar`."""
        names = [name for column in self.columns for name in column.feature_names]
        return names + self._matrix_names

    @property
    def _matrix_names(self) -> list[str]:
        return [f"x[{index}]" for index in range(self.matrix_width)]

    @property
    def is_sparse_feature(self) -> NDArray[np.bool_]:
        """For each of the table's features, whether it is mostly zero, as a word's is."""
        return np.array([flag for column in self.columns for flag in column.sparse_features], bool)

    @property
    def table_is_bag_of_words(self) -> bool:
        """Whether the table has many features, most of which are sparse."""
        is_sparse = self.is_sparse_feature
        return bool(is_sparse.sum() >= max(MIN_WORD_FEATURES, len(is_sparse) / 2))


# A function like `Preprocessor.fit`. A resumed run supplies one that returns its saved result.
FitPreprocessor = Callable[[Dataset, Collection[int], LabelInputs | None], Preprocessor]


@dataclass(frozen=True, eq=False)
class NodeFeatures:
    """The features of some nodes, before any model's own scaling. They do not depend on edges.

    Attributes:
        preprocessor: The preprocessor that made them.
        table: The encoded table columns, with shape `(nodes, preprocessor.table_width)`.
        matrix: The feature matrix with its outliers capped, if the run uses one.
    """

    preprocessor: Preprocessor
    table: sparse.coo_array
    matrix: FeatureMatrix | None

    @property
    def num_nodes(self) -> int:
        return int(self.table.shape[0])

    @property
    def matrix_is_bag_of_words(self) -> bool:
        return self.matrix is not None and self.matrix.is_bag_of_words

    @property
    def is_bag_of_words(self) -> bool:
        """Whether the table or the matrix has many features that are mostly zero."""
        return self.matrix_is_bag_of_words or self.preprocessor.table_is_bag_of_words

    @cached_property
    def table_by_row(self) -> sparse.csr_array:
        """`table` in the form from which rows can be read. A large one is on disk."""
        return to_csr(self.table)

    def row_range(self, rows: slice) -> "NodeFeatures":
        """Return the features of a slice of the nodes. A dense matrix is not copied."""
        if len(range(self.num_nodes)[rows]) == self.num_nodes:
            return self
        if self.matrix and not self.matrix.tensor.is_sparse:
            matrix = FeatureMatrix(self.matrix.tensor[rows])
            return NodeFeatures(self.preprocessor, self.table_by_row[rows].tocoo(), matrix)
        return self.subset(np.arange(self.num_nodes)[rows])

    def arrays_to_hash(self) -> Iterator[NDArray[Any]]:
        """Yield arrays that together determine the features."""
        yield from (*self.table.coords, self.table.data)
        if self.matrix and (x := self.matrix.tensor).is_sparse:
            yield from (x.indices().numpy(), x.values().numpy())
        elif self.matrix:
            yield from (chunk.numpy() for chunk in self.matrix.chunks())

    def subset(self, rows: NDArray[np.int64]) -> "NodeFeatures":
        """Return the features of the nodes at the given positions."""
        matrix = self.matrix and FeatureMatrix(self.matrix.rows(rows))
        return NodeFeatures(self.preprocessor, self.table_by_row[rows].tocoo(), matrix)

    def without_summaries(self) -> "NodeFeatures":
        """Return the features with 0 in the place of all that comes from linked rows."""
        if not self.preprocessor.is_summary_feature.any():
            return self
        is_own = ~self.preprocessor.is_summary_feature[self.table.coords[1]]
        entries = self.table.data[is_own], tuple(axis[is_own] for axis in self.table.coords)
        return NodeFeatures(
            self.preprocessor, sparse.coo_array(entries, self.table.shape), self.matrix
        )

    def own_hashes(self) -> NDArray[np.uint64]:
        """Return a hash of each node's features that come from its own cells."""
        return row_colours(self.without_summaries().table_by_row, _HASH_GRID)

    def with_summaries_of(self, nodes: NodeSet) -> "NodeFeatures":
        """Return the features with their summaries, which come last, encoded again from `nodes`."""
        summaries = [column for column in self.preprocessor.columns if column.kind == "summary"]
        if not summaries or nodes.table is None:
            return self
        blocks = [self.table.tocsc()[:, : -len(summaries)], encode_columns(nodes.table, summaries)]
        return NodeFeatures(self.preprocessor, sparse.hstack(blocks, "coo"), self.matrix)

    def dense_columns(self, features: list[int]) -> NDArray[np.float64]:
        """Return some of the table's features as an array."""
        places = np.full(self.table.shape[1], -1)
        places[features] = np.arange(len(features))
        rows, columns = self.table.coords[0].astype(np.int64), places[self.table.coords[1]]
        cells, values = (
            (rows * len(features) + columns)[columns >= 0],
            self.table.data[columns >= 0],
        )
        sums = np.bincount(cells, values, self.num_nodes * len(features))
        return np.asarray(sums, np.float64).reshape(-1, len(features))

    def blocks(self) -> list[Any]:
        """Return whichever of the table and the matrix exist, each as an array or a CSR array."""
        blocks = [self.table_by_row] if self.preprocessor.columns else []
        return [*blocks, self.matrix.to_numpy_or_csr()] if self.matrix else blocks

    def read_rows(self, read: Callable[[NDArray[np.int64]], Any], nodes: NDArray[np.int64]) -> Any:
        """Return `read(nodes)`, without loading the whole of a memory-mapped matrix."""
        return self.matrix.read_in_order(read, nodes) if self.matrix else read(nodes)

    @cached_property
    def similarity(self) -> FeatureSimilarity | None:
        """The measure of how similar two nodes' features are, or `None` without features."""
        if not self.preprocessor.has_features:
            return None
        if self.is_bag_of_words:
            return FeatureSimilarity.from_word_counts(self.blocks())
        return FeatureSimilarity.from_numbers(self.blocks())

    def word_counts(self, include_matrix: bool) -> NDArray[np.int64]:
        """Return how many of each node's bag-of-words features are not zero."""
        counts = np.zeros(self.num_nodes, np.int64)
        if self.preprocessor.table_is_bag_of_words:
            rows, features = self.table.coords
            is_word = self.preprocessor.is_sparse_feature[features]
            counts += np.bincount(rows[is_word], minlength=self.num_nodes)
        if include_matrix and self.matrix and (x := self.matrix.tensor).is_sparse:
            counts += np.bincount(x.indices()[0][x.values() != 0], minlength=self.num_nodes)
        elif include_matrix and self.matrix:
            chunks = self.matrix.chunks()
            counts += np.concatenate([np.count_nonzero(c.numpy(), axis=1) for c in chunks])
        return counts

    def sketch(self) -> NDArray[np.float32]:
        """Return a few random projections of each node's features, to recognise it by later."""

        def directions(width: int) -> NDArray[np.float32]:
            # Saved runs rely on these numbers, and only the legacy generator's never change.
            return np.random.RandomState(0).randn(width, _SKETCH_WIDTH).astype(np.float32)

        sketch = np.zeros((self.num_nodes, _SKETCH_WIDTH), np.float32)
        sketch += self.table @ directions(self.table.shape[1])
        if self.matrix:
            onto = torch.from_numpy(directions(self.matrix.width))
            sketch += torch.cat([chunk.float() @ onto for chunk in self.matrix.chunks()]).numpy()
        return sketch
