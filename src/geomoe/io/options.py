"""What the user can say about how to read a graph."""

from collections.abc import Callable
from dataclasses import dataclass

from geomoe._util.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """How to read edges and node tables.

    Attributes:
        source, target: The columns of an edge's ends, by name or by number from 1.
        encoding: That of text files, if it is not UTF-8.
        bipartite: The sources and the targets are different things, even where their ids are equal.
        weight: The column or attribute of the edges' weights. A matrix's values are ``"weight"``.
        time: That of when each edge appeared.
        edge_split: That of whether each row is for training, validation or the test.
        edge_label: That of whether each row is a link, or a pair that is known to be none.
        lenient: ``edge_split`` and ``edge_label`` are applied only if the edges have them.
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
    def ends(self) -> tuple[str, str] | None:
        return None if self.source is None else (str(self.source), str(self.target))

    @property
    def weight_name(self) -> str | None:
        if isinstance(self.weight, bool):  # As in `lengths=True`.
            return "weight" if self.weight else None
        return None if self.weight is None else str(self.weight)

    def marks(self, has: Callable[[str], bool]) -> dict[str, str]:
        """The column to read for each of ``time=``, ``split=`` and ``label=``, if there is one."""
        given = {"time": self.time, "split": self.edge_split, "label": self.edge_label}
        return {
            argument: str(name)
            for argument, name in given.items()
            if name is not None and (argument == "time" or not self.lenient or has(str(name)))
        }


DEFAULT_OPTIONS = ReadOptions()
