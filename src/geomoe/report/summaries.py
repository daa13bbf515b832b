"""Reduces a run's results to the small tables that its charts plot, whatever the graph's size."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.decomposition import PCA

from geomoe.nn.regions import GEOMETRIES, regions
from geomoe.store.manifest import Run
from geomoe.store.outcome import Outcome
from geomoe.tasks.metrics import evaluation_mask
from geomoe.tasks.targets.regression import NumberCalibration

_HISTOGRAM_BINS = 40
_GATE_BINS = 12
_MAX_RESIDUAL = 4  # In half-widths of the prediction interval.
_MAX_PLOTTED_NODES, _MAX_PLOTTED_EPOCHS = 2500, 1000


class Summaries:
    """Computes the charts' data from a finished run.

    Attributes:
        scores: The run's held-out scores.
        part: The key in `scores` of the part that is reported: "test", or else "val".
        part_name: What sentences call that part.
        settings: The settings of the ensemble's main network.
    """

    def __init__(self, run: Run, outcome: Outcome) -> None:
        assert run.scores is not None
        self.run, self.outcome, self.scores = run, outcome, run.scores
        self.part, self.part_name = (
            ("test", "test") if run.scores["test"] else ("val", "validation")
        )
        self.settings = run.main_member.settings

    @cached_property
    def regions(self) -> NDArray[Any]:
        """The name of the geometry that each node's curvature calls for."""
        curvature = torch.tensor(self.outcome.curvature, device="cpu")
        codes = regions(curvature, self.settings.curvature_threshold).numpy()
        return np.asarray(np.array(GEOMETRIES)[codes])

    @cached_property
    def heaviest_experts(self) -> NDArray[Any]:
        """The expert with each node's largest gate weight or, without experts, its region."""
        if not self.outcome.experts:
            return self.regions
        return np.asarray(np.array(self.outcome.experts)[self.outcome.weights.argmax(1)])

    def history(self) -> pd.DataFrame:
        """Return the main network's losses and validation score, at evenly spaced epochs."""
        history = self.run.main_member.history
        frame = pd.DataFrame(history, columns=["training", "validation", "score"])
        frame.insert(0, "epoch", frame.index + 1)
        return frame.iloc[:: len(frame) // _MAX_PLOTTED_EPOCHS + 1]

    def curvature_histogram(self) -> pd.DataFrame:
        """Return the bars of a histogram of node curvature, stacked by region."""
        curvature = self.outcome.curvature
        width = (float(np.ptp(curvature)) or 1) / _HISTOGRAM_BINS
        # One bin is centred on zero, so that flat nodes stand in the middle of theirs.
        starts = (np.round(curvature / width) - 0.5) * width
        nodes = pd.DataFrame({"start": starts, "region": self.regions})
        bars = nodes.groupby(["start", "region"]).size().reset_index(name="nodes")
        bars["top"] = bars.groupby("start")["nodes"].cumsum()
        return bars.assign(end=bars["start"] + width, bottom=bars["top"] - bars["nodes"])

    def gate_weights(self) -> pd.DataFrame:
        """Return each expert's mean weight in bins of curvature. No bin spans two regions."""
        nodes = pd.DataFrame(self.outcome.weights, columns=self.outcome.experts)
        nodes["curvature"] = self.outcome.curvature
        quantiles = nodes.groupby(self.regions)["curvature"].rank(pct=True)
        bins = np.where(self.regions == "euclidean", 0, np.ceil(quantiles * _GATE_BINS))
        means = nodes.groupby([self.regions, bins]).mean().reset_index(drop=True)
        return means.melt("curvature", var_name="expert", value_name="weight")

    def embedding(self, groups: NDArray[Any]) -> pd.DataFrame:
        """Return a random sample of nodes, with two principal components and their group."""
        nodes = np.random.default_rng(0).permutation(len(groups))[:_MAX_PLOTTED_NODES]
        vectors = np.pad(self.outcome.embedding[nodes], [(0, 0), (0, 1)])  # PCA needs two columns.
        with np.errstate(invalid="ignore"):  # Equal embeddings have no variance to explain.
            x, y = np.asarray(PCA(2, random_state=0).fit_transform(vectors), float).T.round(4)
        ids = [self.outcome.ids[node] for node in nodes]
        return pd.DataFrame({"x": x, "y": y, "id": ids, "group": groups[nodes]})

    # The rest applies only to runs that predict a label for each node.

    @property
    def labels(self) -> NDArray[Any]:
        """Each node's label, as its target type stores it."""
        assert self.outcome.training_graph.labels is not None
        return self.outcome.training_graph.labels

    @property
    def predictions(self) -> NDArray[Any]:
        """Each node's predicted number, or the position of its predicted class."""
        return self.outcome.columns["prediction"]

    @cached_property
    def is_evaluated(self) -> NDArray[np.bool_]:
        """The mask of the nodes in `part`."""
        assert self.outcome.training_graph.split is not None
        return evaluation_mask(self.outcome.training_graph.split)

    @property
    def number_calibration(self) -> NumberCalibration:
        """The calibration of a regression."""
        assert isinstance(self.run.calibration, NumberCalibration)
        return self.run.calibration

    def class_names(self, max_names: int) -> NDArray[Any]:
        """Return each class's name. If they are too many, the rarest classes share one name."""
        names = np.array([str(name) for name in self.run.classes], object)
        if len(names) > max_names:
            counts = np.bincount(self.labels[self.labels >= 0], minlength=len(names))
            rarest = np.argsort(-counts, kind="stable")[max_names - 1 :]
            names[rarest] = f"({len(rarest)} others)"
        return names

    def confusion(self, max_classes: int) -> pd.DataFrame:
        """Return each cell of the confusion matrix, with its count and its share of its row."""
        names = self.class_names(max_classes)
        actual, predicted = (
            pd.Categorical(names[codes[self.is_evaluated]], pd.unique(names))
            for codes in (self.labels, self.predictions)
        )
        nodes = pd.DataFrame({"actual": actual, "predicted": predicted})
        counts = nodes.groupby(["actual", "predicted"], observed=False).size()
        cells = counts.reset_index(name="nodes")
        totals = cells.groupby("actual", observed=False)["nodes"].transform("sum")
        return cells.assign(share=cells["nodes"] / totals.clip(lower=1))

    def accuracy_by_region(self) -> pd.DataFrame:
        """Return the accuracy in each geometric region, with Wilson's 95% interval."""
        is_right, rows = self.labels == self.predictions, []
        for region in GEOMETRIES:
            if len(hits := is_right[self.is_evaluated & (self.regions == region)]):
                low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
                rows.append((region, f"{region} ({len(hits):,})", hits.mean(), low, high))
        return pd.DataFrame(rows, columns=["region", "name", "accuracy", "low", "high"])

    def residuals(self) -> pd.DataFrame:
        """Return a random sample of the evaluated nodes, with each one's error in half-widths."""
        calibration, columns = self.number_calibration, self.outcome.columns
        evaluated, rescale = np.flatnonzero(self.is_evaluated), calibration.to_learned_scale
        nodes = np.random.default_rng(0).permutation(evaluated)[:_MAX_PLOTTED_NODES]
        labels, predictions = self.labels[nodes], self.predictions[nodes]
        half_widths: Any = calibration.half_width
        if calibration.error_scale:  # Each node's interval then has a width of its own.
            ends = np.where(labels > predictions, columns["upper"][nodes], columns["lower"][nodes])
            half_widths = np.abs(rescale(ends) - rescale(predictions))
        with np.errstate(all="ignore"):
            residuals = np.nan_to_num((rescale(labels) - rescale(predictions)) / half_widths)
        if scale := calibration.log_scale:  # An absurd label would leave no room for the others.
            labels = labels.clip(*scale.inverse(np.array([scale.low, scale.high])))
        return pd.DataFrame(
            {
                "id": [self.outcome.ids[node] for node in nodes],
                "label": labels,
                "prediction": predictions,
                "residual": residuals.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL),
            }
        )
