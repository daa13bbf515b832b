"""The tables that a link run predicts."""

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
from geomoe.tasks.link.chance import chance_scaling
from geomoe.tasks.link.decoding import Ranker
from geomoe.tasks.link.existing_edges import Infer, rankers_for

_PAIRS_AT_ONCE = 1 << 20
_ALIKE = 0.5  # A cosine.


def scored_pairs(
    ranker: Ranker, pairs: NDArray[np.int64], infer: Infer, progress: bool
) -> pd.DataFrame:
    logits, done = np.empty(len(pairs), np.float32), 0
    with progress_bar("Scoring pairs", len(pairs), progress) as update:
        for positions, ranker_without in rankers_for(ranker, pairs, infer):
            logits[positions] = ranker_without.logits(pairs[positions])
            done += len(positions)
            update(done, "")
    return _table(ranker.graph, pairs, logits)


def suggestions(
    ranker: Ranker, sources: NDArray[np.int64], top: int, with_chance: bool = True
) -> pd.DataFrame:
    """List each source's likeliest links. A ``chance`` costs ranking a sample of all nodes too."""
    if top < 1:
        raise InputError(f"`top=` must be at least 1, not {top}.")
    if ranker.graph.sides and (unknown := int((ranker.graph.side_of_each[sources] < 0).sum())):
        log.warning("No suggestions for %s with no edge, and so no side.", counted(unknown, "node"))
    top = min(top, ranker.graph.num_nodes)
    scaling = chance_scaling(ranker) if with_chance and ranker.network.pair_decoder else None
    tables, step = [], _PAIRS_AT_ONCE // (70 + 2 * top) + 1
    for start in range(0, len(sources), step):
        own = sources[start : start + step]
        targets, logits = (found[:, :top] for found in ranker.shortlists(own, top))
        is_real = np.isfinite(logits)
        pairs = np.stack([np.repeat(own, is_real.sum(axis=1)), targets[is_real]], axis=1)
        table = _table(ranker.graph, pairs, logits[is_real])
        if scaling:
            slope, shift = scaling
            table["chance"] = expit(slope * logits[is_real] + shift)
        tables.append(table.assign(reason=_reasons(ranker.survey, pairs)))
    return pd.concat(tables, ignore_index=True)


def _table(graph: Graph, pairs: NDArray[np.int64], logits: NDArray[Any]) -> pd.DataFrame:
    source, target = graph.ids[pairs].T
    probability = expit(logits.astype(np.float64))  # In single precision the best would tie at 1.
    return pd.DataFrame({"source": source, "target": target, "probability": probability})


def _reasons(survey: PairFeaturizer, pairs: NDArray[np.int64]) -> list[str]:
    """The plainest evidence for each pair. It is not an account of how the model weighed it."""
    measures, rarest = survey.between(pairs)
    ids = np.array([*as_text(survey.graph.ids), ""], object)
    counts = measures[:, [paths.SHARED, paths.THREE, paths.DISTANCE, paths.IS_FOUND]].astype(int)
    are_alike = survey.cosines(*pairs.T)[:, [0, 3]] > _ALIKE
    degrees = survey.graph.degrees[pairs[:, 1]]
    rows = zip(*(own.tolist() for own in (counts, ids[rarest], are_alike, degrees)), strict=True)
    reasons = []
    for (shared, threes, distance, is_found), names, (is_alike, lies_alike), degree in rows:
        said = []
        if shared:
            shown = ", ".join([*names[:shared], *["..."] * (shared > len(names))])
            said.append(f"{counted(shared, 'shared neighbour')}: {shown}")
        elif threes:
            said.append(f"{counted(threes, 'path')} of three steps")
        elif is_found:
            said.append(f"{distance} steps apart")
        if is_alike or (lies_alike and not said):
            said.append("similar features" if is_alike else "similar features around them")
        reasons.append(
            "; ".join(said) or f"no short path; the target has {counted(degree, 'link')}"
        )
    return reasons
