"""Calibrates the `chance` of a suggested link, which is the probability that it is a true link.

The calibration assumes that the user's graph lacks a tenth of its true links. The graph at
prediction is denser than the training graph, which moves all the logits up or down. So a run saves
two numbers that hardly depend on the density: the slope of a Platt scaling, and the recall of the
top suggestions. The scaling's shift is derived from that recall for each graph that is predicted.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit

from geomoe.data.links.examples import NUM_FOLDS, possible_endpoints
from geomoe.data.links.split import LinkSplit
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import Pairs
from geomoe.io.cells import as_text
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.targets.link import LinkCalibration

_EDGES_PER_MISSING_LINK = NUM_FOLDS - 1  # The graph is assumed to lack as much as a fold does.
_MAX_SOURCES = 3000
# The slope is fitted to each node's top 10 suggestions. Recall is measured on its top 20, because a
# hub has more missing links than a short list can hold.
_FIT_TOP, _RECALL_TOP = 10, 20
# A normal prior keeps the slope near 1 and the shift near 0 when few validation edges are found.
_PRIOR_MEANS, _PRIOR_DEVIATIONS = np.array([1.0, 0.0]), np.array([0.25, 1.0])
_MIN_SLOPE = 0.05  # A positive slope ensures that a better suggestion has a higher chance.
# A nearly complete graph has fewer unlinked pairs than it is assumed to lack, hence this cap.
_MAX_MEAN_CHANCE = 0.9
_SATURATED_LOGIT = 50  # Beyond this logit, a probability is practically 0 or 1.


class _Suggestions(NamedTuple):
    """The top suggestions for a sample of source nodes.

    Attributes:
        pairs: Each suggestion's source and target.
        logits: Each suggestion's logit.
        ranks: Each suggestion's rank among those of its source, from 0.
        node_fraction: The fraction of the graph's nodes that were sampled as sources.
    """

    pairs: Pairs
    logits: NDArray[np.float64]
    ranks: NDArray[np.int64]
    node_fraction: float


def chance_scaling(scorer: PairScorer) -> tuple[float, float] | None:
    """Return the slope and the shift that turn a logit into the log odds of a `chance`.

    The shift makes the chances of the top suggestions add up to the number of true links that the
    saved recall predicts among them. Without a saved recall, it is the prior log odds of a link.
    A model that decodes by distance has no chances, and gives `None`.
    """
    if not scorer.network.pair_decoder:
        return None
    graph, calibration = scorer.graph, scorer.prediction.calibration
    assert isinstance(calibration, LinkCalibration)
    num_missing = max(graph.num_edges, 1) / _EDGES_PER_MISSING_LINK
    if calibration.chance_recall is None or not len((sample := _sample_suggestions(scorer)).logits):
        return 1.0, _prior_log_odds(graph, num_missing)
    scaled = calibration.chance_slope * sample.logits
    # The factor is 2 because a missing link can be suggested from either of its ends.
    expected_hits = 2 * num_missing * sample.node_fraction * calibration.chance_recall
    mean_chance = min(expected_hits / len(scaled), _MAX_MEAN_CHANCE)
    bounds = -scaled.max() - _SATURATED_LOGIT, -scaled.min() + _SATURATED_LOGIT
    shift = brentq(lambda shift: expit(scaled + shift).mean() - mean_chance, *bounds)
    return calibration.chance_slope, float(shift)


def fit_chances(scorer: PairScorer, split: LinkSplit) -> tuple[float, float | None]:
    """Fit a Platt scaling to the top suggestions on the training graph.

    The training graph lacks three kinds of link: validation edges, test edges, and links that the
    user's graph lacks too. Only the validation edges are known positives here. So the likelihood
    allows that any other suggestion may be a true link of one of the other two kinds.

    Returns:
        The scaling's slope, and the recall at 20 that the scaling implies. The recall is `None` if
        there are no suggestions to fit to.
    """
    graph = scorer.graph
    pairs, logits, ranks, node_fraction = _sample_suggestions(scorer)
    if not len(pairs):
        return 1.0, None
    is_fitted = ranks < _FIT_TOP
    is_val_edge = np.isin(pair_keys(pairs[is_fitted]), pair_keys(split.val.positives))
    num_held_out = len(split.val.positives) + len(split.test.positives)
    num_missing = num_held_out + (graph.num_edges + num_held_out) / _EDGES_PER_MISSING_LINK
    unknown_fraction = 1 - len(split.val.positives) / num_missing
    prior = _prior_log_odds(graph, num_missing)
    centre = logits[is_fitted].mean()  # Centring decorrelates the slope and the shift.

    def log_odds(slope: float, shift: float) -> NDArray[np.float64]:
        return np.asarray(slope * (logits - centre) + centre + shift + prior)

    def negative_log_posterior(parameters: NDArray[np.float64]) -> float:
        fitted = log_odds(*parameters)[is_fitted]
        unlabelled = fitted[~is_val_edge]
        log_likelihood = log_expit(fitted[is_val_edge]).sum()
        log_likelihood += np.log(expit(-unlabelled) + unknown_fraction * expit(unlabelled)).sum()
        penalty = np.square((parameters - _PRIOR_MEANS) / _PRIOR_DEVIATIONS).sum() / 2
        return float(penalty - log_likelihood)

    bounds = [(_MIN_SLOPE, 3), (-10, 10)]
    slope, shift = minimize(negative_log_posterior, _PRIOR_MEANS, bounds=bounds).x
    recall = expit(log_odds(slope, shift)).sum() / (2 * num_missing * node_fraction)
    return float(slope), min(float(recall), 1.0)


def _sample_suggestions(scorer: PairScorer) -> _Suggestions:
    """Return the top suggestions for a sample of the nodes.

    The nodes are chosen by a hash of their ids, so that training and prediction take the same ones.
    """
    hashes = hash_array(np.array(as_text(scorer.graph.ids), object))
    sources = np.sort(np.argsort(hashes)[:_MAX_SOURCES])
    pairs, logits, ranks = scorer.top_pairs(sources, _RECALL_TOP)
    return _Suggestions(pairs, logits.astype(np.float64), ranks, len(sources) / len(hashes))


def _prior_log_odds(graph: Graph, num_missing: float) -> float:
    """Return the log odds that a random pair is a missing link, if `num_missing` are missing."""
    _, _, num_pairs = possible_endpoints(graph)
    return float(np.log(num_missing / num_pairs))
