"""Permutation importance: how far the held-out score falls when an input is shuffled among nodes.

The method is Breiman's ("Random Forests", 2001). The score is written as a mean over samples, so
each fall has a confidence interval, from the paired differences before and after the shuffle.

In a shuffle, each node receives the values of another node, its *donor*. Donors come from the
session's `background_nodes`, a random sample of the graph, so that large graphs stay cheap.

Besides the user's columns, four broad sources of evidence are measured: a sample's own features,
its neighbours' features, its neighbours' labels, and the structure of the graph.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from geomoe._util.console import progress_bar
from geomoe._util.errors import counted
from geomoe.data.dense_encoder import OBSERVED_LABELS, STRUCTURE
from geomoe.explain.findings import Estimate, Importance
from geomoe.explain.perturbations import Nodes, Perturbation
from geomoe.explain.runner import PerturbationRunner

_KIND_ORDER = ("column", "rest", "source")
_NODE_SHARE_PER_GROUP, _MAX_GROUPS = 0.1, 8  # See `_shuffle_features_by_group`.


class _Shuffle(NamedTuple):
    """An input to measure.

    Attributes:
        kind: One of `_KIND_ORDER`: a single column, the remaining columns, or a broad source.
        name: The input's name in the results.
        logits: Takes each node's donor, and returns the model's logits with the input shuffled.
    """

    kind: str
    name: str
    logits: Callable[[Nodes], NDArray[Any]]


def permutation_importance(
    runner: PerturbationRunner, truth: NDArray[Any], top: int, repeats: int
) -> list[Importance]:
    """Measure the importance of the user's columns, and of each broad source of evidence.

    Args:
        runner: The runner for some held-out samples.
        truth: The true answer for each of those samples.
        top: The number of columns to measure singly. The others are shuffled together.
        repeats: The number of shuffles to average for each input.

    Returns:
        The columns and then the sources, each with the most important first.
    """
    session, importances = runner.session, []

    def scores(logits: NDArray[Any]) -> NDArray[np.float64]:
        return session.target.per_sample_score(logits, truth).values

    before, rng = scores(runner.unperturbed), session.new_rng()
    num_nodes, num_donors = session.graph.num_nodes, len(session.background_nodes)
    permutations = [
        session.donors_by_table(rng.permutation(num_nodes) % num_donors) for _ in range(repeats)
    ]
    shuffles = [*_column_shuffles(runner, top), *_source_shuffles(runner)]
    with progress_bar("Explaining", len(shuffles), session.runtime.progress) as update:
        for done, (kind, name, shuffled_logits) in enumerate(shuffles):
            update(done, "")
            after = np.mean([scores(shuffled_logits(donors)) for donors in permutations], axis=0)
            fall = Estimate.from_mean(before - after)
            value = round(fall.value, 10) + 0.0  # Adding zero turns -0.0 into 0.0.
            spread = round(fall.high - fall.value, 10)
            importances.append(Importance(kind=kind, name=name, importance=value, spread=spread))
    return sorted(importances, key=lambda row: (_KIND_ORDER.index(row.kind), -row.importance))


def _column_shuffles(runner: PerturbationRunner, top: int) -> Iterator[_Shuffle]:
    """Yield a shuffle for each of the `top` most promising columns, and one for all the others."""
    columns = runner.session.columns
    measured = np.arange(len(columns))
    if len(columns) > top + 1:
        # Gradients of the logits' variance rank the columns cheaply. That uses no labels, so
        # choosing the best of many columns does not inflate the importance that is then measured.
        effects = runner.screen(_total_variance)
        measured = columns.strongest(effects.own_features + effects.neighbour_features, top)
        rest = np.setdiff1d(np.arange(len(columns)), measured)
        name = counted(len(rest), "other column")
        yield _Shuffle("rest", name, partial(_shuffle, runner, columns.sources(rest)))
    for column in measured:
        logits = partial(_shuffle, runner, columns.sources(column))
        yield _Shuffle("column", columns.names[column], logits)


def _source_shuffles(runner: PerturbationRunner) -> Iterator[_Shuffle]:
    """Yield a shuffle for each broad source of evidence that the run has."""
    shuffles: dict[str, Callable[[Nodes], NDArray[Any]]] = {}
    if len(runner.session.columns):
        shuffles["own features"] = partial(_shuffle_features_by_group, runner, True)
        shuffles["neighbours' features"] = partial(_shuffle_features_by_group, runner, False)
    if runner.session.pipeline.training_graph.labels is not None:
        shuffles["neighbours' labels"] = partial(_shuffle, runner, (OBSERVED_LABELS,))
    shuffles["structure"] = partial(_shuffle, runner, (STRUCTURE,))
    return (_Shuffle("source", name, logits) for name, logits in shuffles.items())


def _shuffle(runner: PerturbationRunner, sources: Any, donors: Nodes) -> NDArray[Any]:
    """Return the logits with some inputs shuffled at every node.

    `sources` names the inputs: by the numbers of features, or by the code `OBSERVED_LABELS` (the
    neighbours' labels) or `STRUCTURE` (degree, curvature and positional encodings).
    """
    return runner.logits(Perturbation(sources, donors=donors))


def _shuffle_features_by_group(
    runner: PerturbationRunner, at_own_nodes: bool, donors: Nodes
) -> NDArray[Any]:
    """Return the logits with all features shuffled at each sample's own nodes, or at all others.

    Samples are each other's neighbours, so shuffling them all at once would mix up the two cases.
    They are taken in groups instead, each of which covers a small share of the graph.
    """
    session, logits = runner.session, np.empty_like(runner.unperturbed)
    num_groups = np.ceil(len(runner.seed_nodes) / (_NODE_SHARE_PER_GROUP * session.graph.num_nodes))
    # The first few donors serve as a seed, so that each repeat has other groups.
    order = np.random.default_rng(donors[:9]).permutation(len(logits))
    for group in np.array_split(order, min(int(num_groups), _MAX_GROUPS, len(order))):
        is_own = runner.node_mask(runner.samples[group].ravel())
        node_mask = is_own if at_own_nodes else ~is_own
        perturbation = Perturbation(session.columns.all_sources, node_mask, donors)
        logits[group] = runner.logits(perturbation)[group]
    return logits


def _total_variance(logits: Tensor) -> Tensor:
    return logits.var(0, correction=0).sum()
