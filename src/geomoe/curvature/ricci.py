"""The checked entry points. They validate and convert once; the kernels check nothing."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from geomoe._util.console import log
from geomoe.curvature.definition import (
    Definition,
    FormanMethod,
    Idleness,
    Method,
    check_choice,
    check_threads,
)
from geomoe.curvature.measuring import measure_edges
from geomoe.curvature.result import Curvature
from geomoe.graph import Lengths
from geomoe.io.described import Described, read_described
from geomoe.io.options import ReadOptions

Variant = Literal["plain", "augmented", "balanced"]

FORMAN_METHODS: dict[Variant, FormanMethod] = {
    "plain": "forman",
    "augmented": "augmented-forman",
    "balanced": "balanced-forman",
}


def ollivier_ricci(
    graph: Any,
    idleness: Idleness = 0.5,
    method: Method = "exact",
    *,
    lengths: Lengths = None,
    weight: str | int | None = None,
    base: float = 1,
    power: float = 2,
    directed: bool = False,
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
            ``Data``, a data frame of edges, or the path of an edge file. It is made simple and,
            without ``directed``, undirected, with a notice if that changes it.
        idleness: The mass :math:`p \in [0, 1]` that :math:`\mu_u` leaves on :math:`u`; the rest is
            spread over its neighbours. ``"lin-lu-yau"`` gives the limit of
            :math:`\kappa / (1 - p)` as :math:`p \to 1`.
        method: ``"exact"``, or the approximation ``"sinkhorn"``, ``"jost-liu"`` or ``"jaccard"``.
        lengths: How far apart an edge's ends are: the name of an edge attribute or column, one
            number per listed edge, or ``True`` for a matrix's values. By default each is 1.
        weight: The attribute or column of how strong each edge is, or ``"weight"`` for a matrix's
            values. A neighbour's mass is in proportion to it. By default all get the same.
        base, power: A neighbour's mass is also in proportion to ``base ** -(length ** power)``.
            GraphRicciCurvature's default is ``base=math.e``.
        directed: Mass moves along the edges, from the source's predecessors to the target's
            successors. An end that has none keeps all of its mass.
        edges: Pairs of ids to measure, instead of every edge.
        threads: By default, one for each available core. The values do not depend on it.
        progress: Whether a long run shows a bar on a terminal.
        source, target: In a table, the columns of an edge's ends, by name or by number from 1.
        encoding: That of a text file, if it is not UTF-8.
        bipartite: Keeps the ids of the sources apart from those of the targets.

    Example:
        >>> from geomoe.curvature import ollivier_ricci
        >>> result = ollivier_ricci([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])
        >>> result.edge_values.round(2).tolist()
        [0.75, 0.42, 0.42, 0.33]
    """
    check_choice("method", method, get_args(Method))
    check_threads(threads)
    options = ReadOptions(source, target, encoding, bipartite, weight)
    definition = Definition(method, idleness, options.weight_name is not None, base, power)
    if base == 1 and power != 2:
        log.warning("`power=` has no effect without `base=`.")
    read = read_described(graph, lengths, options, directed)
    if base != 1 and read.graph.lengths is None:
        log.warning("`base=` has no effect without `lengths=`.")
    return _measured(read, definition, edges, threads, progress)


def forman_ricci(
    graph: Any,
    variant: Variant = "plain",
    *,
    weight: str | int | None = None,
    edges: Iterable[Any] | None = None,
    threads: int | None = None,
    progress: bool = True,
    source: str | int | None = None,
    target: str | int | None = None,
    encoding: str | None = None,
    bipartite: bool = False,
) -> Curvature:
    """The Forman curvature of an undirected graph's edges and nodes.

    Args:
        graph: As for :func:`ollivier_ricci`, as are the arguments from ``edges`` on.
        variant: ``"plain"`` is 4 less the degrees of an edge's ends, and ``"augmented"`` adds 3
            for each triangle. ``"balanced"`` (Topping et al. 2022) counts squares too, and is
            always above -2.
        weight: The attribute or column of the edges' weights, for the first two variants.

    Example:
        >>> from geomoe.curvature import forman_ricci
        >>> edges = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")]
        >>> forman_ricci(edges, "augmented").edge_values.tolist()
        [3.0, 2.0, 2.0, 0.0]
    """
    check_choice("variant", variant, tuple(FORMAN_METHODS))
    check_threads(threads)
    options = ReadOptions(source, target, encoding, bipartite, weight)
    definition = Definition(FORMAN_METHODS[variant], weighted=options.weight_name is not None)
    return _measured(read_described(graph, None, options), definition, edges, threads, progress)


def _measured(
    read: Described,
    definition: Definition,
    edges: Iterable[Any] | None,
    threads: int | None,
    progress: bool,
) -> Curvature:
    graph = read.graph
    definition.check(graph)
    pairs = graph.edges if edges is None else graph.find_edges(edges)
    values = measure_edges(graph, pairs, definition, threads, progress)
    return Curvature(graph, pairs, values, definition, read.columns)
