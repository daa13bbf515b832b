"""From a definition to the values of some edges, on threads and ranks. Nothing is checked here."""

import numpy as np

from geomoe._jit import Array
from geomoe._util.console import progress_bar
from geomoe._util.machine import usable_cores
from geomoe._util.ranks import once_per_machine, pooled_processes
from geomoe.curvature.definition import Definition
from geomoe.curvature.forman import forman
from geomoe.curvature.ollivier import uncompiled
from geomoe.curvature.ollivier.exact import exact
from geomoe.curvature.ollivier.lengths import exact_along_paths
from geomoe.curvature.ollivier.masses import steps_of
from geomoe.curvature.ollivier.overlap import jaccard, jost_liu
from geomoe.curvature.ollivier.sinkhorn import sinkhorn
from geomoe.curvature.shares import check_same_edges, solve_together
from geomoe.curvature.workers import Workers
from geomoe.graph import Graph

_IN_HOPS = {"exact": exact, "sinkhorn": sinkhorn, "jost-liu": jost_liu, "jaccard": jaccard}


def measure_edges(
    graph: Graph,
    pairs: Array,
    definition: Definition,
    threads: int | None = None,
    progress: bool = False,
) -> Array:
    """The curvature of each of ``pairs``, which are edges as positions in the graph's ids."""
    if not len(pairs):
        return np.empty(0)
    check_same_edges(graph, pairs, definition)

    def measure() -> Array:
        count = pooled_processes() * (threads or usable_cores(pooled_processes()))

        def solve(own: Array) -> Array:
            with progress_bar("Curvature", len(own), progress) as update:
                return _solve(graph, own, definition, Workers(count, lambda done: update(done, "")))

        values = solve_together(graph, pairs, solve)
        values *= 2 if definition.idleness == "lin-lu-yau" else 1
        values += 0.0  # Turns -0.0 into 0.0.
        return values

    return once_per_machine(measure)


def _solve(graph: Graph, pairs: Array, definition: Definition, workers: Workers) -> Array:
    if definition.is_forman:
        return forman(graph, pairs, definition, workers)
    idleness = 0.5 if definition.idleness == "lin-lu-yau" else float(definition.idleness)
    if graph.lengths is not None or graph.directed:
        return exact_along_paths(graph, pairs, idleness, definition, workers)
    if definition.weighted:
        return exact(graph, pairs, idleness, workers, steps_of(graph, definition))
    if definition.method == "exact" and uncompiled.suits(graph, idleness):
        return uncompiled.exact_uncompiled(graph, pairs, idleness)
    return _IN_HOPS[definition.method](graph, pairs, idleness, workers)
