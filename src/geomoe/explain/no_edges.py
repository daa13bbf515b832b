"""Trains a baseline that sees the node features and no edges, to show whether the edges help.

A weak baseline would make the edges look useful when they are not. So several unlike models are
trained, and validation chooses the best one, or the best mean of some of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.extmath import randomized_svd

from geomoe.config.recipes import resolve_settings
from geomoe.data.prepared import PreparedGraph
from geomoe.explain.perturbations import Matrix, Nodes
from geomoe.explain.session import InferenceSession
from geomoe.graph import Graph
from geomoe.tasks.inspection import dataset_profile
from geomoe.tasks.node import NodeTask
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.evaluation import weigh_candidates

MAX_ROWS = 20_000  # The most samples that are taken from each part of the split.

_MAX_NETWORK_NODES = 250_000
_SETTINGS_WITHOUT_EDGES = {
    "experts": "euclidean",
    "label_inputs": False,
    "structural_features": False,
    "graph_positions": False,
}
# Beyond the first number of features, a model gets the second number of SVD components instead.
# Ridge regression's limit applies only if the training samples exceed it too.
_MAX_RIDGE_SIZE, _RIDGE_COMPONENTS = 3000, 256
_MAX_TREE_FEATURES, _TREE_COMPONENTS = 128, 48
_RIDGE_PENALTIES = (0.3, 3, 30, 1000)
_NUM_TREES, _ROWS_PER_TREE, _USUAL_TREE_TARGETS = 60, 4000, 16


class Predictions(NamedTuple):
    """One model's predictions for the validation and the test samples, with a row for each."""

    val: NDArray[Any]
    test: NDArray[Any]


def tabular_predictions(
    features: Sequence[Matrix],
    targets: NDArray[Any],
    val_score: Callable[[NDArray[Any]], float],
    other_models: Sequence[Predictions] = (),
) -> NDArray[Any]:
    """Fit ridge regression and extra trees, and predict by the best mean of any of the models.

    Args:
        features: The features of the training, the validation and the test samples.
        targets: What to predict for the training samples, with shape `(samples, outputs)`.
        val_score: Scores predictions for the validation samples. Higher is better.
        other_models: The predictions of any further models, which compete with those two.

    Returns:
        The predictions for the test samples.
    """
    if sparse.issparse(features[0]):
        features = [normalize(x) for x in features]
    else:
        scaler = StandardScaler().fit(features[0])
        features = [scaler.transform(x).clip(-10, 10) for x in features]
    if min(features[0].shape) > _MAX_RIDGE_SIZE:
        features = _svd_reduced(features, _RIDGE_COMPONENTS)
    ridges = (_ridge_predictions(features, targets, penalty) for penalty in _RIDGE_PENALTIES)
    best_ridge = max(ridges, key=lambda ridge: val_score(ridge.val))
    models = [best_ridge, _tree_predictions(features, targets), *other_models]
    subsets = (subset for size in range(len(models)) for subset in combinations(models, size + 1))
    best = max(subsets, key=lambda subset: val_score(np.mean([m.val for m in subset], axis=0)))
    return np.asarray(np.mean([model.test for model in best], axis=0))


def network_predictions(
    session: InferenceSession, task: NodeTask, train: Nodes, val: Nodes, test: Nodes
) -> Predictions:
    """Train the default recipe's first preset without edges, and return probabilities or numbers.

    It trains on all of the task's training nodes or, in a very large graph or one of several
    tables, only on `train`.
    """
    dataset, features, ids = session.prepared.dataset, session.prepared.features, session.graph.ids
    features, nodes = features.without_summaries(), None
    if len(ids) > _MAX_NETWORK_NODES or dataset.num_samples < len(ids):
        nodes = np.unique(np.concatenate([train, val, test]))
        task, features, ids = task.subset(nodes), features.subset(nodes), ids[nodes]
        val, test = nodes.searchsorted(val), nodes.searchsorted(test)
    dataset = dataset.with_graph(Graph.from_positions(np.empty((0, 2)), ids), nodes)
    prepared = PreparedGraph(dataset, features, np.arange(len(ids)), is_reusable=False)
    # A regression must learn on the model's own scale, on which the two are compared.
    settings = session.pipeline.ensemble.main_network.settings
    label_scale = settings.model_dump(include={"label_transform", "point_estimate"})
    profile = dataset_profile(task, prepared)
    presets = resolve_settings("auto", _SETTINGS_WITHOUT_EDGES | label_scale, profile)[:1]
    runtime = replace(session.runtime, progress=False)
    with torch.enable_grad():
        trainer = EnsembleTrainer(task, prepared, presets, session.prepared.seed, runtime)
        candidates = trainer.train()
    ensemble, _ = weigh_candidates(task, candidates, trainer.prepared)
    calibration = ensemble.calibration
    logits = calibration.double_logits(ensemble.output(trainer.prepared).logits).cpu().numpy()
    return Predictions(calibration.activate(logits[val]), calibration.activate(logits[test]))


def _ridge_predictions(
    features: Sequence[Matrix], targets: NDArray[Any], penalty: float
) -> Predictions:
    """Fit ridge regression on the first of the three `features`, and predict the other two."""
    from sklearn.linear_model import Ridge  # Prediction does not need it.

    # The solver that takes all targets at once fits no intercept to sparse features, so the
    # targets are centred here.
    mean, ridge = targets.mean(axis=0), Ridge(penalty, fit_intercept=False, solver="cholesky")
    val, test = _predict(ridge.fit(features[0].astype(float), targets - mean), features)
    return Predictions(val + mean, test + mean)


def _tree_predictions(features: Sequence[Matrix], targets: NDArray[Any]) -> Predictions:
    """Fit extra trees on the first of the three `features`, and predict the other two."""
    from sklearn.ensemble import ExtraTreesRegressor  # Prediction does not need it.

    if features[0].shape[1] > _MAX_TREE_FEATURES:
        features = _svd_reduced(features, _TREE_COMPONENTS)
    (num_rows, width), num_targets = features[0].shape, targets.shape[1]
    # The time of a split grows with the targets, so with many targets each tree gets fewer rows.
    max_rows = _ROWS_PER_TREE * _USUAL_TREE_TARGETS // max(num_targets, _USUAL_TREE_TARGETS)
    forest = ExtraTreesRegressor(
        _NUM_TREES,
        min_samples_leaf=3,
        max_features=1.0 if width <= 16 else 0.5,
        bootstrap=num_rows > max_rows,
        max_samples=max_rows if num_rows > max_rows else None,
        random_state=0,
    )
    forest.fit(features[0], targets[:, 0] if num_targets == 1 else targets)
    return _predict(forest, features)


def _predict(model: Any, features: Sequence[Matrix]) -> Predictions:
    """Return a scikit-learn model's predictions for the validation and the test features."""
    return Predictions(*(model.predict(x).reshape(x.shape[0], -1) for x in features[1:]))


def _svd_reduced(features: Sequence[Matrix], width: int) -> list[NDArray[Any]]:
    """Project each part's features onto the leading singular vectors of the training features."""
    train = features[0]
    directions = randomized_svd(train, min(width, *train.shape), n_iter=3, random_state=0)[2].T
    return [x @ directions for x in features]
