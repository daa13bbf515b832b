"""Tests whether the unlabelled nodes look like those on which the model was scored.

This is a classifier two-sample test (Lopez-Paz and Oquab 2017): if a forest can tell the two groups
apart, a score on one of them says little about the other.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from geomoe.data.splits import Split
from geomoe.explain.findings import CovariateShift, Estimate
from geomoe.explain.perturbations import Nodes
from geomoe.explain.session import InferenceSession
from geomoe.features.structure import adjacency_matrix
from geomoe.io.split_words import TEST, TRAIN, VAL
from geomoe.tasks.metrics import evaluation_mask, per_sample_auc

_MIN_NODES, _MAX_NODES = 10, 1000  # In each of the two groups.
_MIN_SCORED_NODES = 100  # If fewer were scored, all labelled nodes stand in for them.
_MAX_FEATURES, _COMPONENTS = 128, 24  # More features than the first are reduced to the second.
_NUM_TREES = 50
# A shift is reported from this ROC AUC, if the whole 95% interval lies above the second value.
_CLEAR_AUC, _SURE_AUC = 0.7, 0.6
_MAX_NAMED, _MIN_RELATIVE_IMPORTANCE = 3, 0.5


def covariate_shift(
    session: InferenceSession, split: Split, has_label: NDArray[np.bool_]
) -> CovariateShift | None:
    """Return how the unlabelled nodes differ from the scored ones, if they clearly do."""
    from sklearn.ensemble import RandomForestClassifier  # Prediction does not need it.

    is_labelled, is_scored = np.isin(split, (TRAIN, VAL, TEST)), evaluation_mask(split)
    if is_scored.sum() < _MIN_SCORED_NODES:
        is_scored = is_labelled
    rng, is_sample = session.new_rng(), np.arange(len(split)) < session.prepared.dataset.num_samples
    is_blank = is_sample & ~has_label
    groups = [rng.permutation(np.flatnonzero(m))[:_MAX_NODES] for m in (is_scored, is_blank)]
    if min(map(len, groups)) < _MIN_NODES:
        return None
    nodes = np.sort(np.concatenate(groups))
    (x, names), is_unlabelled = _describe_nodes(session, nodes, split), is_blank[nodes]
    forest = RandomForestClassifier(_NUM_TREES, min_samples_leaf=3, oob_score=True, random_state=0)
    scores = forest.fit(x, is_unlabelled).oob_decision_function_[:, 1:]
    auc = per_sample_auc(scores, is_unlabelled[:, None])
    estimate = Estimate.from_proportion(auc.values, auc.effective_size)
    if estimate.value < _CLEAR_AUC or estimate.low < _SURE_AUC:
        return None
    importance: dict[str, float] = defaultdict(float)
    for name, value in zip(names, forest.feature_importances_, strict=True):
        importance[name] += value
    ranked = sorted(importance, key=lambda name: -importance[name])[:_MAX_NAMED]
    least = _MIN_RELATIVE_IMPORTANCE * importance[ranked[0]]
    return CovariateShift(
        count=int(is_blank.sum()),
        roc_auc=estimate.value,
        inputs=[name for name in ranked if importance[name] >= least],
    )


def _describe_nodes(
    session: InferenceSession, nodes: Nodes, split: Split
) -> tuple[NDArray[Any], list[str]]:
    """Return a row of numbers for each node, and what a sentence should call each column."""
    degrees, settings = session.graph.degrees[nodes], session.prediction.settings
    labelled_neighbours = adjacency_matrix(session.graph, None)[nodes] @ (split == TRAIN)
    curvature = session.prepared.curvature_profile(settings)[nodes, 0]
    blocks = [degrees, curvature, labelled_neighbours / np.maximum(degrees, 1)]
    names = ["degree", "curvature", "share of labelled neighbours"]
    if columns := session.columns:
        [x] = session.unscaled_features(nodes)
        if x.shape[1] > _MAX_FEATURES:
            blocks.append(x @ randomized_svd(x, _COMPONENTS, n_iter=3, random_state=0)[2].T)
            names += ["features"] * blocks[-1].shape[1]
        else:
            blocks.append(x.toarray() if sparse.issparse(x) else x)
            names += [f"“{columns.names[column]}”" for column in columns.column_of_feature]
    return np.column_stack(blocks), names
