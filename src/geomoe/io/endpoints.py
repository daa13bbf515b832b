"""Inferring which two columns of an edge table are the source and the target.

The default pair is the one that the header names, or else the first two columns. A rival pair is
one whose columns share far more ids. A rival that is plainly right is taken. One that is only
plausible makes the reader refuse the file, or warn. The displaced column is the first one of the
default pair that the rival leaves out.
"""

import re
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any

from geomoe._util.console import log
from geomoe._util.errors import InputError
from geomoe.io.arrays import blank
from geomoe.io.cells import is_number, normalise_name
from geomoe.io.endpoint_evidence import MIN_SHARED_NUMBERS, ColumnPair, EdgeSample, id_overlap
from geomoe.io.table import Table

_SOURCE_NAMES = {"source", "src", "from", "origin", "u", "head", "id1", "node1", "nodea"}
_TARGET_NAMES = {"target", "dst", "dest", "destination", "to", "v", "tail", "id2", "node2", "nodeb"}
_INDEX_NAME = re.compile(r"|unnamed\d*|indexlevel0")
_EDGE_ATTRIBUTE_NAME = re.compile(
    r"(edge|link|rel|relationship|.*interaction)(id|key)"
    r"|index|t|time(stamp)?|date(time)?|w(eight)?|score|type|when|relation|predicate"
)
_AMOUNT_NAME = re.compile(
    r".*(weight|rating|score|amount|quantity|duration|distance|length|price|frequency)s?"
    r"|(n|num|total)?(play|view|click|visit|listen|purchase|vote|star|time)?(s|counts?)"
    r"|qty|freq|cost|year|hours|minutes|seconds"
)
_NODE_ROLE_NAME = re.compile(r"(manager|supervisor|boss|parent|owner|advis[eo]r|leader)(id|name)?")
# As in BioGRID's "Entrez Gene Interactor A", and the headers of IntAct and Pathway Commons.
_FIRST_INTERACTOR_NAME = re.compile(r"(.*(?:interactor|participant))[a1]")
_KONECT_HEADER = re.compile(r"%\s*(a?sym|bip)\b")  # That format puts the endpoints first.
_MAX_RIVAL_COLUMNS = 6


def is_index_name(name: str) -> bool:
    """Return whether a name is what pandas or R calls the saved index of a data frame."""
    return _INDEX_NAME.fullmatch(normalise_name(name)) is not None


def name_stem(name: str) -> str:
    """Return a name without the digit or lone letter that tells two related columns apart.

    >>> [name_stem(name) for name in ["user1", "user2", "a_id", "b_id"]]
    ['user', 'user', 'id', 'id']
    """
    return normalise_name(re.sub(r"\d|(?<![a-zA-Z])[a-zA-Z](?![a-zA-Z])|(?<=[a-z])[AB]$", "", name))


def endpoints_by_name(header: Sequence[Any]) -> ColumnPair | None:
    """Return the columns that are named like `source` and `target`, if a header has both."""
    names = [re.sub(r"\(.*\)$", "", str(name or "")) for name in header]  # As in :START_ID(Person).
    stems = [normalise_name(name).removesuffix("id").removesuffix("node") for name in names]

    def find(words: set[str]) -> int | None:
        matches = [index for index, stem in enumerate(stems) if stem in words]
        exact = [index for index in matches if stems[index] in ("source", "target")]
        return next(iter(exact or matches), None)

    source, target = find(_SOURCE_NAMES), find(_TARGET_NAMES)
    if source is None or target is None:
        source, target = find({"start"}), find({"end"})
        # After two other columns, a bare start and end are more likely times.
        if source is not None and names[source].lower() == "start":
            earlier = [n for n in names[:source] if normalise_name(n) not in ("id", "type", "")]
            source = source if len(earlier) < 2 else None
    return interactor_columns(stems) if source is None or target is None else (source, target)


def interactor_columns(header: list[str]) -> ColumnPair | None:
    """Return the first pair of columns that are named like `Interactor A` and `Interactor B`."""
    names = list(map(normalise_name, header))
    for source, name in enumerate(names):
        if match := _FIRST_INTERACTOR_NAME.fullmatch(name):
            partner = match[1] + ("b" if name.endswith("a") else "2")
            if partner in names:
                return source, names.index(partner)
    return None


def infer_endpoints(table: Table, value_columns: Collection[int], bipartite: bool) -> ColumnPair:
    """Return the source and target columns of a table for which the user named none.

    Args:
        table: The rows of edges.
        value_columns: The columns that the user gave as weights, times and the like.
        bipartite: Whether the user said that sources and targets need not share any ids.

    Raises:
        InputError: If no header names the endpoints, and other columns fit as well or better.
    """
    sample = EdgeSample(table)
    named = endpoints_by_name(sample.names)
    default = named or _first_two_columns(sample)
    if table.num_columns == 2 or any(map(_KONECT_HEADER.match, table.comments)):
        return default
    excluded = {*value_columns, *(i for i, n in enumerate(sample.names) if _is_edge_value_name(n))}
    rival = _find_rival(sample, default, excluded)
    is_doubtful = False
    if rival and not named:
        displaced = min({*default} - {*rival})
        may_be_nodes = bool(table.names) and _may_hold_nodes(sample, displaced, rival)
        if not may_be_nodes and _describes_edges(sample, displaced, rival):
            return rival
        is_doubtful = not (may_be_nodes or bipartite) and sample.is_rival_plausible(default, rival)
        if table.names:  # A header usually starts with the endpoints, so doubt takes more evidence.
            follows_row_count = sample.counts_rows(displaced) and not sample.count_loops(rival)
            is_doubtful &= follows_row_count or sample.avoids_loops(rival)
    if table.names:
        if not named and (endpoints := _endpoints_after_edge_id(sample, default)):
            return endpoints
    elif 2 not in excluded and sample.may_start_with_times(bipartite):
        rival, is_doubtful = rival or (1, 2), True
    if rival == (1, 2) and is_doubtful and 0 in value_columns:
        return rival
    if rival and is_doubtful:
        numbers = table.default_names
        choices = (f"`source={numbers[a]}` and `target={numbers[b]}`" for a, b in (default, rival))
        raise InputError(
            f"{table.origin}: cannot tell whether the ends are {_format_pair(sample, default)} or "
            f"{_format_pair(sample, rival)}. Name them with {', or with '.join(choices)}; or call "
            "them source and target in a header."
        )
    if rival and not bipartite:
        log.warning(
            "%s: %s have more ids in common than %s, which were taken for the ends. If that is "
            "wrong, choose them with `source=` and `target=`.",
            table.origin,
            _format_pair(sample, rival),
            _format_pair(sample, default),
        )
    return default


def _format_pair(sample: EdgeSample, pair: ColumnPair) -> str:
    names, numbers = sample.names, sample.table.default_names
    return "columns {} and {}".format(*(repr(names[i]) if names[i] else numbers[i] for i in pair))


def _first_two_columns(sample: EdgeSample) -> ColumnPair:
    """Return the first two columns after any row numbers that pandas or R put in front."""
    names, start = sample.table.names or [], 0
    while len(names) > start + 2 and not blank(sample.table.arrays[start + 2]).all():
        if not is_index_name(names[start]) and not (start and names[start] == "index"):
            break
        start += 1
    return start, start + 1


def _is_edge_value_name(name: str) -> bool:
    """Return whether a column's name suggests an edge attribute, such as a weight or a time.

    A single letter is not enough, as `t` is the tail in the header `h,r,t`.
    """
    word = normalise_name(name)
    return len(word) > 1 and bool(
        _EDGE_ATTRIBUTE_NAME.fullmatch(word) or _AMOUNT_NAME.fullmatch(word)
    )


def _find_rival(sample: EdgeSample, default: ColumnPair, excluded: set[int]) -> ColumnPair | None:
    """Return two columns that share far more ids than the default pair does."""
    default_overlap = id_overlap(*(set(sample.texts(index)) for index in default))
    if default_overlap > 0.5:
        return None
    columns = sorted({*default, *range(min(_MAX_RIVAL_COLUMNS, len(sample.names)))})
    # Two later columns may well share dates or countries, so a rival keeps a default column.
    pairs = [pair for pair in combinations(columns, 2) if {*pair} & {*default} or pair == (0, 1)]
    pairs = [pair for pair in pairs if pair == default or excluded.isdisjoint(pair)]
    rival = max(pairs, key=sample.overlap, default=default)
    if {*rival} == {*default}:  # Only their blank cells made them look unlike.
        return None
    if rival[0] == default[1] and sample.is_ascending(rival[1]):  # A time follows the endpoints.
        return None
    shared = sample.shared_values(rival)
    min_shared = MIN_SHARED_NUMBERS if any(map(is_number, shared)) else 3
    is_better = sample.overlap(rival) > 1 / 3 + default_overlap / 2
    return rival if len(shared) >= min_shared and is_better else None


def _may_hold_nodes(sample: EdgeSample, index: int, rival: ColumnPair) -> bool:
    """Return whether a column is named like `manager`, or holds ids shaped like the rival's."""
    name, values = normalise_name(sample.names[index]), sample.values(index)
    if _NODE_ROLE_NAME.fullmatch(name):
        return True
    if _EDGE_ATTRIBUTE_NAME.fullmatch(name) or any(map(is_number, values)):
        return False
    id_shapes = {re.sub(r"\d+", "0", id) for id in sample.shared_values(rival)}
    return all(re.sub(r"\d+", "0", value) in id_shapes for value in values)


def _describes_edges(sample: EdgeSample, index: int, rival: ColumnPair) -> bool:
    """Return whether column `index` is surely a relation, a time or a row's id, and no node."""
    if any(map(sample.has_blanks, rival)):
        return False
    if names := sample.table.names:
        stems = [name_stem(names[column]) for column in (*rival, index)]
        is_attribute = _EDGE_ATTRIBUTE_NAME.fullmatch(normalise_name(names[index]))
        if stems[0] == stems[1] != stems[2] or is_attribute:
            return True
    values, shared = sample.values(index), sample.shared_values(rival)
    is_relation = len(values) < len(shared) / 2 and not any(map(is_number, values))
    is_row_id = index == 0 and len(values) == len(sample.table) and not any(map(is_number, shared))
    if is_relation and all(map(is_number, shared)) and sample.count_loops(rival):
        return False  # As with numbered users, a few named items and counts.
    return values.isdisjoint(shared) and (is_relation or is_row_id)


def _endpoints_after_edge_id(sample: EdgeSample, default: ColumnPair) -> ColumnPair | None:
    """Find the endpoints in a header like `edge_id,user_a,user_b`, even if they share no ids."""
    names = sample.names[default[0] :][:3]
    stems = list(map(name_stem, names))
    if len(stems) < 3 or stems[1] in ("", stems[0]) or stems[1] != stems[2]:
        return None
    first, second = (set(sample.texts(index)) for index in default)
    first_name = normalise_name(names[0])
    is_row_id = first_name == "id" and len(first) == len(sample.table) and first.isdisjoint(second)
    describes_edge = is_row_id or _EDGE_ATTRIBUTE_NAME.fullmatch(first_name)
    return (default[1], default[1] + 1) if describes_edge else None
