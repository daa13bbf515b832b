"""Examines a model on the data that it was trained on, for its report and its summary."""

from dataclasses import replace

import numpy as np

from geomoe._util.console import quietly
from geomoe._util.ranks import ALONE
from geomoe.explain.bench import Bench
from geomoe.explain.changes import Change
from geomoe.explain.exam import Exam
from geomoe.explain.findings import Diagnosis, Estimate, Verdict
from geomoe.explain.importance import importance
from geomoe.explain.link_exam import LinkExam
from geomoe.explain.node_exam import NodeExam
from geomoe.explain.reasons import account
from geomoe.nn.routed import RoutedNetwork
from geomoe.tasks.base import Inference
from geomoe.tasks.labelled import LabelledTask
from geomoe.tasks.link import LinkTask
from geomoe.training.blend import Blend
from geomoe.training.candidates import Job

_COLUMNS, _REASONS, _DRAWS = 12, 3, 4
_REPEATS, _FEW_EXAMPLES = 3, 1000


def diagnose(job: Job, blend: Blend, inference: Inference | None = None) -> Diagnosis:
    """One process does it alone. ``inference`` spares predicting again."""
    task, runtime = job.task, replace(job.scene.runtime, ranks=ALONE)
    bench = Bench(blend, replace(job.scene, runtime=runtime), np.arange(task.data.graph.num_nodes))
    if inference is not None:
        bench.inference = inference
    with quietly(), runtime.in_use(gradients=False):
        assert isinstance(task, LabelledTask | LinkTask)
        exam = NodeExam(bench, task) if isinstance(task, LabelledTask) else LinkExam(bench, task)
        probe, truth = exam.held_out()
        unrouted, lead = None, blend.members[0].network
        if isinstance(lead, RoutedNetwork) and len(lead.geometries) > 1:
            alone = probe.logits(Change(unrouted=True))
            unrouted = exam.compared(lead.geometries[0], probe.unchanged, alone, truth)
        # Many examples average out the luck of one shuffle.
        repeats = _REPEATS if len(truth) < _FEW_EXAMPLES else 1
        return Diagnosis(
            verdict=_verdict(exam),
            importance=importance(probe, truth, _COLUMNS, repeats),
            accounts=[
                account(own, _REASONS, draws=_DRAWS).model_copy(update={"remark": remark})
                for remark, own in exam.worked_examples()
            ],
            unrouted=unrouted,
            unused_settings=sorted(task.unused_settings(blend.members[0].settings)),
            **exam.details(),
        )


def _verdict(exam: Exam) -> Verdict:
    metric, values, cases = exam.bench.blend.task.credit(exam.logits, exam.truth)
    is_share = not exam.bench.blend.task.predicts_numbers
    return Verdict(
        metric=exam.bench.blend.readout.learned_metric(metric),
        part=exam.part,
        count=len(values),
        score=(Estimate.of_share if is_share else Estimate.of_mean)(values, cases),
        baseline=exam.baseline(),
        no_edges=exam.no_edges() if len(exam.bench.columns) else None,
    )
