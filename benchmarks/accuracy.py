"""Scores of the shipped recipes over five seeds. Each run is kept, so a second call resumes.

    OMP_NUM_THREADS=1 python benchmarks/accuracy.py [nodes] [links]

A run whose settings have changed since is made again.
"""

import argparse
import hashlib
import json
from collections import defaultdict

import numpy as np
from common import RESULTS

from geomoe import LinkPredictor, NodeClassifier
from geomoe.datasets import load_dataset
from geomoe.training.recipes import resolve_settings

SEEDS = range(5)
BASELINES = "hgcn hgat lgcn gil sgc kappa-gcn gcn hybonet graphmore gat hgnn lresnet sgformer"
SECTIONS = {
    "nodes": [
        *(("node", dataset, "geomoe", "paper") for dataset in ("cora", "airport")),
        *(("node", "cora", model, "auto") for model in BASELINES.split()),
    ],
    "links": [
        ("link", dataset, model, "auto")
        for dataset in ("cora", "airport")
        for model in ("geomoe", "gcn", "hgcn")
    ],
}


def scores_of(section, task, dataset, model, recipe):
    """One result per seed, from the section's file or else by training."""
    path, name = RESULTS / f"accuracy-{section}.json", f"{dataset} {model} {recipe}"
    settings = resolve_settings(recipe, {"model": model}, task, dataset)
    key = hashlib.sha256(settings.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:8]
    kept = json.loads(path.read_text()) if path.exists() else {}
    if kept.get(name, {}).get("settings") != key:
        kept[name] = {"settings": key, "runs": []}
    for seed in SEEDS[len(kept[name]["runs"]) :]:
        estimator = NodeClassifier if task == "node" else LinkPredictor
        fitted = estimator(model, recipe=recipe, seed=seed, progress=False)
        scores = fitted.fit(load_dataset(dataset, seed)).scores_
        parts = {
            "val": scores["val"],
            "test": scores["test"],
            "baseline": scores["baseline"]["test"],
        }
        flat = {
            f"{part} {m}": round(v, 5) for part, found in parts.items() for m, v in found.items()
        }
        kept[name]["runs"].append(flat)
        path.write_text(json.dumps(kept, indent=1) + "\n")
    return kept[name]["runs"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    for section in parser.parse_args().sections:
        for case in SECTIONS[section]:
            values = defaultdict(list)
            for run in scores_of(section, *case):
                for metric, value in run.items():
                    values[metric].append(100 * value)
            means = (f"{m} {np.mean(v):.2f} ± {np.std(v, ddof=1):.2f}" for m, v in values.items())
            print(*case[1:], "|", " | ".join(means), flush=True)
