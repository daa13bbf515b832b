"""What the cells of a table say about whether two of its columns are the ends of its edges."""

import re
from itertools import pairwise
from operator import eq

from geomoe.tables.cells import Column, as_text, blank, is_number
from geomoe.tables.ids import whole_number
from geomoe.tables.table import Table

FEWEST_SHARED_NUMBERS = 8  # Fewer small numbers than this meet by chance.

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


def are_loop_free_unlike(table: Table, ends: tuple[int, int], rival: tuple[int, int]) -> bool:
    """Whether ``ends`` share many ids without ever being equal, while the ``rival`` columns are.

    Few graphs have self-loops, but a weight or a time in the range of the ids equals an end now
    and then by chance.
    """
    sources, targets = (as_text(table.columns[index]) for index in ends)
    if id_overlap(set(sources), set(targets)) < 0.25 or _count_loops(sources, targets):
        return False
    return _count_loops(*(as_text(table.columns[index]) for index in rival)) > 0


def is_first_column_doubtful(table: Table) -> bool:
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
    if not has_shared_ids or is_ascending(table.columns[2]):
        return False
    # Steps that are numbered like the nodes overlap with them, so only the pairs can tell.
    usual_loops, rival_loops = _count_loops(first, second), _count_loops(second, third)
    if not is_sorted:
        return usual_loops >= 5 and not rival_loops
    extra_repeats = len(set(zip(second, third, strict=True))) - len(
        set(zip(first, second, strict=True))
    )
    return (
        (usual_loops > 0 and not rival_loops)
        or extra_repeats > len(table) / 10
        or (rival > usual + 0.2 and len(table) >= 100)
    )


def _are_times(texts: list[str], may_be_numbers: bool) -> bool:
    """Whether the cells are dates or, if they ``may_be_numbers``, Unix times or fractions."""
    if all(map(_DATE.fullmatch, texts)):
        return True
    if not may_be_numbers or not all(map(is_number, texts)):
        return False
    return all(map(_UNIX_TIME.fullmatch, texts)) or any(
        "." in text and whole_number(text) is None for text in texts
    )


def _count_loops(sources: list[str], targets: list[str]) -> int:
    return sum(map(eq, sources, targets))
