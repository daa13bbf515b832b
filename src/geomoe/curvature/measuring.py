"""Chooses the solver for a definition of curvature, and runs it on all threads and ranks."""

from functools import partial

import numpy as np

from geomoe._jit import Array
from geomoe._jit.workers import Workers
from geomoe._util.array_store import Key
from geomoe._util.console import progress_bar
from geomoe._util.machine import usable_cores
from geomoe._util.ranks import once_per_machine, pooled_processes, rank_and_world_size
from geomoe.curvature.definition import Definition
from geomoe.curvature.forman import forman
from geomoe.curvature.ollivier.exact import exact
from geomoe.curvature.ollivier.lengths import exact_along_paths
from geomoe.curvature.ollivier.overlap import jaccard, jost_liu
from geomoe.curvature.ollivier.random_walk import RandomWalk
from geomoe.curvature.ollivier.sinkhorn import sinkhorn
from geomoe.curvature.ollivier.uncompiled import exact_uncompiled, should_use_uncompiled
from geomoe.curvature.sharding import check_same_edges, solve_sharded
from geomoe.graph import Graph

_HOP_SOLVERS = {"exact": exact, "sinkhorn": sinkhorn, "jost-liu": jost_liu, "jaccard": jaccard}


def measure_edges(
    graph: Graph,
    pairs: Array,
    definition: Definition,
    threads: int | None = None,
    progress: bool = False,
    key: Key | None = None,
) -> Array:
    """Return the curvature of some edges. The caller must have validated the arguments.

    Args:
        graph: The graph that the edges belong to.
        pairs: The edges, as pairs of node positions.
        definition: Which curvature to measure.
        threads: The number of threads for each process, or `None` for its share of the cores.
        progress: Whether to show a progress bar.
        key: The key under which a store keeps the finished part of the work.
    """
    if not len(pairs):
        return np.empty(0)
    check_same_edges(graph, pairs, definition)

    def measure() -> Array:
        # One process works for all the ranks on its machine, so it takes their threads too.
        num_threads = pooled_processes() * (threads or usable_cores(pooled_processes()))

        with progress_bar("Curvature", len(pairs) // rank_and_world_size()[1], progress) as update:
            workers = Workers(num_threads, lambda done: update(done, ""))
            solve = partial(_solve, graph, definition=definition, workers=workers)
            values = solve_sharded(graph, pairs, solve, key)
        if definition.idleness == "lin-lu-yau":  # That is twice the curvature at idleness 1/2.
            values *= 2
        values += 0.0  # This turns -0.0 into 0.0.
        return values

    return once_per_machine(measure)


def _solve(graph: Graph, pairs: Array, definition: Definition, workers: Workers) -> Array:
    """Return the curvature of `pairs`, from the solver that suits the graph and the definition."""
    if definition.is_forman:
        return forman(graph, pairs, definition, workers)
    idleness = 0.5 if definition.idleness == "lin-lu-yau" else float(definition.idleness)
    if graph.lengths is not None or graph.directed:
        return exact_along_paths(graph, pairs, idleness, definition, workers)
    if definition.weighted:
        return exact(graph, pairs, idleness, workers, RandomWalk.from_graph(graph, definition))
    if definition.method == "exact" and should_use_uncompiled(graph, idleness):
        return exact_uncompiled(graph, pairs, idleness)
    return _HOP_SOLVERS[definition.method](graph, pairs, idleness, workers)
