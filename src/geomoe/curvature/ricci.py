"""The checked entry point. It validates and converts once; the kernels check nothing."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from geomoe._util.compiled import Array
from geomoe._util.console import progress_bar
from geomoe._util.errors import InputError
from geomoe._util.machine import usable_cores
from geomoe._util.ranks import Ranks, joined_ranks
from geomoe.curvature.ollivier.exact import exact
from geomoe.curvature.ollivier.lengths import exact_with_lengths
from geomoe.curvature.ollivier.overlap import jaccard, jost_liu
from geomoe.curvature.ollivier.sinkhorn import sinkhorn
from geomoe.curvature.result import Curvature
from geomoe.curvature.shares import solve_together
from geomoe.curvature.workers import Workers
from geomoe.graph import Graph, Lengths
from geomoe.tables.edges import read_graph
from geomoe.tables.options import ReadOptions

Method = Literal["exact", "sinkhorn", "jost-liu", "jaccard"]
Idleness = float | Literal["lin-lu-yau"]

_METHODS = {"exact": exact, "sinkhorn": sinkhorn, "jost-liu": jost_liu, "jaccard": jaccard}


def ollivier_ricci(
    graph: Any,
    idleness: Idleness = 0.5,
    method: Method = "exact",
    *,
    lengths: Lengths = None,
    edges: Iterable[Any] | None = None,
    threads: int | None = None,
    progress: bool = True,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str | None = None,
    bipartite: bool = False,
) -> Curvature:
    r"""The Ollivier-Ricci curvature of a graph's edges and nodes.

    .. math:: \kappa(u, v) = 1 - W_1(\mu_u, \mu_v) / d(u, v)

    Args:
        graph: An ``(m, 2)`` array or list of pairs, a SciPy sparse matrix, a networkx graph, a PyG
            ``Data``, a data frame of edges, or the path of an edge file. It is made simple and
            undirected, with a notice if that changes it.
        idleness: The mass :math:`p \in [0, 1]` that :math:`\mu_u` leaves on :math:`u`; the rest is
            spread evenly over its neighbours. ``"lin-lu-yau"`` gives the limit of
            :math:`\kappa / (1 - p)` as :math:`p \to 1`.
        method: ``"exact"``, or the approximation ``"sinkhorn"``, ``"jost-liu"`` or ``"jaccard"``.
        lengths: The name of an edge attribute or column, one number per listed edge, or ``True``
            for a matrix's values. Without it every edge has length 1, whatever weights it carries.
        edges: Pairs of ids to measure, instead of every edge.
        threads: By default, one for each available core. The values do not depend on it.
        progress: Whether a long run shows a bar on a terminal.
        source, target: In a table, the columns of an edge's ends, by name or by number from 1.
        encoding: That of a text file, if it is not UTF-8.
        bipartite: Keeps the ids of the sources apart from those of the targets.
    """
    if method not in _METHODS:
        raise InputError(f"method must be one of {', '.join(_METHODS)}, not {method!r}.")
    if idleness != "lin-lu-yau" and not (isinstance(idleness, Real) and 0 <= float(idleness) <= 1):
        raise InputError(f"idleness must be from 0 to 1, or 'lin-lu-yau', not {idleness!r}.")
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise InputError(f"threads must be a whole number of at least 1, not {threads!r}.")
    simple = read_graph(graph, lengths, ReadOptions(source, target, encoding, bipartite))
    if simple.lengths is not None and method != "exact":
        raise InputError(f"Edge lengths need the exact method; {method} counts hops.")
    pairs = simple.edges if edges is None else simple.find_edges(edges)
    return measure_edges(simple, pairs, idleness, method, joined_ranks.get(), threads, progress)


def measure_edges(
    graph: Graph,
    pairs: Array,
    idleness: Idleness,
    method: Method,
    ranks: Ranks,
    threads: int | None,
    progress: bool,
) -> Curvature:
    """:func:`ollivier_ricci` for arguments that have been checked."""
    if not len(pairs):
        return Curvature(graph, pairs, np.empty(0))

    solver = _METHODS[method] if graph.lengths is None else exact_with_lengths
    lin_lu_yau = idleness == "lin-lu-yau"
    threads = threads or usable_cores(ranks.local_size)

    def solve(own: Array) -> Array:
        with progress_bar("Curvature", len(own), progress and ranks.leads) as update:
            workers = Workers(threads, lambda done: update(done, ""))
            return solver(graph, own, 0.5 if lin_lu_yau else float(idleness), workers)

    values = solve_together(graph, pairs, ranks, solve, (idleness, method))
    values *= 2 if lin_lu_yau else 1
    values += 0.0  # Turns -0.0 into 0.0.
    return Curvature(graph, pairs, values)
