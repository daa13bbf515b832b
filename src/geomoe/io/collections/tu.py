"""Reading a folder in the format of the TU datasets (Morris et al. 2020)."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomoe._util.errors import InputError
from geomoe.io.collections.collection import Collection
from geomoe.io.formats.opening import explain_read_errors
from geomoe.io.table import Table

_INDICATOR = "_graph_indicator.txt"


def find_indicator(folder: Path) -> Path | None:
    """Return the file that assigns the nodes to graphs. PyG keeps it in a subfolder `raw`."""
    return next(
        (path for place in (folder, folder / "raw") for path in place.glob(f"*{_INDICATOR}")), None
    )


def read_tu(indicator: Path) -> Collection:
    """Read the files beside a graph indicator. Graphs and nodes keep their numbers, from 1."""
    name = indicator.name.removesuffix(_INDICATOR)
    graph_of_node = _read(indicator, np.int64)[:, 0] - 1
    pairs = _read(indicator.with_name(f"{name}_A.txt"), np.int64) - 1
    if not len(graph_of_node) or graph_of_node.min() < 0:
        raise InputError(f"{indicator} must hold the number of each node's graph, from 1.")
    if pairs.size and (pairs.shape[1] != 2 or pairs.min() < 0 or pairs.max() >= len(graph_of_node)):
        raise InputError(
            f"{name}_A.txt must hold pairs of nodes, from 1 to {len(graph_of_node):,}."
        )
    pairs = pairs.reshape(-1, 2)
    if len(crossing := np.flatnonzero(np.diff(graph_of_node[pairs], axis=1))):
        raise InputError(f"{name}_A.txt: the edge in row {crossing[0] + 1:,} leaves its graph.")

    def table(level: str, num_rows: int) -> Table:
        columns, categorical = dict[str, NDArray[Any]](), set[str]()
        for kind, dtype in [("label", np.int64), ("attribute", np.float64)]:
            if not (path := indicator.with_name(f"{name}_{level}_{kind}s.txt")).exists():
                continue
            if len(values := _read(path, dtype)) != num_rows:
                raise InputError(f"{path} has {len(values):,} rows, for {num_rows:,} {level}s.")
            width = values.shape[1]
            names = [kind] if width == 1 else [f"{kind}[{index}]" for index in range(width)]
            columns |= dict(zip(names, np.ascontiguousarray(values.T), strict=True))
            categorical |= set(names) if kind == "label" and level != "graph" else set()
        origin = f"{name}'s table of {level}s"
        return Table(origin, [*columns.values()], [*columns], categorical=frozenset(categorical))

    num_graphs = int(graph_of_node.max()) + 1
    return Collection(
        name,
        np.arange(1, num_graphs + 1),
        table("graph", num_graphs),
        np.arange(1, len(graph_of_node) + 1),
        table("node", len(graph_of_node)),
        graph_of_node,
        pairs,
        table("edge", len(pairs)),
    ).tidied()


def _read(path: Path, dtype: Any) -> NDArray[Any]:
    with explain_read_errors("rows of numbers with commas between them", path):
        lines = path.read_text("utf-8-sig").split("\n")
        rows = [line for line in lines if line.strip()]
        return np.loadtxt(rows, dtype, delimiter=",", ndmin=2) if rows else np.empty((0, 2), dtype)
