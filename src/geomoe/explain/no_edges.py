"""The rival that sees the features and no edges: the best of some unlike models and their means."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.extmath import randomized_svd

from geomoe._util.texts import packed
from geomoe.config.recipes import resolve_settings
from geomoe.data.memory import Memory
from geomoe.explain.bench import Bench
from geomoe.explain.changes import Nodes, Rows
from geomoe.tasks.labelled import LabelledTask
from geomoe.training import candidates
from geomoe.training.blend import Blend

MOST_ROWS = 20_000

_MOST_NODES = 250_000
_BLIND = {"experts": "euclidean"} | dict.fromkeys(
    ["label_inputs", "structural_features", "graph_positions"], False
)
_WIDEST_FOR_TREES, _COMPONENTS = 128, 48
_MOST_SOLVED, _COMPONENTS_SOLVED = 3000, 256
_PENALTIES = (0.3, 3, 30, 1000)
_TREES, _ROWS_PER_TREE, _MOST_TARGETS = 60, 4000, 16


def without_edges(
    train: Rows,
    targets: NDArray[Any],
    asked: Sequence[Rows],
    merit: Callable[[NDArray[Any]], float],
    others: Sequence[Sequence[NDArray[Any]]] = (),
) -> NDArray[Any]:
    """Predicts the second of ``asked``, by whatever has the highest ``merit`` on the first.

    That is ridge regression, trees, one of the ``others`` that predicted both, or a mean.
    """
    if sparse.issparse(train):
        train, *asked = (normalize(own) for own in (train, *asked))
    else:
        scaler = StandardScaler().fit(train)
        train, *asked = (scaler.transform(own).clip(-10, 10) for own in (train, *asked))

    if min(train.shape) > _MOST_SOLVED:
        train, *asked = _reduced(train, asked, _COMPONENTS_SOLVED)

    def predictions(model: Any, rows: Sequence[Rows]) -> list[NDArray[Any]]:
        return [model.predict(own).reshape(own.shape[0], -1) for own in rows]

    # Centred here, as the solver that takes all targets at once fits sparse rows no intercept.
    mean = targets.mean(axis=0)
    ridges = (Ridge(alpha, fit_intercept=False, solver="cholesky") for alpha in _PENALTIES)
    fitted = (
        predictions(ridge.fit(train.astype(float), targets - mean), asked) for ridge in ridges
    )
    linear = max(([part + mean for part in own] for own in fitted), key=lambda own: merit(own[0]))
    if train.shape[1] > _WIDEST_FOR_TREES:
        train, *asked = _reduced(train, asked, _COMPONENTS)
    # The time of a split grows with the targets, so with many each tree gets fewer rows.
    rows = _ROWS_PER_TREE * _MOST_TARGETS // max(targets.shape[1], _MOST_TARGETS)
    is_many = len(train) > rows
    forest = ExtraTreesRegressor(
        _TREES,
        min_samples_leaf=3,
        max_features=1.0 if train.shape[1] <= 16 else 0.5,
        bootstrap=is_many,
        max_samples=rows if is_many else None,
        random_state=0,
    )
    trees = predictions(
        forest.fit(train, targets[:, 0] if targets.shape[1] == 1 else targets), asked
    )
    models = [linear, trees, *others]
    teams = (team for size in range(len(models)) for team in combinations(models, size + 1))
    means = ([np.mean(parts, axis=0) for parts in zip(*team, strict=True)] for team in teams)
    return np.asarray(max(means, key=lambda own: merit(own[0]))[1])


def network_without_edges(
    task: LabelledTask, bench: Bench, train: Nodes, *parts: Nodes
) -> list[NDArray[Any]]:
    """Probabilities or numbers for each part, by the default recipe's first preset, made flat.

    Of a very large graph, it sees ``train`` and the parts alone.
    """
    scene, settings = bench.scene, bench.blend.members[0].settings
    runtime, ids = replace(scene.runtime, progress=False), task.data.graph.ids
    if len(ids) > _MOST_NODES:
        seen = np.unique(np.concatenate([train, *parts]))
        task, parts = task.without_edges(seen), tuple(map(seen.searchsorted, parts))
    else:
        task = task.without_edges()
    same_scale = settings.model_dump(include={"label_transform", "point_estimate"})
    presets = resolve_settings("auto", _BLIND | same_scale, task.facts)[:1]
    with runtime.in_use(gradients=True):
        job = candidates.Job.of(
            task, presets, scene.seed, runtime, memory=Memory(packed([]), task.data.graph.edges)
        )
        members = candidates.train(job, presets)
    blend = Blend.of(task, members, job.scene, job.memory)
    blind = Bench(blend, job.scene, np.arange(task.data.graph.num_nodes))
    logits = blind.read_out(blind.inference.output.logits).cpu().numpy()
    return [logits[own] if task.predicts_numbers else task.chances(logits[own]) for own in parts]


def _reduced(train: Rows, asked: Sequence[Rows], width: int) -> list[NDArray[Any]]:
    directions = randomized_svd(train, min(width, *train.shape), n_iter=3, random_state=0)[2].T
    return [own @ directions for own in (train, *asked)]
