"""The tables that a link model predicts: scored pairs, and suggestions with their reasons."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from geomoe._util.console import log, progress_bar
from geomoe._util.errors import InputError, counted
from geomoe.features.pairs import PairFeaturizer, paths
from geomoe.graph import Graph
from geomoe.io.cells import as_text
from geomoe.tasks.pair.existing_edges import scorers_without_edges
from geomoe.tasks.pair.scoring import PairScorer

_PAIRS_PER_CHUNK = 1 << 20
_USUAL_CANDIDATES = 70  # A source has about this many candidates, plus two for each suggestion.
_SIMILAR_COSINE = 0.5


def scored_pairs(scorer: PairScorer, pairs: NDArray[np.int64]) -> pd.DataFrame:
    """Return the probability of each pair. One that is an edge is scored as if it were not."""
    logits, done = np.empty(len(pairs), np.float32), 0
    with progress_bar("Scoring pairs", len(pairs), scorer.prediction.prepared.progress) as update:
        for rows, scorer_without in scorers_without_edges(scorer, pairs):
            logits[rows] = scorer_without.logits(pairs[rows])
            done += len(rows)
            update(done, "")
    return pair_table(scorer.graph, pairs, logits)


def suggestions(
    scorer: PairScorer, sources: NDArray[np.int64], top: int, scaling: tuple[float, float] | None
) -> pd.DataFrame:
    """Return each source's likeliest missing links, with their chance if there is a `scaling`."""
    graph = scorer.graph
    if top < 1:
        raise InputError(f"`top=` must be at least 1, not {top}.")
    if graph.sides and (isolated := int((graph.node_sides[sources] < 0).sum())):
        log.warning(
            "No suggestions for %s with no edge, and so no side.", counted(isolated, "node")
        )
    top = min(top, graph.num_nodes)
    tables, step = [], _PAIRS_PER_CHUNK // (_USUAL_CANDIDATES + 2 * top) + 1
    for start in range(0, len(sources), step):
        pairs, logits, _ = scorer.top_pairs(sources[start : start + step], top)
        table = pair_table(graph, pairs, logits)
        if scaling:
            slope, shift = scaling
            table["chance"] = expit(slope * logits + shift)
        tables.append(table.assign(reason=_reasons(scorer.featurizer, pairs)))
    return pd.concat(tables, ignore_index=True)


def pair_table(graph: Graph, pairs: NDArray[np.int64], logits: NDArray[Any]) -> pd.DataFrame:
    """Return the ids of each pair, with the probability that its logit gives."""
    source, target = graph.ids[pairs].T
    probability = expit(logits.astype(np.float64))  # In single precision the best would tie at 1.
    return pd.DataFrame({"source": source, "target": target, "probability": probability})


def _reasons(featurizer: PairFeaturizer, pairs: NDArray[np.int64]) -> list[str]:
    """Return the plainest evidence for each pair. It does not say how the model weighed that."""
    measures, rarest_shared = featurizer.path_statistics(pairs)
    named, positions = np.unique(rarest_shared, return_inverse=True)
    names = np.array(as_text(featurizer.graph.ids[named]), object)[positions].reshape(-1, 2)
    counts = measures[
        :, [paths.COMMON_NEIGHBOURS, paths.THREE_PATHS, paths.DISTANCE, paths.HAS_PATH]
    ].astype(int)
    # The cosines of the two nodes' own features, and of their neighbourhoods' features.
    are_similar = featurizer.cosines(*pairs.T)[:, [0, 3]] > _SIMILAR_COSINE
    columns = counts, names, are_similar, featurizer.graph.degrees[pairs[:, 1]]
    return [_reason(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _reason(counts: list[int], names: list[str], similar: list[bool], target_degree: int) -> str:
    shared, three_step_paths, distance, has_path = counts
    phrases = []
    if shared:
        listing = ", ".join([*names[:shared], *["..."] * (shared > len(names))])
        phrases.append(f"{counted(shared, 'shared neighbour')}: {listing}")
    elif three_step_paths:
        phrases.append(f"{counted(three_step_paths, 'path')} of three steps")
    elif has_path:
        phrases.append(f"{distance} steps apart")
    if similar[0] or (similar[1] and not phrases):
        phrases.append("similar features" if similar[0] else "similar features around them")
    return "; ".join(phrases) or f"no short path; the target has {counted(target_degree, 'link')}"
