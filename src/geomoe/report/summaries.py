"""The small tables behind the pictures. Their size does not grow with the graph."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.decomposition import PCA

from geomoe.io.split_words import TEST, VAL
from geomoe.nn.regions import GEOMETRIES, regions
from geomoe.store.manifest import Run
from geomoe.store.outcome import Outcome
from geomoe.tasks import TASKS

_HISTOGRAM_BINS = 40
_GATE_BINS = 12
_MOST_RESIDUAL = 4  # In half-widths of the interval.
_DRAWN_NODES = 2500


@dataclass
class Summaries:
    run: Run
    outcome: Outcome

    @cached_property
    def region(self) -> NDArray[Any]:
        """The geometry that each node's curvature calls for."""
        curvature = torch.tensor(self.outcome.curvature, device="cpu")
        own = regions(curvature, self.run.settings.curvature_threshold).numpy()
        names: NDArray[Any] = np.array(GEOMETRIES)[own]
        return names

    @cached_property
    def expert(self) -> NDArray[Any]:
        """Each node's heaviest expert or, for a model without experts, its region."""
        if not self.outcome.experts:
            return self.region
        names: NDArray[Any] = np.array(self.outcome.experts)[self.outcome.weights.argmax(1)]
        return names

    @cached_property
    def scored_nodes(self) -> tuple[str, NDArray[np.bool_]]:
        """The test nodes or, where there are none, the validation nodes."""
        split = self.outcome.results["part"]
        return ("test", split == TEST) if TEST in split else ("validation", split == VAL)

    def class_names(self, most: int) -> NDArray[Any]:
        """A name per class. Past ``most``, the least common ones share one."""
        names = np.array([str(name) for name in self.run.classes], object)
        if len(names) > most:
            labels = self.outcome.results["label"]
            counts = np.bincount(labels[labels >= 0], minlength=len(names))
            rest = np.argsort(-counts, kind="stable")[most - 1 :]
            names[rest] = f"({len(rest)} others)"
        return names

    def confusion(self, most: int) -> pd.DataFrame:
        names, (_, scored) = self.class_names(most), self.scored_nodes
        actual, predicted = (
            pd.Categorical(names[self.outcome.results[codes][scored]], pd.unique(names))
            for codes in ("label", "prediction")
        )
        pairs = pd.DataFrame({"actual": actual, "predicted": predicted})
        cells = (
            pairs.groupby(["actual", "predicted"], observed=False).size().reset_index(name="nodes")
        )
        totals = cells.groupby("actual", observed=False)["nodes"].transform("sum")
        return cells.assign(share=cells["nodes"] / totals.clip(lower=1))

    def history(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.run.history, columns=["training", "validation", "score"])
        frame.insert(0, "epoch", frame.index + 1)
        return frame.iloc[:: len(frame) // 1000 + 1]

    def histogram(self) -> pd.DataFrame:
        curvature = self.outcome.curvature
        # Bins are centred on zero, so that flat nodes stand in the middle of theirs.
        width = (float(np.ptp(curvature)) or 1) / _HISTOGRAM_BINS
        nodes = pd.DataFrame(
            {"start": (np.round(curvature / width) - 0.5) * width, "region": self.region}
        )
        bars = nodes.groupby(["start", "region"]).size().reset_index(name="nodes")
        bars["top"] = bars.groupby("start")["nodes"].cumsum()
        return bars.assign(end=bars["start"] + width, bottom=bars["top"] - bars["nodes"])

    def gate(self) -> pd.DataFrame:
        """Mean weights in bins of equally many nodes. No bin spans two regions."""
        nodes = pd.DataFrame(self.outcome.weights, columns=self.outcome.experts)
        nodes["curvature"] = self.outcome.curvature
        rank = nodes.groupby(self.region)["curvature"].rank(pct=True)
        bins = np.where(self.region == "euclidean", 0, np.ceil(rank * _GATE_BINS))
        means = nodes.groupby([self.region, bins]).mean().reset_index(drop=True)
        return means.melt("curvature", var_name="expert", value_name="weight")

    def accuracy_by_region(self) -> pd.DataFrame:
        right, rows = self.outcome.results["label"] == self.outcome.results["prediction"], []
        for region in GEOMETRIES:
            if len(found := right[self.scored_nodes[1] & (self.region == region)]):
                low, high = binomtest(int(found.sum()), len(found)).proportion_ci(method="wilson")
                rows.append((region, f"{region} ({len(found):,})", found.mean(), low, high))
        return pd.DataFrame(rows, columns=["region", "name", "accuracy", "low", "high"])

    def embedding(self, groups: NDArray[Any]) -> pd.DataFrame:
        """A random sample of nodes on the embedding's two widest directions."""
        nodes = np.random.default_rng(0).permutation(len(groups))[:_DRAWN_NODES]
        vectors = np.pad(self.outcome.embedding[nodes], [(0, 0), (0, 1)])  # Allows a width of 1.
        with np.errstate(invalid="ignore"):  # Equal embeddings have no variance to explain.
            x, y = np.asarray(PCA(2, random_state=0).fit_transform(vectors), float).T.round(4)
        ids = [self.outcome.ids[node] for node in nodes]
        return pd.DataFrame({"x": x, "y": y, "id": ids, "group": groups[nodes]})

    def residuals(self) -> pd.DataFrame:
        """Return a random sample of the scored nodes, with each one's error in half-widths."""
        results, readout = self.outcome.results, self.run.readout
        scored = np.flatnonzero(self.scored_nodes[1])
        nodes = np.random.default_rng(0).permutation(scored)[:_DRAWN_NODES]
        label, prediction = (results[name][nodes] for name in ("label", "prediction"))
        learned = partial(TASKS[self.run.task].on_learned_scale, readout=readout)
        half_width: Any = readout.half_width
        if readout.error_scale:
            end = np.where(label > prediction, results["upper"][nodes], results["lower"][nodes])
            half_width = np.abs(learned(end) - learned(prediction))
        with np.errstate(all="ignore"):
            residual = np.nan_to_num((learned(label) - learned(prediction)) / half_width)
        if scale := readout.log_scale:  # An absurd label would leave no room for the others.
            label = label.clip(*scale.inverse(np.array([scale.low, scale.high])))
        ids = [self.outcome.ids[node] for node in nodes]
        columns = {"id": ids, "label": label, "prediction": prediction}
        return pd.DataFrame(columns | {"residual": residual.clip(-_MOST_RESIDUAL, _MOST_RESIDUAL)})
