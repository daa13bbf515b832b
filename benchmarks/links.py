"""The untuned link predictor beside SEAL and two heuristics, its controls, and what it costs.

    python benchmarks/links.py FOLDER [VARIANT]... [--graphs A,B]
    python benchmarks/links.py FOLDER suggestions
    python benchmarks/links.py FOLDER chance

FOLDER has links/GRAPH.csv.gz with Zhang and Chen's splits (source, target, split, part, link),
nodes/GRAPH/edges.csv.gz, and tables/ with arxiv-edges.parquet and soc-sign-bitcoinotc.csv.gz. Runs
already in results/links.jsonl are not made again. Each uses one thread. `tables.py` publishes them.
"""

import argparse
import json
import logging
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from common import RESULTS, checkout_state, commit_name, record
from nodes import read_results
from scale import geomoe, scratch
from sklearn.metrics import roc_auc_score

from geomoe import LinkPredictor
from geomoe.datasets import load_dataset

RUNS = RESULTS / "links.jsonl"
ENDS = ["source", "target"]
SEAL = {"Celegans": 90.3, "NS": 98.9, "PB": 94.7, "Power": 87.6, "Router": 96.4, "USAir": 96.6}
SPLITS = dict.fromkeys([*SEAL, "cora", "airport"], 5) | dict.fromkeys(
    ["bitcoin-otc", "twitch-es", "twitch-de", "github"], 3
)
CONTROLLED = dict.fromkeys([*SEAL, "cora", "airport", "twitch-es"], 3)


class Variant(NamedTuple):
    splits: dict[str, int]
    settings: dict


VARIANTS = {
    "default": Variant(SPLITS, {}),
    "pairs": Variant(CONTROLLED, {"link_decoder": "pairs", "pair_curvature": False}),
    "curvature": Variant(CONTROLLED, {"link_decoder": "pairs"}),
    "flat": Variant(CONTROLLED, {"experts": "euclidean"}),
    "distance": Variant(dict.fromkeys(SPLITS, 1), {"link_decoder": "distance"}),
}


def seal_split(data, graph, split):
    """The rows of one of Zhang and Chen's splits, and a table of all the graph's nodes."""
    rows = pd.read_csv(data / "links" / f"{graph}.csv.gz")
    nodes = pd.DataFrame({"id": range(rows[ENDS].max(axis=None) + 1)})
    return rows[rows.pop("split") == split + 1], nodes


def fit(model, data, graph, split):
    """The scores. SEAL's AUC has all training edges in the graph, those for validation too."""
    if graph in SEAL:
        rows, nodes = seal_split(data, graph, split)
        return model.fit(rows, nodes, split="part", label="link").scores_, (rows, nodes)
    if graph == "bitcoin-otc":
        return model.fit(data / "tables" / "soc-sign-bitcoinotc.csv.gz", time=4).scores_, None
    folder = data / "nodes" / graph
    given = folder / "edges.csv.gz" if folder.exists() else load_dataset(graph)
    return model.fit(given).scores_, None


def run(data, graph, split, settings):
    """The seconds are all of `fit`'s: reading, curvature, training and the scores."""
    model = LinkPredictor(settings=settings, seed=split, threads=1, progress=False)
    with scratch():
        start = time.process_time()
        scores, seal = fit(model, data, graph, split)
        found = {"cpu_seconds": time.process_time() - start} | scores["test"]
    for name, own in scores["heuristics"].items():
        found |= {f"{name}: {metric}": value for metric, value in own["test"].items()}
    if seal:
        rows, nodes = seal
        train, test = (rows[rows["part"] == part] for part in ("train", "test"))
        scored = model.score_pairs(train[ENDS], nodes, pairs=test[ENDS].to_numpy())
        found["seal_auc"] = roc_auc_score(test["link"], scored["probability"])
    return {name: round(value, 5) for name, value in found.items()}


def run_variant(data, name, graphs):
    commit, (splits, settings) = commit_name(), VARIANTS[name]
    for graph in (graph for graph in splits if graph in graphs):
        for split in range(splits[graph]):
            row = {"graph": graph, "variant": name, "split": split}
            if not any(row.items() <= done.items() for done in read_results(RUNS)):
                row |= run(data, graph, split, settings) | {"commit": commit}
                with RUNS.open("a") as file:
                    print(json.dumps(row), file=file)


def chance(data):
    """The mean `chance` of each node's top five, and the share that are in SEAL's test tenth."""
    figures = {}
    for graph in SEAL:
        suggested = []
        for split in range(CONTROLLED[graph]):
            rows, nodes = seal_split(data, graph, split)
            train, test = (
                rows.query(f"link == 1 and part == '{p}'")[ENDS] for p in ("train", "test")
            )
            model = LinkPredictor(seed=split, threads=1, progress=False).fit(train, nodes)
            missing, table = (
                set(map(frozenset, test.to_numpy())),
                model.suggest(train, nodes, top=5),
            )
            is_missing = [frozenset(pair) in missing for pair in table[ENDS].to_numpy()]
            suggested.append(table.assign(came_true=is_missing))
        figures[graph] = (
            pd.concat(suggested)[["chance", "came_true"]].mean().astype(float).round(5).to_dict()
        )
    return figures


def suggestions(data):
    """The top ten for every node, from the file to a file, on all cores."""
    figures = {}
    for name, edges in [
        ("github", data / "nodes" / "github" / "edges.csv.gz"),
        ("arxiv", data / "tables" / "arxiv-edges.parquet"),
    ]:
        with scratch() as folder:
            run, out = folder / "run", folder / "out.parquet"
            _, training = geomoe("train", edges, "--task=link", "--out", run)
            _, predicting = geomoe("predict", run, edges, "--top=10", "--out", out)
            figures[name] = {
                "train": training,
                "predict": predicting,
                "rows": len(pd.read_parquet(out, columns=["source"])),
            }
    return figures


MEASUREMENTS = {"suggestions": suggestions, "chance": chance}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help="; ".join([*VARIANTS, *MEASUREMENTS]))
    parser.add_argument("--graphs", default=",".join(SPLITS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    # Loads the kernels, which the first run would otherwise pay for.
    LinkPredictor(settings={"max_epochs": 1}, threads=1).fit(demo := load_dataset("demo")).suggest(
        demo
    )
    for section in options.sections or [*VARIANTS, *MEASUREMENTS]:
        if section in MEASUREMENTS:
            made_by = checkout_state()
            record("links", section, MEASUREMENTS[section](options.data), made_by)
        else:
            run_variant(options.data, section, options.graphs.split(","))
