"""The tasks of `linked.py`: directed graphs with edge columns, and linked tables with time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DIRECTED = {
    "bitcoin-otc": "roc_auc",
    "telegram": "accuracy",
    "chameleon-filtered": "accuracy",
    "cora-ml": "accuracy",
}
# The metric of each task. The dated tasks have one split, which is run with three seeds.
METRICS = DIRECTED | {
    "acm": "accuracy",
    "driver-dnf": "roc_auc",
    "driver-position": "mae",
    "bitcoin-sign": "roc_auc",
}
HORIZONS = {"driver-dnf": "30d", "driver-position": "60d"}  # The windows that the labels cover.


class Problem(NamedTuple):
    """The arguments of `fit`: the data, which is edges and nodes or some tables, and the rest."""

    data: tuple
    arguments: dict


def read_tables(folder):
    return {path.name.split(".")[0]: pd.read_csv(path) for path in sorted(folder.glob("*.csv.gz"))}


def load(data, task, split):
    """Return a task as a user would pass it, with the split as a column of the labelled table."""
    columns = {"label": "label", "split": "split"}
    if task in DIRECTED:
        tables = read_tables(data / "directed" / task)
        nodes = tables["nodes"].assign(split=tables["splits"][f"split{split}"])
        return Problem((tables["edges"], nodes), columns)
    if task == "acm":
        tables = read_tables(data / "linked" / "acm" / "tables")
        parts = pd.read_csv(data / "linked" / "acm" / "splits.csv.gz")[f"split{split}"]
        tables["paper"]["split"] = parts
        return Problem((tables,), columns)
    if task in HORIZONS:
        tables = read_tables(data / "linked" / "f1" / "tables")
        rows = pd.read_csv(data / "linked" / "f1" / "tasks" / f"{task}.csv.gz")
        tables["task"] = rows.rename(columns={"part": "split"})
        return Problem((tables,), columns | {"time": "date", "horizon": HORIZONS[task]})
    names = ["source", "target", "rating", "time"]
    edges = pd.read_csv(data / "tables" / "soc-sign-bitcoinotc.csv.gz", names=names)
    edges = edges.sort_values("time", kind="stable", ignore_index=True)
    edges["label"] = (edges.pop("rating") > 0).astype(int)
    edges["split"] = np.array(["train", "val", "test"])[
        np.searchsorted([0.7, 0.85], np.arange(len(edges)) / len(edges), side="right")
    ]
    return Problem((edges,), columns | {"time": "time", "horizon": 0})
