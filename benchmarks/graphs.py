"""Measure the untuned default on whole graphs and molecules, beside controls and rivals.

    python benchmarks/graphs.py FOLDER [SECTION]... [--tasks A,B]

FOLDER holds the folders graphs and molecules, which `graph_data.py` reads. Runs that are already in
results/graphs.jsonl are skipped. Each of those uses one thread. The sections `motifs` and `costs`
check the explanations, and measure time and memory on an idle machine.
"""

import argparse
import json
import logging
import time
from pathlib import Path
from unittest import mock

import numpy as np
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
from graph_data import TASKS, load
from nodes import load_kernels, parts_of_the_ensemble, read_results
from sklearn.metrics import roc_auc_score

from geomoe import GraphClassifier, GraphRegressor
from geomoe.estimators import fitting

RUNS = RESULTS / "graphs.jsonl"
COLLECTIONS = ("nci1", "imdb-binary")
TITLES = {
    "accuracy": "Accuracy",
    "roc_auc": "ROC AUC",
    "macro_roc_auc": "Mean ROC AUC",
    "rmse": "RMSE",
}
# Each control of the trees has its settings, and whether the trees count subtrees.
TREE_CONTROLS = {
    "trees": ({}, True),
    "trees-no-curvature": ({"structural_features": False}, True),
    "plain": ({}, False),
    "plain-overlap": ({"curvature_method": "jaccard"}, False),
    "plain-no-curvature": ({"structural_features": False}, False),
}
FLAT_RUNS = {"nci1": 5, "imdb-binary": 10}
VARIANTS = ["default", "rival", "flat", *TREE_CONTROLS]
EXPLAINED, PREDICTED = 100, (5000, 50_000)


def fit(task, problem, seed, model=None, **arguments):
    estimator = GraphRegressor if TASKS.get(task, [""])[0] == "rmse" else GraphClassifier
    arguments = {"seed": seed, "threads": 1, "progress": False} | arguments
    return estimator(model, **arguments).fit(problem.data, label=problem.labels)


def run_once(task, problem, seed, variant):
    """Return the scores of one variant on one split, or with one seed."""
    metric = TASKS[task][0]
    if variant == "rival":
        from graph_rivals import rival_score

        return {"test": rival_score(task, problem, seed)}
    if variant in TREE_CONTROLS:
        settings, counts_subtrees = TREE_CONTROLS[variant]
        with mock.patch("geomoe.data.collections.plan._SUBTREES_PER_ROUND", 400 * counts_subtrees):
            return {
                "test": fit(task, problem, seed, "trees", settings=settings).scores_["test"][metric]
            }
    if variant == "flat":
        settings = {"trees": False, "experts": "euclidean", "structural_features": False}
        return {"test": fit(task, problem, seed, settings=settings).scores_["test"][metric]}
    with mock.patch.object(fitting, "evaluate", wraps=fitting.evaluate) as evaluate:
        scores = fit(task, problem, seed).scores_
    parts = parts_of_the_ensemble(*evaluate.call_args.args, scores, metric)
    figures = {name: value / 100 for name, value in parts.items() if name.startswith("test")}
    return figures | {part: scores[part][metric] for part in ("val", "test")}


def run_counts(variant):
    counts = {task: count for task, (_, count) in TASKS.items()}
    if variant in TREE_CONTROLS:
        return {task: counts[task] for task in COLLECTIONS}
    return FLAT_RUNS if variant == "flat" else counts


def run_variant(data, variant, tasks):
    """Make the variant's missing runs on the named tasks, and record them."""
    done, commit = {(r["task"], r["variant"], r["run"]) for r in read_results(RUNS)}, commit_name()
    for task, count in run_counts(variant).items():
        for run in (r for r in range(count) if task in tasks and (task, variant, r) not in done):
            problem, start = load(data, task, run), time.process_time()
            figures = run_once(task, problem, run, variant)
            figures["cpu_seconds"] = time.process_time() - start
            row = {"task": task, "variant": variant, "run": run, "commit": commit}
            with RUNS.open("a") as file:
                print(json.dumps(row | {k: round(v, 5) for k, v in figures.items()}), file=file)


def motifs(data):
    """Compare the effects of edges with the known motifs, in the test mutagens that have one."""
    problem = load(data, "mutagenicity", 0)
    model, graphs = fit("mutagenicity", problem, 0), problem.graphs
    known = pd.read_csv(data / "graphs" / "mutagenicity" / "motif-edges.csv.gz")
    owners = problem.data["nodes"].set_index("id")["graph"][known["source"]]
    is_chosen = (graphs["split"] == "test") & (graphs["label"] == 0) & graphs["graph"].isin(owners)
    chosen = graphs["graph"][is_chosen][:EXPLAINED].tolist()
    names = {f"{a} - {b}" for pair in known.to_numpy() for a, b in (pair, pair[::-1])}
    table = model.why(problem.data, graph=chosen, top=10_000, for_class=0)
    edges = table[table["kind"] == "edge"].assign(is_motif=lambda t: t["name"].isin(names))
    by_graph = [rows for _, rows in edges.groupby("id") if rows["is_motif"].nunique() == 2]
    return {
        "graphs": len(by_graph),
        "accuracy": model.scores_["test"]["accuracy"],
        "roc_auc": np.mean([roc_auc_score(rows["is_motif"], rows["effect"]) for rows in by_graph]),
        "first": np.mean([rows["is_motif"].iloc[rows["effect"].argmax()] for rows in by_graph]),
        "chance": np.mean([rows["is_motif"].mean() for rows in by_graph]),
    }


def predict_molecules(data, count):
    """Return how far predicting some molecules raises this process's peak memory."""
    logging.disable(logging.WARNING)
    problem = load(data, "esol", 0)
    model = fit("esol", problem, 0, settings={"max_epochs": 5})
    smiles = np.resize(problem.graphs["smiles"].to_numpy(object), count).tolist()
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before, start = memory_mb("VmRSS"), time.perf_counter()
    model.predict(smiles)
    return {"seconds": time.perf_counter() - start, "mb": memory_mb() - before}


def costs(data):
    problem, start = load(data, "nci1", 0), time.perf_counter()
    fit("nci1", problem, 0, threads=2)
    figures = {"nci1_seconds": time.perf_counter() - start}
    return figures | {str(n): in_fresh_process(predict_molecules, data, n) for n in PREDICTED}


def _runs(variant):
    runs = pd.DataFrame(read_results(RUNS)).query("variant == @variant")
    assert runs.groupby("task").size().to_dict() == run_counts(variant), variant
    return runs.set_index(["task", "run"]).sort_index()


def _cell(task, scores):
    return f"{scores.mean():.2f}" if TASKS[task][0] == "rmse" else f"{100 * scores.mean():.1f}"


def graph_tasks():
    ours, rival = _runs("default"), _runs("rival")
    rows = [["Task", "Score", "GeoMoE", "Its network alone", "Its trees alone", "Random forest"]]
    rows[0] += ["CPU seconds: GeoMoE", "CPU seconds: forest"]
    for task, (metric, _) in TASKS.items():
        scores = [ours[key][task] for key in ("test", "test_without_trees", "test_of_trees")]
        cells = (_cell(task, column) for column in [*scores, rival["test"][task]])
        seconds = (f"{runs['cpu_seconds'][task].mean():.0f}" for runs in (ours, rival))
        rows.append([f"`{task}`", TITLES[metric], *cells, *seconds])
    return rows


def graph_controls():
    from node_tables import gap

    def scores(variant):
        return (
            _runs("default")["test_without_trees"]
            if variant == "network"
            else _runs(variant)["test"]
        )

    comparisons = [
        ("The network", "One Euclidean expert, and no curvature", "network", "flat"),
        ("Boosted trees", "No curvature", "trees", "trees-no-curvature"),
        ("Boosted trees without subtrees", "No curvature", "plain", "plain-no-curvature"),
        (
            "Boosted trees without subtrees",
            "The overlap of neighbours in its place",
            "plain",
            "plain-overlap",
        ),
    ]
    rows = [["Model", "Control", *(f"Gain on `{task}`" for task in COLLECTIONS)]]
    for title, control_title, name, control_name in comparisons:
        controls = [100 * scores(control_name)[task] for task in COLLECTIONS]
        models = [
            100 * scores(name)[t][c.index] for t, c in zip(COLLECTIONS, controls, strict=True)
        ]
        gains = (gap(m.to_dict(), c.to_dict()) for m, c in zip(models, controls, strict=True))
        rows.append([title, control_title, *gains])
    return rows


def graph_motifs():
    found = recorded("graphs", "motifs")
    return [
        [f"On {found['graphs']} mutagens", "`why`", "At random"],
        [
            "The edge with the largest effect is in a motif",
            f"{found['first']:.0%}",
            f"{found['chance']:.0%}",
        ],
        ["ROC AUC of the effects, for the motifs' edges", f"{found['roc_auc']:.0%}", "50%"],
    ]


def graph_costs():
    found = recorded("graphs", "costs")
    rows = [["Job", "Time", "Added memory"]]
    rows.append(["One fold of `nci1`, on two cores", f"{found['nci1_seconds']:.0f} s", ""])
    for count in PREDICTED:
        seconds, mb = (found[str(count)][key] for key in ("seconds", "mb"))
        rows.append([f"Predicting {count:,} molecules, on one", f"{seconds:.0f} s", f"{mb:.0f} MB"])
    return rows


if __name__ == "__main__":
    sections = {"motifs": motifs, "costs": costs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help="; ".join([*VARIANTS, *sections]))
    parser.add_argument("--tasks", default=",".join(TASKS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    load_kernels()
    for section in options.sections or [*VARIANTS, *sections]:
        if section in sections:
            made_by = checkout_state()
            record("graphs", section, sections[section](options.data), made_by)
        else:
            run_variant(options.data, section, options.tasks.split(","))
