"""The user's options for reading a graph."""

from collections.abc import Callable
from dataclasses import dataclass

from geomoe._util.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """How to read edges and node tables. Saved runs hold these fields by name.

    A column is given by its name, or by its number from 1. For a graph file or a graph object,
    the name is that of an edge attribute.

    Attributes:
        source: The column of each edge's first node.
        target: The column of each edge's second node.
        encoding: The encoding of text files, if it is not UTF-8.
        bipartite: Whether sources and targets are different nodes, even where their ids are equal.
        weight: The column of the edges' weights. A matrix's values are called `"weight"`.
        time: The column that says when each edge appeared.
        edge_split: The column that assigns each row to training, validation or the test.
        edge_label: The column that says whether each row is a link, or a pair known to be none.
        lenient: Whether to skip `edge_split` and `edge_label` if the edges lack those columns.
        uses_edge_columns: Whether an edge table's other columns are wanted, as features.
    """

    source: str | int | None = None
    target: str | int | None = None
    encoding: str | None = None
    bipartite: bool = False
    weight: str | int | None = None
    time: str | int | None = None
    edge_split: str | int | None = None
    edge_label: str | int | None = None
    lenient: bool = False
    uses_edge_columns: bool = False

    def __post_init__(self) -> None:
        if (self.source is None) != (self.target is None):
            raise InputError("Give both `source=` and `target=`, or neither.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"`encoding=` takes a name like utf-16 or cp1252, not {self.encoding!r}."
            ) from None

    @property
    def endpoint_names(self) -> tuple[str, str] | None:
        """The source and target columns, if the user chose them."""
        return None if self.source is None else (str(self.source), str(self.target))

    @property
    def weight_name(self) -> str | None:
        """The weight column as text. As with `lengths=True`, `True` stands for `"weight"`."""
        if isinstance(self.weight, bool):
            return "weight" if self.weight else None
        return None if self.weight is None else str(self.weight)

    def metadata_names(self, has_column: Callable[[str], bool] = lambda _: True) -> dict[str, str]:
        """Return the column to read for each of the arguments `time`, `split` and `label`.

        An argument is left out if it was not given, or if `lenient` lets its column be missing.
        """
        names = {"time": self.time, "split": self.edge_split, "label": self.edge_label}
        return {
            argument: str(name)
            for argument, name in names.items()
            if name is not None
            and (argument == "time" or not self.lenient or has_column(str(name)))
        }


DEFAULT_OPTIONS = ReadOptions()
