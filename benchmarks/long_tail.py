"""Regression on a long-tailed label, the views of Twitch PTBR, beside boosted trees on its log.

    python benchmarks/long_tail.py --tables FOLDER

FOLDER has PTBR_edges.csv and PTBR_target.csv (Rozemberczki et al. 2021). Every method gets the
splits that the default draws. `tables.py` publishes the means over the seeds.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from common import recorded, run_sections

SEEDS = 5
VARIANTS = {
    "GeoMoE, by default": {},
    "With `point_estimate=mean`": {"point_estimate": "mean"},
    "With `label_transform=none`": {"label_transform": "none"},
}


def measures(truth, predicted, is_test, interval=None):
    errors = np.abs(truth - predicted)[is_test]
    figures = {"median_error": np.median(errors), "mean_error": errors.mean()}
    figures["total"] = predicted.sum() / truth.sum()
    if interval is not None:
        is_covered = ((interval[0] <= truth) & (truth <= interval[1]))[is_test]
        is_top = predicted[is_test] >= np.quantile(predicted[is_test], 0.9)
        figures |= {"coverage": is_covered.mean(), "top_coverage": is_covered[is_top].mean()}
    return figures


def trees_on_the_log(edges, nodes, parts):
    from node_rivals import Task, run_trees
    from scipy import sparse

    listed = sparse.csr_array((np.ones(len(edges)), edges.to_numpy().T), (len(nodes),) * 2)
    columns = nodes.drop(columns=["new_id", "views"]).to_numpy("f4")
    targets = np.log1p(nodes[["views"]].to_numpy("f4"))
    task = Task(
        "regression", (listed + listed.T > 0).astype("f4"), columns, targets, parts[:, None]
    )
    return np.expm1(run_trees(task, 0)[:, 0])


def views(options):
    from geomoe import NodeRegressor

    edges = pd.read_csv(options.tables / "PTBR_edges.csv")
    nodes = pd.read_csv(options.tables / "PTBR_target.csv").drop(columns="id")
    nodes, rows = nodes.sort_values("new_id", ignore_index=True), []
    truth = nodes["views"].to_numpy(float)
    for seed in range(SEEDS):
        for name, settings in VARIANTS.items():
            model = NodeRegressor(settings=settings, seed=seed, threads=1, progress=False)
            table = model.fit(edges, nodes, label="views").explain(edges, nodes)
            predicted, *interval = table[["prediction", "lower", "upper"]].to_numpy().T
            parts = table["known_split"].to_numpy(str)
            rows.append({"method": name} | measures(truth, predicted, parts == "test", interval))
        rivals = {
            "Boosted trees on the logarithm": trees_on_the_log(edges, nodes, parts),
            "Always the median": np.full(len(truth), np.median(truth[parts == "train"])),
        }
        for name, predicted in rivals.items():
            rows.append({"method": name} | measures(truth, predicted, parts == "test"))
    return rows


def twitch_views():
    """Return the rows of the table in docs/benchmarks/nodes.md."""
    rows = [
        [
            "",
            "Median error",
            "Mean error",
            "Predicted total over true",
            "Coverage",
            "Of the top tenth",
        ]
    ]
    for method, runs in pd.DataFrame(recorded("long_tail", "views")).groupby("method", sort=False):
        errors = [f"{round(runs[name].mean(), -2):,.0f}" for name in ("median_error", "mean_error")]
        total = (
            f"{runs['total'].mean():.2f} ({runs['total'].min():.2f} to {runs['total'].max():.2f})"
        )
        shares = [runs[name].mean() for name in ("coverage", "top_coverage")]
        rows.append([method, *errors, total, *("" if np.isnan(s) else f"{s:.0%}" for s in shares)])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, required=True)
    logging.disable(logging.WARNING)
    run_sections({"views": views}, parser)
