"""What the cells of a table say about whether two of its columns are the ends of its edges."""

import re
from collections import Counter
from itertools import pairwise
from operator import eq, gt, lt

from geomoe.io.cells import Column, as_text, blank, is_number
from geomoe.io.ids import whole_number
from geomoe.io.table import Table

FEWEST_SHARED_NUMBERS = 8  # Fewer small numbers than this meet by chance.

_SOME_OVERLAP, _NEARLY_ALL = 0.25, 0.8
_HIGHEST_RATING = 10
_FEWEST_ORDERED_ROWS = 20

_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4})([ T].*)?")
_UNIX_TIME = re.compile(r"1\d{9}(\d{3}|\.\d+)?")


def id_overlap(first: set[str], second: set[str]) -> float:
    """Returns the share of the larger set of ids that the other set holds too."""
    return len(first & second) / max(len(first), len(second), 1)


def is_ascending(cells: Column) -> bool:
    """Whether a column holds numbers that never fall, as the times of a log do."""
    texts = as_text(cells)
    if not all(is_number(text) and "," not in text for text in texts):
        return False
    return all(earlier <= later for earlier, later in pairwise(map(float, texts)))


def is_rival_plausible(table: Table, usual: tuple[int, int], rival: tuple[int, int]) -> bool:
    """Whether two columns that share many ids may be the ends, in place of the ``usual`` ones.

    A count or a time may lie in the range of the ids too. But it then equals an end now and then
    by chance, whereas few graphs have self-loops.
    """
    if all(is_ascending(table.columns[index]) for index in rival):  # A sorted end, and a time.
        return False
    if avoids_loops(table, rival):
        return True
    sources, targets = (as_text(table.columns[index]) for index in usual)
    if id_overlap(set(sources), set(targets)) >= _SOME_OVERLAP and (
        avoids_loops(table, usual) or (has_loops(table, rival) and not has_loops(table, usual))
    ):
        return False
    first, second = (as_text(table.columns[index]) for index in rival)
    loops, expected = _count_loops(first, second), _expected_loops(first, second)
    if not any(map(is_number, first)) or loops > 3 * expected + 5:
        return True
    displaced = min({*usual} - {*rival})
    cells = as_text(table.columns[displaced])
    if _are_times(cells, may_be_numbers=True) or (displaced == 0 and counts_rows(table, 0)):
        return True
    # A step or a numbered relation has far fewer values than there are nodes.
    has_few_values = len(set(cells)) <= len(set(first)) / 4
    may_be_times = displaced == 0 and is_ascending(table.columns[0])
    if not loops:
        return has_few_values or may_be_times
    # With self-loops, the two columns must hold nearly the same ids, and more than ratings take.
    ids = set(first), set(second)
    has_same_ids = id_overlap(*ids) > _NEARLY_ALL and min(map(len, ids)) > _HIGHEST_RATING
    return has_same_ids and (has_few_values or may_be_times)


def avoids_loops(table: Table, pair: tuple[int, int]) -> bool:
    """Whether two columns that share ids are never equal, in too many rows for that to be chance.

    That is also so if the smaller number always comes first, as many programs list edges.
    """
    first, second = (as_text(table.columns[index]) for index in pair)
    if _count_loops(first, second):
        return False
    if len(first) >= _FEWEST_ORDERED_ROWS and all(map(str.isdecimal, first + second)):
        numbers = list(map(float, first)), list(map(float, second))
        if all(map(lt, *numbers)) or all(map(gt, *numbers)):
            return True
    return _expected_loops(first, second) >= 4  # Chance then gives none in under 2% of tables.


def has_loops(table: Table, pair: tuple[int, int]) -> bool:
    """Whether two columns are equal in any row."""
    return _count_loops(*(as_text(table.columns[index]) for index in pair)) > 0


def counts_rows(table: Table, index: int) -> bool:
    """Whether a column rises in most rows, as a row's number or the time of an event does."""
    cells = table.columns[index]
    return len(set(as_text(cells))) > _NEARLY_ALL * len(cells) and is_ascending(cells)


def is_first_column_doubtful(table: Table, bipartite: bool) -> bool:
    """Whether a table with no header may hold a time and then the ends, as contact logs do."""
    if blank(table.columns[2]).any():
        return False
    first, second, third = (as_text(cells) for cells in table.columns[:3])
    is_sorted = is_ascending(table.columns[0])
    # Ids may have ten digits too, but a third column with few values is no end.
    if _are_times(first, is_sorted) and not _are_times(second, True) and len(set(third)) > 10:
        return True
    usual, rival = id_overlap(set(first), set(second)), id_overlap(set(second), set(third))
    has_shared_ids = rival > 0.5 and len(set(second) & set(third)) >= FEWEST_SHARED_NUMBERS
    if bipartite or not has_shared_ids or is_ascending(table.columns[2]):
        return False
    # Steps that are numbered like the nodes overlap with them, so only the pairs can tell.
    usual_loops, rival_loops = _count_loops(first, second), _count_loops(second, third)
    if not is_sorted:
        return usual_loops >= 5 and avoids_loops(table, (1, 2))
    extra_repeats = len(set(zip(second, third, strict=True))) - len(
        set(zip(first, second, strict=True))
    )
    if usual_loops and not rival_loops:
        return True
    looks_usual = rival_loops or (usual >= _SOME_OVERLAP and avoids_loops(table, (0, 1)))
    if looks_usual and not is_rival_plausible(table, (0, 1), (1, 2)):
        return False
    return extra_repeats > len(table) / 10 or (rival > usual + 0.2 and len(table) >= 100)


def _are_times(texts: list[str], may_be_numbers: bool) -> bool:
    """Whether the cells are dates or, if they ``may_be_numbers``, Unix times or fractions."""
    if all(map(_DATE.fullmatch, texts)):
        return True
    if not may_be_numbers or not all(map(is_number, texts)):
        return False
    return all(map(_UNIX_TIME.fullmatch, texts)) or any(
        "." in text and whole_number(text) is None for text in texts
    )


def _expected_loops(sources: list[str], targets: list[str]) -> float:
    """Returns the mean number of rows with equal cells if one of the columns were shuffled."""
    target_counts = Counter(targets)
    return sum(target_counts[source] for source in sources) / len(sources)


def _count_loops(sources: list[str], targets: list[str]) -> int:
    return sum(map(eq, sources, targets))
