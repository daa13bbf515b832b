"""The one way into training: each of a recipe's presets to its end, and then their blend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from geomoe._util.console import log
from geomoe._util.errors import DivergenceError
from geomoe._util.ranks import Ranks
from geomoe.config.models import MODELS, OwnExperts, build_network
from geomoe.config.settings import Settings
from geomoe.config.space import varied
from geomoe.data.encoding import Encoding
from geomoe.data.graph_data import GraphData
from geomoe.data.inputs import Inputs
from geomoe.data.memory import Memory, pack_ids
from geomoe.features.positions import spectral_positions
from geomoe.features.scaling import Standardiser
from geomoe.features.structure import adjacency_matrix
from geomoe.tasks.base import Task
from geomoe.training.blend import Member
from geomoe.training.checkpoint import Checkpoint
from geomoe.training.loop import Trainer
from geomoe.training.preparation import MeasuredGraph, Scene
from geomoe.training.random_stream import RandomStream
from geomoe.training.runtime import Runtime

_CLEAR_GAIN = 0.03  # In validation loss.
_STILL_IMPROVING = 0.02  # The fall in validation loss over the last tenth of the epochs.


@dataclass(frozen=True)
class Job:
    """What all the candidates of one training share. Make it with :meth:`of`."""

    task: Task
    scene: Scene
    memory: Memory
    own_experts: OwnExperts = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        task: Task,
        presets: Sequence[Settings],
        seed: int,
        runtime: Runtime,
        own_experts: OwnExperts | None = None,
        memory: Memory | None = None,
    ) -> "Job":
        data, graph = task.data, task.data.graph
        for preset in presets:
            MODELS[preset.model].check(preset, task.name, graph)
        if memory is None:
            kept = runtime.ranks.once_per_machine(partial(_remembered, task, presets))
            memory = Memory(edges=graph.edges, **kept)
        scene = Scene(data, seed, runtime, len(task.classes), positions=memory.positions)
        if settings := next((preset for preset in presets if preset.takes_labels), None):
            given = memory, np.arange(graph.num_nodes), data
            label_coding = task.readout(settings, 1.0, None), settings.label_components
            evidence = runtime.ranks.once_per_machine(
                lambda _: task.evidence(*given, "trained", None, task.classes, *label_coding)
            )
            scene = replace(scene, evidence=evidence)
        return cls(task, scene, memory, own_experts or {})


def _remembered(task: Task, presets: Sequence[Settings], ranks: Ranks) -> dict[str, Any]:
    """A :class:`Memory`'s arrays, apart from the edges."""
    data, kept = task.data, task.remembered()
    if placed := [p for p in presets if p.has_context and p.graph_positions]:
        links = adjacency_matrix(data.graph, data.arc_weights if placed[0].edge_weights else None)
        kept["positions"] = ranks.from_leader(lambda: spectral_positions(links))
    if kept:
        kept["sketch"] = data.sketch(task.columns, with_matrix=True)
    return kept | {"packed_ids": pack_ids(data.graph)}


class Candidate:
    """A network in training, and the encoding behind its inputs."""

    def __init__(self, job: Job, settings: Settings, encoding: Encoding | None = None) -> None:
        runtime, self.settings = job.scene.runtime, settings
        task, graph = job.task.under(settings, runtime.device), MeasuredGraph(job.scene, settings)
        self.encoding = encoding or graph.fitted_encoding(task.columns)
        random = RandomStream(_own_seed(job.scene.seed, settings), runtime.device)
        with random.in_use():
            out_channels = task.out_channels(settings, task.classes)
            sizes = self.encoding.width, out_channels, job.own_experts, self.encoding.context_width
            network = build_network(settings, *sizes)
            task.add_head(network, settings)
            inputs = graph.inputs(self.encoding, network.to(runtime.device))
            network.adapt_to(inputs.x)

        def shown(data: GraphData) -> Inputs:
            if data is task.data:
                return inputs
            scene = replace(job.scene, data=data)
            own = MeasuredGraph(scene, settings).inputs(self.encoding, network)
            return own if self.encoding.structure else replace(own, x=inputs.x)

        practice = [(own, shown(own.data)) for own in task.exercises(network, settings)]
        self.trainer = Trainer(network, inputs, task, practice, settings, random, runtime)

    def train(self, title: str, save: Callable[[], None] | None, pause: Callable[[], bool]) -> None:
        try:
            self.trainer.train(title, save, pause)
        except DivergenceError as error:
            encoding = self.encoding
            could_scale = encoding.scales_matrix and not isinstance(
                encoding.x_scaling, Standardiser
            )
            advice = ", or set feature_scaling=standard" if could_scale else ""
            raise DivergenceError(f"{error} Lower learning_rate{advice}.", error.epoch) from None

    def so_far(self) -> Member:
        """With its latest weights."""
        trainer = self.trainer
        return Member(
            self.settings, self.encoding, trainer.network, trainer.history, trainer.best_epoch
        )

    def as_member(self) -> Member:
        """Ends its training, and puts its best weights in place."""
        trainer = self.trainer
        if trainer.best_weights:
            trainer.network.load_state_dict(trainer.best_weights)
        trainer.network.zero_grad()
        return self.so_far()


class Progress(NamedTuple):
    """How far a training has come: its finished members, and the presets that are still to come."""

    members: Sequence[Member]
    untried: Sequence[Settings]


class Resumption(NamedTuple):
    """The candidate that was in training, as it was saved."""

    progress: Progress
    settings: Settings
    encoding: Encoding
    checkpoint: Checkpoint


class Extension(NamedTuple):
    """Time to go on with variations, counted from the start, and the settings that they keep."""

    seconds: float
    fixed: Sequence[str] = ()


def train(
    job: Job,
    presets: Sequence[Settings],
    *,
    save: Callable[[Candidate, Progress], None] | None = None,
    resumed: Resumption | None = None,
    extension: Extension | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> list[Member]:
    """Every candidate that trained without diverging."""
    progress = resumed.progress if resumed else Progress([], presets)
    members, untried = list(progress.members), list(progress.untried)
    start, longest, failure, tried = monotonic(), 0.0, None, len(members)
    while True:
        began = monotonic()
        if resumed:
            candidate = Candidate(job, resumed.settings, resumed.encoding)
            resumed.checkpoint.restore(candidate.trainer)
            log.info("Resuming after epoch %d.", len(candidate.trainer.history))
            resumed = None
        elif untried:
            if _is_needlessly_deep(settings := untried.pop(0), members):
                continue
            candidate = Candidate(job, settings)
        elif extension and members and _has_time(job, began + longest - start, extension.seconds):
            candidate = Candidate(job, _variation(job, members, extension.fixed, tried))
        elif members or failure is None:
            return members
        else:
            raise failure
        is_alone, tried = len(presets) == 1 and not extension, tried + 1
        keep = save and partial(save, candidate, Progress(members, untried))
        try:
            members.append(_trained(candidate, keep, stop, is_alone, is_first=not members))
        except DivergenceError as error:
            failure = error
            if not is_alone:
                log.warning("Preset %s diverged, and is left out.", candidate.settings.preset)
        del candidate, keep  # Its inputs would stand beside the next one's.
        longest = max(longest, monotonic() - began)


def warn_if_cut_short(member: Member) -> None:
    history, most = member.history, member.settings.max_epochs
    earlier = min((epoch.val_loss for epoch in history[: most * 9 // 10]), default=np.inf)
    if member.best_epoch == most and member.best.val_loss < (1 - _STILL_IMPROVING) * earlier:
        log.warning("The model was still improving at its last epoch, %d. Raise max_epochs.", most)


def _trained(
    candidate: Candidate,
    save: Callable[[], None] | None,
    stop: Callable[[], bool],
    is_alone: bool,
    is_first: bool,
) -> Member:
    trainer, name = candidate.trainer, candidate.settings.preset or candidate.settings.model
    if is_first and (size := trainer.inputs.batch_size) is not None:
        log.info("Training in mini-batches of %s.", f"{size:,}")
    elif is_first and trainer.ranks.size > 1:
        log.info("Every rank runs the full batch. To share the work, set batch_size.")
    candidate.train("Training" if is_alone else f"Training {name}", save, stop)
    if not is_alone:
        score = f"validation {trainer.metric} {trainer.best.val_score:.1%}"
        log.info("Preset %s: %s after %d epochs.", name, score, len(trainer.history))
    return candidate.as_member()


def _is_needlessly_deep(settings: Settings, members: Sequence[Member]) -> bool:
    """Depth is dear, so it grows further only while the deepest so far is clearly best."""
    depths = {member.settings.num_layers for member in members}
    if len(depths) < 2 or settings.num_layers <= max(depths):
        return False
    deepest, others = (
        min(m.best.val_loss for m in members if (m.settings.num_layers == max(depths)) == wanted)
        for wanted in (True, False)
    )
    return deepest > (1 - _CLEAR_GAIN) * others


def _has_time(job: Job, expected: float, seconds: float) -> bool:
    return job.scene.runtime.ranks.from_leader(lambda: expected < seconds)


def _variation(job: Job, members: Sequence[Member], fixed: Sequence[str], number: int) -> Settings:
    """Most often of the best member."""
    rng = np.random.default_rng([job.scene.seed, number])
    ranked = sorted(members, key=lambda member: member.best.val_loss)
    parent = ranked[min(int(rng.geometric(0.4)), len(ranked)) - 1].settings
    name = f"{(parent.preset or parent.model).partition('+')[0]}+{number}"
    return varied(parent, fixed, rng).model_copy(update={"preset": name})


def _own_seed(seed: int, settings: Settings) -> int:
    """A variation starts from weights of its own, which makes its errors its own too."""
    number = (settings.preset or "").partition("+")[2]
    return seed + (int(number) << 32 if number.isdecimal() else 0)
