"""The TF-IDF encoding that text and lists share, in which each cell is a bag of terms."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from geomoe.features.columns.base import MAX_DEVIATIONS, ColumnEncoder
from geomoe.features.columns.drift import DriftChecker
from geomoe.features.scaling import Standardiser
from geomoe.io.arrays import Array, blank, to_numpy
from geomoe.io.cells import BLANK_WORDS, Column, means_blank
from geomoe.io.table import Table

MAX_TERMS = 10_000

# A cell's terms, and how many of them are whole words or items. Pieces of words follow those.
Bag = tuple[list[str], int]

_UNKNOWN_SHARE_TOLERANCE = 0.25


class BagColumn(ColumnEncoder):
    """A TF-IDF feature for each term, in rows of unit length, and then the cell's log length.

    Attributes:
        terms: The terms that were in at least two rows of training, the commonest first.
        weights: Each term's inverse document frequency.
        length: The scaling of `log(1 + length)`, or `None` if all cells were equally long.
        unknown_share: The share of training's occurrences of terms that are not among `terms`.
        counts_empty_cells: Whether `blank_share` includes cells like `[]` and `N/A`.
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

    def bags(self, cells: Array) -> list[Bag]:
        """Split each cell into terms, in the way that training did."""
        raise NotImplementedError

    @classmethod
    def from_bags(
        cls, name: str, cells: Array, bags: Sequence[Bag], max_width: int, **fields: Any
    ) -> Self:
        """Fit an encoding to a column's bags, with at most `max(max_width, 1)` features."""
        rows_with_term = Counter(term for terms, _ in bags for term in set(terms))
        shared = [term for term, count in rows_with_term.items() if count > 1]
        shared.sort(key=lambda term: (-rows_with_term[term], term))
        vocabulary = shared[: max(0, min(MAX_TERMS, max_width - 1))]
        counts = np.array([rows_with_term[term] for term in vocabulary], np.int64)
        lengths = _log_lengths(bags)
        return cls(
            name=name,
            blank_share=float(_are_empty(cells, bags).mean()),
            counts_empty_cells=True,
            terms=vocabulary,
            weights=(1 + np.log((1 + len(bags)) / (1 + counts))).tolist(),
            length=Standardiser.fit(lengths) if np.ptp(lengths) else None,
            unknown_share=1 - counts.sum() / max(rows_with_term.total(), 1),
            **fields,
        )

    def encode(self, cells: Array, table: Table, drift: DriftChecker) -> sparse.coo_array:
        bags = self.bags(cells)
        self._check_filled(cells, bags, drift)
        blocks = [self._tf_idf(bags, drift)] if self.terms else []
        if self.length:
            scaled = self.length(_log_lengths(bags)).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
            blocks.append(sparse.coo_array(scaled))
        return sparse.hstack(blocks, format="coo", dtype=np.float64)

    def _check_filled(self, cells: Array, bags: Sequence[Bag], drift: DriftChecker) -> None:
        """Tell `drift` how many cells are empty, and whether all cells are the same."""
        is_empty = _are_empty(cells, bags)
        # If training did not count empty cells, its lengths show whether most were filled. By
        # Cantelli's inequality, most lengths were positive if their mean exceeds their deviation.
        was_mostly_filled = not self.length or self.length.means[0] > self.length.deviations[0]
        is_comparable = self.counts_empty_cells or (is_empty.all() and was_mostly_filled)
        drift.check_blanks(self, float((is_empty if is_comparable else blank(cells)).mean()))
        if not is_empty.any():
            drift.check_varies(self, (tuple(terms) for terms, _ in bags))

    def _tf_idf(self, bags: Sequence[Bag], drift: DriftChecker) -> sparse.coo_array:
        """Return the TF-IDF matrix, and tell `drift` if unusually many terms are unknown."""
        # Importing scikit-learn takes a second, which a table of numbers need not wait for.
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectoriser = TfidfVectorizer(analyzer=iter, vocabulary=self.terms, sublinear_tf=True)
        vectoriser.idf_ = np.array(self.weights)
        features = sparse.coo_array(vectoriser.transform(terms for terms, _ in bags))
        num_terms = sum(len(set(terms)) for terms, _ in bags)
        unknown_share = 1 - features.nnz / num_terms if num_terms else 0
        if unknown_share > self.unknown_share + _UNKNOWN_SHARE_TOLERANCE:
            detail = f"{unknown_share:.0%} of them, against {self.unknown_share:.0%}"
            drift.add("Far more unknown words or items than in training", self.name, detail)
        if unknown_share == 1:
            words = dict.fromkeys(term for terms, length in bags for term in terms[:length])
            drift.check_all_unknown(self, words, self.terms)
        return features


def _are_empty(cells: Array, bags: Sequence[Bag]) -> Column:
    """Return a mask of the cells that hold no word or item, other than words for a blank."""
    return np.array(
        [
            means_blank(cell) or BLANK_WORDS.issuperset(terms[:length])
            for cell, (terms, length) in zip(to_numpy(cells).tolist(), bags, strict=True)
        ]
    )


def _log_lengths(bags: Sequence[Bag]) -> Column:
    return np.log1p([length for _, length in bags])[:, None]
