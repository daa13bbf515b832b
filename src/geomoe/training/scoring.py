"""The scores of a trained blend: its task's, and how its mixture routes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from geomoe._util.console import log
from geomoe.nn.regions import regions
from geomoe.nn.routed import RoutedNetwork
from geomoe.tasks.base import Inference, Scores
from geomoe.training.blend import Blend, Member
from geomoe.training.candidates import Job, warn_if_cut_short
from geomoe.training.chance import scores_under_chance


@torch.no_grad()
def evaluate(job: Job, members: Sequence[Member]) -> tuple[Blend, Scores, Inference]:
    """Blends the members on validation data, and then scores them. This alone reads test data."""
    task, blend = job.task, Blend.of(job.task, members, job.scene, job.memory)
    lead, rows = blend.members[0], np.arange(task.data.graph.num_nodes)
    compares = task.blends and isinstance(lead.network, RoutedNetwork)
    inference, *unrouted = blend.inferences(job.scene, rows, 1 + compares)
    readout = task.calibrated_readout(inference)
    blend, inference = replace(blend, readout=readout), replace(inference, readout=readout)
    routing = _routing_scores(inference)
    if routing and unrouted:
        routing["changed_without_experts"] = float(task.differ(inference, *unrouted).mean())
    shares = {member.settings.preset: member.share for member in blend.members}
    scores: Scores = task.scores(inference) | {
        "routing": routing,
        "epochs": len(lead.history),
        "best_epoch": lead.best_epoch,
        "candidates": [
            {
                "preset": member.settings.preset,
                "share": shares.get(member.settings.preset, 0.0),
                "val_score": member.best.val_score,
                "epochs": len(member.history),
            }
            for member in members
        ],
    }
    if not task.beats_baseline(scores["val"], scores["baseline"]["val"]):
        log.warning(
            "On validation data the model is no better than the %s.", scores["baseline"]["name"]
        )
    for role in ("val", "test"):
        for shortfall in scores_under_chance(type(task), scores, role).values():
            log.warning("%s", shortfall.sentence)
    warn_if_cut_short(lead)
    return blend, scores, inference


def _routing_scores(inference: Inference) -> Scores | None:
    network, routing = inference.network, inference.output.routing
    if routing is None or not isinstance(network, RoutedNetwork):
        return None
    heaviest, curvature = routing.log_weights.argmax(0).cpu(), torch.tensor(inference.curvature)
    own = regions(curvature, network.curvature_threshold, routing.geometries)

    def shares(choice: Tensor) -> dict[str, float]:
        counts = choice.bincount(minlength=len(routing.geometries)).double() / len(choice)
        return dict(zip(routing.geometries, counts.tolist(), strict=True))

    agreement = (heaviest == own).double().mean().item()
    return {"agreement": agreement, "by_gate": shares(heaviest), "by_curvature": shares(own)}
