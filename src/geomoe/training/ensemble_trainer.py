"""Trains the candidates for an ensemble. All training goes through here.

A *preset* is one named set of settings from the recipe. A *candidate* is a model that is trained
with a preset, or with a random variation of one. `evaluate` later chooses among the candidates.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from geomoe._util.array_store import stored
from geomoe._util.console import log
from geomoe._util.ranks import once_per_machine, rank_and_world_size
from geomoe.config.models import CustomExperts, model_spec
from geomoe.config.settings import Settings
from geomoe.data.earlier_split import remember_learned_samples
from geomoe.data.encoder import InputEncoder
from geomoe.data.observed_labels import ObservedLabels
from geomoe.data.positions import spectral_positions
from geomoe.data.prepared import PreparedGraph
from geomoe.data.splits import OTHER_TABLE
from geomoe.data.training_graph import TrainingGraphState, pack_ids
from geomoe.io.split_words import TRAIN
from geomoe.tasks.base import Task
from geomoe.tasks.inspection import check_sees_only_the_past, is_large
from geomoe.tasks.label_inputs import observe_labels
from geomoe.tasks.pair.task import PairTask
from geomoe.tasks.targets.base import LabelTarget
from geomoe.training.batch_size import full_batches_in_memory
from geomoe.training.boosting import TreeTrainer
from geomoe.training.callbacks import Callback
from geomoe.training.candidate import Candidate
from geomoe.training.ensemble import Ensemble
from geomoe.training.loop import NetworkTrainer
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor, Predictor
from geomoe.training.random_stream import RandomStream
from geomoe.training.runtime import Runtime, threads_for
from geomoe.training.scheduler import Save, Scheduler
from geomoe.training.time_limit import TimeLimit, variation_number
from geomoe.training.trainer import Trainer
from geomoe.training.tree_samples import MAX_TREE_NODES
from geomoe.training.warm_start import WarmStart


class EnsembleTrainer:
    """Trains models for one task on one graph, which they share.

    Attributes:
        prepared: The graph, with the positions and training labels that the presets need.
        training_graph: What the run will store about that graph.
    """

    def __init__(
        self,
        task: Task,
        prepared: PreparedGraph,
        presets: Sequence[Settings],
        seed: int,
        runtime: Runtime,
        custom_experts: CustomExperts | None = None,
        positions: NDArray[Any] | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        """Check that every preset can train on this graph, and compute the inputs that they share.

        A resumed run passes its saved `positions`, which are the nodes' positional encodings.
        With a `warm_start`, each network begins with the weights of an earlier one.
        """
        self.warm_start = warm_start
        self.task, self.presets, self.seed = task, presets, seed
        self.runtime, self.custom_experts = runtime, custom_experts or {}
        for preset in presets:
            model_spec(preset).check(preset, task.name, prepared.graph)
            task.check_settings(preset)
            if prepared.dataset.fit_before is not None:
                check_sees_only_the_past(preset)
        needing_positions = [p for p in presets if p.takes_positions]
        if positions is None and needing_positions:
            positions = once_per_machine(partial(_positions, prepared, needing_positions[0]))
        self.prepared = replace(
            prepared,
            positions=positions,
            observed_labels=once_per_machine(partial(_training_labels, task, presets)),
            seed=seed,
            threads=runtime.threads,
            progress=runtime.progress,
        )
        self.training_graph = _training_graph_state(task, self.prepared)
        if warm_start:
            earlier = warm_start.earlier.training_graph
            self.training_graph = remember_learned_samples(self.training_graph, earlier)

    def start(self, settings: Settings, encoder: InputEncoder | None = None) -> Trainer:
        """Return the trainer of a new model. A resumed one passes its saved `encoder`."""
        task, prepared, device = self.task, self.prepared, self.runtime.device
        # This fills the curvature cache. Measuring needs all ranks, so it cannot wait for
        # `once_per_machine` below, which runs on only one rank of each machine.
        prepared.curvature_profile(settings)
        encoder = encoder or once_per_machine(lambda: InputEncoder.fit(prepared, settings))
        # Each variation has a seed of its own, so that its errors differ from its parent's.
        random = RandomStream(self.seed + (variation_number(settings) << 32), device)
        with random.in_use():
            predictor = NetworkPredictor.untrained(
                type(task),
                task.target,
                prepared.preprocessor,
                encoder,
                settings,
                self.custom_experts,
                device,
            )
        if settings.is_trees:
            nodes = task.labelled_nodes(settings, torch.device("cpu"), MAX_TREE_NODES)
            assert nodes is not None
            shortcuts = self.warm_start.for_trees(settings) if self.warm_start else ()
            return TreeTrainer(predictor, nodes, prepared, random, *shortcuts)
        trainer = NetworkTrainer(predictor, task, prepared, random)
        if self.warm_start:
            with random.in_use():
                weights = self.warm_start.weights_for(
                    predictor, task, prepared, self.custom_experts
                )
            trainer.start_from(weights)
        if settings == self.presets[0]:
            _report_batching(trainer)
        return trainer

    def train(
        self,
        save: Save | None = None,
        resumed: Sequence[Candidate] = (),
        limit: TimeLimit | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> list[Predictor]:
        """Train each preset, and then variations if a time limit leaves room for them.

        Args:
            save: Called now and then with all the candidates, to save their progress.
            resumed: The candidates of a stopped training, to carry on with.
            limit: The user's limit on the time of the whole fit.
            callbacks: The user's functions to call after each epoch.

        Returns:
            Every candidate that trained without diverging.

        Raises:
            DivergenceError: If every network diverged.
        """
        candidates = list(resumed) or [*map(Candidate, self.presets)]
        workers = self._num_workers(has_variations=limit is not None)
        for settings in self.presets if workers > 1 else ():
            # These are shared, and curvature uses all threads, so the workers must find them ready.
            self.prepared.curvature_profile(settings)
            if settings.takes_dense_x and settings.structural_features:
                self.prepared.centralities(settings)
        scheduler = Scheduler(
            candidates,
            self.start,
            self.task,
            self.runtime,
            workers,
            self.seed,
            save,
            limit,
            callbacks,
        )
        with threads_for(self.prepared.graph):
            return scheduler.run()

    def _num_workers(self, has_variations: bool) -> int:
        """Return how many candidates may train at once.

        They take turns on a GPU, and under `torchrun`, where the ranks must stay in step. They also
        do if they would need much memory together, or if a user's experts might share some state.
        """
        prepared, runtime = self.prepared, self.runtime
        is_alone = rank_and_world_size()[1] == 1 and runtime.device.type == "cpu"
        if not is_alone or self.custom_experts or is_large(prepared.graph):
            return 1
        count = runtime.cores if has_variations else min(runtime.cores, len(self.presets))
        num_classes = len(self.task.target.classes)
        return max(1, min(count, full_batches_in_memory(self.presets, prepared, num_classes)))

    def pipeline(self, ensemble: Ensemble) -> Pipeline:
        """Return the model that predicts with `ensemble`."""
        task, preprocessor = self.task, self.prepared.preprocessor
        return Pipeline(
            task.name,
            task.target,
            task.options,
            self.seed,
            preprocessor,
            self.training_graph,
            ensemble,
        )


def _positions(prepared: PreparedGraph, settings: Settings) -> NDArray[Any]:
    """Return the graph's leading eigenvectors, which serve as positional encodings."""
    graph, weights = prepared.graph, prepared.arc_weights(settings)
    key = prepared.store_key("positions", lambda: [graph.fingerprint(), weights])
    with threads_for(graph):
        return stored(key, lambda: [spectral_positions(graph, weights)])[0]


def _training_labels(task: Task, presets: Sequence[Settings]) -> ObservedLabels | None:
    """Return the training nodes' labels as model inputs, or `None` if no preset takes labels."""
    settings, nodes = next((p for p in presets if p.takes_labels), None), task.node_labels()
    if settings is None or nodes is None:
        return None
    assert isinstance(task.target, LabelTarget)
    is_known = nodes.split == TRAIN
    calibration = task.initial_calibration(settings)  # It has the scale of a numeric label.
    return observe_labels(
        nodes.labels,
        is_known,
        nodes.labels[is_known],
        task.target,
        calibration,
        settings.label_components,
    )


def _training_graph_state(task: Task, prepared: PreparedGraph) -> TrainingGraphState:
    """Collect what prediction needs of the training graph: ids, edges, positions and labels.

    The `sketch` is a short summary of each node's features. It lets prediction tell a node that
    was trained on from another graph's node with the same id.
    """
    graph, nodes = prepared.graph, task.node_labels()
    state = TrainingGraphState(
        once_per_machine(partial(pack_ids, graph)), graph.edges, positions=prepared.positions
    )
    if nodes:
        split = np.where(
            np.arange(graph.num_nodes) < prepared.dataset.num_samples, nodes.split, OTHER_TABLE
        )
        state = replace(state, labels=nodes.labels, split=split.astype(np.int8))
    if isinstance(task, PairTask):
        val, test = (part.positives.astype(np.int32) for part in (task.split.val, task.split.test))
        state = replace(state, val_edges=val, test_edges=test)
    if (identities := prepared.dataset.identities(prepared.features.own_hashes)) is not None:
        state = replace(state, identities=pack_ids(replace(graph, ids=identities)))
    if graphs := prepared.encoded_graphs:
        return replace(state, fingerprints=graphs.fingerprints(prepared.features.table))
    if nodes or prepared.positions is not None:
        state = replace(state, sketch=once_per_machine(prepared.features.sketch))
    return state


def _report_batching(trainer: Trainer) -> None:
    """Tell the user if training is in mini-batches, or if several ranks do the same work."""
    if trainer.batch_size is not None:
        log.info("Training in mini-batches of %s.", f"{trainer.batch_size:,}")
    elif rank_and_world_size()[1] > 1:
        log.info("Every rank runs the full batch. To share the work, set batch_size.")
