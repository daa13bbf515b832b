"""The time that reading takes: long edge files, and tall and wide node tables.

python benchmarks/reading.py [long] [tall] [wide] [--edges FILE]...
"""

import argparse
import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import random_edges, run_sections

from geomoe.features.columns import encode_columns, plan_columns
from geomoe.io.edges import read_graph
from geomoe.io.graph_reader import read_graph_and_nodes
from geomoe.io.options import ReadOptions

NUM_NODES, NUM_EDGES = 200_000, 1_000_000
WIDE_ROWS = 120


def seconds(work, repeats):
    """Return the least wall and CPU time of several runs, which other work disturbed least."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append([time.perf_counter() - wall, time.process_time() - cpu])
    return dict(zip(["wall", "cpu"], np.min(times, axis=0).tolist(), strict=True))


def read_and_encode(path, num_rows):
    """Join a node table to a ring of edges, and turn its columns into features."""
    ring = np.column_stack([np.arange(num_rows), np.roll(np.arange(num_rows), 1)])
    nodes = read_graph_and_nodes(ring, path, label="label").nodes
    reserved = {nodes.id_index, nodes.table.find("label")}
    return encode_columns(nodes.table, plan_columns(nodes.table, reserved).encodings)


def random_times(rng, count):
    return pd.to_datetime(rng.integers(1.5e9, 1.7e9, count), unit="s")


def long(options):
    """Read a million edges into a graph, alone and with weights and dates."""
    rng, figures = np.random.default_rng(0), {}
    edges = pd.DataFrame(random_edges(NUM_NODES, NUM_EDGES), columns=["from", "to"])
    events = edges.assign(weight=rng.random(len(edges)).round(3), at=random_times(rng, len(edges)))
    with tempfile.TemporaryDirectory() as folder:
        files = {Path(folder) / name: ReadOptions() for name in ("edges.csv", "edges.txt")}
        files[Path(folder) / "events.csv"] = ReadOptions(weight="weight", time="at")
        edges.to_csv(Path(folder) / "edges.csv", index=False)
        edges.to_csv(Path(folder) / "edges.txt", sep=" ", header=False, index=False)
        events.to_csv(Path(folder) / "events.csv", index=False)
        for path, read_options in (files | dict.fromkeys(options.edges, ReadOptions())).items():
            read = partial(read_graph, path, None, read_options)
            figures[path.name] = seconds(read, options.repeats)
    return figures


def tall(options):
    """Read and encode 200,000 nodes with numbers, categories and a date."""
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(rng.normal(size=(NUM_NODES, 4)).round(3)).add_prefix("x")
    nodes = nodes.assign(
        age=rng.integers(18, 90, NUM_NODES),
        town=rng.choice(["Lisbon", "Porto", "Braga, North", "Faro"], NUM_NODES),
        plan=rng.choice(["free", "family", "business"], NUM_NODES),
        joined=random_times(rng, NUM_NODES).date,
        label=rng.choice(["a", "b"], NUM_NODES),
    )
    with tempfile.TemporaryDirectory() as folder:
        nodes.to_csv(path := Path(folder) / "nodes.csv", index_label="id")
        times = seconds(partial(read_and_encode, path, NUM_NODES), options.repeats)
        return {path.name: times}


def wide(options):
    """Read and encode a few nodes with thousands of columns, beside `pandas.read_csv` alone."""
    rng, figures = np.random.default_rng(0), {}
    generators = {
        "decimals": lambda shape: rng.normal(size=shape).round(3),
        "counts": lambda shape: rng.poisson(0.05, shape),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "nodes.csv"
        for name, generate in generators.items():
            for num_columns in (4_000, 20_000):
                frame = pd.DataFrame(generate((WIDE_ROWS, num_columns))).add_prefix("g")
                frame.assign(label=rng.choice(["a", "b"], WIDE_ROWS)).to_csv(path, index_label="id")
                ours = seconds(partial(read_and_encode, path, WIDE_ROWS), options.repeats)
                theirs = seconds(partial(pd.read_csv, path), options.repeats)
                ratio = {clock: ours[clock] / theirs[clock] for clock in ours}
                figures[f"{name}, {num_columns}"] = {
                    "geomoe": ours,
                    "pandas": theirs,
                    "ratio": ratio,
                }
    return figures


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=Path, action="append", default=[])
    parser.add_argument("--repeats", type=int, default=3)
    run_sections({"long": long, "tall": tall, "wide": wide}, parser)
