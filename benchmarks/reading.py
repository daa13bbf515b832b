"""How long files take to read: wide node tables against pandas, and long lists of edges.

python benchmarks/reading.py [wide] [long] [--edges FILE]...
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import random_edges, run_sections

from geomoe.features.columns import encode_columns, fit_columns
from geomoe.io.edges import read_graph
from geomoe.io.nodes import join_nodes

ROWS = 120


def seconds(work, repeats):
    """The least of each clock, which is the run that other work disturbed least."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append([time.perf_counter() - wall, time.process_time() - cpu])
    return dict(zip(["wall", "cpu"], np.min(times, axis=0).tolist(), strict=True))


def read_and_encode(path):
    ring = [(node, (node + 1) % ROWS) for node in range(ROWS)]
    _, nodes = join_nodes(ring, path, None, None, "label")
    reserved = {nodes.id_index, nodes.table.find("label")}
    return encode_columns(nodes.table, fit_columns(nodes.table, reserved))


def wide(options):
    rng, figures = np.random.default_rng(0), {}
    cells = {
        "decimals": lambda shape: rng.normal(size=shape).round(3),
        "counts": lambda shape: rng.poisson(0.05, shape),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "nodes.csv"
        for name, draw in cells.items():
            for columns in (4_000, 20_000):
                frame = pd.DataFrame(draw((ROWS, columns))).add_prefix("g")
                frame.assign(label=rng.choice(["a", "b"], ROWS)).to_csv(path, index_label="id")
                ours = seconds(lambda: read_and_encode(path), options.repeats)
                theirs = seconds(lambda: pd.read_csv(path), options.repeats)
                ratio = {clock: ours[clock] / theirs[clock] for clock in ours}
                figures[f"{name}, {columns}"] = {"geomoe": ours, "pandas": theirs, "ratio": ratio}
    return figures


def long(options):
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder) / "million-random-edges.csv"
        pd.DataFrame(random_edges(200_000, 10**6), columns=["from", "to"]).to_csv(made, index=False)
        return {
            path.name: seconds(lambda path=path: read_graph(path), options.repeats)
            for path in [made, *options.edges]
        }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=Path, action="append", default=[])
    parser.add_argument("--repeats", type=int, default=3)
    run_sections({"wide": wide, "long": long}, parser)
