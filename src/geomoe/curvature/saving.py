"""What the results of this package share: tables in and out of memory, and files for Gephi."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from geomoe._util.files import PathLike
from geomoe.graph import Graph
from geomoe.io.described import Columns
from geomoe.io.formats.graph_writing import GRAPH_OUTPUTS, write_graph
from geomoe.io.writing import TABLE_OUTPUTS, check_destination, write_table

if TYPE_CHECKING:
    import pandas as pd

OUTPUTS = (*TABLE_OUTPUTS, *GRAPH_OUTPUTS)


class Result(ABC):
    _usual_level = "edge"

    @abstractmethod
    def _columns(self, level: str, typed: bool) -> Columns:
        """Unless ``typed``, the user's cells stay as they were written."""

    @abstractmethod
    def _attributes(self) -> tuple[Graph, Columns, Columns]:
        """The graph, and the columns of all of its edges and nodes."""

    def to_frame(self, level: str | None = None) -> pd.DataFrame:
        """A row for each ``"edge"`` or ``"node"``, or one for the ``"graph"``.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b"), ("b", "c")]).to_frame("edge")
              source target  curvature
            0      a      b        0.5
            1      b      c        0.5
        """
        import pandas as pd

        frame = pd.DataFrame(self._columns(level or self._usual_level, True))
        for name, column in frame.items():  # Beside blanks, whole numbers would become floats.
            if column.hasnans and pd.api.types.infer_dtype(column) == "integer":
                frame[name] = pd.array(column.tolist())
        return frame.infer_objects()

    def write(self, path: PathLike | None, level: str | None = None) -> None:
        """Writes :meth:`to_frame`'s table, or a ``.graphml`` or ``.gexf`` file with both levels.

        The extension picks the format. Without a path, CSV goes to standard output.

        Example:
            >>> from geomoe.curvature import ollivier_ricci
            >>> ollivier_ricci([("a", "b")]).write(None, "node")
            id,curvature
            a,1.0
            b,1.0
        """
        path = None if path is None else Path(path)
        check_destination(path, [], OUTPUTS)
        if path is not None and path.suffix.lower() in GRAPH_OUTPUTS:
            write_graph(*self._attributes(), path)
        else:
            typed = path is not None and path.suffix.lower() == ".parquet"
            write_table(self._columns(level or self._usual_level, typed), path)
