"""Times GraphRicciCurvature on one graph. It runs in the peer's own environment.

Usage: python curvature_peer.py GRAPH.npz RESULT.npz PROCESSES
"""

import sys
import time

import networkx as nx
import numpy as np
from GraphRicciCurvature.OllivierRicci import OllivierRicci

if __name__ == "__main__":
    given = np.load(sys.argv[1])
    edges = given["edges"].tolist()
    graph = nx.Graph()
    graph.add_weighted_edges_from(
        (*edge, length) for edge, length in zip(edges, given["lengths"].tolist(), strict=True)
    )
    start = time.perf_counter()
    # base=1 spreads mass evenly whatever the lengths, as equation 15 does.
    solver = OllivierRicci(graph, alpha=0.5, method="OTD", base=1, proc=int(sys.argv[3]))
    solved = solver.compute_ricci_curvature()
    seconds = time.perf_counter() - start
    values = [solved.edges[edge]["ricciCurvature"] for edge in edges]
    np.savez(sys.argv[2], seconds=seconds, values=values)
