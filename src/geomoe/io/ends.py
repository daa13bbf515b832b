"""Which columns of an edge table are the ends."""

import re
from collections.abc import Collection
from itertools import combinations
from typing import Any

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.io.cells import as_text, blank, is_number, plain
from geomoe.io.end_evidence import (
    FEWEST_SHARED_NUMBERS,
    avoids_loops,
    counts_rows,
    has_loops,
    id_overlap,
    is_ascending,
    is_first_column_doubtful,
    is_rival_plausible,
)
from geomoe.io.table import Table

Ends = tuple[int, int]

_SOURCES = {"source", "src", "from", "origin", "u", "head", "id1", "node1", "nodea"}
_TARGETS = {"target", "dst", "dest", "destination", "to", "v", "tail", "id2", "node2", "nodeb"}
_ROW_NUMBER = re.compile(r"|unnamed\d*|indexlevel0")
_ABOUT_THE_EDGE = re.compile(
    r"(edge|link|rel|relationship|.*interaction)(id|key)"
    r"|index|t|time(stamp)?|date(time)?|w(eight)?|score|type|when|relation|predicate"
)
_AMOUNT = re.compile(
    r".*(weight|rating|score|amount|quantity|duration|distance|length|price|frequency)s?"
    r"|(n|num|total)?(play|view|click|visit|listen|purchase|vote|star|time)?(s|counts?)"
    r"|qty|freq|cost|year|hours|minutes|seconds"
)
_NODE_ROLE = re.compile(r"(manager|supervisor|boss|parent|owner|advis[eo]r|leader)(id|name)?")
# As in BioGRID's "Entrez Gene Interactor A", and the headers of IntAct and Pathway Commons.
_INTERACTOR = re.compile(r"(.*(?:interactor|participant))[a1]")
_KONECT_HEADER = re.compile(r"%\s*(a?sym|bip)\b")  # Its format puts the ends first.
_ROWS_COMPARED, _COLUMNS_COMPARED = 20_000, 6


def is_row_number(name: str) -> bool:
    """Whether this is what pandas or R calls the column of a frame's index."""
    return _ROW_NUMBER.fullmatch(plain(name)) is not None


def named_ends(names: list[Any]) -> Ends | None:
    bare = [re.sub(r"\(.*\)$", "", str(name or "")) for name in names]  # As in :START_ID(Person).
    stems = [plain(name).removesuffix("id").removesuffix("node") for name in bare]

    def first_of(words: set[str]) -> int | None:
        matches = [index for index, stem in enumerate(stems) if stem in words]
        exact = [index for index in matches if stems[index] in ("source", "target")]
        return next(iter(exact or matches), None)

    source, target = first_of(_SOURCES), first_of(_TARGETS)
    if source is None or target is None:
        source, target = first_of({"start"}), first_of({"end"})
        # After two other columns, a bare start and end are more likely times.
        if source is not None and bare[source].lower() == "start":
            before = [name for name in bare[:source] if plain(name) not in ("id", "type", "")]
            source = source if len(before) < 2 else None
    return named_interactors(stems) if source is None or target is None else (source, target)


def named_interactors(names: list[str]) -> Ends | None:
    """Finds the first pair of columns that are named like ``Interactor A`` and ``Interactor B``."""
    stems = list(map(plain, names))
    for source, name in enumerate(stems):
        if match := _INTERACTOR.fullmatch(name):
            partner = match[1] + ("b" if name.endswith("a") else "2")
            if partner in stems:
                return source, stems.index(partner)
    return None


def guess_ends(table: Table, value_columns: Collection[int], bipartite: bool) -> Ends:
    """Returns the named ends, or else the first two columns, unless others plainly are the ends.

    Args:
        table: The rows of edges.
        value_columns: The columns that the user gave as weights, times and the like.
        bipartite: Whether the user said that the ends need not share any ids.

    Raises:
        InputError: No header names the ends, and other columns fit them as well or better.
    """
    names = table.names or [""] * len(table.columns)
    named, top = named_ends(names), table.rows(slice(_ROWS_COMPARED))
    usual = named or _first_two(top)
    if len(names) == 2 or any(map(_KONECT_HEADER.match, table.comments)):
        return usual
    values = {end: set(as_text(top.columns[end])) for end in usual}
    no_ends = {*value_columns, *(i for i, name in enumerate(names) if _names_edge_value(name))}
    rival = _rival_by_shared_ids(top, usual, values, no_ends)
    is_doubtful = False
    if rival and not named:
        displaced, shared = min({*usual} - {*rival}), values[rival[0]] & values[rival[1]]
        may_be_node = bool(table.names) and _is_like_nodes(
            names[displaced], values[displaced], shared
        )
        if not may_be_node and _describes_edges(top, displaced, values[displaced], rival, shared):
            return rival
        is_doubtful = not (may_be_node or bipartite) and is_rival_plausible(top, usual, rival)
        if table.names:  # A header usually starts with the ends, so doubt takes more evidence.
            follows_row_count = counts_rows(top, displaced) and not has_loops(top, rival)
            is_doubtful &= follows_row_count or avoids_loops(top, rival)
    if table.names:
        if not named and (ends := _ends_after_edge_id(top, usual)):
            return ends
    elif 2 not in no_ends and is_first_column_doubtful(top, bipartite):
        rival, is_doubtful = rival or (1, 2), True
    if rival == (1, 2) and is_doubtful and 0 in value_columns:
        return rival
    if rival and is_doubtful:
        raise _unclear_ends(table, usual, rival)
    if rival and not bipartite:
        log.warning(
            "%s: %s have more ids in common than %s, which were taken for the ends. If that is "
            "wrong, choose them with `source=` and `target=`.",
            table.origin,
            _shown(table, rival),
            _shown(table, usual),
        )
    return usual


def _shown(table: Table, pair: Ends) -> str:
    names = table.names or [""] * len(table.columns)
    first, second = (
        repr(names[index]) if names[index] else table.numerals[index] for index in pair
    )
    return f"columns {first} and {second}"


def _unclear_ends(table: Table, usual: Ends, rival: Ends) -> InputError:
    numbers = table.numerals
    choices = (f"`source={numbers[a]}` and `target={numbers[b]}`" for a, b in (usual, rival))
    return InputError(
        f"{table.origin}: cannot tell whether the ends are {_shown(table, usual)} or "
        f"{_shown(table, rival)}. Name them with {', or with '.join(choices)}; or call them "
        "source and target in a header."
    )


def _names_edge_value(name: str) -> bool:
    """Return whether a column name suggests an edge attribute, such as a weight or a time.

    A single letter is not enough, as ``t`` is the tail in the header ``h,r,t``.
    """
    word = plain(name)
    return len(word) > 1 and bool(_ABOUT_THE_EDGE.fullmatch(word) or _AMOUNT.fullmatch(word))


def _is_like_nodes(name: str, cells: set[str], ids: set[str]) -> bool:
    """Whether a column is named like ``manager``, or holds ids of the same form, like ``e5``."""
    if _NODE_ROLE.fullmatch(plain(name)):
        return True
    if _ABOUT_THE_EDGE.fullmatch(plain(name)) or any(map(is_number, cells)):
        return False
    forms, id_forms = ({re.sub(r"\d+", "0", text) for text in texts} for texts in (cells, ids))
    return forms <= id_forms


def _rival_by_shared_ids(
    top: Table, usual: Ends, values: dict[int, set[str]], no_ends: set[int]
) -> Ends | None:
    """Returns two columns that share far more ids than ``usual``, and adds those to ``values``."""
    likeness = id_overlap(*(values[end] for end in usual))
    if likeness > 0.5:
        return None
    for index, cells in enumerate(top.columns[:_COLUMNS_COMPARED]):
        values[index] = set(as_text(cells[~blank(cells)]))
    # Two later columns may well share dates or countries, so a rival keeps one of the usual ends.
    rivals = [p for p in combinations(sorted(values), 2) if {*p} & {*usual} or p == (0, 1)]
    rivals = [pair for pair in rivals if pair == usual or no_ends.isdisjoint(pair)]
    rival = max(
        rivals, key=lambda pair: id_overlap(values[pair[0]], values[pair[1]]), default=usual
    )
    if {*rival} == {*usual}:  # Only their blank cells made them look unlike.
        return None
    if rival[0] == usual[1] and is_ascending(top.columns[rival[1]]):  # A time after the ends.
        return None
    shared = values[rival[0]] & values[rival[1]]
    least = FEWEST_SHARED_NUMBERS if any(map(is_number, shared)) else 3
    is_better = id_overlap(*map(values.__getitem__, rival)) > 1 / 3 + likeness / 2
    return rival if len(shared) >= least and is_better else None


def _ends_after_edge_id(top: Table, usual: Ends) -> Ends | None:
    """Finds the ends in a header like ``edge_id,user_a,user_b``, even if they share no ids."""
    names = (top.names or [])[usual[0] :][:3]
    stems = list(map(stem, names))
    if len(stems) < 3 or stems[1] in ("", stems[0]) or stems[1] != stems[2]:
        return None
    first, second = (set(as_text(top.columns[end])) for end in usual)
    is_row_id = plain(names[0]) == "id" and len(first) == len(top) and first.isdisjoint(second)
    describes_edge = is_row_id or _ABOUT_THE_EDGE.fullmatch(plain(names[0]))
    return (usual[1], usual[1] + 1) if describes_edge else None


def _first_two(table: Table) -> Ends:
    """After the row numbers that pandas and R put in front."""
    names, start = table.names or [], 0
    while len(names) > start + 2 and not blank(table.columns[start + 2]).all():
        if not is_row_number(names[start]) and not (start and names[start] == "index"):
            break
        start += 1
    return start, start + 1


def _describes_edges(
    table: Table, index: int, cells: set[str], rival: Ends, shared: set[str]
) -> bool:
    """Whether a column is surely no end: it is a relation, a time or a row's id beside the ends."""
    if any(blank(table.columns[end]).any() for end in rival):
        return False
    if names := table.names:
        stems = [stem(names[column]) for column in (*rival, index)]
        if stems[0] == stems[1] != stems[2] or _ABOUT_THE_EDGE.fullmatch(plain(names[index])):
            return True
    is_relation = len(cells) < len(shared) / 2 and not any(map(is_number, cells))
    is_row_id = index == 0 and len(cells) == len(table) and not any(map(is_number, shared))
    if is_relation and all(map(is_number, shared)) and has_loops(table, rival):
        return False  # As with numbered users, a few named items and counts.
    return cells.isdisjoint(shared) and (is_relation or is_row_id)


def stem(name: str) -> str:
    """What ``user1`` and ``user2``, or ``a_id`` and ``b_id``, have in common."""
    return plain(re.sub(r"\d|(?<![a-zA-Z])[a-zA-Z](?![a-zA-Z])|(?<=[a-z])[AB]$", "", name))
