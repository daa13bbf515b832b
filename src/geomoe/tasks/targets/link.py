"""The target type of link prediction: whether a pair of nodes is linked."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from geomoe.tasks.metrics import PerSampleScore, per_sample_auc
from geomoe.tasks.targets.base import CLASS_SETTINGS, NUMBER_SETTINGS, Calibration, Labels, Target


class LinkCalibration(Calibration):
    """Holds what turns a suggestion's logit into its `chance`; `tasks.pair.chance` explains how.

    Attributes:
        chance_slope: The slope of the Platt scaling.
        chance_recall: The share of missing links that each node's top 20 suggestions contain.
    """

    chance_slope: float = 1.0
    chance_recall: float | None = None


class LinkTarget(Target[LinkCalibration]):
    """Its answers are the graph's own edges, so the pair level draws and scores the samples."""

    calibration_type = LinkCalibration
    metrics = ("roc_auc", "average_precision", "mrr", "hits_at_10", "recall_at_10")

    def unused_settings(self) -> Mapping[str, str]:
        names = ["calibrate", "label_inputs", "label_components", *NUMBER_SETTINGS]
        return CLASS_SETTINGS | dict.fromkeys(names, "it is for labels of nodes")

    def per_sample_score(self, logits: NDArray[Any], truth: Labels) -> PerSampleScore:
        return per_sample_auc(logits, truth[:, None])
