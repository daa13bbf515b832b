"""The public functions that measure curvature.

They check their arguments and read the graph, so that the kernels behind them need check nothing.
"""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from geomoe._util.console import log
from geomoe.curvature.definition import (
    Definition,
    FormanMethod,
    Idleness,
    Method,
    check_choice,
    check_optional_count,
)
from geomoe.curvature.measuring import measure_edges
from geomoe.curvature.result import Curvature
from geomoe.graph import Lengths
from geomoe.io.options import ReadOptions
from geomoe.io.user_columns import GraphWithColumns, read_graph_with_columns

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
    r"""Measure the Ollivier-Ricci curvature of a graph's edges and nodes (Ollivier 2009).

    The curvature of an edge is $\kappa(u, v) = 1 - W_1(\mu_u, \mu_v) / d(u, v)$, where $\mu_u$ is
    a unit of mass on $u$ and its neighbours, $W_1$ is the Wasserstein distance, and $d$ is the
    length of the shortest path. It is positive within dense clusters, and negative on bridges.

    Args:
        graph: An `(m, 2)` array or a list of pairs, a SciPy sparse matrix, a networkx graph, a PyG
            `Data`, a data frame of edges, or the path of an edge file. It is made simple and,
            without `directed`, undirected, with a warning if that changes it.
        idleness: The mass $p \in [0, 1]$ that $\mu_u$ leaves on $u$. The rest is spread over the
            neighbours. `"lin-lu-yau"` gives the limit of $\kappa / (1 - p)$ as $p \to 1$.
        method: `"exact"`, or one of the approximations `"sinkhorn"`, `"jost-liu"` and `"jaccard"`.
            Lengths, weights and directions need `"exact"`.
        lengths: How far apart each edge's ends are: the name of an edge attribute or column, a
            number for each listed edge, or `True` for a matrix's values. By default each is 1.
        weight: The attribute or column that holds each edge's strength, or `"weight"` for a
            matrix's values. A neighbour's mass is proportional to it. By default all are equal.
        base: With `lengths`, a neighbour's mass is also proportional to
            `base ** -(length ** power)`. GraphRicciCurvature's default is `base=math.e`.
        power: The exponent in the formula for `base`.
        directed: Whether mass moves only along the edges, from the source's predecessors to the
            target's successors. An end that has no such neighbours keeps all of its mass.
        edges: The pairs of ids to measure. By default every edge is measured.
        threads: The number of threads, by default one per core. The values do not depend on it.
        progress: Whether a long run shows a progress bar on a terminal.
        source: In a table, the column of each edge's first end, by name or by number from 1.
        target: In a table, the column of each edge's second end.
        encoding: The encoding of a text file, if it is not UTF-8.
        bipartite: Whether a source and a target with the same id are different nodes.

    Returns:
        The curvature of each edge and each node, with the user's node ids.

    Raises:
        InputError: If the graph cannot be read, an argument is invalid, or the method does not
            support the graph's lengths, weights or directions.

    Example:
        >>> from geomoe.curvature import ollivier_ricci
        >>> result = ollivier_ricci([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])
        >>> result.edge_values.round(2).tolist()
        [0.75, 0.42, 0.42, 0.33]
    """
    check_choice("method", method, get_args(Method))
    check_optional_count("threads", threads)
    options = ReadOptions(source, target, encoding, bipartite, weight)
    definition = Definition(method, idleness, options.weight_name is not None, base, power)
    if base == 1 and power != 2:
        log.warning("`power=` has no effect without `base=`.")
    loaded = read_graph_with_columns(graph, lengths, options, directed)
    if base != 1 and loaded.graph.lengths is None:
        log.warning("`base=` has no effect without `lengths=`.")
    return measure_graph(loaded, definition, edges, threads, progress)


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
    """Measure the Forman curvature of an undirected graph's edges and nodes (Forman 2003).

    Args:
        graph: A graph in memory or an edge file, in any form that `ollivier_ricci` takes.
        variant: `"plain"` is 4 minus the degrees of an edge's two ends. `"augmented"` adds 3 for
            each triangle on the edge. `"balanced"` (Topping et al. 2022) also counts squares, and
            is always above -2.
        weight: The attribute or column that holds each edge's weight. The balanced variant takes
            no weights.
        edges: The pairs of ids to measure. By default every edge is measured.
        threads: The number of threads, by default one per core.
        progress: Whether a long run shows a progress bar on a terminal.
        source: In a table, the column of each edge's first end, by name or by number from 1.
        target: In a table, the column of each edge's second end.
        encoding: The encoding of a text file, if it is not UTF-8.
        bipartite: Whether a source and a target with the same id are different nodes.

    Returns:
        The curvature of each edge and each node, with the user's node ids.

    Raises:
        InputError: If the graph cannot be read, or an argument is invalid.

    Example:
        >>> from geomoe.curvature import forman_ricci
        >>> edges = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")]
        >>> forman_ricci(edges, "augmented").edge_values.tolist()
        [3.0, 2.0, 2.0, 0.0]
    """
    check_choice("variant", variant, tuple(FORMAN_METHODS))
    check_optional_count("threads", threads)
    options = ReadOptions(source, target, encoding, bipartite, weight)
    definition = Definition(FORMAN_METHODS[variant], weighted=options.weight_name is not None)
    return measure_graph(
        read_graph_with_columns(graph, None, options), definition, edges, threads, progress
    )


def measure_graph(
    loaded: GraphWithColumns,
    definition: Definition,
    edges: Iterable[Any] | None,
    threads: int | None,
    progress: bool,
) -> Curvature:
    """Measure `edges`, given as pairs of ids, or else every edge of a graph that has been read."""
    graph = loaded.graph
    definition.check(graph)
    pairs = graph.edges if edges is None else graph.find_edges(edges)
    values = measure_edges(graph, pairs, definition, threads, progress)
    return Curvature(graph, pairs, values, definition, loaded.columns)
