"""What `evaluate` does: score a model on the samples that it did not learn from, and find drift."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log, quietly
from geomoe._util.errors import InputError, examples
from geomoe.data.dataset import Dataset
from geomoe.data.earlier_split import known_nodes, link_parts, node_parts, warn_of_unrecognised
from geomoe.data.labels import read_labels
from geomoe.data.links.split import split_for_scoring
from geomoe.data.prepared import PreparedGraph
from geomoe.data.splits import UNUSED
from geomoe.estimators.warm_starting import warn_of_unknown_validation_edges
from geomoe.explain.drift import Rows, find_drift
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.store.manifest import Run
from geomoe.tasks.metrics import Scores
from geomoe.tasks.pair.evaluation import link_scores
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.targets.base import LabelTarget
from geomoe.training.pipeline import Pipeline
from geomoe.training.rescoring import score_samples
from geomoe.training.runtime import Runtime, threads_for


def evaluate_labels(
    run: Run, pipeline: Pipeline, dataset: Dataset, column: str | None, runtime: Runtime
) -> Scores:
    """Score a model of nodes, edges or whole graphs by the labels in a column, or in `y`."""
    target, state, table = pipeline.target, pipeline.training_graph, dataset.nodes.table
    assert isinstance(target, LabelTarget)
    if column and (table is None or not table.has(column)):
        raise InputError(
            f"The data has no column {column!r} of labels to score by. "
            + ("Give its table with `nodes=`." if table is None else "Name another with `label=`.")
        )
    raw = read_labels(dataset, column, target.is_multilabel)
    extended = target.with_classes_in(raw)
    if lacking := extended.classes[len(target.classes) :]:
        log.warning(
            "The model has no class %s, so each such label counts as a mistake. If it means that "
            "there is no label, say so with `unlabelled=`.",
            examples(lacking),
        )
    labels, is_labelled = extended.encode(raw)
    # A column that prediction would refuse is reported as drift. Prediction's advice on
    # `known_labels` does not apply, since the model must not see the labels that score it.
    with quietly():
        prepared = pipeline.prepare(dataset, runtime, checks_drift=False)
    if pipeline.takes_labels and (prepared.training_rows < 0).all():
        log.warning(
            "By its edges or its features, this is not the graph that the model was trained on. "
            "So it predicts with no known labels, and may do worse."
        )
    parts = node_parts(state, prepared)
    if state.fingerprints is None and state.is_unrelated(dataset, prepared.features):
        log.info("Neither the edges nor the features are those of training, so every row is new.")
        parts[:] = UNUSED
    elif state.fingerprints is None:  # Whole graphs are recognised by their content.
        warn_of_unrecognised(state, parts)
    is_learned = np.isin(parts, (TRAIN, VAL))
    if not len(rows := np.flatnonzero(is_labelled & ~is_learned)):
        cause = "the model trained or validated on every row that has a label"
        raise InputError(
            f"There is nothing to score: {cause if is_labelled.any() else 'no row has a label'}."
        )
    scores = score_samples(pipeline.predict(prepared), rows, labels, extended)
    counts = _counts(parts[rows], int((is_labelled & is_learned).sum()))
    return scores | counts | _drift(run, prepared, rows, rows[parts[rows] != TEST])


def evaluate_links(run: Run, pipeline: Pipeline, dataset: Dataset, runtime: Runtime) -> Scores:
    """Score a link model on the edges that it did not learn from, which are hidden from it."""
    state, graph = pipeline.training_graph, dataset.graph
    parts = link_parts(state, graph, graph.edges)
    if TRAIN not in parts:
        raise InputError(
            "The data has none of the edges that the model was trained on, from which it predicts. "
            "Give the whole graph, with both the old and the new edges."
        )
    warn_of_unknown_validation_edges(pipeline)
    warn_of_unrecognised(state, parts)
    seed = run.seed if run.split_seed is None else run.split_seed
    old_nodes, nodes = known_nodes(state, graph), np.arange(graph.num_nodes)
    split = split_for_scoring(graph, parts, old_nodes, seed)
    prepared = pipeline.prepare(
        dataset.with_graph(split.train, split.nodes), runtime, checks_drift=False
    )
    with threads_for(prepared.graph):
        scores = link_scores(PairScorer(pipeline.predict(prepared)), split, seed)
    scored_parts = link_parts(state, prepared.graph, split.test.positives)
    counts = _counts(scored_parts, int(np.isin(parts, (TRAIN, VAL)).sum()))
    with quietly():
        whole = pipeline.prepare(dataset, runtime, checks_drift=False)
    # The new rows of several tables may come mostly from one, and would then always look unusual.
    layout = dataset.linked.layout if dataset.linked else None
    new_nodes = nodes[:0] if layout and layout.is_database else np.setdiff1d(nodes, old_nodes)
    return scores | counts | _drift(run, whole, nodes, new_nodes)


def _counts(scored_parts: NDArray[Any], num_left_out: int) -> Scores:
    num_new = int((scored_parts != TEST).sum())
    return {"samples": {"scored": len(scored_parts), "new": num_new, "left_out": num_left_out}}


def _drift(run: Run, prepared: PreparedGraph, rows: Rows, new_rows: Rows) -> Scores:
    """Look at the new rows alone too, because the older ones would dilute a change in those."""
    if run.column_profiles is None:
        log.warning(
            "The run is from a version that saved no distributions of the columns. So drift is "
            "found only in a number's mean, and in a category's share of blank and new values."
        )
    samples = [rows, new_rows] if 0 < len(new_rows) < len(rows) else [rows]
    columns = [drift._asdict() for drift in find_drift(run.column_profiles, prepared, samples)]
    return {"drift": {"columns": columns, "is_complete": run.column_profiles is not None}}
