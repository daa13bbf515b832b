"""Statistics on a table's first rows that show whether two columns are its edges' endpoints."""

import re
from collections import Counter
from itertools import compress, pairwise
from operator import eq, gt, lt

from geomoe.io.arrays import blank
from geomoe.io.cells import as_text, is_number
from geomoe.io.ids import whole_number
from geomoe.io.table import Table

ColumnPair = tuple[int, int]  # The positions of a source column and a target column.

MIN_SHARED_NUMBERS = 8  # Two columns may share fewer small numbers than this by chance.

_SAMPLE_ROWS = 20_000
_SOME_OVERLAP, _NEARLY_ALL = 0.25, 0.8
_HIGHEST_RATING = 10
_MIN_ORDERED_ROWS = 20

_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4})([ T].*)?")
_UNIX_TIME = re.compile(r"1\d{9}(\d{3}|\.\d+)?")


def id_overlap(first: set[str], second: set[str]) -> float:
    """Return the share of the larger set of ids that the other set holds too."""
    return len(first & second) / max(len(first), len(second), 1)


class EdgeSample:
    """The first rows of an edge table. Each column is converted to text at most once.

    Attributes:
        table: The sampled rows.
        names: The column names, which are empty if there is no header.
    """

    def __init__(self, table: Table) -> None:
        self.table = table.rows(slice(_SAMPLE_ROWS))
        self.names = table.names or [""] * table.num_columns
        self._texts: dict[int, list[str]] = {}
        self._values: dict[int, set[str]] = {}

    def texts(self, index: int) -> list[str]:
        """Return a column's cells as text."""
        if index not in self._texts:
            self._texts[index] = as_text(self.table.arrays[index])
        return self._texts[index]

    def values(self, index: int) -> set[str]:
        """Return the distinct cells of a column, other than blanks."""
        if index not in self._values:
            is_filled = ~blank(self.table.arrays[index])
            self._values[index] = set(compress(self.texts(index), is_filled.tolist()))
        return self._values[index]

    def shared_values(self, pair: ColumnPair) -> set[str]:
        """Return the values that occur in both columns."""
        return self.values(pair[0]) & self.values(pair[1])

    def overlap(self, pair: ColumnPair) -> float:
        """Return the `id_overlap` of two columns."""
        return id_overlap(*map(self.values, pair))

    def has_blanks(self, index: int) -> bool:
        return bool(blank(self.table.arrays[index]).any())

    def is_ascending(self, index: int) -> bool:
        """Return whether a column holds numbers that never fall, as the times of a log do."""
        texts = self.texts(index)
        if not all(is_number(text) and "," not in text for text in texts):
            return False
        return all(earlier <= later for earlier, later in pairwise(map(float, texts)))

    def counts_rows(self, index: int) -> bool:
        """Return whether a column is ascending and mostly distinct, like a row number or a time."""
        return len(self.values(index)) > _NEARLY_ALL * len(self.table) and self.is_ascending(index)

    def count_loops(self, pair: ColumnPair) -> int:
        """Return the number of rows in which two columns are equal, which would be self-loops."""
        return sum(map(eq, self.texts(pair[0]), self.texts(pair[1])))

    def avoids_loops(self, pair: ColumnPair) -> bool:
        """Return whether two columns that share ids are never equal, in too many rows for chance.

        That is also so if the smaller number always comes first, as many programs list edges.
        """
        if self.count_loops(pair):
            return False
        first, second = map(self.texts, pair)
        if len(first) >= _MIN_ORDERED_ROWS and all(map(str.isdecimal, first + second)):
            numbers = list(map(float, first)), list(map(float, second))
            if all(map(lt, *numbers)) or all(map(gt, *numbers)):
                return True
        return self._expected_loops(pair) >= 4  # Chance then gives none in under 2% of tables.

    def is_rival_plausible(self, default: ColumnPair, rival: ColumnPair) -> bool:
        """Return whether two columns that share many ids may be the endpoints, and not `default`.

        A count or a time may lie in the range of the ids too. But it then equals an endpoint now
        and then by chance, whereas few graphs have self-loops.
        """
        if all(map(self.is_ascending, rival)):  # They are a sorted endpoint and a time.
            return False
        if self.avoids_loops(rival):
            return True
        loops = self.count_loops(rival)
        if self.overlap(default) >= _SOME_OVERLAP and (
            self.avoids_loops(default) or (loops and not self.count_loops(default))
        ):
            return False
        are_numbers = any(map(is_number, self.values(rival[0])))
        if not are_numbers or loops > 3 * self._expected_loops(rival) + 5:
            return True
        displaced = min({*default} - {*rival})
        if self._holds_times(displaced) or (displaced == 0 and self.counts_rows(0)):
            return True
        # A time step or a numbered relation has far fewer values than there are nodes.
        has_few_values = len(self.values(displaced)) <= len(self.values(rival[0])) / 4
        may_be_steps = has_few_values or (displaced == 0 and self.is_ascending(0))
        # With self-loops, the rival's columns must hold nearly the same ids, and more than ratings.
        num_ids = min(len(self.values(index)) for index in rival)
        has_same_ids = self.overlap(rival) > _NEARLY_ALL and num_ids > _HIGHEST_RATING
        return may_be_steps and (not loops or has_same_ids)

    def may_start_with_times(self, bipartite: bool) -> bool:
        """Return whether a headerless table may hold a time and then the endpoints, as logs do."""
        if self.has_blanks(2):
            return False
        default, rival, is_sorted = (0, 1), (1, 2), self.is_ascending(0)
        # Ids may have ten digits too, but a third column with few values is no endpoint.
        starts_with_times = self._holds_times(0, may_be_numbers=is_sorted)
        if starts_with_times and not self._holds_times(1) and len(self.values(2)) > 10:
            return True
        default_overlap, rival_overlap = self.overlap(default), self.overlap(rival)
        shares_ids = rival_overlap > 0.5 and len(self.shared_values(rival)) >= MIN_SHARED_NUMBERS
        if bipartite or not shares_ids or self.is_ascending(2):
            return False
        # Time steps that are numbered like the nodes overlap with them, so only the pairs can tell.
        default_loops, rival_loops = self.count_loops(default), self.count_loops(rival)
        if not is_sorted:
            return default_loops >= 5 and self.avoids_loops(rival)
        if default_loops and not rival_loops:
            return True
        default_fits = default_overlap >= _SOME_OVERLAP and self.avoids_loops(default)
        if (rival_loops or default_fits) and not self.is_rival_plausible(default, rival):
            return False
        num_rows = len(self.table)
        extra_pairs = self._count_distinct_pairs(rival) - self._count_distinct_pairs(default)
        shares_far_more = rival_overlap > default_overlap + 0.2 and num_rows >= 100
        return extra_pairs > num_rows / 10 or shares_far_more

    def _count_distinct_pairs(self, pair: ColumnPair) -> int:
        return len(set(zip(*map(self.texts, pair), strict=True)))

    def _expected_loops(self, pair: ColumnPair) -> float:
        """Return the mean number of rows with equal cells if one of the columns were shuffled."""
        sources, target_counts = self.texts(pair[0]), Counter(self.texts(pair[1]))
        return sum(target_counts[source] for source in sources) / len(sources)

    def _holds_times(self, index: int, may_be_numbers: bool = True) -> bool:
        """Return whether a column holds dates or, if `may_be_numbers`, Unix times or fractions."""
        texts = self.texts(index)
        if all(map(_DATE.fullmatch, texts)):
            return True
        if not may_be_numbers or not all(map(is_number, texts)):
            return False
        has_fractions = any("." in text and whole_number(text) is None for text in texts)
        return has_fractions or all(map(_UNIX_TIME.fullmatch, texts))
