"""Inferring the keys that nobody declared, from the names and the values of columns.

Small whole numbers fit the ids of almost any table, so they are a key only if the name says so too.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import InputError, examples
from geomoe.io.cells import normalise_name
from geomoe.io.database import names
from geomoe.io.database.matching import MIN_SHARE, KeyMatcher
from geomoe.io.endpoints import is_index_name
from geomoe.io.table import Table

ColumnName = tuple[str, str]  # A table, and one of its columns.

_NEARLY_ALL = 0.9
_RIVAL_RATIO = 0.8  # A table that matches this much of what the best one does may be the target.
_MIN_DISTINCT = 3
_NODE_TABLES = ("nodes", "vertices", "nodelist")


@dataclass
class KeyInference:
    """Adds the keys that it infers to `primary_keys` and `targets`, in place.

    Attributes:
        tables: The tables by name.
        matcher: The matcher of those tables.
        primary_keys: The key column of each table, as far as it is known.
        targets: The table that each foreign key refers to, as far as it is known.
        settled: The columns about which nothing may be inferred.
        keyless: The tables for which no primary key may be inferred.
    """

    tables: dict[str, Table]
    matcher: KeyMatcher
    primary_keys: dict[str, str]
    targets: dict[ColumnName, str]
    settled: set[ColumnName]
    keyless: set[str]

    def find_primary_keys(self) -> None:
        """Find the primary keys that names reveal."""
        guessed = {}
        for table in filter(self._needs_primary_key, self.tables):
            if column := self._named_id(table):
                self.primary_keys[table] = column
            elif column := self._leading_id(table):
                guessed[table] = column
        for table, column in guessed.items():
            if self._owns(table, column, guessed):
                self.primary_keys[table] = column

    def find_keys_of_targets(self) -> None:
        """Give a primary key to each table that a given or declared key refers to."""
        for (table, column), target in self.targets.items():
            if target in self.primary_keys:
                continue
            if target == table and self.matcher.column(table, column).is_unique:
                self.primary_keys[table] = column  # Linking ids to their own table names its key.
                continue
            if not (found := self._best_unique_column(table, column, target, is_given=True)):
                raise InputError(
                    f"The key '{table}.{column}' refers to {target!r}, but that table has no "
                    "column that holds most of its values, once each. Correct the data, or the "
                    "key with `key=`."
                )
            self.primary_keys[target] = found

    def find_foreign_keys(self) -> None:
        """Find the foreign keys. Each rule sees only the columns that the stronger ones left."""
        for rule in (self._by_table_name, self._by_key_name, self._by_values, self._by_role):
            for table in self.tables:
                for column in self._open_columns(table):
                    if (target := rule(table, column)) is not None:
                        self.targets[table, column] = target
        for table in self.tables:
            self._link_endpoints(table)

    def _needs_primary_key(self, table: str) -> bool:
        return table not in self.primary_keys and table not in self.keyless

    def _open_columns(self, table: str) -> list[str]:
        """Return the columns that may still become keys. A repeated name cannot identify one."""
        columns = self.tables[table].names or []
        taken = {column for name, column in (*self.settled, *self.targets) if name == table}
        taken |= {column for column, count in Counter(columns).items() if count > 1}
        return [column for column in columns if column not in taken and not is_index_name(column)]

    def _first_column(self, table: str) -> str | None:
        """Return a table's first column after any saved index, if it may become a key."""
        columns = self.tables[table].names or []
        first = next((column for column in columns if not is_index_name(column)), "")
        is_taken = (table, first) in self.settled or (table, first) in self.targets
        return None if is_taken or columns.count(first) != 1 else first

    def _possible_key(self, table: str) -> str | None:
        """Return a table's primary key, or else a first column of unique names or codes."""
        if not self._needs_primary_key(table) or not (column := self._first_column(table)):
            return self.primary_keys.get(table)
        ids = self.matcher.column(table, column)
        return column if ids.is_distinctive and ids.is_unique else None

    def _share(self, table: str, column: str, target: str, key: str | None = None) -> float:
        ids = self.matcher.column(target, key or self.primary_keys[target])
        return self.matcher.column(table, column).share_in(ids)

    def _named_id(self, table: str) -> str | None:
        """Return the column named like `id` or `customer_id`, whether or not it is unique."""
        columns = self._open_columns(table)
        own = [column for column in columns if names.is_own_id(column, table)]
        generic = [column for column in columns if normalise_name(column) == "id"]
        if own and generic:
            # With both `id` and `customer_id`, the key is the one that other tables refer to.
            is_shared = any(rows.has(own[0]) for t, rows in self.tables.items() if t != table)
            if is_shared and self.matcher.column(table, own[0]).is_unique:
                return self._referred_column(table, generic[0], own[0])
        return next(iter(generic or own), None)

    def _referred_column(self, table: str, generic: str, own: str) -> str:
        """Return `id` or `customer_id`, whichever holds more of the other tables' `customer_id`."""
        others = [t for t, rows in self.tables.items() if t != table and rows.has(own)]
        return max((own, generic), key=lambda c: sum(self._share(t, own, table, c) for t in others))

    def _leading_id(self, table: str) -> str | None:
        """Return the first column, if it is named like a key that belongs to no other table."""
        column = self._first_column(table)
        if column is None or column in names.endpoint_columns(self.tables[table].names or []):
            return None
        if named := names.named_tables(column, self.tables):
            return column if named == [table] else None
        return column if names.has_id_word(column) else None

    def _owns(self, table: str, column: str, guessed: dict[str, str]) -> bool:
        """Return whether a table's leading id is its primary key, and not a reference."""
        ids, name = self.matcher.column(table, column), normalise_name(column)
        if names.is_generic_id(column):
            return ids.is_unique
        if any(
            normalise_name(key) == name and other not in guessed
            for other, key in self.primary_keys.items()
        ):
            return False
        owners = [
            other
            for other, key in guessed.items()
            if normalise_name(key) == name and self.matcher.column(other, key).is_unique
        ]
        if not owners:
            # A few repeats in an id that other tables use are a fault, which is reported later.
            is_used = sum(rows.has(column) for rows in self.tables.values()) > 1
            return is_used and ids.num_distinct >= _NEARLY_ALL * len(ids.cells)
        owners = (
            [other for other in owners if other in self.targets.values()]
            or names.named_tables(column, owners)
            or owners
        )
        rivals = [other for other in owners if other != table]
        if table in owners and any(
            self._share(table, column, other, guessed[other]) >= MIN_SHARE for other in rivals
        ):
            raise InputError(
                f"The key {column!r} is ambiguous: it could belong to any of {examples(owners)}. "
                f"Use `key=` to link '{table}.{column}' to the table that owns it, or the reverse."
            )
        return table in owners

    def _best_unique_column(
        self, table: str, column: str, target: str, is_given: bool = False
    ) -> str | None:
        """Return the column of a table without a primary key that a reference to it must mean."""
        cells, shares = self.matcher.column(table, column), {}
        for key in self._open_columns(target):
            is_same_name = normalise_name(key) == normalise_name(column)
            is_plausible = is_given or is_same_name or cells.is_distinctive
            if is_plausible and self.matcher.column(target, key).is_unique:
                shares[key] = (self._share(table, column, target, key), is_same_name)
        best = max(shares, key=shares.__getitem__, default=None)
        if best is None or shares[best][0] < MIN_SHARE:
            return None
        if len(tied := [key for key in shares if shares[key] == shares[best]]) > 1:
            raise InputError(
                f"The key '{table}.{column}' is ambiguous: it fits the columns {examples(tied)} "
                f"of {target!r}. Use `key=` to link the wrong ones to none."
            )
        return best

    def _by_table_name(self, table: str, column: str) -> str | None:
        """Return the table that a column such as `customer_id` or `customer` is named after."""
        named = names.named_tables(column, self.tables)
        named = [target for target in named if self._may_refer(table, column, target)]
        for other in filter(self._needs_primary_key, named):
            if key := self._best_unique_column(table, column, other):
                self.primary_keys[other] = key
        candidates = [target for target in named if target in self.primary_keys]
        if candidates and not self.matcher.column(table, column).sample.num_distinct:
            # With no values, as in an empty table, a name like `customer_id` has to be enough.
            return candidates[0] if len(candidates) == 1 and names.has_id_word(column) else None
        target = self._choose(table, column, candidates)
        if candidates and target is None and names.has_id_word(column):
            log.warning(
                "'%s.%s' is named like a key, but most of its values are not in '%s.%s', so it "
                "links to nothing.",
                *(table, column, candidates[0], self.primary_keys[candidates[0]]),
            )
        return target

    def _may_refer(self, table: str, column: str, target: str) -> bool:
        """Return whether a column that is named after a table is more than a value of that name."""
        is_bare, key = names.is_bare_name(column, target), self.primary_keys.get(target)
        if target == table:
            return key not in (None, column) and not is_bare and names.has_id_word(column)
        if not is_bare or self.matcher.column(table, column).is_distinctive:
            return True
        if key is None or normalise_name(key) == normalise_name(column):
            return True
        # `movies.rating` is a rating, and not an id, if the table `ratings` has such a column too.
        return not self.tables[target].has(column) and not names.may_be_count(column, target)

    def _by_key_name(self, table: str, column: str) -> str | None:
        """Return the table whose key has the column's name, such as `user_id` or `sku`."""
        if names.is_generic_id(column) or self.primary_keys.get(table) == column:
            return None
        if names.is_code_word(column) and not self.matcher.column(table, column).is_distinctive:
            return None
        keys = {
            other: key
            for other, rows in self.tables.items()
            if other != table and rows.has(column)
            if (key := self._possible_key(other)) and normalise_name(key) == normalise_name(column)
        }
        if (target := self._choose(table, column, list(keys), keys)) is None:
            return None
        if (
            target not in self.primary_keys
            and self._needs_primary_key(table)
            and column == self._first_column(table)
            and self.matcher.column(table, column).is_unique
            and len(self.tables[table]) > len(self.tables[target])
        ):
            return None  # This table lists more of the ids, so the other refers to it.
        self.primary_keys[target] = keys[target]
        return target

    def _by_values(self, table: str, column: str) -> str | None:
        """Return the table whose distinctive ids, such as `C0042`, fill a column."""
        if self.primary_keys.get(table) == column:
            return None
        cells, candidates = self.matcher.column(table, column), []
        for target, key in self.primary_keys.items():
            ids = self.matcher.column(target, key)
            if (
                ids.is_distinctive
                and cells.sample.share_in(ids) >= _NEARLY_ALL
                and cells.num_distinct >= min(_MIN_DISTINCT, len(ids.cells))
                and not (target == table and cells.keys.equals(ids.keys))
            ):
                candidates.append(target)
        return self._choose(table, column, candidates)

    def _by_role(self, table: str, column: str) -> str | None:
        """Return the table itself for a column such as `parent_id` or `employees.manager_id`."""
        is_parent, is_person = names.is_parent_role(column), names.is_person_role(column)
        if not (is_parent or is_person) or self.primary_keys.get(table) in (None, column):
            return None
        if self._share(table, column, table) < MIN_SHARE:
            return None
        if is_person and names.lists_people(table):
            return table
        if is_person and any(map(names.lists_people, self.tables)):
            return None  # A shop's manager is not a shop.
        ids = self.matcher.column(table, self.primary_keys[table])
        return table if _is_hierarchy(self.matcher.column(table, column).match(ids)[0]) else None

    def _link_endpoints(self, table: str) -> None:
        """Link columns such as `source` and `target` to the one table that can hold them."""
        ends = names.endpoint_columns(self.tables[table].names or [])
        open_ends = [column for column in ends if column in self._open_columns(table)]
        if not open_ends:
            return
        keys = {t: key for t in self.tables if t != table and (key := self._possible_key(t))}
        # Another table of edges may have ids too, but edges rarely end at edges.
        entities = [t for t in keys if not names.endpoint_columns(self.tables[t].names or [])]
        others = entities or list(keys)
        for column in open_ends:
            # One fitting end may be chance, as when `source` is a channel and `target` an amount.
            if all(self._share(table, column, t, keys[t]) < MIN_SHARE for t in others):
                return
        node_tables = [other for other in others if normalise_name(other) in _NODE_TABLES]
        for column in open_ends:
            target = self._choose(table, column, node_tables, keys)
            if target := target or self._choose(table, column, others, keys):
                self.targets[table, column], self.primary_keys[target] = target, keys[target]

    def _choose(
        self, table: str, column: str, candidates: list[str], keys: dict[str, str] | None = None
    ) -> str | None:
        """Return the one candidate that holds most of a column's values, or `None` if none does."""
        shares = {t: self._share(table, column, t, (keys or {}).get(t)) for t in candidates}
        threshold = max(MIN_SHARE, _RIVAL_RATIO * max(shares.values(), default=0))
        fitting = [target for target in candidates if shares[target] >= threshold]
        # A table that shares its primary key with another only extends that one.
        extended = {t: self.targets.get((t, self.primary_keys.get(t, ""))) for t in fitting}
        roots = [target for target in fitting if extended[target] not in fitting]
        if len(fitting := roots or fitting) > 1:
            raise InputError(
                f"The key '{table}.{column}' is ambiguous: it could refer to any of "
                f"{examples(fitting)}. Use `key=` to link it to one of them, or to none."
            )
        return next(iter(fitting), None)


def _is_hierarchy(parents: NDArray[np.int64]) -> bool:
    """Return whether following the parents leads every row to a root, and never round a cycle."""
    ancestors = np.where(parents < 0, np.arange(len(parents)), parents)
    is_root = ancestors == np.arange(len(parents))
    for _ in range(len(parents).bit_length()):
        ancestors = ancestors[ancestors]
    return bool(is_root[ancestors].all())
