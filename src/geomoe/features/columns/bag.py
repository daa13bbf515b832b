"""What text and lists share: a cell is a bag of terms, weighted by TF-IDF."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from geomoe.features.columns.base import MOST_DEVIATIONS, NO_VALUE, ColumnKind, Doubts, means_blank
from geomoe.features.scaling import Standardiser
from geomoe.io.cells import Column, blank
from geomoe.io.table import Table

MAX_TERMS = 10_000

Bag = tuple[list[str], int]  # A cell's terms, and its length in words or items.

_FAR_STRANGER = 0.25  # As a share of the terms.


class BagColumn(ColumnKind):
    """A feature for each term, in rows of unit length, and then the logarithm of the length.

    Attributes:
        terms: Those in at least two rows of training, the commonest first.
        weights: Each term's inverse document frequency.
        length: Scales ``log(1 + length)``. ``None`` if all were as long.
        unknown_share: The share of training's terms that are not among ``terms``.
        counts_empty_cells: Whether ``blank_share`` includes cells like ``[]`` and ``N/A``.
    """

    terms: list[str]
    weights: list[float]
    length: Standardiser | None
    unknown_share: float
    counts_empty_cells: bool = False

    @property
    def width(self) -> int:
        return len(self.terms) + (self.length is not None)

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.name}: {term}" for term in self.terms]
        return [*names, f"length of {self.name}"][: self.width]

    @property
    def sparse_features(self) -> list[bool]:
        return [True] * len(self.terms) + [False] * (self.length is not None)

    def bags(self, cells: Column) -> list[Bag]:
        raise NotImplementedError

    @classmethod
    def from_bags(
        cls, name: str, cells: Column, bags: Sequence[Bag], room: int, **fields: Any
    ) -> Self:
        """No wider than ``room``, if that is at least 1."""
        rows_with = Counter(term for terms, _ in bags for term in set(terms))
        shared = sorted((-count, term) for term, count in rows_with.items() if count > 1)
        kept = shared[: max(0, min(MAX_TERMS, room - 1))]
        counts = -np.array([count for count, _ in kept], np.int64)
        lengths = _log_lengths(bags)
        return cls(
            name=name,
            blank_share=float(_are_empty(cells, bags).mean()),
            counts_empty_cells=True,
            terms=[term for _, term in kept],
            weights=(1 + np.log((1 + len(bags)) / (1 + counts))).tolist(),
            length=Standardiser.fit(lengths) if np.ptp(lengths) else None,
            unknown_share=1 - counts.sum() / max(rows_with.total(), 1),
            **fields,
        )

    def encode(self, cells: Column, table: Table, doubts: Doubts) -> sparse.coo_array:
        bags = self.bags(cells)
        self._check_filled(cells, bags, doubts)
        blocks = [self._weighted(bags, doubts)] if self.terms else []
        if self.length:
            scaled = self.length(_log_lengths(bags)).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
            blocks.append(sparse.coo_array(scaled))
        return sparse.hstack(blocks, format="coo", dtype=np.float64)

    def _check_filled(self, cells: Column, bags: Sequence[Bag], doubts: Doubts) -> None:
        is_empty = _are_empty(cells, bags)
        # Where training did not count empty cells, its lengths tell: by Cantelli's inequality,
        # most were positive if their mean exceeds their deviation.
        was_mostly_filled = not self.length or self.length.means[0] > self.length.deviations[0]
        is_comparable = self.counts_empty_cells or (is_empty.all() and was_mostly_filled)
        doubts.check_blanks(self, float((is_empty if is_comparable else blank(cells)).mean()))
        if not is_empty.any():
            doubts.check_varies(self, (tuple(terms) for terms, _ in bags))

    def _weighted(self, bags: Sequence[Bag], doubts: Doubts) -> sparse.coo_array:
        # Importing scikit-learn takes a second, which a table of numbers need not wait for.
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectoriser = TfidfVectorizer(analyzer=iter, vocabulary=self.terms, sublinear_tf=True)
        vectoriser.idf_ = np.array(self.weights)
        weighted = sparse.coo_array(vectoriser.transform(terms for terms, _ in bags))
        total = sum(len(set(terms)) for terms, _ in bags)
        if total and (unknown := 1 - weighted.nnz / total) > self.unknown_share + _FAR_STRANGER:
            detail = f"{unknown:.0%} of them, against {self.unknown_share:.0%}"
            doubts.add("Far more unknown words or items than in training", self.name, detail)
        if total and not weighted.nnz:
            # A cell's words come first among its terms, before any pieces of words.
            found = dict.fromkeys(term for terms, length in bags for term in terms[:length])
            doubts.check_all_unknown(self, found, self.terms)
        return weighted


def _are_empty(cells: Column, bags: Sequence[Bag]) -> Column:
    """Marks the cells that hold no word or item, other than words for a blank."""
    pairs = zip(cells.tolist(), bags, strict=True)
    return np.array(
        [
            means_blank(cell) or NO_VALUE.issuperset(terms[:length])
            for cell, (terms, length) in pairs
        ]
    )


def _log_lengths(bags: Sequence[Bag]) -> Column:
    return np.log1p([length for _, length in bags])[:, None]
