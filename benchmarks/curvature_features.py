"""Lengths, weights, directions, Forman, flow and communities beside GraphRicciCurvature 0.6.1 and
Leiden, updates beside a fresh run, and graphs of twins.

    make benchmark-curvature DATA=folder

DATA holds communities/NAME.gml, with each node's known community in `gt`, and
tables/{arxiv-edges.parquet,github-edges.csv.gz}. All but the sections `communities` and
`local_error` need an idle machine.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from common import median_seconds, run_sections
from curvature import against_peer, dataset_edges, run_peer
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

from geomoe.curvature import forman_ricci, ollivier_ricci, ricci_communities, ricci_flow
from geomoe.curvature.modularity import WeightedAdjacency, modularity
from geomoe.io.edges import read_graph
from geomoe.io.graph_reader import read_graph_and_nodes

KNOWN = ("karate", "football", "polbooks", "polblogs", "eu-core")
SEEDS = range(10)


def known_communities(options, name):
    """Return a graph's edges, and the known community of each node."""
    graph, nodes = read_graph_and_nodes(options.data / "communities" / f"{name}.gml")
    return graph.edges, nodes.table.column(nodes.table.find("gt")).astype(str)


def airport(options):
    """Time each variant of curvature on the airport graph, beside the peer."""
    edges, rng = dataset_edges("airport"), np.random.default_rng(0)
    numbers = rng.uniform(1, 10, len(edges))
    one_way = np.where(rng.random((len(edges), 1)) < 0.5, edges, edges[:, ::-1])
    table = pd.DataFrame({"source": edges[:, 0], "target": edges[:, 1], "weight": numbers})
    ollivier, forman = (partial(f, progress=False) for f in (ollivier_ricci, forman_ricci))
    compare = partial(against_peer, options)
    figures = {
        "lengths": compare("even", partial(ollivier, edges, lengths=numbers), edges, numbers),
        "exponential": compare(
            "exponential", partial(ollivier, edges, lengths=numbers, base=math.e), edges, numbers
        ),
        "directed": compare("even", partial(ollivier, one_way, directed=True), one_way, None, True),
        "augmented": compare(
            "augmented", partial(forman, table, "augmented", weight="weight"), edges, numbers
        ),
        "balanced": compare("balanced", partial(forman, edges, "balanced"), edges),
    }
    # The peer cannot weigh masses without changing distances, so there is nothing to agree with.
    weighted = partial(ollivier, table, weight="weight")
    return figures | {"weights": {"seconds": median_seconds(lambda: weighted().node_values, 5)}}


def flow(options):
    """Time ten rounds of Ricci flow on polblogs, beside the peer."""
    edges, _ = known_communities(options, "polblogs")
    peer = run_peer(options, "flow", edges)
    ours = partial(ricci_flow, edges, progress=False)
    difference, seconds = np.abs(ours().lengths - peer["values"]).max(), median_seconds(ours, 3)
    assert difference < 1e-5, f"the lengths differ by {difference}"
    return {
        "peer_seconds": float(peer["seconds"]),
        "seconds": seconds,
        "ratio": float(peer["seconds"]) / seconds,
        "largest_difference": difference,
    }


def communities(options):
    """Score each method by the adjusted Rand index and the modularity, on each graph."""
    return {name: _compare_partitions(options, *known_communities(options, name)) for name in KNOWN}


def _compare_partitions(options, edges, known):
    import igraph
    import leidenalg

    flowed = ricci_flow(edges, progress=False)
    leiden = partial(
        leidenalg.find_partition,
        igraph.Graph(edges.tolist()),
        leidenalg.ModularityVertexPartition,
        n_iterations=-1,
    )
    shuffled = (np.random.default_rng(seed).permutation(flowed.lengths) for seed in SEEDS)
    partitions = {
        "ours": [ricci_communities(flowed).labels],
        "cut": [ricci_communities(flowed, tidy=False).labels],
        "shuffled": [
            ricci_communities(replace(flowed, length_history=lengths[None])).labels
            for lengths in shuffled
        ],
        "peer": [run_peer(options, "communities", edges)["values"]],
        "leiden": [np.array(leiden(seed=seed).membership) for seed in SEEDS],
    }
    adjacency = WeightedAdjacency.from_graph(flowed.start.graph)
    return {
        name: {
            "rand": np.mean([adjusted_rand_score(known, labels) for labels in runs]),
            "modularity": np.mean([modularity(adjacency, labels) for labels in runs]),
        }
        for name, runs in partitions.items()
    }


def planted_graph(num_nodes):
    """Return an LFR graph (Lancichinetti et al. 2008), and the community of each node."""
    sizes = {"min_community": 30, "max_community": 150, "max_degree": 60}
    graph = nx.LFR_benchmark_graph(num_nodes, 2.5, 1.5, 0.2, 12, seed=0, **sizes)
    graph.remove_edges_from(nx.selfloop_edges(graph))
    return np.array(graph.edges), [min(graph.nodes[n]["community"]) for n in range(num_nodes)]


def growth(_options):
    """Time the communities of planted graphs, by default and with exact distances."""
    ricci_communities(planted_graph(500)[0], distances="local", progress=False)
    figures = {}
    for num_nodes, distances in ((1000, "auto"), (10_000, "auto"), (10_000, "exact")):
        (edges, known), results = planted_graph(num_nodes), []
        find = partial(ricci_communities, edges, distances=distances, progress=False)
        seconds = median_seconds(
            lambda f=find, r=results: r.append(f()), 3 if distances == "auto" else 1
        )
        figures[f"{num_nodes} {distances}"] = {
            "seconds": seconds,
            "rand": adjusted_rand_score(np.take(known, results[0].nodes), results[0].labels),
            "modularity": results[0].modularity,
        }
    return figures


def local_error(options):
    """Compare flows with local distances with exact ones."""
    figures = {}
    for name in ("football", "polblogs", "eu-core", "planted"):
        edges, known = (
            planted_graph(3000) if name == "planted" else known_communities(options, name)
        )
        exact, local = (
            ricci_communities(edges, distances=d, progress=False) for d in ("exact", "local")
        )
        at_the_end = ricci_flow(edges, 0, lengths=exact.flow.lengths, distances="local")
        errors = at_the_end.start.edge_values - exact.flow.curvature.edge_values
        figures[name] = {
            "mean_error": np.abs(errors).mean(),
            "correlation": spearmanr(exact.flow.lengths, local.flow.lengths).statistic,
            "modularity": [exact.modularity, local.modularity],
            "rand": [
                adjusted_rand_score(np.take(known, r.nodes), r.labels) for r in (exact, local)
            ],
        }
    return figures


def large(options):
    """Time a star with lengths and GitHub's communities, and sample the error of that flow."""
    leaves = np.arange(1, 20_001)
    star = partial(ollivier_ricci, np.c_[0 * leaves, leaves], lengths=leaves, progress=False)
    star_seconds, start = median_seconds(star, 3), time.perf_counter()
    found = ricci_communities(options.data / "tables" / "github-edges.csv.gz", progress=False)
    seconds = time.perf_counter() - start
    local = found.flow.curvature
    sample = np.sort(np.random.default_rng(0).choice(len(local.edges), 1000, replace=False))
    exact = ollivier_ricci(
        local.edges, lengths=found.flow.lengths, base=math.e, edges=local.edges[sample]
    )
    errors = np.abs(local.edge_values[sample] - exact.edge_values)
    return {
        "star_seconds": star_seconds,
        "seconds": seconds,
        "modularity": found.modularity,
        "mean_error": errors.mean(),
        "largest_error": errors.max(),
    }


def updates(options):
    """Time adding one edge to arxiv, between two nodes of the median degree, for 101 pairs."""
    graph = read_graph(options.data / "tables" / "arxiv-edges.parquet")
    ollivier_ricci([(0, 1), (1, 2)]).update([(0, 2)])
    start = time.perf_counter()
    result = ollivier_ricci(graph, progress=False)
    fresh, rng = time.perf_counter() - start, np.random.default_rng(0)
    typical = graph.ids[graph.degrees == np.median(graph.degrees)]
    pairs = [rng.choice(typical, (1, 2), replace=False) for _ in range(101)]
    seconds = [median_seconds(partial(result.update, pair, progress=False), 1) for pair in pairs]
    slowest = result.update(pairs[np.argmax(seconds)], progress=False)
    assert np.array_equal(slowest.edge_values, ollivier_ricci(slowest.graph).edge_values)
    statistics = {"median": np.median(seconds), "mean": np.mean(seconds), "slowest": max(seconds)}
    return {"fresh_seconds": fresh, "seconds": statistics | {"first": seconds[0]}}


def twins(_options):
    """Time graphs whose nodes share their neighbours, beside two hubs with separate leaves."""
    leaves, hubs = 2 + np.arange(100_000), np.arange(100_000) % 2
    shapes = {
        "own leaves": np.r_[[[0, 1]], np.c_[hubs, leaves]],
        "shared leaves": np.r_[[[0, 1]], np.c_[hubs, 2 + (leaves - 2) // 2]],
        "clique": np.transpose(np.triu_indices(1000, 1)),
    }
    with tempfile.TemporaryDirectory() as folder:
        path, figures = Path(folder, "edges.csv"), {}
        command = [sys.executable, "-m", "geomoe", "curvature", path]
        for name, edges in shapes.items():
            np.savetxt(path, edges, "%d", ",", header="source,target", comments="")
            run = partial(subprocess.run, command, capture_output=True, check=True)
            measure = partial(ollivier_ricci, edges, progress=False)
            figures[name] = {"command": median_seconds(run, 5), "call": median_seconds(measure, 5)}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="the Python of an environment with GraphRicciCurvature")
    parser.add_argument("--data", type=Path)
    sections = airport, flow, growth, local_error, large, updates, twins, communities
    run_sections({f.__name__: f for f in sections}, parser)
