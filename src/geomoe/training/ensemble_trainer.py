"""Trains the candidates for an ensemble, one after another. All training goes through here.

A *preset* is one named set of settings from the recipe. A *candidate* is a network that was trained
with a preset, or with a random variation of one. `Ensemble.fit` later chooses among the candidates.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geomoe._util.console import log
from geomoe._util.errors import DivergenceError
from geomoe._util.ranks import on_main_process, once_per_machine, rank_and_world_size
from geomoe.config.models import CustomExperts, model_spec
from geomoe.config.settings import Settings
from geomoe.config.space import mutate_settings
from geomoe.data.encoder import InputEncoder
from geomoe.data.observed_labels import ObservedLabels
from geomoe.data.prepared import PreparedGraph
from geomoe.data.training_graph import TrainingGraphState, pack_ids
from geomoe.features.positions import spectral_positions
from geomoe.features.scaling import Standardiser
from geomoe.features.structure import adjacency_matrix
from geomoe.io.split_words import TRAIN
from geomoe.tasks.base import Task
from geomoe.tasks.label_inputs import observe_labels
from geomoe.tasks.targets.base import LabelTarget
from geomoe.training.checkpoint import Checkpoint
from geomoe.training.ensemble import Ensemble
from geomoe.training.loop import Trainer
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor, Predictor
from geomoe.training.random_stream import RandomStream
from geomoe.training.runtime import Runtime

_CLEAR_GAIN = 0.03  # The share by which a deeper network must lower the validation loss.


class Progress(NamedTuple):
    """The candidates that have finished, and the presets that have not been started."""

    finished: Sequence[Predictor]
    untried: Sequence[Settings]


class Resumption(NamedTuple):
    """Where a stopped training carries on. The last three fields describe its last network."""

    progress: Progress
    settings: Settings
    encoder: InputEncoder
    checkpoint: Checkpoint


class TimeBudget(NamedTuple):
    """Time in which to train variations of the best candidates, after the presets.

    Attributes:
        seconds: The total time, counted from the start of training.
        fixed: The names of the settings that the user chose, which variations keep.
    """

    seconds: float
    fixed: Sequence[str] = ()


class EnsembleTrainer:
    """Trains networks for one task on one graph, which they share.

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
    ) -> None:
        """Check that every preset can train on this graph, and compute the inputs that they share.

        A resumed run passes its saved `positions`, which are the nodes' positional encodings.
        """
        self.task, self.presets, self.seed = task, presets, seed
        self.runtime, self.custom_experts = runtime, custom_experts or {}
        for preset in presets:
            model_spec(preset).check(preset, task.name, prepared.graph)
        needing_positions = [p for p in presets if p.takes_dense_x and p.graph_positions]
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

    def start(self, settings: Settings, encoder: InputEncoder | None = None) -> Trainer:
        """Return the trainer of a new network. A resumed one passes its saved `encoder`."""
        task, prepared, device = self.task, self.prepared, self.runtime.device
        # This fills the curvature cache. Measuring needs all ranks, so it cannot wait for
        # `once_per_machine` below, which runs on only one rank of each machine.
        prepared.curvature_profile(settings)
        encoder = encoder or once_per_machine(lambda: InputEncoder.fit(prepared, settings))
        random = RandomStream(_candidate_seed(self.seed, settings), device)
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
        return Trainer(predictor, task, prepared, random)

    def train(
        self,
        save: Callable[[Trainer, Progress], None] | None = None,
        resumed: Resumption | None = None,
        budget: TimeBudget | None = None,
    ) -> list[Predictor]:
        """Train each preset, and then variations while `budget` lasts.

        Args:
            save: Called now and then with the candidate in training and the progress so far.
            resumed: The state of a stopped training to carry on from.
            budget: The time for variations, if any are wanted.

        Returns:
            Every candidate that trained without diverging.

        Raises:
            DivergenceError: If every candidate diverged.
        """
        progress = resumed.progress if resumed else Progress([], self.presets)
        finished, untried = list(progress.finished), list(progress.untried)
        start, longest, failure, num_started = monotonic(), 0.0, None, len(finished)
        is_sole_candidate = len(self.presets) == 1 and not budget
        while True:
            began = monotonic()
            if resumed:
                trainer = self.start(resumed.settings, resumed.encoder)
                resumed.checkpoint.restore(trainer)
                log.info("Resuming after epoch %d.", len(trainer.predictor.history))
                resumed = None
            elif untried:
                if _is_needlessly_deep(settings := untried.pop(0), finished):
                    continue
                trainer = self.start(settings)
            elif budget and finished and _fits_budget(began + longest - start, budget):
                trainer = self.start(_variation(finished, budget.fixed, self.seed, num_started))
            elif finished or failure is None:
                return finished
            else:
                raise failure
            num_started += 1
            if not finished:
                _report_batching(trainer)
            save_this = save and partial(save, trainer, Progress(finished, untried))
            try:
                finished.append(_train_candidate(trainer, save_this, is_sole_candidate))
            except DivergenceError as error:
                failure = error
                if not is_sole_candidate:
                    log.warning("Preset %s diverged, and is left out.", trainer.settings.preset)
            del trainer, save_this  # Frees this candidate's inputs before the next one's are made.
            longest = max(longest, monotonic() - began)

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
    """Return the graph's leading eigenvectors, which serve as positional encodings.

    The main process computes them for all machines, because machines round differently.
    """
    adjacency = adjacency_matrix(prepared.graph, prepared.arc_weights(settings))
    return on_main_process(lambda: spectral_positions(adjacency))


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
        state = replace(state, labels=nodes.labels, split=nodes.split.astype(np.int8))
    if nodes or prepared.positions is not None:
        state = replace(state, sketch=once_per_machine(prepared.features.sketch))
    return state


def _report_batching(trainer: Trainer) -> None:
    """Tell the user if training is in mini-batches, or if several ranks do the same work."""
    if trainer.batch_size is not None:
        log.info("Training in mini-batches of %s.", f"{trainer.batch_size:,}")
    elif rank_and_world_size()[1] > 1:
        log.info("Every rank runs the full batch. To share the work, set batch_size.")


def _train_candidate(
    trainer: Trainer, save: Callable[[], None] | None, is_sole_candidate: bool
) -> Predictor:
    """Train one candidate, and log its score unless it is the only one.

    If training diverges, the error is raised again with advice on the settings.
    """
    name, encoder = trainer.settings.preset or trainer.settings.model, trainer.predictor.encoder
    try:
        predictor = trainer.train("Training" if is_sole_candidate else f"Training {name}", save)
    except DivergenceError as error:
        has_matrix = encoder.includes_matrix(trainer.prepared.preprocessor)
        could_scale = has_matrix and not isinstance(encoder.matrix_scaling, Standardiser)
        advice = ", or set feature_scaling=standard" if could_scale else ""
        raise DivergenceError(f"{error} Lower learning_rate{advice}.", error.epoch) from None
    if not is_sole_candidate:
        score = f"validation {trainer.validator.samples.metric} {predictor.best.val_score:.1%}"
        log.info("Preset %s: %s after %d epochs.", name, score, len(predictor.history))
    return predictor


def _is_needlessly_deep(settings: Settings, finished: Sequence[Predictor]) -> bool:
    """Return whether to skip a preset that is deeper than any so far.

    Depth is slow, so it grows further only while the deepest candidate is clearly the best.
    """
    depths = {candidate.settings.num_layers for candidate in finished}
    if len(depths) < 2 or settings.num_layers <= max(depths):
        return False
    deepest = min(c.best.val_loss for c in finished if c.settings.num_layers == max(depths))
    shallower = min(c.best.val_loss for c in finished if c.settings.num_layers < max(depths))
    return deepest > (1 - _CLEAR_GAIN) * shallower


def _fits_budget(expected_seconds: float, budget: TimeBudget) -> bool:
    return on_main_process(lambda: expected_seconds < budget.seconds)  # Ranks' clocks differ.


def _variation(
    finished: Sequence[Predictor], fixed: Sequence[str], seed: int, number: int
) -> Settings:
    """Return random changes to a candidate's settings, most often to those of the best one.

    The result's preset is called `PARENT+NUMBER`.
    """
    rng = np.random.default_rng([seed, number])
    ranked = sorted(finished, key=lambda candidate: candidate.best.val_loss)
    parent = ranked[min(int(rng.geometric(0.4)), len(ranked)) - 1].settings
    name = f"{(parent.preset or parent.model).partition('+')[0]}+{number}"
    return mutate_settings(parent, fixed, rng).model_copy(update={"preset": name})


def _candidate_seed(seed: int, settings: Settings) -> int:
    """Return a different seed for each variation, so that its errors differ from its parent's."""
    number = (settings.preset or "").partition("+")[2]
    return seed + (int(number) << 32 if number.isdecimal() else 0)
