"""Examines a model on the data that it was trained on, for its report and its notebook summary."""

from typing import Any

from numpy.typing import NDArray

from geomoe._util.chunks import release_pages
from geomoe._util.console import quietly
from geomoe._util.ranks import single_process
from geomoe.data.prepared import PreparedGraph
from geomoe.explain.diagnostics import Diagnostics
from geomoe.explain.findings import Comparison, Diagnosis
from geomoe.explain.perturbations import Perturbation
from geomoe.explain.registry import DIAGNOSTICS, EXPLAINERS
from geomoe.explain.runner import PerturbationRunner
from geomoe.explain.session import InferenceSession
from geomoe.nn.models.base import MixtureOfExperts
from geomoe.tasks.base import Task
from geomoe.tasks.inspection import find_unused_settings
from geomoe.tasks.prediction import Prediction
from geomoe.training.evaluation import OutOfFold
from geomoe.training.pipeline import Pipeline
from geomoe.training.runtime import Runtime, threads_for

# The `top` of `permutation_importance`, and the `top` and `max_draws` of `explain_sample`.
_TOP_COLUMNS, _TOP_REASONS, _MAX_DRAWS = 12, 3, 4
# Each input is shuffled several times, unless many samples average out the luck of one shuffle.
_REPEATS, _MANY_SAMPLES = 3, 1000


def diagnose(
    pipeline: Pipeline,
    task: Task,
    prepared: PreparedGraph,
    runtime: Runtime,
    prediction: Prediction | None = None,
    out_of_fold: OutOfFold | None = None,
) -> Diagnosis:
    """Compare a model with baselines, and explain it. The calling process does all the work.

    Args:
        pipeline: The trained model.
        task: The task that it was trained on.
        prepared: The graph that it was trained on.
        runtime: The device and the threads to use.
        prediction: The model's prediction on that graph, if the caller has it already.
        out_of_fold: The ensemble's out-of-fold logits, by which validation nodes are judged.
    """
    session = InferenceSession(pipeline, prepared, runtime, prediction)
    runner_type, importance, explain = EXPLAINERS[type(task)]
    with single_process(), quietly(), runtime.in_use(gradients=False), threads_for(prepared.graph):
        if out_of_fold:
            session.prediction = out_of_fold.apply(session.prediction)
        diagnostics = DIAGNOSTICS[task.name](session, task)
        runner, truth = runner_type.from_held_out(session, diagnostics.held_out())
        repeats = _REPEATS if len(truth) < _MANY_SAMPLES else 1
        explanations = []
        for remark, sample in diagnostics.examples():
            example_runner = runner_type(session, sample[None])
            explanation = explain(example_runner, _TOP_REASONS, max_draws=_MAX_DRAWS)
            explanations.append(explanation.model_copy(update={"remark": remark}))
        settings = pipeline.ensemble.main_network.settings
        diagnosis = Diagnosis(
            verdict=diagnostics.verdict(),
            importance=importance(runner, truth, _TOP_COLUMNS, repeats),
            explanations=explanations,
            without_routing=_compare_without_routing(diagnostics, runner, truth),
            unused_settings=sorted(find_unused_settings(task, prepared, settings)),
            **diagnostics.details(),
        )
    if matrix := prepared.features.matrix:
        release_pages(matrix.source)  # A memory-mapped file need not stay in memory.
    return diagnosis


def _compare_without_routing(
    diagnostics: Diagnostics, runner: PerturbationRunner, truth: NDArray[Any]
) -> Comparison | None:
    """Compare a mixture of experts with itself when its first expert serves every node."""
    network = runner.session.pipeline.ensemble.main_network.network
    if not isinstance(network, MixtureOfExperts) or len(network.geometries) < 2:
        return None
    logits = runner.logits(Perturbation(without_routing=True))
    return diagnostics.compare(network.geometries[0], runner.unperturbed, logits, truth)
