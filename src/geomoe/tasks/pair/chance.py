"""The ``chance`` of a suggestion, and its calibration on validation edges.

A chance supposes that the user's graph lacks a tenth of its true links. The graph at prediction
is denser than the one of training, which moves all logits up or down. So a run keeps two things
that hardly depend on the density: a slope, and the share of missing links that suggestions find.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit

from geomoe.data.links.examples import FOLDS, possible_ends
from geomoe.data.links.split import LinkSplit
from geomoe.graph import Graph, pair_keys
from geomoe.graph.subgraphs import Pairs
from geomoe.io.cells import as_text
from geomoe.tasks.pair.scoring import PairScorer
from geomoe.tasks.targets.link import LinkCalibration

_MOST_SOURCES = 3000
# Recall counts deeper lists than the fit does, since a hub's missing links overfill a short one.
_FITTED_TOP, _RECALLED_TOP = 10, 20
# A normal prior keeps the slope near 1 and the shift near 0 when few validation edges are found.
_PRIOR_MEANS, _PRIOR_DEVIATIONS = np.array([1.0, 0.0]), np.array([0.25, 1.0])
_LEAST_SLOPE = 0.05  # A better suggestion always has a higher chance.
_HIGHEST_MEAN_CHANCE = 0.9  # A nearly complete graph has fewer free pairs than it should lack.
_SATURATED_LOGIT = 50


class _Sample(NamedTuple):
    """Some nodes' top suggestions, ranked from 0, and the share of all nodes that was sampled."""

    pairs: Pairs
    logits: NDArray[np.float64]
    ranks: NDArray[np.int64]
    node_share: float


def chance_scaling(scorer: PairScorer) -> tuple[float, float]:
    """Return the slope and shift that turn a logit into the log odds of a ``chance``.

    The shift makes the chances of the top suggestions add up to the hits that the recall predicts.
    """
    graph, calibration = scorer.graph, scorer.prediction.calibration
    assert isinstance(calibration, LinkCalibration)
    missing = max(graph.num_edges, 1) / (FOLDS - 1)
    if calibration.chance_recall is None or not len((sample := _sample(scorer)).logits):
        return 1.0, _log_prior(graph, missing)
    scaled = calibration.chance_slope * sample.logits
    expected_hits = 2 * missing * sample.node_share * calibration.chance_recall
    mean_chance = min(expected_hits / len(scaled), _HIGHEST_MEAN_CHANCE)
    bounds = -scaled.max() - _SATURATED_LOGIT, -scaled.min() + _SATURATED_LOGIT
    shift = brentq(lambda shift: expit(scaled + shift).mean() - mean_chance, *bounds)
    return calibration.chance_slope, float(shift)


def fit_chances(scorer: PairScorer, split: LinkSplit) -> tuple[float, float | None]:
    """Return the slope of Platt scaling on the training graph, and the recall at 20 it implies.

    The training graph lacks three kinds of link: validation edges, test edges, and links that the
    user's graph lacks too, taken to be a ninth as many as it has. Only validation edges count as
    found, so the likelihood allows that any other suggestion may be of the other two kinds.
    """
    graph, (pairs, logits, ranks, node_share) = scorer.graph, _sample(scorer)
    if not len(pairs):
        return 1.0, None
    is_fitted = ranks < _FITTED_TOP
    is_found = np.isin(pair_keys(pairs[is_fitted]), pair_keys(split.val.linked))
    held_out = len(split.val.linked) + len(split.test.linked)
    missing = held_out + (graph.num_edges + held_out) / (FOLDS - 1)
    unseen_share, log_prior = 1 - len(split.val.linked) / missing, _log_prior(graph, missing)
    centre = logits[is_fitted].mean()  # Centring makes the two parameters independent.

    def log_odds(slope: float, shift: float) -> NDArray[np.float64]:
        return np.asarray(slope * (logits - centre) + centre + shift + log_prior)

    def loss(parameters: NDArray[np.float64]) -> float:
        fitted = log_odds(*parameters)[is_fitted]
        unfound = fitted[~is_found]
        likelihood = log_expit(fitted[is_found]).sum()
        likelihood += np.log(expit(-unfound) + unseen_share * expit(unfound)).sum()
        return float(
            np.square((parameters - _PRIOR_MEANS) / _PRIOR_DEVIATIONS).sum() / 2 - likelihood
        )

    slope, shift = minimize(loss, _PRIOR_MEANS, bounds=[(_LEAST_SLOPE, 3), (-10, 10)]).x
    recall = expit(log_odds(slope, shift)).sum() / (2 * missing * node_share)
    return float(slope), min(float(recall), 1.0)


def _sample(scorer: PairScorer) -> _Sample:
    """Choose nodes by a hash of their ids, so that training and prediction take the same ones."""
    hashes = hash_array(np.array(as_text(scorer.graph.ids), object))
    sources = np.sort(np.argsort(hashes)[:_MOST_SOURCES])
    pairs, logits, ranks = scorer.top_pairs(sources, _RECALLED_TOP)
    return _Sample(pairs, logits.astype(np.float64), ranks, len(sources) / len(hashes))


def _log_prior(graph: Graph, missing: float) -> float:
    """Return the log odds that a random pair is one of so many missing links."""
    return float(np.log(missing / possible_ends(graph)[2]))
