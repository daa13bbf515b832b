"""Measure the untuned default on directed graphs and linked tables, beside controls and rivals.

    python benchmarks/linked.py FOLDER [SECTION]... [--tasks A,B]

FOLDER holds the folders directed, linked and tables, which `linked_data.py` reads. Runs that are
already in results/linked.jsonl are skipped. Each run uses one thread. The section `growth` instead
times a generated database at two sizes. `tables.py` copies the results into the docs.
"""

import argparse
import json
import logging
import os
import runpy
import tempfile
import time
from pathlib import Path
from unittest import mock

import pandas as pd
from common import (
    RESULTS,
    checkout_state,
    commit_name,
    in_fresh_process,
    memory_mb,
    record,
    recorded,
)
from linked_data import DIRECTED, METRICS, load
from node_tables import gap
from nodes import SPLITS, load_kernels, parts_of_the_ensemble, read_results

from geomoe import NodeClassifier, NodeRegressor
from geomoe.estimators import fitting

RUNS = RESULTS / "linked.jsonl"
VARIANTS = {"default": METRICS, "flat": METRICS, "undirected": DIRECTED, "rival": METRICS}
TITLES = {"accuracy": "Accuracy", "roc_auc": "ROC AUC", "mae": "Mean absolute error"}
ORDERS = (20_000, 200_000)


def our_scores(task, problem, seed, variant):
    """Return the scores of one fit. `undirected` drops the edges' direction and columns."""
    metric, (data, *nodes), arguments = METRICS[task], problem.data, dict(problem.arguments)
    settings = {"experts": "euclidean"} if variant == "flat" else {}
    if variant == "undirected":
        data, arguments["directed"] = data[["source", "target"]], False
    estimator = NodeRegressor if metric == "mae" else NodeClassifier
    model = estimator(settings=settings, seed=seed, threads=1, progress=False)
    with (
        tempfile.TemporaryDirectory() as os.environ["GEOMOE_CACHE"],
        mock.patch.object(fitting, "evaluate", wraps=fitting.evaluate) as evaluate,
    ):
        start = time.process_time()
        scores = model.fit(data, *nodes, **arguments).scores_
        figures = {"cpu_seconds": time.process_time() - start}
        parts = parts_of_the_ensemble(*evaluate.call_args.args, scores, metric)
    figures |= {name: value / 100 for name, value in parts.items() if name.startswith("test")}
    return figures | {part: scores[part][metric] for part in ("val", "test")}


def run_variant(data, variant, tasks):
    """Make the variant's missing runs on the named tasks, and record them."""
    done = {(row["task"], row["variant"], row["split"]) for row in read_results(RUNS)}
    commit = commit_name()
    for split in range(SPLITS):
        for task in (
            t for t in VARIANTS[variant] if t in tasks and (t, variant, split) not in done
        ):
            problem, start = load(data, task, split), time.process_time()
            if variant == "rival":
                from linked_rivals import rival_scores

                figures = rival_scores(task, problem, split)
                figures["cpu_seconds"] = time.process_time() - start
            else:
                figures = our_scores(task, problem, split, variant)
            row = {"task": task, "variant": variant, "split": split, "commit": commit}
            with RUNS.open("a") as file:
                print(json.dumps(row | {k: round(v, 5) for k, v in figures.items()}), file=file)


def fit_shop(num_orders):
    """Return the CPU time of a default fit, and how far it raises this process's peak memory."""
    logging.disable(logging.WARNING)
    shop = runpy.run_path(Path(__file__).parents[1] / "examples" / "generator" / "shop.py")["shop"]

    def fit(tables):
        model = NodeClassifier(threads=1, progress=False)
        return model.fit(tables, label="returned", time="date", horizon="14d")

    with tempfile.TemporaryDirectory() as os.environ["GEOMOE_CACHE"]:
        fit(shop())  # This loads the compiled kernels.
        tables = shop(num_orders)
        before, start = memory_mb("VmRSS"), time.process_time()
        scores = fit(tables).scores_
    figures = {"cpu_seconds": time.process_time() - start, "mb": memory_mb() - before}
    return figures | {"roc_auc": scores["test"]["roc_auc"]}


def _means(variant):
    runs = pd.DataFrame(read_results(RUNS)).query("variant == @variant").groupby("task")
    assert runs.size().to_dict() == dict.fromkeys(VARIANTS[variant], SPLITS), variant
    return runs.mean(numeric_only=True).reindex(list(METRICS))


def _cell(task, score):
    return (
        "" if pd.isna(score) else f"{score:.2f}" if METRICS[task] == "mae" else f"{100 * score:.1f}"
    )


def linked_tasks():
    ours, rival, plain = map(_means, ("default", "rival", "undirected"))
    rows = [
        [
            "Task",
            "Score",
            "GeoMoE",
            "Rival",
            "GeoMoE without direction and columns",
            "CPU seconds: GeoMoE",
            "CPU seconds: rival",
        ]
    ]
    for task, metric in METRICS.items():
        scores = (_cell(task, runs["test"][task]) for runs in (ours, rival, plain))
        seconds = (f"{runs['cpu_seconds'][task]:.1f}" for runs in (ours, rival))
        rows.append([f"`{task}`", TITLES[metric], *scores, *seconds])
    return rows


def linked_parts():
    ours = _means("default")
    columns = {
        "The default": ours["test"],
        "Our trees alone": ours["test_of_trees"],
        "Our networks alone": ours["test_without_trees"],
        "One Euclidean expert": _means("flat")["test"],
    }
    rows = [[f"`{task}`", *(_cell(task, c[task]) for c in columns.values())] for task in METRICS]
    first, *others = ((100 * c.drop("driver-position")).to_dict() for c in columns.values())
    lead = ["The default's lead, without `driver-position`", "", *(gap(first, o) for o in others)]
    return [["Task", *columns], *rows, lead]


def linked_growth():
    small, large = recorded("linked", "growth").values()
    rows = [["", *(f"{count:,} orders" for count in ORDERS), "Ratio"]]
    for key, title in {"cpu_seconds": "CPU seconds", "mb": "Added memory, in MB"}.items():
        rows.append(
            [title, f"{small[key]:,.0f}", f"{large[key]:,.0f}", f"{large[key] / small[key]:.1f}"]
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help="; ".join([*VARIANTS, "growth"]))
    parser.add_argument("--tasks", default=",".join(METRICS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    load_kernels()
    for section in options.sections or [*VARIANTS, "growth"]:
        if section == "growth":
            made_by = checkout_state()
            record("linked", section, {n: in_fresh_process(fit_shop, n) for n in ORDERS}, made_by)
        else:
            run_variant(options.data, section, options.tasks.split(","))
