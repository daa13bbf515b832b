"""Whatever a user passes as data, read once into a graph and what is known of its nodes."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch_geometric.data import Data

from geomoe._util.arrays import marked_writable
from geomoe._util.chunks import passing
from geomoe._util.errors import InputError, examples
from geomoe.data.matrix_ranges import MatrixRanges, MatrixSummary
from geomoe.features.columns import ColumnChoices, ColumnEncoding, encode_columns
from geomoe.features.pairs import FeatureSimilarity
from geomoe.features.structure import centralities
from geomoe.graph import Graph, is_instance
from geomoe.graph.sources import single_graph
from geomoe.io.cells import listed
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.matrix import read_matrix
from geomoe.io.nodes import NodeTable
from geomoe.io.options import ReadOptions
from geomoe.nn.features import is_mostly_zero

Options = TypeVar("Options", ReadOptions, ColumnChoices)

MASKS = ("train_mask", "val_mask", "test_mask")

_LEAST_WORDS = 100
_CELLS_AT_ONCE = 1 << 22
_BYTES_MAPPED_AT_ONCE = 1 << 27
_SKETCH_WIDTH = 4


class Reading(TypedDict, total=False):
    """The keyword arguments, beside ``id``, of every method that takes data."""

    source: str | int | None
    target: str | int | None
    encoding: str | None
    bipartite: bool
    weight: str | int | None
    time: str | int | None
    features: Any
    unlabelled: Any
    ignore: str | Sequence[str]
    category: str | Sequence[str]
    text: str | Sequence[str]
    text_model: str | None


@dataclass(frozen=True)
class GraphData:
    """A graph and what came with it. Nothing later goes back to the user's files or objects.

    Attributes:
        options, choices, unlabelled: What the user said of the edges, the columns and the labels.
        nodes: A table with a row for each node.
        matrix: Features as they were given. :attr:`x` checks them, when a model needs them.
        attributes: A PyG ``Data``'s ``y`` and masks; ``None`` for any other input.
        dataset: The name of a shipped dataset, which recipes may have settings for.
        trained_ranges: At prediction, the ranges of the matrix that the model was trained on.
    """

    graph: Graph
    options: ReadOptions
    choices: ColumnChoices
    unlabelled: tuple[str, ...]
    title: str = "graph"
    nodes: NodeTable | None = None
    matrix: Any = None
    attributes: Mapping[str, Any] | None = None
    dataset: str | None = None
    trained_ranges: MatrixRanges | None = None
    _of_edges: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    _of_nodes: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Without :attr:`x`, which would be a copy of a matrix that may be memory-mapped."""
        return {name: value for name, value in vars(self).items() if name != "_checked_matrix"}

    @property
    def lasting_options(self) -> dict[str, str | int | bool]:
        """What was said of the edges, which holds at prediction too unless it is said anew."""
        return {k: v for k, v in vars(self.options).items() if v and k != "encoding"}

    def on(self, graph: Graph, nodes: NDArray[np.int64] | None = None) -> "GraphData":
        """With other edges among the same nodes, or among some ``nodes`` of them."""
        if nodes is not None:
            table = self.nodes and replace(self.nodes, table=self.nodes.table.rows(nodes))
            x = None if self.x is None else self.x_rows(nodes)
            subset = replace(self, graph=graph, nodes=table, matrix=x, trained_ranges=self.x_ranges)
            # Encoded anew, a column that is blank in just these rows would be refused.
            if columns := self._of_nodes.get("columns"):
                cells = self.encoded(columns).tocsr()[nodes].tocoo()
                subset._of_nodes.update(columns=columns, cells=cells)
            return subset
        other = replace(self, graph=graph)
        vars(other)["_of_nodes"] = self._of_nodes
        of_matrix = vars(self).keys() & {"_checked_matrix", "matrix_is_words"}
        vars(other).update({name: vars(self)[name] for name in of_matrix})
        return other

    @cached_property
    def arc_weights(self) -> NDArray[np.float32] | None:
        return self.graph.arc_weights()

    def centralities(self, weighted: bool) -> NDArray[np.float64]:
        if weighted not in self._of_edges:
            self._of_edges[weighted] = centralities(
                self.graph, self.arc_weights if weighted else None
            )
        found: NDArray[np.float64] = self._of_edges[weighted]
        return found

    def encoded(self, columns: list[ColumnEncoding]) -> sparse.coo_array:
        """The node table under an encoding. A run's networks all ask for the same."""
        if self.nodes is None:
            names = examples((column.name for column in columns), 20)
            raise InputError(f"This model needs a node table with the columns {names}.")
        if self._of_nodes.get("columns") != columns:
            self._of_nodes.update(columns=columns, cells=encode_columns(self.nodes.table, columns))
        return self._of_nodes["cells"]

    def likeness(
        self, columns: list[ColumnEncoding], with_matrix: bool
    ) -> FeatureSimilarity | None:
        if not (columns or with_matrix):
            return None
        if self._of_nodes.get("likeness of") != (columns, with_matrix):
            blocks: list[Any] = [self.encoded(columns).tocsr()] if columns else []
            if with_matrix and (x := self.x) is not None:
                blocks.append(as_csr(x) if x.is_sparse else x.numpy())
            are_words = table_is_words(columns) or (with_matrix and self.matrix_is_words)
            made = (
                FeatureSimilarity.of_words(blocks)
                if are_words
                else FeatureSimilarity.of_numbers(blocks)
            )
            self._of_nodes.update({"likeness of": (columns, with_matrix), "likeness": made})
        found: FeatureSimilarity = self._of_nodes["likeness"]
        return found

    def has_words(self, columns: list[ColumnEncoding]) -> bool:
        """Whether there are many features, most of them mostly zero."""
        return self.matrix_is_words or table_is_words(columns)

    @cached_property
    def matrix_is_words(self) -> bool:
        return self.x is not None and self.x.size(1) >= _LEAST_WORDS and is_mostly_zero(self.x)

    def word_counts(self, columns: list[ColumnEncoding], of_matrix: bool) -> NDArray[np.int64]:
        """Each node's features that are not zero."""
        nodes, x = self.graph.num_nodes, self.x
        counts = np.zeros(nodes, np.int64)
        if table_is_words(columns):
            rows, features = self.encoded(columns).coords
            counts += np.bincount(rows[are_sparse(columns)[features]], minlength=nodes)
        if of_matrix and x is not None and x.is_sparse:
            counts += np.bincount(x.indices()[0][x.values() != 0], minlength=nodes)
        elif of_matrix and x is not None:
            counts += np.concatenate([np.count_nonzero(c.numpy(), axis=1) for c in self.chunks(x)])
        return counts

    def sketch(self, columns: list[ColumnEncoding], with_matrix: bool) -> NDArray[np.float32]:
        """A few random projections of each node's features, by which to know it again."""
        sketch = np.zeros((self.graph.num_nodes, _SKETCH_WIDTH), np.float32)

        def directions(width: int) -> NDArray[np.float32]:
            # Saved runs rely on these numbers, and only the legacy generator's never change.
            return np.random.RandomState(0).randn(width, _SKETCH_WIDTH).astype(np.float32)

        if columns:
            cells = self.encoded(columns)
            sketch += cells @ directions(cells.shape[1])
        if with_matrix and (x := self.x) is not None:
            onto = torch.from_numpy(directions(x.size(1)))
            sketch += torch.cat([chunk.float() @ onto for chunk in self.chunks(x)]).numpy()
        return sketch

    @property
    def x(self) -> Tensor | None:
        """The matrix of features. Without outliers it is no copy, so it may be memory-mapped."""
        return self._checked_matrix[0]

    @property
    def x_ranges(self) -> MatrixRanges:
        """The ranges by which the outliers of :attr:`x` were capped."""
        return self._checked_matrix[1]

    @cached_property
    def _checked_matrix(self) -> tuple[Tensor | None, MatrixRanges]:
        if self.matrix is None:
            return None, MatrixRanges()
        x = _as_tensor(self.matrix).detach().cpu()
        if not x.numel():
            return None, MatrixRanges()
        x = x.clone() if x.is_inference() else x  # Which could not be used for training.
        x = x.float() if x.dtype == torch.bfloat16 else x
        x = x.reshape(len(x), -1) if x.layout == torch.strided else x.to_sparse_coo().coalesce()
        if len(x) != self.graph.num_nodes:
            raise InputError(f"x has {len(x):,} rows for {self.graph.num_nodes:,} nodes.")
        summary = MatrixSummary.of(x, self.chunks)
        ranges = self.trained_ranges or MatrixRanges.fit(x, summary, self.chunks)
        return ranges.capped(x, summary, self.chunks), ranges

    def chunks(self, x: Tensor) -> Iterator[Tensor]:
        """A pass over the rows of :attr:`x` that leaves a mapped file on disk."""
        chunks = [x] if x.is_sparse else x.split(_CELLS_AT_ONCE // x.size(1) + 1)
        return passing(chunks, self.matrix)

    def x_rows(self, nodes: NDArray[np.int64]) -> Tensor:
        """Some of its rows, in the same way."""
        x = self.x
        assert x is not None

        def rows(some: NDArray[np.int64]) -> Tensor:
            return x.index_select(0, torch.from_numpy(some))

        if x.is_sparse:
            return rows(nodes)
        return torch.from_numpy(self.scattered(lambda some: rows(some).numpy(), nodes))

    def scattered(self, read: Callable[[NDArray[np.int64]], Any], nodes: NDArray[np.int64]) -> Any:
        """``read(nodes)``, an array or a CSR array, from a stretch of a mapped file at a time.

        The system maps much around each row, so a few thousand at once would bring in all of it.
        """
        mapped = self.matrix.nbytes if isinstance(self.matrix, np.memmap) else 0
        if (count := min(mapped // _BYTES_MAPPED_AT_ONCE, len(nodes))) < 2:
            return read(nodes)
        order = nodes.argsort()
        found = [read(own) for own in passing(np.array_split(nodes[order], count), self.matrix)]
        if any(map(sparse.issparse, found)):
            return sparse.vstack([*map(sparse.csr_array, found)], "csr")[order.argsort()]
        return np.concatenate(found)[order.argsort()]


def are_sparse(columns: list[ColumnEncoding]) -> NDArray[np.bool_]:
    """For each of the columns' features."""
    return np.array([flag for column in columns for flag in column.sparse_features], bool)


def table_is_words(columns: list[ColumnEncoding]) -> bool:
    flags = are_sparse(columns)
    return bool(flags.sum() >= max(_LEAST_WORDS, len(flags) / 2))


def read_data(
    data: Any,
    nodes: Any = None,
    *,
    id: str | None = None,
    usual_id: str | None = None,
    label: str | None = None,
    edge_split: str | None = None,
    edge_label: str | None = None,
    lenient: bool = False,
    **reading: Unpack[Reading],
) -> GraphData:
    """``usual_id`` is preferred where no ``id`` is given. ``label`` helps to find the header."""
    if unknown := reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    data, id = single_graph(data), None if id is None else str(id)
    features, options = reading.get("features"), _picked(ReadOptions, reading)
    options = replace(options, edge_split=edge_split, edge_label=edge_label, lenient=lenient)
    if isinstance(data, Data) and (nodes is not None or features is not None):
        raise InputError("A dataset or a PyG Data carries its own features and labels.")
    graph, table = read_graph_and_nodes(data, nodes, options, id=id, usual_id=usual_id, label=label)
    if not graph.num_nodes:
        raise InputError("The graph has no nodes.")
    choices, unlabelled = _picked(ColumnChoices, reading), listed(reading.get("unlabelled"))
    if choices != ColumnChoices() and table is None:
        raise InputError("There is no node table (`nodes=`) to choose columns from.")
    read = GraphData(graph, options, choices, tuple(unlabelled), nodes=table)
    if isinstance(data, Data):
        name = getattr(data, "name", "graph")
        attributes = {key: data[key] for key in ("y", *MASKS) if key in data}
        dataset = name if isinstance(name, str) else None
        return replace(read, title=str(name), matrix=data.x, attributes=attributes, dataset=dataset)
    if features is not None and table is None and not is_instance(data, "networkx", "Graph"):
        raise InputError("`features=` needs a node table (`nodes=`), which orders its rows.")
    return replace(
        read,
        title=Path(data).name if isinstance(data, str | os.PathLike) else "graph",
        matrix=None if features is None else read_matrix(features, graph.num_nodes),
    )


def as_csr(x: Tensor) -> sparse.csr_array:
    return sparse.csr_array((x.values().float().numpy(), tuple(x.indices().numpy())), x.shape)


def _as_tensor(matrix: Any) -> Tensor:
    if not sparse.issparse(matrix):
        return torch.as_tensor(marked_writable(matrix))
    entries = matrix.tocoo()
    places, values = torch.tensor(np.stack(entries.coords)), torch.tensor(entries.data)
    if values.float().isfinite().all():  # Otherwise it has outliers, which are capped first.
        values = values.float()
    return torch.sparse_coo_tensor(places, values, entries.shape, check_invariants=False)


def _picked(options: type[Options], reading: Mapping[str, Any]) -> Options:
    return options(**{f.name: reading[f.name] for f in fields(options) if f.name in reading})
