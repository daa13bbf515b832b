"""Everything that a run fits to its linked tables, and applies again at prediction."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.stats import rankdata

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import NODES, Dataset
from geomoe.data.labels import blank_out
from geomoe.data.relational.aggregation import Values
from geomoe.data.relational.dated_graph import DatedGraph
from geomoe.data.relational.flatten import node_tables
from geomoe.data.relational.paths import ID_SUFFIX
from geomoe.data.relational.relations import Relations
from geomoe.data.relational.summaries import Summariser, Summary, SummaryGroup, choose_summaries
from geomoe.data.relational.tables import Layout, LinkedTables, Times
from geomoe.data.relational.values import ColumnValues
from geomoe.features.columns import ColumnChoices, ColumnPlan, ColumnUse, plan_columns
from geomoe.features.columns.summary import SummaryColumn
from geomoe.io.arrays import compact, to_arrow
from geomoe.io.table import Table

_MAX_CODES = 1000
_MAX_CORRELATION_WITH_TIME = 0.7  # Of ranks. It was chosen on periods before any test data.


class LabelInputs(NamedTuple):
    """The label column, for a run in which other rows' labels are inputs.

    Attributes:
        name: The column's name.
        has_classes: Whether its values are classes, even if they look like numbers.
    """

    name: str
    has_classes: bool


class RelationalPlan(BaseModel):
    """How the other tables become columns of the labelled one, and weights on the graph's arcs.

    Attributes:
        layout: How the tables are read.
        columns: How the feature columns of each table become numbers.
        label: How the label becomes numbers, if other rows' labels are inputs.
        summaries: The summaries to compute.
        relations: The channels of the networks' messages, if the rows have no time.
        dated_graph: How messages and curvature are found, if they have one.
        user_names: The names of the labelled table's columns, which no summary may have.
        uses: How the columns of the tables that are not nodes were used, for the report.
    """

    layout: Layout
    columns: dict[str, list[ColumnValues]] = {}
    label: ColumnValues | None = None
    summaries: list[SummaryGroup] = []
    relations: Relations = Relations()
    dated_graph: DatedGraph | None = None
    user_names: list[str] = []
    uses: list[ColumnUse] = []

    @classmethod
    def fit(
        cls, dataset: Dataset, excluded: Collection[int | None], label: LabelInputs | None
    ) -> Self:
        """Choose the encodings, the summaries and the channels.

        Args:
            dataset: The training data. Only the rows before its `fit_before` are read.
            excluded: The positions of the labelled table's columns that are not features.
            label: The label, if other rows' labels are inputs.
        """
        linked = dataset.linked
        assert linked is not None
        plan, nodes = cls(layout=linked.layout), node_tables(linked.layout)
        plan.user_names = linked.tables[nodes[0]].names or []
        for name in linked.tables:
            table = _rows_to_fit(dataset, linked, name)
            reserved = linked.role_columns(name) | set(excluded if name == nodes[0] else ())
            is_used = name == nodes[0] or linked.layout.keys_of(name) or linked.layout.keys_to(name)
            encodings, uses = ColumnPlan([], [])
            if is_used and len(table):
                with quietly():  # The columns of nodes are reported with the flat table.
                    choices = linked.choices.get(name, ColumnChoices())
                    if name not in nodes:
                        choices = _with_codes_as_categories(choices, table, reserved)
                    encodings, uses = plan_columns(table, reserved, choices)
            plan.columns[name] = [
                ColumnValues.fit(encoding, table)
                for encoding in encodings
                # Messages carry the nodes' words. A few components of them would add little.
                if name not in nodes or linked.times or encoding.kind in ("number", "category")
            ]
            for use in uses if name not in nodes else []:
                names = [f"{name}.{column}" for column in use.names]
                log.info(
                    "%s %s: %s.",
                    "Columns" if names[1:] else "Column",
                    examples(names, 12),
                    use.description,
                )
                plan.uses.append(use.model_copy(update={"names": names}))
        if label:
            plan.label = _fit_label(dataset, linked, label)
        keys = linked.layout.keys.foreign_keys
        dated = {
            k
            for k in keys
            if np.isfinite(linked.events[k.table].visible_to_parent_from[k.column]).any()
        }
        plan.summaries = choose_summaries(linked.layout, plan.columns, plan.label, dated)
        if linked.layout.is_for_links:  # The network's own layers reach the further rows.
            plan.summaries = [g for g in plan.summaries if len(g.path) == 1 and g.subject != "rows"]
        elif dataset.fit_before is None:
            plan.relations = Relations.fit(linked, plan._values(linked))
        else:
            plan.dated_graph = DatedGraph.fit(linked, dataset.fit_before)
        return plan

    def summary_encodings(self, dataset: Dataset) -> list[SummaryColumn]:
        """Return an encoding for each summary that varies and is no copy of an earlier one.

        A summary that mostly tells the time is left out too. Its later values are outside the range
        of training, so a model would extend the past's trend to them.
        """
        linked, encodings, seen = dataset.linked, [], set()
        assert linked is not None
        for summary in self._summaries(dataset, linked, self._values(linked)):
            values = summary.values
            if dataset.fit_before is not None:
                times = linked.times[self.layout.table]
                values = values[is_early := times < dataset.fit_before]
                if _tells_the_time(values, times[is_early]):
                    continue
            encoding = SummaryColumn.from_values(
                summary.name, values, summary.counted, summary.noun
            )
            if encoding and (content := values.tobytes()) not in seen:
                encodings.append(encoding)
                seen.add(content)
        return encodings

    def apply(self, dataset: Dataset) -> Dataset:
        """Return the dataset with the summaries in its node table, and with its arcs' channels."""
        linked, nodes = dataset.linked, dataset.nodes
        assert linked is not None
        # A link task applies the plan again for each graph, so earlier summaries are replaced.
        is_reapplied = self.layout.is_for_links
        user_table = linked.tables[NODES] if is_reapplied or nodes.table is None else nodes.table
        values, num_others = self._values(linked), len(nodes.ids) - linked.size(self.layout.table)
        summaries = self._summaries(dataset, linked, values)
        taken = {summary.name for summary in summaries}  # New data may have such a column.
        names = [name + "'" * (name in taken) for name in user_table.names or []]
        arrays = [*user_table.arrays]
        for summary in summaries:
            numbers = np.append(summary.values, np.full(num_others, np.nan))
            names.append(summary.name)
            arrays.append(to_arrow(numbers, np.isnan(numbers)))
        table = replace(user_table, arrays=arrays, names=names, column_numbers=None)
        dataset = dataset.with_nodes(replace(nodes, table=table)) if arrays else dataset
        if self.dated_graph:
            graph, channels, snapshots = self.dated_graph.build(linked)
            return replace(dataset.with_graph(graph), arc_channels=channels, snapshots=snapshots)
        if not self.relations.channels:
            return dataset
        return replace(
            dataset, arc_channels=self.relations.transform(linked, values, dataset.graph)
        )

    @property
    def num_relations(self) -> int:
        """The number of channels in which messages pass."""
        return len(self.dated_graph.paths if self.dated_graph else self.relations.channels)

    def _values(self, linked: LinkedTables) -> dict[str, list[Values]]:
        for name, columns in self.columns.items():
            table = linked.tables[name]
            if missing := [c.encoding.name for c in columns if not table.has(c.encoding.name)]:
                raise InputError(
                    f"The table {name} has no column {examples(missing, 20)}, which the model was "
                    "trained with. Add what is missing, or train again with it in `ignore=`."
                )
        return {
            name: [column.read(linked.tables[name]) for column in columns]
            for name, columns in self.columns.items()
        }

    def _summaries(
        self, dataset: Dataset, linked: LinkedTables, values: dict[str, list[Values]]
    ) -> list[Summary]:
        """Return the summaries, under names that differ from each other and from the user's."""
        labels = None
        if self.label:
            table = _label_table(dataset, linked, self.label.encoding.name)
            labels = self.label.read(table)
        summariser = Summariser(linked, self.columns, self.label, values, labels)
        summaries, taken = [], set(self.user_names)
        for summary in (s for group in self.summaries for s in summariser.summaries(group)):
            name = summary.name
            while name in taken:
                name += "'"
            taken.add(name)
            # The last digits depend on the order of the rows, and must not tell two rows apart.
            with np.errstate(over="ignore"):
                rounded = summary.values.astype(np.float32).astype(np.float64)
            summaries.append(
                summary._replace(name=name, values=np.where(np.isinf(rounded), np.nan, rounded))
            )
        return summaries


def _with_codes_as_categories(
    choices: ColumnChoices, table: Table, reserved: Collection[int | None]
) -> ColumnChoices:
    """Declare columns like `status_id` to be categories, since a mean of ids says nothing."""
    decided = {*reserved, *map(table.pick, [*choices.ignore, *choices.text, *choices.category])}
    codes = [
        name
        for index, name in enumerate(table.names or [])
        if index not in decided
        and ID_SUFFIX.search(name)
        and len(pd.unique(table.column(index))) <= min(_MAX_CODES, len(table) / 2)
    ]
    return replace(choices, category=[*choices.category, *codes])


def _tells_the_time(values: Values, times: Times) -> bool:
    is_filled = ~np.isnan(values)
    ranks = rankdata([values[is_filled], times[is_filled]], axis=1)
    varies = is_filled.any() and np.ptp(ranks, axis=1).all()
    return bool(varies and abs(np.corrcoef(ranks)[0, 1]) > _MAX_CORRELATION_WITH_TIME)


def _rows_to_fit(dataset: Dataset, linked: LinkedTables, name: str) -> Table:
    table = linked.tables[name]
    if linked.layout.is_for_links and linked.layout.keys_of(name):
        return table.rows(linked.references[linked.layout.keys_of(name)[0]] >= 0)
    if dataset.fit_before is None or not table.num_columns:
        return table
    return table.rows(linked.events[name].visible_from[: len(table)] <= dataset.fit_before)


def _label_table(dataset: Dataset, linked: LinkedTables, name: str) -> Table:
    """Return a table of the label column alone, in which the `unlabelled` values are blank."""
    table = linked.tables[linked.layout.table]
    if not table.has(name):
        raise InputError(
            f"This model takes earlier labels as input, and {table.origin} has no column {name!r}. "
            "Add the column, with blanks where the label is not yet known."
        )
    index = table.find(name)
    with quietly():
        cells = blank_out(table.column(index), dataset.unlabelled)
    return replace(table.select([index]), arrays=[compact(cells)])


def _fit_label(dataset: Dataset, linked: LinkedTables, label: LabelInputs) -> ColumnValues | None:
    times = linked.times[linked.layout.table] + (linked.layout.horizon or 0)
    assert dataset.fit_before is not None
    table = _label_table(dataset, linked, label.name).rows(times <= dataset.fit_before)
    choices = ColumnChoices(category=table.names or []) if label.has_classes else ColumnChoices()
    with quietly():
        encodings, _ = plan_columns(table, (), choices)
    return ColumnValues.fit(encodings[0], table) if encodings else None
