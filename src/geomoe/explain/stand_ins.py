"""Other nodes' values, to put in the place of those that a prediction was made from.

A mean would be cheaper, but no node has the mean of a category or of bins, and a network can do
anything with an input that it never saw.
"""

from functools import cached_property

import numpy as np

from geomoe.explain.changes import Change, Rows
from geomoe.explain.probe import Probe

_FEWEST_DRAWS, _ENTRIES_IN_ALL = 2, 1_000_000
_NEARLY_ALL = 0.9


class StandIns:
    """A few draws, spread evenly over a column's range so that their mean is steady."""

    def __init__(self, probe: Probe, most_draws: int) -> None:
        self.bench = bench = probe.bench
        entries = sum(len(view.sample.columns) for view in probe.views)
        draws = most_draws
        while draws > _FEWEST_DRAWS and draws * entries > _ENTRIES_IN_ALL:
            draws //= 2
        starts = bench.generator().random(bench.graph.num_nodes)
        starts[probe.ends] = 0.5 / draws
        self.places = []
        for draw in range(draws):
            shares = starts + draw / draws
            shares[probe.ends[1:]] += (2 * draw + 1) / draws  # Or a pair's ends would be alike.
            self.places.append((shares % 1 * len(bench.pool)).astype(np.int32))

    def for_change(self, change: Change, column: int | None = None) -> list[Change]:
        """Those that stand in for its inputs, which are one ``column``'s if that is given."""
        order = np.arange(len(self.bench.pool))
        if column is not None:
            start, stop = self.bench.columns.starts[column : column + 2]
            keys = self._rows[:, start:stop] @ np.arange(1.0, stop - start + 1)
            usual = (order := np.argsort(keys, kind="stable"))[len(order) // 2]
            if (keys == keys[usual]).mean() > _NEARLY_ALL:  # Like a word's, so one draw will do.
                return [change._replace(donors=np.full_like(self.places[0], usual, np.int64))]
        return [change._replace(donors=order[places]) for places in self.places]

    @cached_property
    def _rows(self) -> Rows:
        return self.bench.raw_rows(self.bench.pool)[0]
