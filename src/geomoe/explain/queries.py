"""Answers an estimator's `importance` and `why`, on data that the user passes."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geomoe._util.console import progress_bar
from geomoe._util.errors import InputError, examples
from geomoe.data.prepared import PreparedGraph
from geomoe.explain.findings import Explanation
from geomoe.explain.held_out import HeldOutSamples
from geomoe.explain.registry import EXPLAINERS
from geomoe.explain.session import InferenceSession
from geomoe.io.cells import as_text, fold_text
from geomoe.training.pipeline import Pipeline
from geomoe.training.runtime import Runtime, threads_for

MAX_EXPLAINED = 1000  # The most predictions that one call may explain.


def importance_table(
    pipeline: Pipeline,
    prepared: PreparedGraph,
    held_out: HeldOutSamples,
    runtime: Runtime,
    top: int,
    repeats: int,
) -> pd.DataFrame:
    """Return the table that `GraphEstimator.importance` describes."""
    top, repeats = _positive_integer(top, "top"), _positive_integer(repeats, "repeats")
    session = InferenceSession(pipeline, prepared, runtime)
    with threads_for(prepared.graph):
        runner_type, importance, _ = EXPLAINERS[pipeline.level]
        runner, truth = runner_type.from_held_out(session, held_out)
        table = pd.DataFrame(map(dict, importance(runner, truth, top, repeats)))
    score = pipeline.target.per_sample_score(runner.unperturbed, truth)
    table.attrs = {
        "metric": session.calibration.metric_name(score.metric),
        "score": float(score.values.mean()),
        "examples": len(truth),
    }
    return table


def explain_predictions(
    pipeline: Pipeline,
    prepared: PreparedGraph,
    runtime: Runtime,
    *,
    node: Any,
    pairs: Any,
    top: int,
    for_class: Any,
) -> list[tuple[NDArray[Any], Explanation]]:
    """Explain some predictions. `GraphEstimator.why` describes the keyword arguments.

    Returns:
        For each prediction, the ids of its node or pair in their own type, and its explanation.
    """
    top, class_index = _positive_integer(top, "top"), _class_index(pipeline, for_class)
    session = InferenceSession(pipeline, prepared, runtime)
    runner_type, _, explain = EXPLAINERS[pipeline.level]
    samples = runner_type.find_samples(session, node, pairs)
    if len(samples) > MAX_EXPLAINED:
        raise InputError(f"That is {len(samples):,} predictions; the limit is {MAX_EXPLAINED:,}.")
    explanations: dict[int, Explanation] = {}
    with (
        progress_bar("Explaining", len(samples), runtime.progress) as update,
        threads_for(prepared.graph),
    ):
        for index, runner in runner_type.for_each(session, samples):
            update(len(explanations), "")
            explanations[index] = explain(runner, top, class_index)
    return [(ids, explanations[index]) for index, ids in enumerate(prepared.graph.ids[samples])]


def explanation_table(explained: Sequence[tuple[NDArray[Any], Explanation]]) -> pd.DataFrame:
    """Return the result of `explain_predictions` as a table, with a row for each reason."""
    return pd.DataFrame(
        _prediction_columns(ids, explanation) | dict(reason)
        for ids, explanation in explained
        for reason in explanation.reasons
    )


def _prediction_columns(ids: NDArray[Any], explanation: Explanation) -> dict[str, Any]:
    """Return the cells that say which prediction a row of reasons belongs to."""
    columns = {"id": ids[0]} if len(ids) == 1 else {"source": ids[0], "target": ids[1]}
    if explanation.class_name is not None:
        columns["prediction"] = explanation.class_name
    columns["prediction" if explanation.is_number else "probability"] = explanation.predicted
    return columns


def _class_index(pipeline: Pipeline, name: Any) -> int | None:
    """Return the position of the class that the user named. Letter case matters only in a tie."""
    if name is None:
        return None
    if not pipeline.target.classes:
        raise InputError(f"`for_class=` does not apply to a {pipeline.task} run.")
    wanted, *names = as_text(np.array([name, *pipeline.target.classes], object))
    matches = [index for index, text in enumerate(names) if fold_text(text) == fold_text(wanted)]
    if not matches:
        raise InputError(f"There is no class {wanted!r}. There are {examples(names, 20)}.")
    return names.index(wanted) if wanted in names else matches[0]


def _positive_integer(value: Any, argument: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"`{argument}=` must be a whole number of at least 1, not {value!r}.")
    return int(value)
