"""What the name of a column says about the table that it refers to."""

import re
from collections.abc import Iterable, Sequence

from geomoe.io.cells import normalise_name
from geomoe.io.endpoints import endpoints_by_name

_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)")
_ID_WORDS = ("id", "uuid", "guid", "key", "fk", "pk")
# These follow a table's name in a key such as `order_no`, but alone they say nothing.
_CODE_WORDS = ("code", "no", "nr", "num", "number", "ref")
_TABLE_PREFIXES = ("tbl", "dim", "fact")
_DIRECTIONS = {"from", "to", "source", "target", "src", "dst", "origin", "destination"}
_ROLES = {*_DIRECTIONS, "home", "away", "parent", "child", "citing", "cited", "start", "end"}
_IRREGULAR_PLURALS = {"people": "person", "children": "child", "vertices": "vertex", "men": "man"}
_PLURAL_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("yses", "ysis"))
_ENDPOINT_PAIRS = (
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("follower", "followee"),
    ("follower", "followed"),
    ("payer", "payee"),
    ("citing", "cited"),
)
_PARENT_ROLES = {"parent", "replyto", "inreplyto", "predecessor", "duplicateof"}
_PERSON_ROLES = {
    *("manager", "mgr", "supervisor", "boss", "reportsto", "mentor", "advisor", "adviser"),
    *("referrer", "referredby", "invitedby", "mother", "father", "spouse"),
}
_PERSON_TABLES = {
    *("employee", "emp", "staff", "worker", "person", "user", "member", "customer", "client"),
    *("student", "agent", "account", "contact"),
}


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD_BOUNDARY.split(name) if word]


def _column_words(column: str) -> list[str]:
    """Return a column's words, without the digit or letter that ends `user_id_2` or `user_a`."""
    words = _words(column)
    is_numbered = len(words) > 1 and (words[-1].isdigit() or words[-1] in ("a", "b"))
    return words[:-1] if is_numbered else words


def _stem(column: str) -> list[str]:
    """Return the words of a column's name that remain without `id` and the like."""
    words = _column_words(column)
    if words and words[-1] in (*_ID_WORDS, *_CODE_WORDS):
        return words[:-1]
    return words[1:] if words and words[0] in _ID_WORDS else words


def _spellings(table: str) -> set[str]:
    """Return a table's normalised name, and each word of which that may be the plural."""
    words = _words(table)
    name = "".join(words[1:] if len(words) > 1 and words[0] in _TABLE_PREFIXES else words)
    singulars = {name.removesuffix(old) + new for old, new in _PLURAL_ENDINGS if name.endswith(old)}
    return {name, _IRREGULAR_PLURALS.get(name, name), *singulars} - {""}


def has_id_word(column: str) -> bool:
    """Return whether a column is named like `id`, `customer_id`, `customerId` or `id_customer`."""
    words = _column_words(column)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] in _ID_WORDS)


def is_generic_id(column: str) -> bool:
    """Return whether a column has a name like `id`, which does not say what it identifies."""
    return normalise_name(column) in _ID_WORDS


def is_code_word(column: str) -> bool:
    """Return whether a column has a name like `code` or `number`, which many tables may use."""
    return normalise_name(column) in _CODE_WORDS


def is_bare_name(column: str, table: str) -> bool:
    """Return whether a column is named as a table is, like `customer`, with no word like `id`."""
    return "".join(_column_words(column)) in _spellings(table)


def is_own_id(column: str, table: str) -> bool:
    """Return whether a column is named like `customer_id` or `customerid` in `customers`."""
    name = normalise_name(column)
    return any(
        name in (spelling + word, word + spelling)
        for spelling in _spellings(table)
        for word in _ID_WORDS
    )


def named_tables(column: str, tables: Iterable[str]) -> list[str]:
    """Return the tables that a column is named after. Only the longest matches count.

    >>> named_tables("billing_customer_id", ["customers", "orders"])
    ['customers']
    >>> named_tables("order_item_id", ["items", "order_items"])
    ['order_items']
    >>> named_tables("total_orders", ["orders"])
    []
    """
    spellings, words = {table: _spellings(table) for table in tables}, _stem(column)
    allows_prefix = has_id_word(column) or (bool(words) and words[0] in _ROLES)
    names = ["".join(_column_words(column))]
    names += ["".join(words[start:]) for start in range(len(words) if allows_prefix else 1)]
    if len(words) > 1 and words[-1] in _DIRECTIONS:
        names.append("".join(words[:-1]))
    for name in [*names, names[0].removesuffix("id")]:
        if matches := [table for table in spellings if name in spellings[table]]:
            return matches
    return []


def may_be_count(column: str, table: str) -> bool:
    """Return whether a column is named in the plural, like `orders`, and so may count rows."""
    name = normalise_name(column)
    return is_bare_name(column, table) and name.endswith("s") and not name.endswith(("ss", "us"))


def endpoint_columns(columns: Sequence[str]) -> list[str]:
    """Return the two columns that are named like the ends of an edge, or an empty list."""
    if pair := endpoints_by_name(columns):
        return [columns[index] for index in pair]
    column_of = {"".join(_stem(column)): column for column in columns}
    ends = next((ends for ends in _ENDPOINT_PAIRS if set(ends) <= column_of.keys()), ())
    return [column_of[end] for end in ends]


def is_parent_role(column: str) -> bool:
    """Return whether a column is named like `parent_id`, which points into its own table."""
    return "".join(_stem(column)).removesuffix("id") in _PARENT_ROLES


def is_person_role(column: str) -> bool:
    """Return whether a column is named like `manager_id`, which points to a person."""
    return "".join(_stem(column)).removesuffix("id") in _PERSON_ROLES


def lists_people(table: str) -> bool:
    """Return whether a table is named like `employees` or `users`."""
    return not _PERSON_TABLES.isdisjoint(_spellings(table))
