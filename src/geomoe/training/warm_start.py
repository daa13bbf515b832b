"""Continues from a finished model on newer data: for how long, from which weights, and how well."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from geomoe._util.console import log, quietly
from geomoe.config.models import CustomExperts, build_network
from geomoe.config.settings import Settings
from geomoe.data.earlier_split import link_parts, node_parts
from geomoe.data.prepared import PreparedGraph
from geomoe.io.split_words import TEST, TRAIN
from geomoe.nn.network import Network
from geomoe.tasks.base import Task
from geomoe.tasks.metrics import Scores
from geomoe.tasks.pair.evaluation import link_scores
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.pair.task import PairTask
from geomoe.tasks.targets.class_names import class_positions
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor
from geomoe.training.rescoring import score_samples
from geomoe.training.runtime import threads_for
from geomoe.training.weight_transfer import NetworkAndInputs, Weights, transferred_weights

# These are shares of a fresh fit's epochs. If a tenth of the training samples are new, the networks
# train for `_BASE_SHARE + 0.1`.
_BASE_SHARE, _SHARE_WITH_NEW_CLASSES, _MIN_TREES_SHARE = 0.05, 0.5, 0.33
_MIN_VALIDATIONS = {"max_epochs": 3, "patience": 1}


class WarmStartRecord(BaseModel):
    """What a warm-started run saves about its start.

    Attributes:
        origin: A hash of the run that it continued from.
        full_limits: Each candidate's `max_epochs` and `patience` in a fresh fit. A further warm
            start takes its share of those, so that the epochs do not dwindle.
    """

    origin: str
    full_limits: dict[str, dict[str, int]]


@dataclass(frozen=True, eq=False)
class WarmStart:
    """A finished model, and the newer data as that model sees it.

    Attributes:
        earlier: The finished model.
        prepared: The newer data, prepared by that model. For links, it has only the training edges.
        record: What the new run saves.
        num_new: The number of training samples that the finished model did not train on.
        share: The share of a fresh fit's epochs for which the networks train.
    """

    earlier: Pipeline
    prepared: PreparedGraph
    record: WarmStartRecord
    num_new: int
    share: float

    @classmethod
    def plan(
        cls,
        earlier: Pipeline,
        prepared: PreparedGraph,
        record: WarmStartRecord,
        task: Task,
    ) -> "WarmStart":
        """Decide how long to train, by how much of the task is new."""
        state = earlier.training_graph
        if nodes := task.node_labels():
            is_new = node_parts(state, prepared)[nodes.split == TRAIN] != TRAIN
        else:
            is_new = link_parts(state, prepared.graph, prepared.graph.edges) != TRAIN
        share = _BASE_SHARE + float(is_new.mean())
        if (class_positions(task.target.classes, earlier.target.classes) < 0).any():
            share = max(share, _SHARE_WITH_NEW_CLASSES)
        log.info(
            "Warm start: %s of the %s training samples are new.",
            f"{is_new.sum():,}",
            f"{len(is_new):,}",
        )
        return cls(earlier, prepared, record, int(is_new.sum()), min(share, 1.0))

    def shortened(self, settings: Settings, changed: Collection[str]) -> Settings:
        """Return a candidate's settings with the limits of a warm start.

        The user has given new values to the `changed` settings, and those values stand.
        """
        share = max(self.share, _MIN_TREES_SHARE) if settings.is_trees else self.share
        limits = dict(self.record.full_limits[settings.name])
        for name, full in limits.items():
            if name not in changed and "max_epochs" not in changed:
                least = min(full, _MIN_VALIDATIONS[name] * settings.validation_interval)
                limits[name] = max(math.ceil(share * full), least)
        return settings.model_copy(update=limits)

    def for_trees(self, settings: Settings) -> tuple[float, float | None]:
        """Return the factor for the trees' learning rate, and their linear model's penalty.

        Trees are grown afresh, since their splits do not fit the newly encoded features. The higher
        learning rate makes up for their fewer rounds.
        """
        ratio = self.record.full_limits[settings.name]["max_epochs"] / settings.max_epochs
        return min(max(ratio, 1.0), 1 / _MIN_TREES_SHARE), self._member(settings).ridge_penalty

    def weights_for(
        self,
        predictor: NetworkPredictor,
        task: Task,
        prepared: PreparedGraph,
        custom_experts: CustomExperts,
    ) -> Weights:
        """Return the initial weights of a new network, from the member that has its name."""
        settings, encoder, target = predictor.settings, predictor.encoder, task.target

        def build(more_features: int, more_classes: int) -> Network:
            width = encoder.width(prepared.preprocessor) + more_features
            classes = [*target.classes, *range(more_classes)] if target.classes else []
            return task.build_network(
                lambda outputs: build_network(
                    settings, width, outputs, custom_experts, encoder.dense_width
                ),
                replace(target, classes=classes),
                settings,
            )

        old_classes = [*range(max(len(self.earlier.target.classes), 1))]
        classes = class_positions(target.classes, self.earlier.target.classes).tolist() or [0]
        old = NetworkAndInputs(self._member(settings), self.prepared, old_classes)
        return transferred_weights(old, NetworkAndInputs(predictor, prepared, classes), build)

    @torch.no_grad()
    def scores(self, task: Task) -> Scores:
        """Return what `scores_` holds under `warm_start`."""
        with quietly(), threads_for(self.prepared.graph):
            return {"test": self._test_scores(task), "new_training_samples": self.num_new}

    def _member(self, settings: Settings) -> NetworkPredictor:
        member = next(m for m in self.earlier.ensemble.members if m.settings.name == settings.name)
        assert isinstance(member, NetworkPredictor)
        return member

    def _test_scores(self, task: Task) -> Any:
        """Return the finished model's metrics on the new task's test samples, if it has any."""
        if isinstance(task, PairTask):
            scorer = PairScorer(self.earlier.predict(self.prepared))
            return link_scores(scorer, task.split, task.split_seed)["test"]
        nodes = task.node_labels()
        assert nodes is not None
        if not len(rows := np.flatnonzero(nodes.split == TEST)):
            return None
        prediction = self.earlier.predict(self.prepared)
        return score_samples(prediction, rows, nodes.labels, task.target)["test"]
