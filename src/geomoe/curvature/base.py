"""The base class of this package's results, which exports them as tables and graph files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from geomoe._util.files import PathLike
from geomoe.curvature.definition import check_choice
from geomoe.graph import Graph
from geomoe.io.formats.graph_writing import GRAPH_OUTPUTS, write_graph
from geomoe.io.user_columns import Columns
from geomoe.io.writing import TABLE_OUTPUTS, check_destination, write_table

if TYPE_CHECKING:
    import pandas as pd


class Result(ABC):
    """A result that has a table at each of three levels: edges, nodes and the whole graph."""

    _default_level = "edge"

    @abstractmethod
    def _table(self, level: str, parse_numbers: bool) -> Columns:
        """Return the columns of the table at `level`.

        With `parse_numbers`, the user's columns of numeric text become numbers. Without it,
        their cells stay as they were written.
        """

    @abstractmethod
    def _attributed_graph(self) -> tuple[Graph, Columns, Columns]:
        """Return the graph, its edges' columns and its nodes' columns, for a graph file."""

    def to_frame(self, level: str | None = None) -> pd.DataFrame:
        """Return the result as a pandas data frame.

        Args:
            level: `"edge"` for a row per edge, `"node"` for a row per node, or `"graph"` for a
                summary. The default is `"node"` for communities, and `"edge"` for other results.

        Returns:
            A table with the columns that the result's class describes.

        Raises:
            InputError: If `level` is not one of the three.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b"), ("b", "c")]).to_frame("edge")
              source target  curvature
            0      a      b        0.5
            1      b      c        0.5
        """
        import pandas as pd

        frame = pd.DataFrame(self._table(self._checked_level(level), parse_numbers=True))
        for name, column in frame.items():  # Integers beside blanks would otherwise become floats.
            if column.hasnans and pd.api.types.infer_dtype(column) == "integer":
                frame[name] = pd.array(column.tolist())
        return frame.infer_objects()

    def write(self, path: PathLike | None, level: str | None = None) -> None:
        """Write the result as a table, or as a graph file that Gephi can open.

        Args:
            path: The file to write, or `None` for CSV on standard output. The extension picks the
                format: `.csv`, `.tsv`, `.csv.gz`, `.tsv.gz`, `.parquet`, `.graphml` or `.gexf`.
            level: The table to write, as for `to_frame`. A graph file ignores it, and holds the
                values of both edges and nodes.

        Raises:
            InputError: If the format is unknown or cannot hold the result, or the file cannot be
                written.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b")]).write(None, "node")
            id,curvature
            a,1.0
            b,1.0
        """
        path = None if path is None else Path(path)
        check_destination(path, [], (*TABLE_OUTPUTS, *GRAPH_OUTPUTS))
        if path is not None and path.suffix.lower() in GRAPH_OUTPUTS:
            write_graph(*self._attributed_graph(), path)
        else:
            parse_numbers = path is not None and path.suffix.lower() == ".parquet"
            write_table(self._table(self._checked_level(level), parse_numbers), path)

    def _checked_level(self, level: str | None) -> str:
        level = level or self._default_level
        check_choice("level", level, ("edge", "node", "graph"))
        return level
