"""Measure the untuned default on twelve node tasks, beside its controls and its rivals.

    python benchmarks/nodes.py FOLDER [SECTION]... [--tasks A,B]

FOLDER holds a folder for each task, with edges.csv.gz, nodes.csv.gz and splits.csv.gz. The rivals
are boosted trees and tuned GNNs. The section `acm` reads the ACM tables of Wang et al. 2021 from
FOLDER/../linked/acm. Runs that are already in results/nodes are skipped. Each run uses one thread.
`tables.py` copies the results into the docs.
"""

import argparse
import json
import logging
import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from common import RESULTS, commit_name

from geomoe import MultilabelClassifier, NodeClassifier, NodeRegressor
from geomoe.curvature import ollivier_ricci
from geomoe.datasets import load_dataset
from geomoe.estimators import fitting

OURS, RIVALS = RESULTS / "nodes" / "geomoe.jsonl", RESULTS / "nodes" / "rivals.jsonl"
SPLITS = 3
AS_TEXT = {"dtype": str, "keep_default_na": False}
# The estimator and the metric of each task.
TASKS = {
    "actor": (NodeClassifier, "accuracy"),
    "chameleon-filtered": (NodeClassifier, "accuracy"),
    "cora-text": (NodeClassifier, "accuracy"),
    "eu-email": (NodeClassifier, "accuracy"),
    "usa-airports": (NodeClassifier, "accuracy"),
    "github": (NodeClassifier, "roc_auc"),
    "minesweeper": (NodeClassifier, "roc_auc"),
    "twitch-de": (NodeClassifier, "roc_auc"),
    "twitch-es": (NodeClassifier, "roc_auc"),
    "chameleon-traffic": (NodeRegressor, "r2"),
    "counties": (NodeRegressor, "r2"),
    "proteins": (MultilabelClassifier, "roc_auc"),
}
# Papers, authors and subjects as one graph. Its splits have 60, 40 and 20 training labels a class.
ACM = {"acm": (NodeClassifier, "macro_f1")}
SMALL = (
    "chameleon-filtered",
    "cora-text",
    "eu-email",
    "usa-airports",
    "chameleon-traffic",
    "counties",
)
CONTROLLED = (*SMALL, "actor", "twitch-es", "proteins")
WIDTHS = (2, 4, 8)


class Variant(NamedTuple):
    """One kind of run.

    Attributes:
        tasks: The tasks that it is run on.
        settings: The settings that override the default recipe.
        label_share: The fraction of the training and validation labels that the model gets.
        weigh_by: A curvature method from which the edges get weights, if any.
    """

    tasks: tuple[str, ...]
    settings: dict
    label_share: float = 1.0
    weigh_by: str | None = None


FLAT, SHUFFLED = {"experts": "euclidean"}, {"shuffle_curvature": True}
FLAT_STACKS = {"hyperbolic_layer": "gat", "spherical_layer": "gcn"}
STACKS = {"preset": "residual", "idleness": 0, "leaves_follow_neighbour": True}
ONE_PRESET = {"preset": "positional"}
VARIANTS = {
    "default": Variant(tuple(TASKS), {}),
    "acm": Variant(tuple(ACM), {}),
    "flat": Variant(CONTROLLED, FLAT),
    "shuffled": Variant(CONTROLLED, SHUFFLED),
    **{f"width {w}": Variant(SMALL, STACKS | {"hidden_channels": w}) for w in WIDTHS},
    **{
        f"width {w}, flat": Variant(SMALL, STACKS | FLAT_STACKS | {"hidden_channels": w})
        for w in WIDTHS
    },
    "few labels": Variant(SMALL, ONE_PRESET, 0.1),
    "few labels, flat": Variant(SMALL, ONE_PRESET | FLAT, 0.1),
    "few labels, weighted": Variant(SMALL, ONE_PRESET, 0.1, "exact"),
    "few labels, weighted by overlap": Variant(SMALL, ONE_PRESET, 0.1, "jaccard"),
}


def read_results(path):
    """Return the rows of a JSON Lines file, or none if it does not exist."""
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def flattened_acm(folder):
    """Return the ACM tables as one graph, in which only the papers have words and labels."""
    nodes = pd.read_csv(folder / "tables" / "paper.csv.gz", **AS_TEXT)
    edges = []
    for kind in ("author", "subject"):
        pairs = pd.read_csv(folder / "tables" / f"paper-{kind}.csv.gz", **AS_TEXT)
        edges.append(
            pd.DataFrame({"source": "paper" + pairs["paper"], "target": kind + pairs[kind]})
        )
    edges, nodes["id"] = pd.concat(edges), "paper" + nodes["id"]
    others = pd.DataFrame({"id": edges["target"].unique()})
    return pd.concat([nodes, others], ignore_index=True), edges


def write_inputs(folder, scratch, split, variant):
    """Write the edge and node files as a user would have them, with the split as a node column."""
    if folder.name in ACM:
        folder = folder.parents[1] / "linked" / folder.name
        nodes, edges = flattened_acm(folder)
    else:
        nodes, edges = (pd.read_csv(folder / f"{n}.csv.gz", **AS_TEXT) for n in ("nodes", "edges"))
    parts = pd.read_csv(folder / "splits.csv.gz", **AS_TEXT)[f"split{split}"].rename("split")
    is_labelled = np.random.default_rng(split).random(len(parts)) < variant.label_share
    parts = parts.where(is_labelled | (parts == "test"), "")
    pd.concat([nodes, parts], axis=1).to_csv(scratch / "nodes.csv", index=False)
    if variant.weigh_by:
        edges = ollivier_ricci(edges, 0, variant.weigh_by, threads=1).to_frame()
        curvature = edges.pop("curvature")
        edges["weight"] = np.exp((curvature - curvature.mean()) / curvature.std())
    edges.to_csv(scratch / "edges.csv", index=False)
    return scratch / "edges.csv", scratch / "nodes.csv"


def run(folder, split, name):
    """Return the scores and CPU time of one run. The time covers all of `fit`, from reading."""
    variant, (estimator, metric) = VARIANTS[name], (TASKS | ACM)[folder.name]
    model = estimator(settings=variant.settings, seed=split, threads=1, progress=False)
    with tempfile.TemporaryDirectory() as scratch:
        files = write_inputs(folder, Path(scratch), split, variant)
        weight = "weight" if variant.weigh_by else None
        # The default's time is published, so it must not find its curvature in a cache.
        with (
            mock.patch.dict(os.environ, {"GEOMOE_CACHE": scratch} if name == "default" else {}),
            mock.patch.object(fitting, "evaluate", wraps=fitting.evaluate) as evaluate,
        ):
            start = time.process_time()
            scores = model.fit(*files, label="label", split="split", weight=weight).scores_
            seconds = time.process_time() - start
    figures = {
        "val": 100 * scores["val"][metric],
        "test": 100 * scores["test"][metric],
        "cpu_seconds": seconds,
        "calibration_error": scores.get("calibration_error"),
        "coverage": scores.get("interval", {}).get("coverage"),
        "changed_without_experts": scores["routing"]["changed_without_experts"],
    }
    if "ensemble" in scores:
        figures |= parts_of_the_ensemble(*evaluate.call_args.args, scores, metric)
    shares = {
        candidate["preset"]: round(candidate["share"], 2) for candidate in scores["candidates"]
    }
    return {k: round(v, 3) for k, v in figures.items() if v is not None} | {"shares": shares}


def parts_of_the_ensemble(trainer, candidates, scores, metric):
    """Return the test scores of some of a run's candidates, as if only they had been trained.

    The networks do not depend on the trees, so theirs is the score that `trees=false` gives.
    """
    best = scores["ensemble"]["best_candidate"]
    parts = {
        "test_without_trees": [c for c in candidates if not c.settings.is_trees],
        "test_of_trees": [c for c in candidates if c.settings.is_trees],
        "test_of_best_candidate": [c for c in candidates if c.settings.preset == best],
    }
    with trainer.runtime.in_use(gradients=False):
        tests = {
            name: fitting.evaluate(trainer, part).scores["test"] for name, part in parts.items()
        }
    figures = {name: 100 * test[metric] for name, test in tests.items()}
    return figures | {"val_in_sample": 100 * scores["ensemble"]["in_sample_score"]}


def load_kernels():
    """Load the compiled kernels by a brief fit, so that the first run is not charged for that."""
    NodeClassifier(settings={"max_epochs": 1}, threads=1, progress=False).fit(load_dataset("demo"))


def run_variant(data, name, tasks):
    """Make the variant's missing runs on the named tasks, and record them."""
    done = {(row["task"], row["variant"], row["split"]) for row in read_results(OURS)}
    commit = commit_name()
    for split in range(SPLITS):
        for task in (task for task in VARIANTS[name].tasks if task in tasks):
            if (task, name, split) not in done:
                row = {"task": task, "variant": name, "split": split}
                row |= run(data / task, split, name) | {"commit": commit}
                with OURS.open("a") as file:
                    print(json.dumps(row), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help="; ".join([*VARIANTS, "rivals"]))
    parser.add_argument("--tasks", default=",".join(TASKS | ACM))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    load_kernels()
    for section in options.sections or [*VARIANTS, "rivals"]:
        if section == "rivals":
            from node_rivals import run_rivals

            tasks = [task for task in options.tasks.split(",") if task in TASKS]
            run_rivals(options.data, RIVALS, tasks, commit_name())
        else:
            run_variant(options.data, section, options.tasks.split(","))
