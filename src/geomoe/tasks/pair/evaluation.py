"""How well held-out edges are found, by the model and by one-line heuristics."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score

from geomoe.curvature.ollivier.overlap import common_neighbours
from geomoe.data.links.split import HeldOut, LinkSplit
from geomoe.features.pairs import paths
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph
from geomoe.tasks.metrics import Scores
from geomoe.tasks.pair.scoring import PairScorer, excluded_targets, source_chunks

TOP = 10
_BASELINE = "common neighbours"
_MOST_SOURCES = 1000
_DEEPEST = 200  # The distance decoder's ranks are exact down to here.

Nodes = NDArray[np.int64]


class Method(NamedTuple):
    """Higher is likelier. ``of_rows`` gives a row of all nodes for each source."""

    of_pairs: Callable[[NDArray[np.int64]], NDArray[Any]]
    of_rows: Callable[[Nodes], NDArray[Any]] | None = None


def link_scores(scorer: PairScorer, split: LinkSplit, seed: int) -> Scores:
    graph, parts = scorer.graph, {"val": split.val, "test": split.test}
    uniform = {"val": split.uniform_val, "test": split.uniform_test}
    priority = np.random.default_rng([seed, graph.num_nodes]).permutation(graph.num_nodes)
    sources = {
        name: np.sort(priority[np.isin(priority, part.linked)][:_MOST_SOURCES])
        for name, part in parts.items()
    }

    def scored(method: Method) -> Scores:
        return {
            name: _scores(graph, method, part, uniform[name], sources[name])
            if len(part.linked)
            else None
            for name, part in parts.items()
        }

    model = _model(scorer, np.unique(np.concatenate([*sources.values()])))
    rivals = {name: scored(method) for name, method in heuristics(scorer).items()}
    return scored(model) | {
        "roc_auc_without_isolated": _auc_without_isolated(scorer, split),
        "held_out_edges": {name: len(part.linked) for name, part in parts.items()},
        "baseline": {"name": _BASELINE, **rivals.pop(_BASELINE)},
        "heuristics": rivals,
    }


def heuristics(scorer: PairScorer) -> dict[str, Method]:
    return {
        _BASELINE: Method(lambda pairs: common_neighbours(scorer.graph, pairs)),
        "resource allocation": _resource_allocation(scorer),
        "popularity": _popularity(scorer.graph),
    }


def middle_ranks(
    graph: Graph, of_rows: Callable[[Nodes], NDArray[Any]], arcs: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Each arc's target, among all nodes that its source could link to. Arcs are sorted."""
    sources, ranks = np.unique(arcs[:, 0]), []
    for block in source_chunks(sources, graph.num_nodes):
        own = sources[block]
        rows = np.where(excluded_targets(graph, own), np.nan, of_rows(own))
        for source, target in arcs[slice(*arcs[:, 0].searchsorted([own[0], own[-1] + 1]))]:
            row = rows[own.searchsorted(source)]
            ahead, level = np.count_nonzero(row > row[target]), np.count_nonzero(row == row[target])
            ranks.append(ahead + (level + 1) / 2 if level else np.inf)
    return np.array(ranks)


def _pair_scores(method: Method, part: HeldOut) -> dict[str, float]:
    likelihood = method.of_pairs(part.pairs)
    return {
        "roc_auc": float(roc_auc_score(part.truth, likelihood)),
        "average_precision": float(average_precision_score(part.truth, likelihood)),
    }


def _scores(
    graph: Graph, method: Method, part: HeldOut, uniform: HeldOut, sources: Nodes
) -> Scores:
    found = _pair_scores(method, part)
    found |= {f"{metric}_uniform": value for metric, value in _pair_scores(method, uniform).items()}
    if method.of_rows is None:
        return found
    arcs = np.concatenate([part.linked, part.linked[:, ::-1]])
    arcs = np.unique(arcs[np.isin(arcs[:, 0], sources)], axis=0)
    ranks = middle_ranks(graph, method.of_rows, arcs)
    best = np.minimum.reduceat(ranks, arcs[:, 0].searchsorted(sources))
    return found | {
        "mrr": float(np.mean(1 / best)),
        "hits_at_10": float(np.mean(best <= TOP)),
        "recall_at_10": float(np.mean(ranks <= TOP)),
    }


def _auc_without_isolated(scorer: PairScorer, split: LinkSplit) -> float | None:
    """A node that an edge list names, and that has no training edge, must have a held-out one."""
    part = split.uniform_test if len(split.test.linked) else split.uniform_val
    kept = HeldOut(*(own[(scorer.graph.degrees[own] > 0).all(axis=1)] for own in part))
    if not (len(kept.linked) and len(kept.apart)):
        return None
    return _pair_scores(Method(scorer.logits), kept)["roc_auc"]


def _model(scorer: PairScorer, sources: Nodes) -> Method:
    """What is not on a source's shortlist ties for last."""
    targets, logits = scorer.ranked_targets(
        sources, TOP if scorer.network.pair_decoder else _DEEPEST
    )

    def of_rows(own: Nodes) -> NDArray[Any]:
        places = sources.searchsorted(own)
        rows = np.full((len(own), scorer.graph.num_nodes + 1), -np.inf, np.float32)
        np.put_along_axis(rows, targets[places], logits[places], 1)  # Blanks land in the last.
        return rows[:, :-1]

    return Method(scorer.logits, of_rows)


def _resource_allocation(scorer: PairScorer) -> Method:
    """The two sides of a bipartite graph share no neighbours, so there it takes three steps."""
    graph = scorer.graph
    links = adjacency_matrix(graph, None).astype(np.float64)
    step = sparse.diags_array(1 / np.maximum(graph.degrees, 1)) @ links
    measure = paths.THREE_RESOURCE if graph.sides else paths.RESOURCE

    def of_rows(own: Nodes) -> NDArray[Any]:
        reached = links[own] @ step
        # Rounded, or the order of the sums would break ties.
        return np.asarray((reached @ step if graph.sides else reached).toarray(), np.float32)

    return Method(lambda pairs: scorer.featurizer.between(pairs).measures[:, measure], of_rows)


def _popularity(graph: Graph) -> Method:
    degrees = graph.degrees
    return Method(lambda pairs: degrees[pairs].prod(axis=1), lambda _: degrees.astype(np.float32))
