"""`GraphEmbedder`, the scikit-learn style interface to `geomoe.embedding`. It needs no PyTorch."""

import copy
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack, cast, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from geomoe._util.errors import InputError, check_seed
from geomoe._util.files import PathLike, locked_folder
from geomoe._util.machine import usable_cores
from geomoe._util.notebook import NotebookSummaryMixin, TableRows
from geomoe.embedding.embedding import Embedding
from geomoe.embedding.out_of_sample import add_nodes, align_sides
from geomoe.embedding.runner import Runner
from geomoe.embedding.selection import Objective, embed_graph
from geomoe.embedding.spaces import MAX_DIMENSIONS, candidate_spaces
from geomoe.embedding.summary import ReportData, Scores, read_colours
from geomoe.graph import Graph, Lengths
from geomoe.graph.sources import single_graph
from geomoe.io.cells import as_text
from geomoe.io.edges import read_graph
from geomoe.io.graph_reader import read_graph_and_nodes, with_training_options
from geomoe.io.options import ReadOptions
from geomoe.io.pairs import find_nodes, find_pairs
from geomoe.store.disk import check_free
from geomoe.store.embeddings import EmbeddingRun, SavedEmbedding, open_embedding, write_embedding

_MAX_LENGTH_EXPONENT = 100


class EdgeOptions(TypedDict, total=False):
    """The keyword arguments that say how to read a table of edges."""

    source: str | int | None
    target: str | int | None
    encoding: str | None
    bipartite: bool


class GraphEmbedder(NotebookSummaryMixin, BaseEstimator):  # type: ignore[misc]
    """Embed a graph's nodes in a low-dimensional space that preserves the graph's distances.

    After `fit`, the distance between any two nodes is computed from their coordinates, without the
    graph. No labels or features are needed. Each connected component is embedded by itself, so
    coordinates can be compared only within a component.

    Args:
        dimensions: The count of numbers for each node, from 1 to 256. A mixture's gate and a
            height each count as one.
        space: `"euclidean"`, `"hyperbolic"`, `"spherical"`, `"product"`, `"mixture"`,
            `"manhattan"` or `"maximum"`, optionally followed by `+height`. `"auto"` tries them
            all and keeps the best. Choose `"euclidean"` if the coordinates are for a tool that
            assumes it, such as k-means.
        objective: `"distance"` minimises the mean relative error of all distances. `"ranking"`
            puts each node's neighbours nearer to it than other nodes, for similarity search.
        seed: The random seed, which fixes the result for any number of threads. `None` draws one.
        threads: The number of CPU threads. The default is one for each available core.
        progress: Whether a long fit shows a progress bar on a terminal.

    Example:
        >>> model = GraphEmbedder(dimensions=2).fit([("a", "b"), ("b", "c"), ("c", "d")])
        >>> model.distance([("a", "d")]).round(2)
        array([3.])
    """

    def __init__(
        self,
        dimensions: int = 10,
        *,
        space: str = "auto",
        objective: str = "distance",
        seed: int | None = 0,
        threads: int | None = None,
        progress: bool = True,
    ) -> None:
        self.dimensions, self.space, self.objective = dimensions, space, objective
        self.seed, self.threads, self.progress = seed, threads, progress

    @property
    def scores_(self) -> dict[str, Any]:
        """The chosen `space`, its `distortion` and `mean_average_precision`, and other details.

        The key `euclidean` has the same scores for Euclidean space, as a baseline. This is the
        object that `geomoe embed` can print as JSON.

        Example:
            >>> scores = GraphEmbedder(dimensions=2).fit([("a", "b"), ("b", "c")]).scores_
            >>> scores["space"], round(scores["distortion"], 2)
            ('euclidean', 0.0)
        """
        check_is_fitted(self, "run_")
        return self.run_.scores.model_dump(mode="json")

    @property
    def nodes_(self) -> NDArray[Any]:
        """The id of the node in each row of `embedding_`.

        Example:
            >>> model = GraphEmbedder(2, space="euclidean").fit([("a", "b"), ("b", "c")])
            >>> model.nodes_.tolist()
            ['a', 'b', 'c']
        """
        return self._fitted.nodes.ids

    @property
    def embedding_(self) -> NDArray[np.float64]:
        """The nodes' numbers, with shape `(nodes, dimensions)`. `coordinates` names the columns.

        Example:
            >>> model = GraphEmbedder(2, space="euclidean").fit([("a", "b"), ("b", "c")])
            >>> model.embedding_.shape
            (3, 2)
        """
        return self._fitted.points.table_in_graph_units()

    def fit(
        self,
        data: Any,
        nodes: Any = None,
        *,
        lengths: Lengths = None,
        colour: str | None = None,
        id: str | None = None,
        out: PathLike | None = None,
        overwrite: bool = False,
        **reading: Unpack[EdgeOptions],
    ) -> Self:
        """Choose a space and embed a graph in it.

        Args:
            data: The graph, as an edge file, a data frame, pairs of ids, a sparse matrix, or a
                networkx or PyTorch Geometric graph.
            nodes: A file or data frame with a row for each node.
            lengths: The name of the edges' column or attribute of lengths, or a length for each
                edge. By default, distances count hops.
            colour: The name of a node column or attribute that colours the report's map.
            id: The id column of `nodes`. The default is the column that matches the edges.
            out: A folder to save the result in. It is checked before the fit starts.
            overwrite: Whether to replace what is already in `out`.
            **reading: How to read a table of edges. `source` and `target` give the columns of the
                two ends, by name or by number from 1. `encoding` is that of a text file.
                `bipartite=True` keeps the ids of the two sides apart.

        Returns:
            This embedder, fitted.

        Raises:
            InputError: If an argument is invalid, the graph cannot be read or has no edges, or
                `out` is not empty and `overwrite` is false.

        Example:
            >>> import pandas as pd
            >>> roads = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "km": [3, 4]})
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(roads, lengths="km")
            >>> model.distance([("a", "c")]).round(1)
            array([7.])
        """
        objective = cast(Objective, str(self.objective).lower())
        space_name = str(self.space).lower()
        if objective not in get_args(Objective):
            raise InputError(f"`objective=` must be distance or ranking, not {self.objective!r}.")
        dimensions = _positive_int(self.dimensions, "dimensions", MAX_DIMENSIONS)
        spaces = candidate_spaces(space_name, dimensions)
        check_seed(seed := secrets.randbits(32) if self.seed is None else self.seed)
        runner, data, options = self._runner(int(seed)), single_graph(data), _read_options(reading)
        with _reserve_folder(out, overwrite):
            graph, table = read_graph_and_nodes(
                data, nodes, options, id=id, label=colour, lengths=lengths, takes_lengths=True
            )
            _check_embeddable(graph)
            colours = [] if colour is None else read_colours(data, table, str(colour))
            selection = embed_graph(graph, spaces, objective, runner)
            is_file = isinstance(data, str | os.PathLike)
            self.run_ = EmbeddingRun(
                title=Path(data).name if is_file else str(getattr(data, "name", "") or "graph"),
                seed=runner.seed,
                asked=space_name,
                space=selection.best.points.space,
                reading={k: v for k, v in vars(options).items() if v and k != "encoding"},
                lengths=lengths if isinstance(lengths, str) else graph.lengths is not None,
                colour=None if colour is None else str(colour),
                scores=Scores.from_selection(graph, selection, objective),
            )
            self._embedding = Embedding.from_fit(graph, selection.components, selection.best.points)
            self._report_data = ReportData.from_selection(graph, selection, objective, colours)
            if out is not None:
                self._write(out)
        return self

    def distance(self, pairs: Any, *, encoding: str | None = None) -> NDArray[np.float64]:
        """Return the embedded distance for each pair of nodes.

        Args:
            pairs: Pairs of ids, as a list, an array, a data frame or a file.
            encoding: The encoding of `pairs`, if it is a text file. The default is UTF-8.

        Returns:
            One distance for each pair, in hops or in the unit of the edges' lengths. It is
            infinite for nodes in different components.

        Raises:
            InputError: If an id is not in the embedding.

        Example:
            >>> edges = [("a", "b"), ("b", "c"), ("x", "y")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(edges)
            >>> model.distance([("a", "b"), ("a", "c"), ("a", "x")]).round(1)
            array([ 1.,  2., inf])
        """
        return self._fitted.distance(self._find_pairs(pairs, encoding))

    def measure_pairs(self, pairs: Any, *, encoding: str | None = None) -> pd.DataFrame:
        """Return the result of `distance` as a table, beside the ids.

        Args:
            pairs: Pairs of ids, as a list, an array, a data frame or a file.
            encoding: The encoding of `pairs`, if it is a text file. The default is UTF-8.

        Returns:
            A row for each pair, with the columns `source`, `target` and `distance`.

        Raises:
            InputError: If an id is not in the embedding.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> model.measure_pairs([("a", "c"), ("d", "a")]).round(1)
              source target  distance
            0      a      c       2.0
            1      d      a       3.0
        """
        return self._pair_table(self._find_pairs(pairs, encoding))

    def nearest(self, only: Any = None, top: int = 5) -> pd.DataFrame:
        """Find the nearest nodes to some nodes, by an exact search of their components.

        Args:
            only: One id or several to search from. The default is every node.
            top: The number of nodes to list for each. A small component gives fewer.

        Returns:
            A table with the columns `source`, `target`, `distance` and `rank`. Each source's
            nearest node has rank 1.

        Raises:
            InputError: If an id is not in the embedding, or `top` is not a positive integer.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> model.nearest("a", top=2).round(1)
              source target  distance  rank
            0      a      b       1.0     1
            1      a      c       2.0     2
        """
        fitted, top = self._fitted, _positive_int(top, "top")
        if isinstance(only, tuple) and str(only) in as_text(self.nodes_):
            only = [only]  # The tuple is one node's id, as in a networkx grid.
        sources = np.arange(len(self.nodes_)) if only is None else find_nodes(fitted.nodes, only)
        pairs, ranks = fitted.nearest(sources, min(top, len(self.nodes_)), self._runner(seed=0))
        return self._pair_table(pairs).assign(rank=ranks)

    def coordinates(self) -> pd.DataFrame:
        """Return `embedding_` as a table with named columns.

        Returns:
            A row for each node, with its `id` and a column for each number, such as
            `hyperbolic_1`, `gate` or `height`. If the graph is not connected, a last column gives
            the node's `component`, where 0 is the largest.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> table = model.coordinates().set_index("id")
            >>> list(table.index), list(table.columns)
            (['a', 'b', 'c', 'd'], ['euclidean_1', 'euclidean_2'])
        """
        table = pd.DataFrame(self.embedding_, columns=self.run_.space.column_names)
        table.insert(0, "id", pd.Series(self.nodes_).infer_objects())
        component = self._fitted.component
        return table.assign(component=component) if component.any() else table

    def place(self, edges: Any, *, lengths: Lengths = None, **reading: Unpack[EdgeOptions]) -> Self:
        """Embed new nodes by their edges, without moving any old node.

        Components are never joined, and a new shortcut does not bring old nodes nearer. Fit again
        for either. `scores_` and the report still describe only the nodes that were fitted.

        Args:
            edges: The new nodes' edges, in any form that `fit` accepts. Edges between two old
                nodes are ignored, so this may be the whole graph as it has grown.
            lengths: The edges' lengths, as in `fit`. The default is the column that `fit` used.
            **reading: How to read a table of edges, as in `fit`. The defaults are what `fit` used.

        Returns:
            A copy of this embedder, with the new nodes after the old ones.

        Raises:
            InputError: If a new node's edges lead to no old node, or if only one of this call and
                `fit` had lengths.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> grown = model.place([("d", "e")])
            >>> grown.distance([("a", "e")]).round(1)
            array([4.])
            >>> len(model.nodes_), len(grown.nodes_)
            (4, 5)
        """
        old, run, edges = self._fitted, self.run_, single_graph(edges)
        if lengths is None and isinstance(run.lengths, str):
            lengths = run.lengths
        options = ReadOptions(**with_training_options(edges, run.title, run.reading, reading))
        graph = align_sides(old.nodes, read_graph(edges, lengths, options))
        if bool(run.lengths) != (graph.lengths is not None):
            advice = "by lengths, so give" if run.lengths else "by hops, so leave out"
            raise InputError(f"The embedding measures {advice} `lengths=`.")
        extended = copy.copy(self)
        extended._embedding = add_nodes(old, graph, run.scores.objective, self._runner(run.seed))
        return extended

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Save the embedding as a run, which `load`, `geomoe predict` and `geomoe report` open.

        Ids that are neither text nor numbers, such as tuples, are saved as text. They can still
        be looked up in their original form.

        Args:
            folder: The folder to write, which is created if needed.
            overwrite: Whether to replace what is already in `folder`.

        Raises:
            InputError: If `folder` is not empty and `overwrite` is false.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> model.save("map")
            >>> model.place([("d", "e")]).save("map", overwrite=True)
            >>> GraphEmbedder.load("map").nodes_.tolist()
            ['a', 'b', 'c', 'd', 'e']
        """
        check_is_fitted(self, "run_")
        with _reserve_folder(folder, overwrite):
            self._write(folder)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Open a saved embedding. The graph is not needed.

        Args:
            folder: A folder that `save`, `fit` or `geomoe embed` wrote.

        Returns:
            A fitted embedder.

        Raises:
            InputError: If the folder holds no run, another kind of run, or a damaged one.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> GraphEmbedder(dimensions=2, space="euclidean").fit(path).save("map")
            >>> GraphEmbedder.load("map").distance([("a", "d")]).round(1)
            array([3.])
        """
        run, embedding, report_data = open_embedding(Path(folder))
        loaded = cls(
            run.space.dimensions, space=run.asked, objective=run.scores.objective, seed=run.seed
        )
        loaded.run_, loaded._embedding, loaded._report_data = run, embedding, report_data
        return loaded

    @property
    def _fitted(self) -> Embedding:
        check_is_fitted(self, "run_")
        return self._embedding

    def _summary(self) -> list[str | TableRows]:
        """Return the lines and the table that a notebook shows."""
        if not hasattr(self, "run_"):
            return []
        scores = self.run_.scores
        heading = f"An embedding of {self.run_.title}: {scores.space}, {scores.numbers}"
        return [heading, scores.rows(), *scores.remarks()]

    def _runner(self, seed: int) -> Runner:
        threads = usable_cores() if self.threads is None else _positive_int(self.threads, "threads")
        return Runner(seed, threads, self.progress)

    def _find_pairs(self, pairs: Any, encoding: str | None) -> NDArray[np.int64]:
        """Return the positions of pairs of ids. A table is read by the fitted edges' columns."""
        nodes, options = self._fitted.nodes, self.run_.reading
        ends = nodes.sides.names if nodes.sides else (options.get("source"), options.get("target"))
        return find_pairs(nodes, pairs, ReadOptions(ends[0], ends[1], encoding))

    def _pair_table(self, pairs: NDArray[np.int64]) -> pd.DataFrame:
        source, target = self.nodes_[pairs].T
        columns = {"source": source, "target": target, "distance": self._fitted.distance(pairs)}
        return pd.DataFrame(columns).infer_objects()

    def _write(self, folder: PathLike) -> None:
        write_embedding(Path(folder), SavedEmbedding(self.run_, self._embedding, self._report_data))


def _positive_int(value: object, argument: str, limit: float = np.inf) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and 1 <= int(value) <= limit):
        bound = "" if limit == np.inf else f" to {limit}"
        raise InputError(f"`{argument}=` must be a whole number from 1{bound}, not {value!r}.")
    return int(value)


def _read_options(reading: EdgeOptions) -> ReadOptions:
    if unknown := reading.keys() - EdgeOptions.__annotations__.keys():
        hint = " The lengths of edges are `lengths=`." if unknown & {"weight", "length"} else ""
        raise TypeError(f"There is no argument {min(unknown)!r}.{hint}")
    return ReadOptions(**reading)


def _check_embeddable(graph: Graph) -> None:
    if not graph.num_edges:
        raise InputError("The graph has no edges, so it has no distances to keep.")
    limit = _MAX_LENGTH_EXPONENT
    if graph.lengths is not None and np.abs(np.log10(graph.lengths)).max() > limit:
        raise InputError(f"Lengths must be from 1e-{limit} to 1e{limit}.")


@contextmanager
def _reserve_folder(folder: PathLike | None, overwrite: bool) -> Iterator[None]:
    """Lock an output folder, if there is one, and refuse one with files unless `overwrite`."""
    if folder is None:
        yield
        return
    with locked_folder(Path(folder)):
        if not overwrite:
            check_free(Path(folder), can_resume=False)
        yield
