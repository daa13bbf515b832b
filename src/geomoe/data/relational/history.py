"""Finds the events that an aggregating step leads to, as they stood at some times."""

import numpy as np

from geomoe.data.relational.aggregation import GroupHistory
from geomoe.data.relational.paths import Step
from geomoe.data.relational.tables import LinkedTables, Rows, Times


def query_history(
    linked: LinkedTables, step: Step, rows: Rows, times: Times, known_from: Times | None = None
) -> GroupHistory:
    """Return the history that some queries see along a step.

    Args:
        linked: The tables.
        step: A step that leads to several rows.
        rows: The event from which each query takes the step, or -1 for none.
        times: The time of each query.
        known_from: For each row of the step's table, when its label becomes known. A row then
            counts only once it is both visible and known.
    """
    events = linked.events[step.table]
    if step.kind == "children":
        groups, query_groups = events.references[step.key.column], rows
        visible_from = events.visible_to_parent_from[step.key.column]
    else:
        first, second = events.references.values()
        groups, codes = _pair_codes(first, second, step.kind == "reverse pair")
        query_groups, visible_from = codes[rows], events.visible_from
    if known_from is not None:
        visible_from = np.maximum(visible_from, known_from[events.rows])
    return GroupHistory(groups, visible_from, events.rows, query_groups, times)


def _pair_codes(first: Rows, second: Rows, is_reversed: bool) -> tuple[Rows, Rows]:
    """Return a number for each event's pair of keys, and for the pair that the event asks about."""
    stride = max(first.max(initial=0), second.max(initial=0)) + 1
    pairs = (first, second), (second, first) if is_reversed else (first, second)
    keys = np.stack([np.where((a < 0) | (b < 0), -1, a * stride + b) for a, b in pairs])
    codes = np.where(keys < 0, -1, np.unique(keys, return_inverse=True)[1].reshape(keys.shape))
    return codes[0], codes[1]
