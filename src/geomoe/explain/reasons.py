"""What moved one prediction: how it changes when each input in turn is replaced or removed."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe.data.context_encoding import KNOWN_LABELS, STRUCTURE
from geomoe.explain.bench import Bench
from geomoe.explain.changes import Change, Nodes
from geomoe.explain.findings import Account, Reason
from geomoe.explain.probe import Leads, Probe
from geomoe.explain.stand_ins import StandIns
from geomoe.explain.subgraph import neighbours
from geomoe.explain.telling import shortened, shown_number
from geomoe.features.columns.bag import BagColumn
from geomoe.features.columns.number import NumberColumn, numbers_in
from geomoe.io.cells import as_text, blank

Trial = tuple[str, str, str, list[Change]]  # A kind, a name, a value, and how to do without it.

_GROUP_OF_KIND = {"column": 0, "neighbours' column": 0, "word": 1, "neighbour": 2, "source": 3}
_NEGLIGIBLE = 1e-5  # As a share of the largest effect.


def account(probe: Probe, top: int, place: int | None = None, draws: int = 8) -> Account:
    """Of a probe's one example, and of the class at ``place`` or else the one predicted."""
    bench, blend = probe.bench, probe.bench.blend
    task, actual = blend.task, (probe.unchanged if probe.is_whole else probe.on_whole_graph())[0]
    chosen = task.foremost(actual, blend.readout) if place is None else place

    def support(logits: NDArray[Any]) -> float:
        return float(task.support(torch.from_numpy(logits), chosen))

    def shown(value: float) -> float:
        return task.in_label_units(value, blend.readout)

    leads, reasons = probe.leads(lambda logits: task.support(logits[0], chosen)), []
    tried = top + (top + 1) // 2  # The leads are rough, so some that trail are measured too.
    for kind, name, value, changes in _trials(probe, leads, tried, draws):
        after = fmean(support(probe.logits(change)[0]) for change in changes)
        effect = support(probe.unchanged[0]) - after
        without = shown(support(actual) - effect)
        if task.predicts_numbers:  # The effect is in the label's units, whatever scale was learned.
            effect = shown(support(actual)) - without
        reasons.append(Reason(kind=kind, name=name, value=value, effect=effect, without=without))
    return Account(
        ids=as_text(bench.graph.ids[probe.examples[0]]),
        subject=blend.classes[chosen] if blend.classes else None,
        predicted=shown(support(actual)),
        reasons=_strongest(reasons, top),
    )


def _strongest(reasons: list[Reason], top: int) -> list[Reason]:
    floor, kept = _NEGLIGIBLE * max(abs(reason.effect) for reason in reasons), []
    reasons = sorted(reasons, key=lambda reason: -abs(reason.effect))
    for group in dict.fromkeys(_GROUP_OF_KIND.values()):
        own = [reason for reason in reasons if _GROUP_OF_KIND[reason.kind] == group]
        is_sources = group == _GROUP_OF_KIND["source"]
        kept += own if is_sources else [r for r in own[:top] if abs(r.effect) > floor]
    return kept


def _trials(probe: Probe, leads: Leads, count: int, draws: int) -> Iterator[Trial]:
    bench, columns, ends = probe.bench, probe.bench.columns, probe.examples[0]
    is_own, graph, replaced = probe.mask(ends), bench.graph, StandIns(probe, draws).for_change
    arcs = [(end, other) for end in ends for other in neighbours(graph, end) if not is_own[other]]
    around = np.unique([other for _, other in arcs]).astype(np.int64)
    for column in columns.leading(leads.own, count):
        value = " and ".join(shortened(_cell(bench, column, end), len(ends)) for end in ends)
        changes = replaced(Change(columns.origins(column), is_own), column)
        yield "column", columns.names[column], value, changes
    for column in columns.leading(leads.around, count) if arcs else []:
        changes = replaced(Change(columns.origins(column), ~is_own), column)
        yield "neighbours' column", columns.names[column], _summary(bench, column, around), changes
    for column, word, feature in _words(bench, ends, leads, count):
        yield "word", word, f"in {column}", [Change((feature,), is_own)]
    for end, other in sorted(arcs, key=lambda arc: -abs(leads.nodes[arc[1]]))[:count]:
        name, of = as_text(graph.ids[[other, end]])
        value = f"linked to {of}" if len(ends) > 1 else _known_label(bench, other)
        yield "neighbour", name, value, [Change(cut=(int(end), int(other)))]
    if len(columns):
        yield "source", "own features", "", replaced(Change(columns.all_origins, is_own))
        yield "source", "neighbours' features", "", replaced(Change(columns.all_origins, ~is_own))
    if bench.sees_labels:
        yield "source", "neighbours' labels", "", [Change((KNOWN_LABELS,))]
    degrees = " and ".join(f"{degree:,}" for degree in graph.degrees[ends])
    yield "source", "structure", f"degree {degrees}", replaced(Change((STRUCTURE,)))


def _words(bench: Bench, ends: Nodes, leads: Leads, count: int) -> list[tuple[str, str, int]]:
    """The most promising of those in the nodes' own text and lists: column, word and feature."""
    encodings, found = bench.blend.members[0].encoding.columns, []
    if any(isinstance(own, BagColumn) for own in encodings):
        rows, features = bench.data.encoded(encodings).coords
        for feature in np.unique(features[np.isin(rows, ends)]).tolist():
            column = bench.columns.of_feature[feature]
            own, place = encodings[column], feature - bench.columns.starts[column]
            if isinstance(own, BagColumn) and place < len(own.terms):
                found.append((own.name, own.terms[place], feature))
    return sorted(found, key=lambda word: -abs(leads.own[word[2]]))[:count]


def _cells(bench: Bench, column: int, nodes: Nodes) -> NDArray[Any]:
    data, encodings = bench.data, bench.blend.members[0].encoding.columns
    if column >= len(encodings):
        cells = data.x_rows(nodes).index_select(1, torch.tensor([column - len(encodings)]))
        return cells.to_dense()[:, 0].double().numpy()
    assert data.nodes is not None
    return data.nodes.table.columns[data.nodes.table.find(encodings[column].name)][nodes]


def _cell(bench: Bench, column: int, node: int) -> str:
    cells = _cells(bench, column, np.array([node]))
    if blank(cells)[0]:
        return "(blank)"
    return shown_number(cells[0], 6) if isinstance(cells[0], float) else as_text(cells)[0]


def _summary(bench: Bench, column: int, nodes: Nodes) -> str:
    cells, encodings = _cells(bench, column, nodes), bench.blend.members[0].encoding.columns
    if not len(cells := cells[~blank(cells)]):
        return "(blank)"
    if column >= len(encodings):
        return f"mean {shown_number(cells.mean(), 4)}"
    if isinstance(own := encodings[column], NumberColumn) and bench.data.nodes:
        numbers = numbers_in(cells, own.name, bench.data.nodes.table, own.decimal_mark)[0]
        if len(numbers := numbers[~np.isnan(numbers)]):
            return f"mean {shown_number(numbers.mean(), 4)}"
    [(commonest, times)] = Counter(as_text(cells)).most_common(1)
    is_telling = times > 1 or len(nodes) == 1
    return f"{shortened(commonest)}, in {times:,} of {len(nodes):,}" if is_telling else ""


def _known_label(bench: Bench, node: int) -> str:
    """As the model was shown it."""
    blend, evidence = bench.blend, bench.scene.evidence
    if not (evidence and evidence.labels is not None and evidence.is_known[node]):
        return ""
    label = evidence.labels[node]
    if blend.task.predicts_numbers:
        return f"labelled {shown_number(float(label))}"
    places = np.flatnonzero(label > 0).tolist() if np.ndim(label) else [label]
    names = ", ".join(str(blend.classes[place]) for place in places)
    return "labelled " + shortened(names or "with none")
