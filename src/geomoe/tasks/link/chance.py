"""The ``chance`` of a suggestion, and its calibration on validation edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from geomoe.data.link_examples import FOLDS, possible_ends
from geomoe.data.links import LinkSplit
from geomoe.graph import Graph, pair_keys
from geomoe.tasks.base import Readout
from geomoe.tasks.link.decoding import Ranker

_MOST_SOURCES, _TOP = 3000, 10
# A normal prior keeps the slope near 1 and the shift near 0 when few validation edges are found.
_PRIOR_MEANS, _PRIOR_DEVIATIONS = np.array([1.0, 0.0]), np.array([0.25, 1.0])
_LEAST_SLOPE = 0.05  # A better suggestion always has a higher chance.


def chances(graph: Graph, logits: NDArray[Any], readout: Readout) -> NDArray[Any]:
    """Return the probability that each pair is among a missing tenth of the graph's links."""
    log_prior = _log_prior(graph, max(graph.num_edges, 1) / (FOLDS - 1))
    return np.asarray(expit(readout.chance_slope * logits + readout.chance_shift + log_prior))


def fit_chances(ranker: Ranker, split: LinkSplit, seed: int) -> tuple[float, float]:
    """Return the slope and shift of Platt scaling, fitted to suggestions on the training graph.

    That graph lacks the validation edges, the test edges, of which only the number is read, and
    the tenth that a chance supposes to be missing from the user's graph. So the likelihood takes
    only a share of the missing links to be validation edges.
    """
    graph, rng = ranker.graph, np.random.default_rng([seed, 4])
    sources = np.sort(rng.permutation(graph.num_nodes)[:_MOST_SOURCES])
    targets, logits = (found[:, :_TOP] for found in ranker.shortlists(sources, _TOP))
    if not (is_real := np.isfinite(logits)).any():
        return 1.0, 0.0
    pairs = np.stack([np.repeat(sources, is_real.sum(axis=1)), targets[is_real]], axis=1)
    is_found = np.isin(pair_keys(pairs), pair_keys(split.val.linked))
    held_out = len(split.val.linked) + len(split.test.linked)
    missing = held_out + (graph.num_edges + held_out) / (FOLDS - 1)
    unseen_share, log_prior = 1 - len(split.val.linked) / missing, _log_prior(graph, missing)
    centre = float(logits[is_real].mean())  # Centring makes the two parameters independent.
    centred = logits[is_real].astype(np.float64) - centre

    def loss(parameters: NDArray[np.float64]) -> float:
        log_odds = parameters[0] * centred + centre + parameters[1] + log_prior
        unfound = log_odds[~is_found]
        likelihood = log_expit(log_odds[is_found]).sum()
        likelihood += np.log(expit(-unfound) + unseen_share * expit(unfound)).sum()
        return float(
            np.square((parameters - _PRIOR_MEANS) / _PRIOR_DEVIATIONS).sum() / 2 - likelihood
        )

    slope, shift = minimize(loss, _PRIOR_MEANS, bounds=[(_LEAST_SLOPE, 3), (-10, 10)]).x
    return float(slope), float(shift + (1 - slope) * centre)


def _log_prior(graph: Graph, missing: float) -> float:
    """Return the log odds that a random pair is one of so many missing links."""
    return float(np.log(missing / possible_ends(graph)[2]))
