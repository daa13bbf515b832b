"""Times GraphRicciCurvature on one graph. It runs in the peer's own environment.

Usage: python curvature_peer.py GRAPH.npz RESULT.npz JOB PROCESSES
"""

import math
import sys
import time

import networkx as nx
import numpy as np
from GraphRicciCurvature.FormanRicci import FormanRicci
from GraphRicciCurvature.OllivierRicci import OllivierRicci


def solve(job, graph, edges, processes):
    """Return the peer's value for each edge or, for communities, its label for each node."""
    if job in ("1d", "augmented", "balanced"):
        solver = FormanRicci(graph, method=job)
        solver.compute_ricci_curvature()
        return [solver.G.edges[edge]["formanCurvature"] for edge in edges]
    # base=1 spreads mass evenly whatever the lengths, as equation 15 does.
    base = 1 if job == "even" else math.e
    solver = OllivierRicci(graph, alpha=0.5, method="OTD", base=base, proc=processes)
    if job == "communities":
        labels = solver.ricci_community()[1]
        return [labels[node] for node in range(len(graph))]
    solved = solver.compute_ricci_flow() if job == "flow" else solver.compute_ricci_curvature()
    return [solved.edges[edge]["weight" if job == "flow" else "ricciCurvature"] for edge in edges]


if __name__ == "__main__":
    arrays = np.load(sys.argv[1])
    edges = arrays["edges"].tolist()
    graph = nx.DiGraph() if arrays["directed"] else nx.Graph()
    graph.add_weighted_edges_from(
        (*edge, length) for edge, length in zip(edges, arrays["lengths"].tolist(), strict=True)
    )
    start = time.perf_counter()
    values = solve(sys.argv[3], graph, edges, int(sys.argv[4]))
    np.savez(sys.argv[2], seconds=time.perf_counter() - start, values=values)
