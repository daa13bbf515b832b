"""Explains one prediction by occlusion: each input in turn is taken away, and the model run again.

A column is taken away by giving it the values of other nodes, a word by deleting it, and a
neighbour by removing its edge. Effects are measured on the margin, which is the log odds of the
predicted outcome, or a regression's value. They overlap, so they do not add up to the prediction.

Removing an edge changes the messages and the observed labels that its ends receive. The curvature,
the degree and the other structural features of nodes are not measured again.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe.data.dense_encoder import OBSERVED_LABELS, STRUCTURE
from geomoe.explain.findings import Explanation, Reason
from geomoe.explain.formatting import format_number, shorten
from geomoe.explain.perturbations import Matrix, Nodes, Perturbation
from geomoe.explain.runner import EstimatedEffects, PerturbationRunner
from geomoe.explain.session import InferenceSession
from geomoe.features.columns.bag import BagColumn
from geomoe.features.columns.number import NumberColumn, numbers_in
from geomoe.features.columns.summary import SummaryColumn
from geomoe.io.cells import as_text, blank

# The kinds of reason of which the `top` strongest are listed, in the order of the list.
_RANKED_KINDS = (("column", "neighbours' column"), ("word",), ("neighbour",))
_NEGLIGIBLE_SHARE = 1e-5  # A reason with less than this share of the largest effect is left out.
# Fewer background samples are drawn if the draws times the subgraphs' edges would exceed this.
_MAX_ENTRIES_OVER_DRAWS, _MIN_DRAWS = 1_000_000, 2
_NEARLY_CONSTANT_SHARE = 0.9  # A column is nearly constant if more nodes share one value.


class _Occlusion(NamedTuple):
    """An input, described as in `Reason`, with the perturbations that each take it away."""

    kind: str
    name: str
    value: str
    perturbations: list[Perturbation]


class BackgroundSamples:
    """Chooses the other nodes whose values replace an occluded input.

    The mean would be cheaper, but no node has the mean of a category or of bins, and a network can
    do anything with an input that it never saw. The draws are a systematic sample: they are spread
    evenly over a column's range, so a few of them give a steady mean.
    """

    def __init__(self, runner: PerturbationRunner, max_draws: int) -> None:
        self.session = session = runner.session
        entries = sum(len(subgraph.neighbourhood.columns) for subgraph in runner.subgraphs)
        draws = max_draws
        while draws > _MIN_DRAWS and draws * entries > _MAX_ENTRIES_OVER_DRAWS:
            draws //= 2
        first_quantiles = session.new_rng().random(session.graph.num_nodes)
        first_quantiles[runner.seed_nodes] = 0.5 / draws
        self._ranks = []  # For each draw, the rank of each node's donor among the background nodes.
        for draw in range(draws):
            quantiles = first_quantiles + draw / draws
            # Without this shift, the two ends of a pair would get one donor, and so look alike.
            quantiles[runner.seed_nodes[1:]] += (2 * draw + 1) / draws
            self._ranks.append((quantiles % 1 * len(session.background_nodes)).astype(np.int32))

    def draws(self, perturbation: Perturbation, column: int | None = None) -> list[Perturbation]:
        """Return a copy of `perturbation` for each draw, with its donors filled in.

        If the perturbation is of one `column`, the donors are spread over that column's values.
        """
        order = np.arange(len(self.session.background_nodes))
        if column is not None:
            start, stop = self.session.columns.starts[column : column + 2]
            # A weighted sum of the column's features gives each of its values a sort key.
            keys = self._features[:, start:stop] @ np.arange(1.0, stop - start + 1)
            order = np.argsort(keys, kind="stable")
            median_donor = order[len(order) // 2]
            is_one_table = self.session.prepared.dataset.num_samples == self.session.graph.num_nodes
            if is_one_table and (keys == keys[median_donor]).mean() > _NEARLY_CONSTANT_SHARE:
                # One draw will do.
                donors = np.full(self.session.graph.num_nodes, median_donor)
                return [perturbation._replace(donors=donors)]
        return [
            perturbation._replace(donors=self.session.donors_by_table(ranks, order))
            for ranks in self._ranks
        ]

    @cached_property
    def _features(self) -> Matrix:
        return self.session.unscaled_features(self.session.background_nodes)[0]


def explain_sample(
    runner: PerturbationRunner, top: int, class_index: int | None = None, max_draws: int = 8
) -> Explanation:
    """Find the inputs that moved one prediction most.

    Args:
        runner: A runner with a single sample.
        top: The number of columns, of words and of neighbours to list.
        class_index: The class or label to explain. By default, the predicted one.
        max_draws: The most background samples to average for each input.
    """
    session, [exact_logits] = runner.session, runner.exact_logits()
    calibration, classes = session.calibration, session.target.classes
    if class_index is None:
        class_index = calibration.predicted_column(exact_logits)

    def margin(logits: NDArray[Any]) -> float:
        return float(calibration.margin(torch.from_numpy(logits), class_index))

    explanation = Explanation(
        ids=as_text(session.graph.ids[runner.samples[0]]),
        class_name=classes[class_index] if classes else None,
        predicted=calibration.from_margin(margin(exact_logits)),
        reasons=[],
    )
    estimates = runner.screen(lambda logits: calibration.margin(logits[0], class_index))
    reasons = []
    count = top + (top + 1) // 2  # The estimates are rough, so some runners-up are measured too.
    for kind, name, value, perturbations in _occlusions(runner, estimates, count, max_draws):
        occluded = fmean(margin(runner.logits(perturbation)[0]) for perturbation in perturbations)
        # The subgraphs may be sampled, so the effect is measured within them, and then applied to
        # the exact prediction.
        effect = margin(runner.unperturbed[0]) - occluded
        without = calibration.from_margin(margin(exact_logits) - effect)
        if explanation.is_number:  # Its effect is in the label's units, whatever scale was learned.
            effect = explanation.predicted - without
        reasons.append(Reason(kind=kind, name=name, value=value, effect=effect, without=without))
    explanation.reasons = _strongest(reasons, top)
    return explanation


def _strongest(reasons: list[Reason], top: int) -> list[Reason]:
    """Return the `top` strongest columns, words and neighbours, and then all the sources."""
    ranked, listed = sorted(reasons, key=lambda reason: -abs(reason.effect)), []
    negligible = _NEGLIGIBLE_SHARE * abs(ranked[0].effect)
    for kinds in _RANKED_KINDS:
        listed += [r for r in ranked if r.kind in kinds and abs(r.effect) > negligible][:top]
    return listed + [reason for reason in ranked if reason.kind == "source"]


def _occlusions(
    runner: PerturbationRunner, estimates: EstimatedEffects, count: int, max_draws: int
) -> Iterator[_Occlusion]:
    """Yield the `count` most promising inputs of each kind, and then each broad source."""
    session, [nodes] = runner.session, runner.samples
    graph, columns, is_own = session.graph, session.columns, runner.node_mask(nodes)
    draws = BackgroundSamples(runner, max_draws).draws
    arcs = [(int(u), int(v)) for u in nodes for v in graph.neighbours(u) if not is_own[v]]
    all_neighbours = np.unique([neighbour for _, neighbour in arcs]).astype(np.int64)

    for column in columns.strongest(estimates.own_features, count):
        cells = (shorten(_describe_cell(session, column, node), len(nodes)) for node in nodes)
        perturbations = draws(Perturbation(columns.sources(column), is_own), column)
        yield _Occlusion("column", columns.names[column], " and ".join(cells), perturbations)

    for column in columns.strongest(estimates.neighbour_features, count) if arcs else []:
        value = _summarise_cells(session, column, all_neighbours)
        perturbations = draws(Perturbation(columns.sources(column), ~is_own), column)
        yield _Occlusion("neighbours' column", columns.names[column], value, perturbations)

    words = _words_by_feature(session, nodes)
    for feature in sorted(words, key=lambda f: -abs(estimates.own_features[f]))[:count]:
        value = f"in {columns.names[columns.column_of_feature[feature]]}"
        yield _Occlusion("word", words[feature], value, [Perturbation((feature,), is_own)])

    for node, neighbour in sorted(arcs, key=lambda arc: -abs(estimates.nodes[arc[1]]))[:count]:
        name, node_name = as_text(graph.ids[[neighbour, node]])
        value = f"linked to {node_name}" if len(nodes) > 1 else _describe_label(session, neighbour)
        yield _Occlusion("neighbour", name, value, [Perturbation(removed_edge=(node, neighbour))])

    if len(columns):
        for name, mask in [("own features", is_own), ("neighbours' features", ~is_own)]:
            yield _Occlusion("source", name, "", draws(Perturbation(columns.all_sources, mask)))
    if session.sees_labels:
        yield _Occlusion("source", "neighbours' labels", "", [Perturbation((OBSERVED_LABELS,))])
    degrees = " and ".join(f"{degree:,}" for degree in graph.degrees[nodes])
    yield _Occlusion("source", "structure", f"degree {degrees}", draws(Perturbation((STRUCTURE,))))


def _words_by_feature(session: InferenceSession, nodes: Nodes) -> dict[int, str]:
    """Return the words and list items in the nodes' own cells, by the number of their feature."""
    encodings, words = session.prepared.preprocessor.columns, {}
    if any(isinstance(encoding, BagColumn) for encoding in encodings):
        rows, features = session.prepared.features.table.coords
        for feature in np.unique(features[np.isin(rows, nodes)]).tolist():
            column = session.columns.column_of_feature[feature]
            encoding, term = encodings[column], feature - session.columns.starts[column]
            if isinstance(encoding, BagColumn) and term < len(encoding.terms):
                words[feature] = encoding.terms[term]
    return words


def _cells(session: InferenceSession, column: int, nodes: Nodes) -> NDArray[Any]:
    """Return the nodes' values in one of the user's columns, of the table or of the matrix."""
    encodings, table = session.prepared.preprocessor.columns, session.prepared.dataset.nodes.table
    if column < len(encodings):
        assert table is not None
        return table.column(table.find(encodings[column].name), nodes)
    matrix = session.prepared.features.matrix
    assert matrix is not None
    cells = matrix.rows(nodes).index_select(1, torch.tensor([column - len(encodings)]))
    return cells.to_dense()[:, 0].double().numpy()


def _describe_cell(session: InferenceSession, column: int, node: int) -> str:
    """Return a node's value in one of the user's columns, as text."""
    cells = _cells(session, column, np.array([node]))
    if blank(cells)[0]:
        return "(blank)"
    encodings, table = session.prepared.preprocessor.columns, session.prepared.dataset.nodes.table
    encoding = encodings[column] if column < len(encodings) else None
    if not isinstance(encoding, SummaryColumn):
        return format_number(cells[0], 6) if isinstance(cells[0], float) else as_text(cells)[0]
    text = format_number(cells[0], 4)
    if encoding.counted and table and table.has(encoding.counted):
        count = int(table.column(table.find(encoding.counted), np.array([node]))[0])
        noun = encoding.noun.removeprefix("incoming ").removeprefix("outgoing ")
        return f"{text} over {count:,} {noun}"
    return text


def _summarise_cells(session: InferenceSession, column: int, nodes: Nodes) -> str:
    """Return the mean of the nodes' values in a column, or else their commonest value."""
    cells, encodings = _cells(session, column, nodes), session.prepared.preprocessor.columns
    if not len(cells := cells[~blank(cells)]):
        return "(blank)"
    if column >= len(encodings) or isinstance(encodings[column], SummaryColumn):
        return f"mean {format_number(cells.mean(), 4)}"
    encoding, table = encodings[column], session.prepared.dataset.nodes.table
    if isinstance(encoding, NumberColumn) and table is not None:
        numbers = numbers_in(cells, encoding.name, table, encoding.decimal_mark)[0]
        if len(numbers := numbers[~np.isnan(numbers)]):
            return f"mean {format_number(numbers.mean(), 4)}"
    [(commonest, times)] = Counter(as_text(cells)).most_common(1)
    is_informative = times > 1 or len(nodes) == 1
    return f"{shorten(commonest)}, in {times:,} of {len(nodes):,}" if is_informative else ""


def _describe_label(session: InferenceSession, node: int) -> str:
    """Return the label that the model was shown for a node, or an empty string if it saw none."""
    observed, classes = session.prepared.observed_labels, session.target.classes
    if observed is None or not observed.is_known[node]:
        return ""
    label = observed.labels[node]
    if not classes:
        return f"labelled {format_number(float(label))}"
    indices = np.flatnonzero(label > 0).tolist() if np.ndim(label) else [label]
    return "labelled " + shorten(", ".join(str(classes[i]) for i in indices) or "with none")
