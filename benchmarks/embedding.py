"""Embeddings beside the published records, each space beside the others, and what they cost.

    python benchmarks/embedding.py FOLDER [SECTION]... [--graphs A,B]

FOLDER has shapes/GRAPH.edges and tables/arxiv-edges.parquet. `records`, `spaces` and `placing` use
one thread, and do not repeat the runs in results/embedding.jsonl. `speed` and `arxiv` use all
cores. `tables.py` publishes them.
"""

import argparse
import json
import logging
import time
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
from common import RESULTS, checkout_state, commit_name, record
from nodes import read_results
from scale import geomoe
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import MDS

from geomoe import GraphEmbedder
from geomoe.embedding.embedding import Embedding
from geomoe.embedding.initialisation import node_curvature
from geomoe.embedding.runner import Runner
from geomoe.embedding.selection import embed_graph
from geomoe.embedding.spaces import NAMES, candidate_spaces
from geomoe.io.edges import read_graph

RUNS = RESULTS / "embedding.jsonl"
# Shevkunov and Prokhorenkova 2021: the best distortion and mean average precision at 10 dimensions.
PUBLISHED = {
    "usca312": (0.32, 93.9),
    "ca-CSphd": (3.00, 97.1),
    "inf-power": (2.31, 95.2),
    "facebook_combined": (3.18, 80.9),
}
GRAPHS = ["phylo_tree", *PUBLISHED]
SEEDS, DIMENSIONS = range(3), (2, 5, 10)
CONTROLS = ("flat experts", "shuffled curvature", "degree for curvature")
HELD_OUT = 0.05


def load(data, name):
    return read_graph(data / "shapes" / f"{name}.edges", "3" if name == "usca312" else None)


def true_distances(graph):
    """Return SciPy's distances, so that no published distortion rests on our own searches."""
    lengths = np.ones(graph.num_edges) if graph.lengths is None else graph.lengths
    return shortest_path(
        csr_array((lengths, tuple(graph.edges.T)), (graph.num_nodes,) * 2), directed=False
    )


def distortion(true, distance):
    pairs = np.stack(np.triu_indices(len(true), 1), axis=1)
    return float(np.abs(distance(pairs) / true[*pairs.T] - 1).mean())


def records(graph, true, seed, objective):
    """Score the default embedding, for comparison with the published records."""
    model = GraphEmbedder(objective=objective, seed=seed, threads=1, progress=False).fit(graph)
    scores = model.scores_
    return {
        "space": scores["space"],
        "distortion": distortion(true, model._embedding.distance),
        "precision": scores["mean_average_precision"],
        "euclidean_distortion": scores["euclidean"]["distortion"],
        "euclidean_precision": scores["euclidean"]["mean_average_precision"],
    }


def spaces(graph, true, seed, variant, dimensions):
    """Score one named space, or one of the mixture's `CONTROLS`."""

    def shuffled(graph, nodes, threads):
        return np.random.default_rng(seed).permutation(node_curvature(graph, nodes, threads))

    def by_degree(graph, nodes, threads):
        return -np.log(graph.degrees[nodes])  # A hub is where curvature is negative.

    candidates = candidate_spaces("mixture" if variant in CONTROLS else variant, dimensions)
    if variant == CONTROLS[0]:
        flat = (replace(s, parts=tuple(("euclidean", n) for _, n in s.parts)) for s in candidates)
        candidates = list(dict.fromkeys(flat))
    gates = {CONTROLS[1]: shuffled, CONTROLS[2]: by_degree}.get(variant, node_curvature)
    selection = embed_graph(graph, candidates, "distance", Runner(seed, 1, False), gates)
    embedding = Embedding.from_fit(graph, selection.components, selection.best.points)
    return {
        "space": embedding.points.space.name,
        "distortion": distortion(true, embedding.distance),
    }


def placing(graph, true, seed):
    """Hold out nodes whose removal leaves the graph connected, fit the rest, and place them."""
    whole, rng = nx.Graph(), np.random.default_rng(seed)
    lengths = np.ones(graph.num_edges) if graph.lengths is None else graph.lengths
    whole.add_weighted_edges_from(zip(*graph.edges.T.tolist(), lengths.tolist(), strict=True))
    rest, new = whole.copy(), []
    while len(new) < HELD_OUT * graph.num_nodes:
        new.append(int(rng.choice(sorted(rest.nodes - set(nx.articulation_points(rest))))))
        rest.remove_node(new[-1])
    model = GraphEmbedder(seed=seed, threads=1, progress=False)
    grown = model.fit(rest, lengths=None if graph.lengths is None else "weight").place(whole)
    pairs = np.stack(np.meshgrid(new, sorted(rest)), axis=-1).reshape(-1, 2)
    old = np.array(sorted(rest))
    return {
        "distortion": float(np.abs(grown.distance(pairs) / true[*pairs.T] - 1).mean()),
        "old_distortion": distortion(true[np.ix_(old, old)], lambda ij: grown.distance(old[ij])),
    }


PLANS = {
    records: [{"objective": objective} for objective in ("distance", "ranking")],
    spaces: [
        {"variant": variant, "dimensions": dimensions}
        for dimensions in DIMENSIONS
        for variant in (*NAMES, *CONTROLS, "auto")
        if (variant, dimensions) != ("auto", 10)  # The section `records` has this case.
    ],
    placing: [{}],
}


def run_plan(data, work, graphs):
    """Append to `RUNS` each case of one section that it does not have yet."""
    commit = commit_name()
    for name in graphs:
        true = true_distances(graph := load(data, name))
        for case in PLANS[work]:
            for seed in SEEDS:
                row = {"section": work.__name__, "graph": name, "seed": seed} | case
                if not any(row.items() <= done.items() for done in read_results(RUNS)):
                    result = work(graph, true, seed, **case)
                    result = {
                        k: round(v, 6) if isinstance(v, float) else v for k, v in result.items()
                    }
                    with RUNS.open("a") as file:
                        print(json.dumps(row | result | {"commit": commit}), file=file)


def speed(data):
    """Time a fit against scikit-learn's MDS. Only our time includes finding the distances."""
    graph, figures = load(data, "inf-power"), {}
    true = true_distances(graph)
    GraphEmbedder(progress=False).fit(nx.karate_club_graph())  # Loads the kernels.
    for seed in SEEDS:
        for space in ("auto", "euclidean"):
            start = time.perf_counter()
            model = GraphEmbedder(space=space, seed=seed, progress=False).fit(graph)
            run = {
                "seconds": time.perf_counter() - start,
                "distortion": model.scores_["distortion"],
            }
            figures.setdefault(space, []).append(run)
        for init in ("classical_mds", "random"):
            start = time.perf_counter()
            peer = MDS(10, metric="precomputed", init=init, n_init=1, random_state=seed)
            points = peer.fit_transform(true)
            seconds, apart = time.perf_counter() - start, squareform(pdist(points))
            run = {"seconds": seconds, "distortion": distortion(true, lambda p, d=apart: d[*p.T])}
            figures.setdefault(init, []).append(run)
    return figures


def arxiv(data):
    """Time the whole `geomoe embed` command on arxiv. The slow ranking is run for one seed."""
    figures, edges = {}, data / "tables" / "arxiv-edges.parquet"
    for objective, seeds in [("distance", SEEDS), ("ranking", [0])]:
        for seed in seeds:
            printed, cost = geomoe(
                "embed", edges, "--objective", objective, "--seed", seed, "--json"
            )
            scores = {k: v for k, v in json.loads(printed).items() if k not in ("trials", "parts")}
            figures.setdefault(objective, []).append(scores | cost)
    return figures


if __name__ == "__main__":
    planned, timed = {work.__name__: work for work in PLANS}, {"speed": speed, "arxiv": arxiv}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help="; ".join(planned | timed))
    parser.add_argument("--graphs", default=",".join(GRAPHS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for section in options.sections or planned | timed:
        if section in timed:
            made_by = checkout_state()
            record("embedding", section, timed[section](options.data), made_by)
        else:
            run_plan(options.data, planned[section], options.graphs.split(","))
