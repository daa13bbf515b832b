"""The tasks of `graphs.py`: collections of graphs, and molecules."""

from typing import NamedTuple

import pandas as pd
from linked_data import read_tables

# The metric of each task, and its number of runs. A molecule task has one split and several seeds.
TASKS = {
    "nci1": ("accuracy", 10),
    "imdb-binary": ("accuracy", 10),
    "esol": ("rmse", 3),
    "lipophilicity": ("rmse", 3),
    "bace": ("roc_auc", 3),
    "tox21": ("macro_roc_auc", 1),
}


class Problem(NamedTuple):
    """The data of `fit`, its table with a row for each graph, and that table's label columns."""

    data: object
    graphs: pd.DataFrame
    labels: list[str]


def load(data, task, run):
    """Return a task as a user would pass it, with the split as a column of the graphs."""
    if (folder := data / "graphs" / task).exists():
        tables = read_tables(folder)
        graphs = tables["graphs"].assign(split=tables["splits"][f"split{run}"])
        return Problem(
            {name: tables[name] for name in ("nodes", "edges")} | {"graphs": graphs},
            graphs,
            ["label"],
        )
    table = pd.read_csv(data / "molecules" / f"{task}.csv.gz")
    return Problem(table, table, [name for name in table if name not in ("smiles", "split")])
