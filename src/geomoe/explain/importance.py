"""How much a model relies on each input: how far its score falls when that input is shuffled."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.console import progress_bar
from geomoe._util.errors import counted
from geomoe.data.context_encoding import KNOWN_LABELS, STRUCTURE
from geomoe.explain.changes import Change, Nodes
from geomoe.explain.findings import Estimate, Importance
from geomoe.explain.probe import Probe

Trial = Callable[[Nodes], NDArray[Any]]  # From donors to the examples' logits.

_SHARE_AT_ONCE, _MOST_GROUPS = 0.1, 8


def importance(probe: Probe, truth: NDArray[Any], top: int, repeats: int) -> list[Importance]:
    """The columns, most important first, and then the sources."""
    bench, credit = probe.bench, probe.bench.blend.task.credit
    rng, before = bench.generator(), credit(probe.unchanged, truth).values
    shuffles, found = [bench.shuffle(rng) for _ in range(repeats)], []
    trials = [*_of_columns(probe, top), *_of_sources(probe)]
    with progress_bar("Explaining", len(trials), bench.scene.runtime.progress) as update:
        for done, (kind, name, trial) in enumerate(trials):
            update(done, "")
            after = np.mean([credit(trial(donors), truth).values for donors in shuffles], axis=0)
            fall = Estimate.of_mean(before - after)
            value, spread = round(fall.value, 10) + 0.0, round(fall.high - fall.value, 10)
            found.append(Importance(kind=kind, name=name, importance=value, spread=spread))
    kinds = ["column", "rest", "source"]
    return sorted(found, key=lambda row: (kinds.index(row.kind), -row.importance))


def _of_columns(probe: Probe, top: int) -> Iterator[tuple[str, str, Trial]]:
    columns = probe.bench.columns
    measured = np.arange(len(columns))
    if len(columns) > top + 1:
        leads = probe.leads(_variance)  # It reads no labels, so the choice flatters no column.
        measured = columns.leading(leads.own + leads.around, top)
        rest = np.setdiff1d(np.arange(len(columns)), measured)
        yield "rest", counted(len(rest), "other column"), _shuffling(probe, columns.origins(rest))
    for column in measured:
        yield "column", columns.names[column], _shuffling(probe, columns.origins(column))


def _of_sources(probe: Probe) -> Iterator[tuple[str, str, Trial]]:
    if len(probe.bench.columns):
        yield "source", "own features", partial(_by_groups, probe, True)
        yield "source", "neighbours' features", partial(_by_groups, probe, False)
    if probe.bench.blend.task.blends:
        yield "source", "neighbours' labels", _shuffling(probe, (KNOWN_LABELS,))
    yield "source", "structure", _shuffling(probe, (STRUCTURE,))


def _shuffling(probe: Probe, origins: Any) -> Trial:
    return lambda donors: probe.logits(Change(origins, donors=donors))


def _by_groups(probe: Probe, shuffles_own: bool, donors: Nodes) -> NDArray[Any]:
    """A few examples at a time, since each is the neighbour of others."""
    bench, logits = probe.bench, np.empty_like(probe.unchanged)
    groups = np.ceil(len(probe.ends) / (_SHARE_AT_ONCE * bench.graph.num_nodes))
    order = np.random.default_rng(donors[:9]).permutation(len(logits))
    for group in np.array_split(order, min(int(groups), _MOST_GROUPS, len(order))):
        nodes = probe.mask(probe.examples[group].ravel()) == shuffles_own
        logits[group] = probe.logits(Change(bench.columns.all_origins, nodes, donors))[group]
    return logits


def _variance(logits: Tensor) -> Tensor:
    return logits.var(0, correction=0).sum()
