"""How a trained mixture routes, and how much its experts matter."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomoe.nn.mixture import GeoMoE
from geomoe.nn.network import Output
from geomoe.nn.regions import regions
from geomoe.training.loop import Trainer
from geomoe.training.tasks import NodeTask, Scores


def routing_scores(
    trainer: Trainer, output: Output, curvature: NDArray[np.float64]
) -> Scores | None:
    network, routing = trainer.network, output.routing
    if routing is None or not isinstance(network, GeoMoE):
        return None
    heaviest = routing.log_weights.argmax(0).cpu()
    own = regions(torch.tensor(curvature), network.curvature_threshold, routing.geometries)

    def shares(choice: Tensor) -> dict[str, float]:
        counts = choice.bincount(minlength=len(routing.geometries)).double() / len(choice)
        return dict(zip(routing.geometries, counts.tolist(), strict=True))

    agreement = (heaviest == own).double().mean().item()
    scores = {"agreement": agreement, "by_gate": shares(heaviest), "by_curvature": shares(own)}
    if isinstance(trainer.task, NodeTask):
        bare = network._logits_without_experts(trainer.inputs.x, trainer.inputs.hops)
        changed = bare.argmax(1) != output.logits.argmax(1)
        scores["changed_without_experts"] = changed.double().mean().item()
    return scores
