"""Measures how well a link model finds held-out edges, and how well simple heuristics do.

ROC AUC and average precision compare the held-out edges with sampled negatives. The ranking
metrics rank the target of each held-out edge among all the nodes that its source could link to.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score

from geomoe.curvature.ollivier.overlap import common_neighbours
from geomoe.data.links.split import HeldOutPairs, LinkSplit
from geomoe.features.pairs import paths
from geomoe.features.structure import adjacency_matrix
from geomoe.graph import Graph
from geomoe.graph.subgraphs import Pairs
from geomoe.tasks.metrics import Scores
from geomoe.tasks.pair.scoring import PairScorer, excluded_targets, source_chunks

_TOP_K = 10  # This is the cutoff of `hits_at_10` and `recall_at_10`.
_BASELINE = "common neighbours"
_MAX_SOURCES = 1000  # The ranking metrics use at most this many source nodes from each part.
_MAX_EXACT_RANK = 200  # The distance decoder's targets beyond this rank all tie for last.

Nodes = NDArray[np.int64]


class ScoringMethod(NamedTuple):
    """A way of scoring pairs of nodes, in which a higher score means a likelier link.

    Attributes:
        score_pairs: Returns a score for each pair.
        score_targets: Returns the scores of all nodes as targets of some sources, in an array that
            broadcasts to `(sources, nodes)`. A method without it gets no ranking metrics.
    """

    score_pairs: Callable[[Pairs], NDArray[Any]]
    score_targets: Callable[[Nodes], NDArray[Any]] | None = None


def link_scores(scorer: PairScorer, split: LinkSplit, seed: int) -> Scores:
    """Return the validation and test metrics of the model, of the baseline and of the heuristics.

    Args:
        scorer: The model's scorer on the training graph.
        split: The held-out pairs.
        seed: The seed that chooses the source nodes of the ranking metrics.
    """
    graph, parts = scorer.graph, {"val": split.val, "test": split.test}
    uniform = {"val": split.uniform_val, "test": split.uniform_test}
    shuffled = np.random.default_rng([seed, graph.num_nodes]).permutation(graph.num_nodes)
    sources = {
        name: np.sort(shuffled[np.isin(shuffled, part.positives)][:_MAX_SOURCES])
        for name, part in parts.items()
    }

    def evaluate(method: ScoringMethod) -> Scores:
        return {
            name: _part_metrics(graph, method, part, uniform[name], sources[name])
            if len(part.positives)
            else None
            for name, part in parts.items()
        }

    model = _model_method(scorer, np.unique(np.concatenate([*sources.values()])))
    heuristic_scores = {name: evaluate(method) for name, method in heuristics(scorer).items()}
    return evaluate(model) | {
        "roc_auc_without_isolated": _auc_without_isolated(scorer, split),
        "held_out_edges": {name: len(part.positives) for name, part in parts.items()},
        "baseline": {"name": _BASELINE, **heuristic_scores.pop(_BASELINE)},
        "heuristics": heuristic_scores,
    }


def heuristics(scorer: PairScorer) -> dict[str, ScoringMethod]:
    """Return the heuristics that a model is compared with, by name, on the scorer's graph."""
    return {
        _BASELINE: ScoringMethod(lambda pairs: common_neighbours(scorer.graph, pairs)),
        "resource allocation": _resource_allocation(scorer),
        "popularity": _popularity(scorer.graph),
    }


def _part_metrics(
    graph: Graph,
    method: ScoringMethod,
    matched: HeldOutPairs,
    uniform: HeldOutPairs,
    sources: Nodes,
) -> Scores:
    """Return a method's metrics on one part, given that part's matched and uniform negatives."""
    metrics = _pair_metrics(method, matched)
    metrics |= {f"{name}_uniform": value for name, value in _pair_metrics(method, uniform).items()}
    if method.score_targets is None:
        return metrics
    arcs = np.concatenate([matched.positives, matched.positives[:, ::-1]])
    arcs = np.unique(arcs[np.isin(arcs[:, 0], sources)], axis=0)
    ranks = _target_ranks(graph, method.score_targets, arcs)
    best_ranks = np.minimum.reduceat(ranks, arcs[:, 0].searchsorted(sources))
    return metrics | {
        "mrr": float(np.mean(1 / best_ranks)),
        "hits_at_10": float(np.mean(best_ranks <= _TOP_K)),
        "recall_at_10": float(np.mean(ranks <= _TOP_K)),
    }


def _pair_metrics(method: ScoringMethod, held_out: HeldOutPairs) -> dict[str, float]:
    scores = method.score_pairs(held_out.pairs)
    return {
        "roc_auc": float(roc_auc_score(held_out.truth, scores)),
        "average_precision": float(average_precision_score(held_out.truth, scores)),
    }


def _target_ranks(
    graph: Graph, score_targets: Callable[[Nodes], NDArray[Any]], arcs: Pairs
) -> NDArray[np.float64]:
    """Return the rank, from 1, of each arc's target among all nodes that its source could link to.

    `arcs` are (source, target) pairs, sorted by source. Tied targets get the mean of their ranks,
    and a target that the source cannot link to gets an infinite rank.
    """
    all_sources, ranks = np.unique(arcs[:, 0]), []
    for chunk in source_chunks(all_sources, graph.num_nodes):
        sources = all_sources[chunk]
        scores = np.where(excluded_targets(graph, sources), np.nan, score_targets(sources))
        start, stop = arcs[:, 0].searchsorted([sources[0], sources[-1] + 1])
        for source, target in arcs[start:stop]:
            row = scores[sources.searchsorted(source)]
            num_better = np.count_nonzero(row > row[target])
            num_tied = np.count_nonzero(row == row[target])
            ranks.append(num_better + (num_tied + 1) / 2 if num_tied else np.inf)
    return np.array(ranks)


def _auc_without_isolated(scorer: PairScorer, split: LinkSplit) -> float | None:
    """Return the model's ROC AUC on the pairs whose two ends both have a training edge.

    A node that an edge list names, but that has no training edge, must have a held-out edge. This
    score leaves that clue out. It uses uniform negatives, and is `None` if no such pairs are left.
    """
    part = split.uniform_test if len(split.test.positives) else split.uniform_val
    part = HeldOutPairs(*(pairs[(scorer.graph.degrees[pairs] > 0).all(axis=1)] for pairs in part))
    if not (len(part.positives) and len(part.negatives)):
        return None
    return _pair_metrics(ScoringMethod(scorer.logits), part)["roc_auc"]


def _model_method(scorer: PairScorer, all_sources: Nodes) -> ScoringMethod:
    """Return the model as a method that can rank the targets of `all_sources`, which are sorted.

    The model scores a shortlist of targets for each source. All other nodes tie for last.
    """
    top = _TOP_K if scorer.network.pair_decoder else _MAX_EXACT_RANK
    targets, logits = scorer.ranked_targets(all_sources, top)

    def score_targets(sources: Nodes) -> NDArray[Any]:
        rows = all_sources.searchsorted(sources)
        # Shortlists are padded with -1, so an extra last column receives the padding.
        scores = np.full((len(sources), scorer.graph.num_nodes + 1), -np.inf, np.float32)
        np.put_along_axis(scores, targets[rows], logits[rows], 1)
        return scores[:, :-1]

    return ScoringMethod(scorer.logits, score_targets)


def _resource_allocation(scorer: PairScorer) -> ScoringMethod:
    """Return the resource allocation index: the sum of 1 / degree over the common neighbours.

    Nodes on opposite sides of a bipartite graph have no common neighbours. There the index sums
    over the paths of three edges instead.
    """
    graph = scorer.graph
    adjacency = adjacency_matrix(graph, None).astype(np.float64)
    transition = sparse.diags_array(1 / np.maximum(graph.degrees, 1)) @ adjacency
    column = paths.THREE_PATH_ALLOCATION if graph.sides else paths.RESOURCE_ALLOCATION

    def score_targets(sources: Nodes) -> NDArray[Any]:
        scores = adjacency[sources] @ transition
        # Rounding to float32 keeps the order of summation from breaking ties.
        return np.asarray((scores @ transition if graph.sides else scores).toarray(), np.float32)

    return ScoringMethod(
        lambda pairs: scorer.featurizer.path_statistics(pairs).measures[:, column], score_targets
    )


def _popularity(graph: Graph) -> ScoringMethod:
    """Return preferential attachment, which scores a pair by the product of its two degrees."""
    degrees = graph.degrees
    return ScoringMethod(
        lambda pairs: degrees[pairs].prod(axis=1), lambda _: degrees.astype(np.float32)
    )
