"""Checks a user's update and applies it to the tables. The caller undoes it if anything raises."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import EDGES, NODES
from geomoe.data.external_labels import as_cells, as_pandas
from geomoe.data.labels import RawLabels, blank_out
from geomoe.data.relational.dating import table_times
from geomoe.features.columns import encode_columns
from geomoe.features.columns.number import numbers_in
from geomoe.io.cells import as_column, as_text, blank, means_blank, normalise_name
from geomoe.io.database import ForeignKey
from geomoe.io.edge_metadata import read_edge_metadata
from geomoe.io.reading import read_matrix
from geomoe.io.table import Table
from geomoe.live.arrays import Rows
from geomoe.live.datasets import DatasetConverter, stored_cells
from geomoe.live.reading import ID, as_list, id_cells, read_tables
from geomoe.live.tables import BLANK, DANGLING, Attribute, ChangedRows, Fields, LiveTables
from geomoe.tasks.targets.base import LabelTarget
from geomoe.training.pipeline import Pipeline


@dataclass(frozen=True)
class Editor:
    """The updates of a live model, whose arguments `LiveModel` describes.

    Attributes:
        reads_label_column: Whether the model is shown the labels in the rows that are passed.
    """

    pipeline: Pipeline
    converter: DatasetConverter
    tables: LiveTables
    reads_label_column: bool

    def add(self, given: Mapping[str, Any], features: Any) -> ChangedRows:
        """Append rows. They may refer to each other, so their keys are resolved last."""
        added, changed = [], ChangedRows()
        for name, table in read_tables(self.converter, self.tables, given):
            fields = Fields()
            if name == EDGES and not self.converter.layout.is_database:
                table, fields = self._only_links(table)
            fields |= self._fields(name, table, features, needs_all_columns=True)
            fields[Attribute.ID] = self._new_ids(name, table)
            added.append((name, table, self._append(name, fields)))
        _refuse_unused(features, [name for name, *_ in added])
        for name, table, rows in added:
            changed += [(name, rows), *self._resolve_dangling(name)]
            changed += self._resolve_references(name, table, rows)
        return changed

    def update(self, given: Mapping[str, Any], features: Any) -> ChangedRows:
        """Overwrite some cells of the rows that have the given ids."""
        changed = ChangedRows()
        for name, table in read_tables(self.converter, self.tables, given):
            stored, rows = self.tables[name], self._rows_by_id(name, table)
            spec, label = stored.spec, self.pipeline.options.label
            if table.num_columns == 2 and table.has(label or "") and not self.reads_label_column:
                raise InputError(f"To show the model a new {label!r}, use ``add_labels``.")
            self._refuse_unknown_columns(name, table)
            _refuse_repeats(table, stored.fields[Attribute.ID][rows].tolist())
            for key, column in spec.key_columns.items():
                if (
                    table.has(column)
                    and (self._parents(key, table) != stored.fields[key][rows]).any()
                ):
                    raise InputError(f"To change the key {column!r}, remove the row and add it.")
            stored.write(rows, self._fields(name, table, features, needs_all_columns=False))
            changed.append((name, rows))
        _refuse_unused(features, [name for name, _ in changed])
        return changed

    def remove(self, given: Mapping[str, Any]) -> ChangedRows:
        """Remove rows, and the edges at them."""
        tables, layout = self.tables, self.tables.layout
        # Here a string is an id, and not the path of a file.
        given = {name: [rows] if isinstance(rows, str) else rows for name, rows in given.items()}
        changed = [
            (name, np.unique(self._rows_to_remove(name, table)))
            for name, table in read_tables(self.converter, tables, given)
        ]
        for name, rows in changed:
            tables[name].remove(rows)
        for name, rows in [*changed]:
            for key in layout.keys_to(name):
                children = tables[key.table].referring(key, rows)
                if len(children) and (
                    tables[key.table].spec.has_ids or not layout.is_relation(key.table)
                ):
                    ids = tables[name].fields[Attribute.ID][tables[key.table].fields[key][children]]
                    raise InputError(
                        f"Rows of {key.table} still refer to {examples(dict.fromkeys(ids))} in "
                        f"{name}. Remove them first, or in the same call."
                    )
                tables[key.table].remove(children)
                changed.append((key.table, children))
        if tables.labelled.num_removed == tables.labelled.size:
            raise InputError(f"That would remove all the rows of {layout.table}.")
        return changed

    def add_labels(self, labels: Any) -> ChangedRows:
        """Store labels that are given by id."""
        if not isinstance(labels, Mapping | pd.Series | pd.DataFrame):
            raise InputError("The labels must be a dictionary or a Series, from ids to labels.")
        if isinstance(labels, Mapping):
            ids, cells = [*labels], as_column(labels.values())
        else:
            ids, cells = labels.index, as_cells(as_pandas(labels))
        if not len(ids):
            return []
        stored, rows = self.tables.labelled, self.find(ids)
        table = Table("``labels``", [cells], [stored.spec.label_column or "label"])
        _refuse_repeats(table, stored.fields[Attribute.ID][rows].tolist())
        fields = self._labels(table, 0, is_strict=True)
        if column := stored.spec.label_column:
            stored.write(rows, {column: stored_cells(stored.spec, table, column)})
        elif Attribute.LABEL in stored.fields:
            stored.write(rows, fields)
        else:
            log.warning("This model takes no labels as input, so they have no effect.")
            return []
        return [(stored.spec.name, rows)]

    def find(self, ids: Any, side: int = 0) -> Rows:
        """Return the rows of the labelled table that have some ids, and refuse any other id."""
        name = self.tables.layout.table
        if not len(cells := np.fromiter(as_list(ids), object)):
            raise InputError("No id was given.")
        return self._existing_rows(name, self._with_prefixes(name, cells, side))

    def _refuse_unknown_columns(self, name: str, table: Table) -> None:
        spec, options = self.tables[name].spec, self.converter.template.read_options
        known = [*spec.known_columns, *spec.key_columns.values(), ID, self.pipeline.options.label]
        known += [
            options.weight_name or "weight",
            "edge_weight",
            *options.metadata_names().values(),
        ]
        known += self.converter.sides.names if self.converter.sides else []
        names = set(map(normalise_name, known))
        if unknown := [n for n in table.names or [] if normalise_name(n) not in names]:
            raise InputError(f"The table {name} has no column {examples(unknown)}.")

    def _existing_rows(self, name: str, ids: NDArray[Any]) -> Rows:
        if ((rows := self.tables[name].find(ids)) < 0).any():
            raise InputError(
                f"The table {name} has no id {examples(dict.fromkeys(as_text(ids[rows < 0])))}."
            )
        return rows

    def _with_prefixes(self, name: str, ids: NDArray[Any], side: int) -> NDArray[Any]:
        """Return ids as the graph spells them, if its two sides share ids."""
        if name != NODES or not (sides := self.converter.sides) or not sides.prefixed:
            return ids
        prefixes = sides.node_id(0, ""), sides.node_id(1, "")
        return as_column(t if t.startswith(prefixes) else prefixes[side] + t for t in as_text(ids))

    def _ids(self, name: str, table: Table) -> NDArray[Any]:
        column, sides = self.tables[name].spec.id_column or ID, self.converter.sides
        names = [column, *(sides.names if sides and name == NODES else ())]
        column = next(filter(table.has, names), column)
        side = int(bool(sides and normalise_name(column) == normalise_name(sides.names[1])))
        return self._with_prefixes(name, id_cells(table, column), side)

    def _new_ids(self, name: str, table: Table) -> NDArray[Any]:
        if not (stored := self.tables[name]).spec.has_ids:
            return stored.next_id + np.arange(len(table))
        ids = self._ids(name, table)
        _refuse_repeats(table, stored.id_keys(ids))
        if len(taken := ids[stored.find(ids) >= 0]):
            raise InputError(
                f"The table {name} already has the id {examples(taken)}. Use ``update``."
            )
        return ids

    def _append(self, name: str, fields: Fields) -> Rows:
        if name == NODES and (sides := self.converter.sides) and sides.prefixed:
            fields[Attribute.SIDE] = [
                id.startswith(sides.node_id(1, "")) for id in fields[Attribute.ID]
            ]
        return self.tables.append(name, fields)

    def _rows_by_id(self, name: str, table: Table) -> Rows:
        spec = self.tables[name].spec
        is_numbered = name == self.tables.layout.table and ID not in map(
            normalise_name, spec.known_columns
        )
        if not (spec.has_ids or is_numbered):
            raise InputError(f"The rows of {name} have no ids. Remove them by their keys instead.")
        return self._existing_rows(name, self._ids(name, table))

    def _fields(self, name: str, table: Table, features: Any, needs_all_columns: bool) -> Fields:
        """Parse the cells of new rows, or the changed cells of old ones."""
        layout, stored = self.tables.layout, self.tables[name]
        spec = stored.spec
        needed = [column for column in spec.encodings if column != spec.label_column]
        if needs_all_columns and (
            missing := [column for column in needed if not table.has(column)]
        ):
            raise InputError(
                f"{table.origin} has no column {examples(missing, 20)}, which the model was "
                "trained with. Pass None for a value that is not known."
            )
        fields: Fields = {c: stored_cells(spec, table, c) for c in spec.columns if table.has(c)}
        encodings = [spec.encodings[column] for column in needed if table.has(column)]
        # A bad cell in a linked table might otherwise be noticed only by a later prediction.
        if self.converter.plan and encodings:
            with quietly():
                encode_columns(table, encodings, checks_drift=False)
        if name in layout.time_columns and (
            needs_all_columns or table.has(layout.time_columns[name])
        ):
            fields[Attribute.TIME] = table_times(layout, name, table)[0]
        if Attribute.MATRIX in stored.fields and (needs_all_columns or features is not None):
            fields[Attribute.MATRIX] = self._matrix(features, len(table))
        elif name == NODES and features is not None:
            raise InputError("The model was trained without `features=`.")
        label = self.pipeline.options.label
        if (
            self.reads_label_column
            and Attribute.LABEL in stored.fields
            and label
            and table.has(label)
        ):
            fields |= self._labels(table, table.find(label), is_strict=False)
        return fields

    def _matrix(self, features: Any, num_rows: int) -> Any:
        width = self.pipeline.preprocessor.matrix_width
        if hasattr(features, "detach"):
            features = features.detach().cpu().to_dense().numpy()
        if isinstance(features, list | tuple) and len({np.shape(row) for row in features}) > 1:
            features = None
        if features is not None and np.ndim(features) == 1:
            features = [features]
        matrix = None if features is None else read_matrix(features, num_rows)
        if matrix is None or matrix.shape[1] != width:
            raise InputError(f"Each node needs a row of {width:,} numbers in `features=`.")
        if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
            raise InputError("`features=` must hold finite numbers.")
        return matrix

    def _labels(self, table: Table, column: int, is_strict: bool) -> Fields:
        """Encode a column of labels. Unless `is_strict`, a new class counts as a blank."""
        if not isinstance(target := self.pipeline.target, LabelTarget):
            raise InputError("A model of links takes no labels. Add new links as edges.")
        with quietly():
            cells = blank_out(table.column(column), self.converter.template.unlabelled)
        raw = RawLabels(cells, table, (column,))
        if is_strict and len(target.with_classes_in(raw).classes) > len(target.classes):
            raise InputError(
                f"The model knows only the classes {examples(target.classes, 20)}. Train it again "
                "to add one."
            )
        labels, is_known = target.encode(raw)
        return {Attribute.LABEL: labels, Attribute.HAS_LABEL: is_known}

    def _only_links(self, table: Table) -> tuple[Table, Fields]:
        """Return a graph's new edges with their weights and times, less the rows of no link."""
        options, stored = self.converter.template.read_options, self.tables[EDGES]
        fields, is_link = self._weights_and_times(table, are_needed=True), np.ones(len(table), bool)
        if label := options.metadata_names(table.has).get("label"):
            is_link = read_edge_metadata(
                {"label": table.select([table.pick(label)])}, "column"
            ).is_link
        if (weights := fields.get(Attribute.WEIGHT)) is not None:
            if not (np.isfinite(weights) & (weights >= 0))[is_link].all():
                raise InputError(f"{table.origin}: a weight must be positive, or 0 for no edge.")
            is_link = is_link & (weights > 0)
        return table.rows(is_link), {k: v[is_link] for k, v in fields.items() if k in stored.fields}

    def _weights_and_times(self, table: Table, are_needed: bool) -> Fields:
        """Parse the weights of a graph's edges, and the times that a link model takes."""
        options, fields = self.converter.template.read_options, Fields()
        if (time := options.metadata_names().get("time")) and (are_needed or table.has(time)):
            metadata = read_edge_metadata({"time": table.select([table.pick(time)])}, "column")
            if metadata.are_dates != self.converter.are_dates:
                raise InputError("The times must all be dates, or all be numbers.")
            fields[Attribute.TIME] = metadata.times
        name = options.weight_name or next(filter(table.has, ["edge_weight"]), "weight")
        is_weighted = Attribute.WEIGHT in self.tables[EDGES].fields or options.weight_name
        if is_weighted and (are_needed or table.has(name)):
            fields[Attribute.WEIGHT] = numbers_in(table.arrays[table.pick(name)], name, table)[0]
        return fields

    def _parent_ids(self, key: ForeignKey, table: Table) -> NDArray[Any]:
        columns, is_database = (
            self.tables[key.table].spec.key_columns,
            self.tables.layout.is_database,
        )
        ids = id_cells(table, columns[key], allows_blanks=is_database)
        return self._with_prefixes(key.target, ids, [*columns].index(key))

    def _parents(self, key: ForeignKey, table: Table) -> Rows:
        """Return the row that each cell of a key refers to, or `BLANK` or `DANGLING`."""
        rows = self.tables[key.target].find(ids := self._parent_ids(key, table))
        is_blank = np.fromiter(map(means_blank, ids), bool) & self.tables.layout.is_database
        return np.where(rows >= 0, rows, np.where(is_blank | blank(ids), BLANK, DANGLING))

    def _resolve_references(self, name: str, table: Table, rows: Rows) -> ChangedRows:
        """Fill in the keys of new rows, and return any nodes that were added for their ends."""
        stored, changed = self.tables[name], ChangedRows()
        for side, key in enumerate(stored.spec.key_columns):
            parents, target = self._parents(key, table), self.tables[key.target]
            if (parents == DANGLING).any():
                ids = self._parent_ids(key, table)[parents == DANGLING]
                if self.tables.layout.is_database or not self.converter.is_featureless[side]:
                    raise InputError(
                        f"{table.origin} refers to {examples(dict.fromkeys(ids))}, which is not in "
                        f"{key.target}. Add its row first, or in the same call."
                    )
                distinct = dict(zip(target.id_keys(ids), ids, strict=True)).values()
                changed.append((NODES, self._append(NODES, {Attribute.ID: as_column(distinct)})))
                parents = self._parents(key, table)
            stored.write(rows, {key: parents})
            if shown := stored.spec.end_columns.get(key):
                stored.write(rows, {shown: target.fields[Attribute.ID][parents]})
        if name == EDGES and self.converter.sides:
            self._assign_sides(
                np.stack([stored.fields[k][rows] for k in stored.spec.key_columns], 1)
            )
        return changed

    def _assign_sides(self, pairs: Rows) -> None:
        """Put each new node opposite its neighbour, or else on the side of its column."""
        sides = self.tables[NODES].fields[Attribute.SIDE]
        for pair in pairs[(sides[pairs.ravel()].reshape(-1, 2) < 0).any(axis=1)]:
            known = sides[pair]
            sides[pair] = np.where(
                known >= 0, known, 1 - known[::-1] if known.max() >= 0 else [0, 1]
            )

    def _resolve_dangling(self, name: str) -> ChangedRows:
        """Link the older rows whose key matched nothing until a table got its new rows."""
        changed = ChangedRows()
        for key in self.tables.layout.keys_to(name) if self.tables.layout.is_database else []:
            children = self.tables[key.table]
            rows = np.flatnonzero(
                (children.column(key) == DANGLING) & children.column(Attribute.IS_PRESENT)
            )
            parents = self.tables[name].find(children.fields[children.spec.key_columns[key]][rows])
            if len(rows := rows[parents >= 0]):
                children.write(rows, {key: parents[parents >= 0]})
                changed.append((key.table, rows))
        return changed

    def _rows_to_remove(self, name: str, table: Table) -> Rows:
        """Return the rows with some ids or, in a table without ids, all that equal a given row."""
        stored = self.tables[name]
        spec, keys = stored.spec, [*stored.spec.key_columns]
        if spec.has_ids or not keys or not any(map(table.has, spec.key_columns.values())):
            return self._rows_by_id(name, table)
        self._refuse_unknown_columns(name, table)
        parents = np.stack([self._parents(key, table) for key in keys], 1)
        others = {*spec.columns} - {*spec.key_columns.values(), *spec.end_columns.values()}
        others -= {spec.label_column, self.tables.layout.time_columns.get(name)}
        cells: Fields = {c: stored_cells(spec, table, c) for c in others if table.has(c)}
        if table.has(self.tables.layout.time_columns.get(name, "")):
            cells[Attribute.TIME] = table_times(self.tables.layout, name, table)[0]
        if not self.tables.layout.is_database:
            given = self._weights_and_times(table, are_needed=False)
            cells |= {
                attribute: values
                for attribute, values in given.items()
                if attribute in stored.fields
            }
        is_undirected = self.tables.layout.is_symmetric(name)
        found = []
        for index, ends in enumerate(parents):
            orders = [ends, ends[::-1]] if is_undirected else [ends]
            rows = np.concatenate([self._rows_with_keys(name, order) for order in orders])
            for column, values in cells.items():
                texts = np.array(as_text(stored.fields[column][rows]), object)
                rows = rows[texts == as_text(values[index : index + 1])[0]]
            if not len(rows):
                raise InputError(f"The table {name} has no row {examples(table.row(index), 8)}.")
            found.append(rows)
        return np.concatenate(found)

    def _rows_with_keys(self, name: str, parents: Rows) -> Rows:
        stored, first = self.tables[name], int(parents.argmax())
        keys = [*stored.spec.key_columns]
        if parents[first] >= 0:
            rows = stored.referring(keys[first], parents[[first]])
        else:
            rows = stored.present_rows()
        is_match = np.all(
            [stored.fields[k][rows] == p for k, p in zip(keys, parents, strict=True)], 0
        )
        return np.asarray(rows[is_match])


def _refuse_repeats(table: Table, ids: list[Any]) -> None:
    if repeated := [id for id, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{table.origin} has the id {examples(repeated)} more than once.")


def _refuse_unused(features: Any, tables: list[str]) -> None:
    if features is not None and NODES not in tables:
        raise InputError("`features=` needs the ids of its rows, in `nodes=`.")
