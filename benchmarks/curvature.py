"""Curvature's speed beside GraphRicciCurvature 0.6.1, and the error of each approximation.

    make benchmark-curvature DATA=folder

DATA/tables holds arxiv-edges.parquet and github-edges.csv.gz. Run it on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    CORES,
    clocked,
    in_fresh_process,
    median_seconds,
    memory_mb,
    random_edges,
    run_sections,
)

from geomoe.curvature import ollivier_ricci, ricci
from geomoe.curvature.ollivier import exact
from geomoe.curvature.ollivier.overlap import common_neighbours
from geomoe.graph import as_graph

LARGE = {"arxiv": "arxiv-edges.parquet", "github": "github-edges.csv.gz"}


def dataset_edges(name):
    from geomoe.datasets import load_dataset

    return as_graph(load_dataset(name)).edges


def run_peer(options, job, edges, lengths=None, directed=False):
    """Run a job of `curvature_peer.py` in the peer's environment. Return its values and time."""
    lengths = np.ones(len(edges)) if lengths is None else lengths
    with tempfile.TemporaryDirectory() as folder:
        graph_path, result_path = Path(folder, "graph.npz"), Path(folder, "result.npz")
        np.savez(graph_path, edges=edges, lengths=lengths, directed=directed)
        script = Path(__file__).with_name("curvature_peer.py")
        subprocess.run([options.peer, script, graph_path, result_path, job, str(CORES)], check=True)
        return dict(np.load(result_path))


def against_peer(options, job, measure, *graph):
    """Time `measure` beside the peer's `job`, and check that their values agree.

    Our time includes building the graph and the nodes' values. The peer's includes neither reading
    nor building its graph.
    """
    peer = run_peer(options, job, *graph)
    difference = np.abs(measure().edge_values - peer["values"]).max()
    assert difference < 1e-9, f"{job}: the values differ by {difference}"
    seconds = median_seconds(lambda: measure().node_values, 5)
    return {
        "peer_seconds": float(peer["seconds"]),
        "seconds": seconds,
        "ratio": float(peer["seconds"]) / seconds,
        "largest_difference": difference,
    }


def peer(options):
    """Time exact curvature on three datasets, beside the peer."""
    graphs = {name: dataset_edges(name) for name in ("cora", "airport", "photo")}
    return {
        name: against_peer(options, "even", partial(ollivier_ricci, edges, progress=False), edges)
        for name, edges in graphs.items()
    }


def stages(_options):
    """Split the time of exact curvature on one thread, and time a pass over the neighbourhoods."""
    return {name: _time_stages(dataset_edges(name)) for name in ("cora", "airport", "photo")}


def _time_stages(edges):
    graph = as_graph(edges)
    functions = {
        "graph": (ricci, "read_graph_with_columns"),
        "twins": (exact, "distinct_pairs"),
        "index": (exact, "solve_by_owner"),
        "kernel": (exact, "_solve_edges"),
    }

    def measure():
        return ollivier_ricci(edges, threads=1, progress=False).node_values

    def run():
        with clocked(functions) as spent:
            total = median_seconds(measure, 1)
        spent["index"] -= spent["kernel"]  # `solve_by_owner` calls the kernel.
        return {**spent, "rest": total - spent.total(), "total": total}

    # The quickest run is the least disturbed, and unlike medians its stages add up.
    quickest = min((run() for _ in range(10)), key=lambda times: times["total"])
    count = partial(common_neighbours, graph, graph.edges)
    return quickest | {"reading": min(median_seconds(count, 1) for _ in range(10))}


def measure_file(path):
    start = time.perf_counter()
    mean = ollivier_ricci(path, progress=False).edge_values.mean()
    return {"seconds": time.perf_counter() - start, "peak_mb": memory_mb(), "mean": mean}


def large(options):
    """Measure the time and peak memory on two large edge files, reading included."""
    return {name: in_fresh_process(measure_file, options.tables / f) for name, f in LARGE.items()}


def threads(_options):
    """Measure the speed-up from one thread to two."""
    photo = as_graph(dataset_edges("photo"))
    one, two = (partial(ollivier_ricci, photo, threads=n, progress=False) for n in (1, 2))
    assert np.array_equal(one().edge_values, two().edge_values)
    ratios = [median_seconds(one, 1) / median_seconds(two, 1) for _ in range(7)]
    return {"photo_ratio": float(np.median(ratios))}


def scaling(_options):
    """Time the two quickest approximations on one million and ten million random edges."""
    figures = {}
    sizes = {"1M": random_edges(100_000, 1_000_000), "10M": random_edges(1_000_000, 10_000_000)}
    for method in ("jaccard", "jost-liu"):
        measure = partial(ollivier_ricci, method=method, progress=False)
        measure([(0, 1)])
        for start, prepare in [("from an array", np.asarray), ("from a Graph", as_graph)]:
            runs = {size: partial(measure, prepare(edges)) for size, edges in sizes.items()}
            # Ten small runs take turns with each large one, so that both see the same drift.
            turns = [
                (median_seconds(runs["1M"], 10), median_seconds(runs["10M"], 1)) for _ in range(5)
            ]
            times = dict(zip(sizes, np.median(turns, axis=0), strict=True))
            figures[f"{method} {start}"] = times | {"ratio": times["10M"] / times["1M"]}
    return figures


def startup(_options):
    """Time the command's first run, which compiles, and its later runs.

    The command solves a small graph without the kernel, so only the larger graph compiles it.
    """
    figures = {}
    for name in ("cora", "airport"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "edges.csv")
            np.savetxt(path, dataset_edges(name), "%d", ",", header="source,target", comments="")
            run = partial(
                subprocess.run,
                [sys.executable, "-m", "geomoe", "curvature", path],
                env=os.environ | {"NUMBA_CACHE_DIR": folder},
                capture_output=True,
                check=True,
            )
            first, later = median_seconds(run, 1), median_seconds(run, 5)
            figures[name] = {"first_seconds": first, "later_seconds": later, "ratio": first / later}
    return figures


def methods(_options):
    """Time each method, and compare its values and signs with the exact ones."""

    def region(result):
        return np.sign(result.node_values) * (np.abs(result.node_values) > 1e-4)

    figures = {}
    for name in ("cora", "citeseer", "pubmed", "airport", "photo"):
        graph = as_graph(dataset_edges(name))
        reference = ollivier_ricci(graph, progress=False)
        for method in ("exact", "sinkhorn", "jost-liu", "jaccard"):
            ollivier_ricci([(0, 1)], method=method)
            start = time.perf_counter()
            result = ollivier_ricci(graph, method=method, progress=False)
            figures[f"{name} {method}"] = {
                "seconds": time.perf_counter() - start,
                "mean_error": np.abs(result.edge_values - reference.edge_values).mean(),
                "same_routing": (region(result) == region(reference)).mean(),
            }
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="the Python of an environment with GraphRicciCurvature")
    parser.add_argument("--tables", type=Path)
    sections = peer, stages, large, threads, scaling, startup, methods
    run_sections({f.__name__: f for f in sections}, parser)
