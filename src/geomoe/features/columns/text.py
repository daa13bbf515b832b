"""Free text, by the words that it uses."""

from typing import Literal

from geomoe._util.errors import counted
from geomoe.features.columns.bag import Bag, BagColumn
from geomoe.features.columns.base import RawColumn, Use, texts
from geomoe.features.columns.prose import bag_of_words, is_short, is_text
from geomoe.io.cells import Column


class TextColumn(BagColumn):
    """Words are terms, and so are their pieces if ``with_pieces``, as for names."""

    kind: Literal["text"] = "text"
    with_pieces: bool

    @classmethod
    def fit(cls, column: RawColumn) -> Use | None:
        if not (column.is_said_to_be_text or is_text(column)):
            return None
        with_pieces = is_short(list(map(str, column.sample)))
        bags = _bags(column.cells, with_pieces)
        encoding = cls.from_bags(
            column.name, column.cells, bags, column.room, with_pieces=with_pieces
        )
        if not encoding.terms:
            return Use(None, "left out, as text in which no word is in two rows")
        terms = counted(len(encoding.terms), "word") + " and parts of words" * with_pieces
        return Use(encoding, f"text ({terms})")

    def bags(self, cells: Column) -> list[Bag]:
        return _bags(cells, self.with_pieces)


def _bags(cells: Column, with_pieces: bool) -> list[Bag]:
    return [bag_of_words(text, with_pieces) for text in texts(cells)]
