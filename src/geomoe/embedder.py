"""Embedding, in scikit-learn's manner. It needs no PyTorch."""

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

from geomoe._util.errors import InputError
from geomoe._util.files import PathLike, claimed_folder
from geomoe._util.machine import usable_cores
from geomoe._util.notebook import Rows, Summarised
from geomoe._util.seeds import check_seed
from geomoe.embedding.context import Context
from geomoe.embedding.embedding import Embedding
from geomoe.embedding.inputs import check_distances, colours_of, in_terms_of
from geomoe.embedding.placing import with_new_nodes
from geomoe.embedding.search import Objective, search
from geomoe.embedding.spaces import MOST_DIMENSIONS, spaces_named
from geomoe.embedding.summary import Evidence, Scores
from geomoe.graph import Lengths
from geomoe.graph.sources import single_graph
from geomoe.io.cells import as_text
from geomoe.io.edges import read_graph
from geomoe.io.graph_reader import read_graph_and_nodes, with_usual_options
from geomoe.io.options import ReadOptions
from geomoe.io.pairs import find_nodes, find_pairs, known_positions
from geomoe.store.disk import check_free
from geomoe.store.embeddings import EmbeddingRun, SavedEmbedding, open_embedding, write_embedding


class EdgeReading(TypedDict, total=False):
    source: str | int | None
    target: str | int | None
    encoding: str | None
    bipartite: bool


class GraphEmbedder(Summarised, BaseEstimator):  # type: ignore[misc]
    """Gives each node a few numbers, from which its distance to any other can be had.

    Args:
        dimensions: How many numbers, a gate or a height included.
        space: ``euclidean``, ``hyperbolic``, ``spherical``, ``product``, ``mixture``, ``manhattan``
            or ``maximum``, each of which may end in ``+height``. ``auto`` picks the best of all.
        objective: ``distance`` keeps all distances; ``ranking`` puts each node's neighbours first.
        seed: Fixes the result, whatever the number of threads. ``None`` draws one.
        threads: By default, one for each available core.
        progress: Whether a long fit shows a bar on a terminal.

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
        """The space that was chosen, and how faithful it is beside the Euclidean one."""
        check_is_fitted(self, "run_")
        return self.run_.scores.model_dump(mode="json")

    @property
    def nodes_(self) -> NDArray[Any]:
        """The id of each row of :attr:`embedding_`."""
        return self._fitted.nodes.ids

    @property
    def embedding_(self) -> NDArray[np.float64]:
        """A row of ``dimensions`` numbers for each node. :meth:`coordinates` names them."""
        return self._fitted.points.in_graph_units()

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
        **reading: Unpack[EdgeReading],
    ) -> Self:
        """Embeds an edge file, a data frame, pairs, a sparse matrix, or a networkx or PyG graph.

        Distances count hops, unless ``lengths`` names a column or attribute of the edges, or gives
        a number for each. ``colour`` names one of the nodes, for the report's map.

        Example:
            >>> import pandas as pd
            >>> roads = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "km": [3, 4]})
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(roads, lengths="km")
            >>> model.distance([("a", "c")]).round(1)
            array([7.])
        """
        objective = str(self.objective).lower()
        if objective not in get_args(Objective):
            raise InputError(f"`objective=` must be distance or ranking, not {self.objective!r}.")
        dimensions = _count(self.dimensions, "dimensions", MOST_DIMENSIONS)
        spaces = spaces_named(asked := str(self.space).lower(), dimensions)
        check_seed(seed := secrets.randbits(32) if self.seed is None else self.seed)
        context, data, options = self._context(int(seed)), single_graph(data), _options(reading)
        with _claimed(out, overwrite):
            graph, table = read_graph_and_nodes(
                data, nodes, options, id=id, label=colour, lengths=lengths, takes_lengths=True
            )
            check_distances(graph)
            colours = [] if colour is None else colours_of(data, table, str(colour))
            found = search(graph, spaces, cast(Objective, objective), context)
            is_file = isinstance(data, str | os.PathLike)
            self.run_ = EmbeddingRun(
                title=Path(data).name if is_file else str(getattr(data, "name", "") or "graph"),
                seed=context.seed,
                asked=asked,
                space=found.best.points.space,
                reading={k: v for k, v in vars(options).items() if v and k != "encoding"},
                lengths=lengths if isinstance(lengths, str) else graph.lengths is not None,
                colour=None if colour is None else str(colour),
                scores=Scores.of(graph, found, cast(Objective, objective)),
            )
            self._embedding = Embedding.of(graph, found.components, found.best.points)
            self._evidence = Evidence.of(graph, found, self.run_.scores.objective, colours)
            if out is not None:
                self._write(out)
        return self

    def distance(self, pairs: Any, *, encoding: str | None = None) -> NDArray[np.float64]:
        """For pairs of ids, given like edges. It is infinite between two components.

        Example:
            >>> edges = [("a", "b"), ("b", "c"), ("x", "y")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(edges)
            >>> model.distance([("a", "b"), ("a", "c"), ("a", "x")]).round(1)
            array([ 1.,  2., inf])
        """
        return self._fitted.distance(self._find_pairs(pairs, encoding))

    def measure_pairs(self, pairs: Any, *, encoding: str | None = None) -> pd.DataFrame:
        """:meth:`distance` as a table of ``source``, ``target`` and ``distance``.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> model.measure_pairs([("a", "c"), ("d", "a")]).round(1)
              source target  distance
            0      a      c       2.0
            1      d      a       3.0
        """
        return self._table_of(self._find_pairs(pairs, encoding))

    def nearest(self, only: Any = None, top: int = 5) -> pd.DataFrame:
        """The ``top`` nearest nodes to each id in ``only``, or to every node, by ``rank``.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> model.nearest("a", top=2).round(1)
              source target  distance  rank
            0      a      b       1.0     1
            1      a      c       2.0     2
        """
        fitted, top = self._fitted, _count(top, "top")
        if isinstance(only, tuple) and str(only) in as_text(self.nodes_):
            only = [only]
        sources = np.arange(len(self.nodes_)) if only is None else find_nodes(fitted.nodes, only)
        pairs, ranks = fitted.nearest(sources, min(top, len(self.nodes_)), self._context(0))
        return self._table_of(pairs).assign(rank=ranks)

    def coordinates(self) -> pd.DataFrame:
        """Each node's ``id`` and numbers, and its ``component`` if the graph has several.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> table = model.coordinates().set_index("id")
            >>> list(table.index), list(table.columns)
            (['a', 'b', 'c', 'd'], ['euclidean_1', 'euclidean_2'])
        """
        table = pd.DataFrame(self.embedding_, columns=self.run_.space.columns)
        table.insert(0, "id", pd.Series(self.nodes_).infer_objects())
        component = self._fitted.component
        return table.assign(component=component) if component.any() else table

    def place(self, edges: Any, *, lengths: Lengths = None, **reading: Unpack[EdgeReading]) -> Self:
        """A copy that also has the nodes of ``edges`` that are new. No other node moves.

        Edges between old nodes are ignored, so ``edges`` may be the whole graph as it has grown.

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
        usual = with_usual_options(edges, run.title, run.reading, reading)
        graph = in_terms_of(old.nodes, read_graph(edges, lengths, ReadOptions(**usual)))
        if bool(run.lengths) != (graph.lengths is not None):
            fault = "by lengths, so give" if run.lengths else "by hops, so leave out"
            raise InputError(f"The embedding measures {fault} `lengths=`.")
        known, grown = known_positions(old.nodes, graph.ids), copy.copy(self)
        context = self._context(run.seed)
        grown._embedding = with_new_nodes(old, graph, known, run.scores.objective, context)
        return grown

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Writes the run. A folder that holds anything is refused without ``overwrite``.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> model = GraphEmbedder(dimensions=2, space="euclidean").fit(path)
            >>> model.save("map")
            >>> model.place([("d", "e")]).save("map", overwrite=True)
            >>> GraphEmbedder.load("map").nodes_.tolist()
            ['a', 'b', 'c', 'd', 'e']
        """
        check_is_fitted(self, "run_")
        with _claimed(folder, overwrite):
            self._write(folder)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Opens a saved run, which needs no graph.

        Example:
            >>> path = [("a", "b"), ("b", "c"), ("c", "d")]
            >>> GraphEmbedder(dimensions=2, space="euclidean").fit(path).save("map")
            >>> GraphEmbedder.load("map").distance([("a", "d")]).round(1)
            array([3.])
        """
        run, embedding, evidence = open_embedding(Path(folder))
        loaded = cls(
            run.space.dimensions, space=run.asked, objective=run.scores.objective, seed=run.seed
        )
        loaded.run_, loaded._embedding, loaded._evidence = run, embedding, evidence
        return loaded

    @property
    def _fitted(self) -> Embedding:
        check_is_fitted(self, "run_")
        return self._embedding

    def _summary(self) -> list[str | Rows]:
        if not hasattr(self, "run_"):
            return []
        scores = self.run_.scores
        heading = f"An embedding of {self.run_.title}: {scores.space}, {scores.numbers}"
        return [heading, scores.rows(), *scores.remarks()]

    def _context(self, seed: int) -> Context:
        threads = usable_cores() if self.threads is None else _count(self.threads, "threads")
        return Context(seed, threads, self.progress)

    def _find_pairs(self, pairs: Any, encoding: str | None) -> NDArray[np.int64]:
        """A table that has the columns of the edges' ends is read by those."""
        nodes, usual = self._fitted.nodes, self.run_.reading
        ends = nodes.sides.names if nodes.sides else (usual.get("source"), usual.get("target"))
        return find_pairs(nodes, pairs, ReadOptions(ends[0], ends[1], encoding))

    def _write(self, folder: PathLike) -> None:
        write_embedding(Path(folder), SavedEmbedding(self.run_, self._embedding, self._evidence))

    def _table_of(self, pairs: NDArray[np.int64]) -> pd.DataFrame:
        source, target = self.nodes_[pairs].T
        columns = {"source": source, "target": target, "distance": self._fitted.distance(pairs)}
        return pd.DataFrame(columns).infer_objects()


def _count(value: object, argument: str, most: float = np.inf) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and 1 <= int(value) <= most):
        limit = "" if most == np.inf else f" to {most}"
        raise InputError(f"`{argument}=` must be a whole number from 1{limit}, not {value!r}.")
    return int(value)


def _options(reading: EdgeReading) -> ReadOptions:
    if unknown := reading.keys() - EdgeReading.__annotations__.keys():
        hint = " The lengths of edges are `lengths=`." * bool(unknown & {"weight", "length"})
        raise TypeError(f"There is no argument {min(unknown)!r}.{hint}")
    return ReadOptions(**reading)


@contextmanager
def _claimed(folder: PathLike | None, overwrite: bool) -> Iterator[None]:
    if folder is None:
        yield
        return
    with claimed_folder(Path(folder)):
        if not overwrite:
            check_free(Path(folder), can_resume=False)
        yield
