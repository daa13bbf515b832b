"""Turns trained candidates into a calibrated model, scores it, and warns of poor results."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from geomoe._util.console import log
from geomoe._util.ranks import on_main_process
from geomoe.data.prepared import PreparedGraph
from geomoe.nn.models.base import MixtureOfExperts
from geomoe.nn.regions import regions
from geomoe.tasks.base import Task
from geomoe.tasks.metrics import METRIC_TITLES, Scores
from geomoe.tasks.prediction import Prediction
from geomoe.training.ensemble import Ensemble
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import Predictor
from geomoe.training.runtime import threads_for
from geomoe.training.stacking import Stacking

_STILL_IMPROVING = 0.02  # The fall in validation loss over the last tenth of the epochs.
_Z_95 = 1.96
# A sample of this many nodes sets the ensemble's weights, and shows the effect of the routing.
_MAX_SAMPLED_NODES = 100_000


class Evaluation(NamedTuple):
    """A finished model, its scores, and its predictions on the training graph."""

    pipeline: Pipeline
    scores: Scores
    prediction: Prediction
    out_of_fold: "OutOfFold | None"


class BelowChance(NamedTuple):
    """A score that is lower than that of random guessing.

    Attributes:
        sentence: The message for the user.
        is_significant: Whether the whole 95% interval of the score lies below chance.
    """

    sentence: str
    is_significant: bool


class OutOfFold(NamedTuple):
    """How an ensemble of several candidates does on validation nodes that did not choose it.

    Attributes:
        nodes: The validation nodes.
        logits: Their out-of-fold logits, on the scale of the ensemble's before calibration.
        summary: What `scores_` holds under `ensemble`.
    """

    nodes: Tensor
    logits: Tensor
    summary: Scores

    def apply(self, prediction: Prediction) -> Prediction:
        """Return the prediction with the validation nodes' logits replaced."""
        logits = prediction.output.logits.clone()
        logits[self.nodes.to(logits.device)] = self.logits.to(logits)
        return replace(prediction, output=prediction.output._replace(logits=logits))


@torch.no_grad()
def weigh_candidates(
    task: Task, candidates: Sequence[Predictor], prepared: PreparedGraph
) -> tuple[Ensemble, OutOfFold | None]:
    """Combine the candidates by stacking on the validation samples.

    If the task's outputs cannot be averaged, the best candidate on validation stands alone.
    """
    # Only settings such as `calibrate` and `class_weights` are read, which the candidates share.
    settings = candidates[0].settings
    nodes = task.labelled_nodes(settings, torch.device("cpu"), _MAX_SAMPLED_NODES)
    if nodes is None or (len(candidates) == 1 and not settings.calibrate):
        best = max(candidates, key=lambda candidate: candidate.best.merit)
        return Ensemble.from_coefficients(task, [best], np.ones(1)), None
    logits = torch.stack([c.predict(prepared, nodes=nodes.val).logits.cpu() for c in candidates])
    stacking = Stacking(logits, nodes.criterion.val_targets, nodes.criterion, task.target)
    coefficients = on_main_process(stacking.fit)
    ensemble = Ensemble.from_coefficients(task, candidates, coefficients)
    if len(candidates) == 1 or len(nodes.val) == 1:
        return ensemble, None
    index = stacking.ranking()[0]
    combined, alone = (
        stacking.score(stacking.combine(c)) for c in (coefficients, stacking.fit_alone(index))
    )
    summary = {
        "metric": ensemble.calibration.metric_name(combined.metric),
        "in_sample_score": float(combined.values.mean()),
        "best_candidate": candidates[index].settings.preset,
        "best_candidate_score": float(alone.values.mean()),
    }
    held_out = on_main_process(lambda: stacking.out_of_fold_logits(coefficients))
    return ensemble, OutOfFold(nodes.val, held_out / float(coefficients.sum()), summary)


@torch.no_grad()
def evaluate(trainer: EnsembleTrainer, candidates: Sequence[Predictor]) -> Evaluation:
    """Weigh and calibrate the candidates on validation data, and only then read the test data."""
    with threads_for(trainer.prepared.graph):
        return _evaluate(trainer, candidates)


def _evaluate(trainer: EnsembleTrainer, candidates: Sequence[Predictor]) -> Evaluation:
    task, prepared = trainer.task, trainer.prepared
    ensemble, out_of_fold = weigh_candidates(task, candidates, prepared)
    prediction = trainer.pipeline(ensemble).predict(prepared)
    # The weights were chosen on the validation samples, which would flatter their scores and make
    # the intervals too narrow.
    held_out = out_of_fold.apply(prediction) if out_of_fold else prediction
    # A threshold must suit the final model's own probabilities.
    calibration = task.calibrate(prediction if task.target.classes else held_out)
    pipeline = trainer.pipeline(replace(ensemble, calibration=calibration))
    prediction, held_out = (
        replace(p, calibration=calibration, predict_on=pipeline.predict)
        for p in (prediction, held_out)
    )

    routing, main = _routing_scores(prediction), ensemble.main_network
    if routing and task.node_labels():
        routing["changed_without_experts"] = _share_changed_without_routing(prediction, ensemble)
    weight_of = dict(zip(ensemble.members, ensemble.weights, strict=True))
    scores: Scores = task.scores(held_out) | {
        "routing": routing,
        "epochs": len(main.history),
        "best_epoch": main.best_epoch,
        "candidates": [
            {
                "preset": candidate.settings.preset,
                "share": weight_of.get(candidate, 0.0),
                "val_score": candidate.best.val_score,
                "epochs": len(candidate.history),
                "stopped_by": candidate.stopped_by,
            }
            for candidate in candidates
        ],
    }
    if out_of_fold:
        scores["ensemble"] = out_of_fold.summary
    if not task.target.beats_baseline(scores["val"], scores["baseline"]["val"]):
        log.warning(
            "On validation data the model is no better than the %s.", scores["baseline"]["name"]
        )
    for part in ("val", "test"):
        for below in scores_below_chance(scores, part).values():
            log.warning("%s", below.sentence)
    warn_if_still_improving(main)
    return Evaluation(pipeline, scores, prediction, out_of_fold)


def _share_changed_without_routing(prediction: Prediction, ensemble: Ensemble) -> float:
    """Return the share of the nodes whose prediction changes if one expert serves them all."""
    num_nodes = prediction.graph.num_nodes
    nodes = np.arange(0, num_nodes, num_nodes // _MAX_SAMPLED_NODES + 1)
    routed = prediction.outputs_of(nodes)
    logits, embedding, _ = ensemble.output(prediction.prepared, False, torch.from_numpy(nodes))
    unrouted = routed._replace(logits=logits, embedding=embedding)
    return float(prediction.calibration.differ(routed, unrouted).mean())


def warn_if_still_improving(predictor: Predictor) -> None:
    """Advise more epochs if the last one was the best, and the loss was still falling."""
    last = predictor.settings.max_epochs
    earlier = min(
        (epoch.val_loss for epoch in predictor.history[: last * 9 // 10]), default=math.inf
    )
    if predictor.best_epoch == last and predictor.best.val_loss < (1 - _STILL_IMPROVING) * earlier:
        log.warning("The model was still improving at its last epoch, %d. Raise max_epochs.", last)


def scores_below_chance(
    scores: Scores, part: str, upper_bounds: dict[str, float] | None = None
) -> dict[str, BelowChance]:
    """Return the metrics of `part`, "val" or "test", on which random guessing does better.

    `upper_bounds` holds the upper end of a metric's 95% interval, where that is known.
    """
    chance_levels = {"roc_auc": 0.5}
    if "per_class" in scores:
        chance_levels["accuracy"] = 1 / len(scores["per_class"])
    values, title, below = scores[part] or {}, "test" if part == "test" else "validation", {}
    for metric, chance in chance_levels.items():
        if round(score := values.get(metric, chance), 3) >= round(chance, 3):  # As they are shown.
            continue
        is_significant = (upper_bounds or {}).get(
            metric, score + _link_margin(scores, part)
        ) < chance
        below[metric] = BelowChance(
            f"{METRIC_TITLES[metric]} on {title} data is {score:.1%}, which is "
            f"{'under' if is_significant else 'no better than'} chance: "
            f"guessing at random gets {chance:.1%}.",
            is_significant,
        )
    return below


def _link_margin(scores: Scores, part: str) -> float:
    """Return the 95% margin of error of a random link predictor's ROC AUC, or 0 for other tasks.

    The variance is that of the Mann-Whitney statistic, with as many negatives as edges.
    """
    if not (edges := scores.get("held_out_edges", {}).get(part)):
        return 0.0
    return float(_Z_95 * math.sqrt((2 * edges + 1) / 12) / edges)


def _routing_scores(prediction: Prediction) -> Scores | None:
    """Compare each node's heaviest expert with the one that its curvature calls for."""
    network, routing = prediction.network, prediction.output.routing
    if routing is None or not isinstance(network, MixtureOfExperts):
        return None
    by_gate, curvature = routing.log_weights.argmax(0).cpu(), torch.tensor(prediction.curvature)
    by_curvature = regions(curvature, network.curvature_threshold, routing.geometries)

    def shares(experts: Tensor) -> dict[str, float]:
        counts = experts.bincount(minlength=len(routing.geometries)).double() / len(experts)
        return dict(zip(routing.geometries, counts.tolist(), strict=True))

    agreement = (by_gate == by_curvature).double().mean().item()
    return {
        "agreement": agreement,
        "by_gate": shares(by_gate),
        "by_curvature": shares(by_curvature),
    }
