"""Converts between a model in memory and a `SavedRun`."""

from collections.abc import Container, Sequence
from pathlib import Path

import torch
from torch import Tensor

from geomoe.config.models import CustomExperts
from geomoe.config.recipes import Procedure
from geomoe.data.labels import TaskOptions
from geomoe.data.training_graph import TrainingGraphState
from geomoe.store.disk import TensorFile, damaged
from geomoe.store.folder import SavedRun
from geomoe.store.manifest import MemberRecord, Run
from geomoe.tasks import TASKS
from geomoe.training.ensemble import Ensemble
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor, Predictor
from geomoe.training.random_stream import RandomStream


def to_saved_run(
    trainer: EnsembleTrainer,
    ensemble: Ensemble,
    procedure: Procedure,
    fingerprint: str,
    in_training: Container[int] = (),
) -> SavedRun:
    """Return the run for an ensemble that `trainer` trained, so far without scores.

    `in_training` has the positions of any members that have not finished.
    """
    task, dataset, options = trainer.task, trainer.prepared.dataset, trainer.task.options
    roles = vars(dataset.column_choices) | {"unlabelled": list(dataset.unlabelled)}
    roles |= {"split": options.split, "group": options.group}
    if dataset.arguments or dataset.linked:  # They name columns of any table, as the user did.
        roles |= {name: dataset.arguments.get(name) for name in ("ignore", "text", "category")}
    links = {k: v for k, v in dataset.arguments.items() if k not in roles}
    if dataset.read_options.time is not None:  # A link task's time is among its read options.
        del links["time"]
    uses_weights = any(member.settings.edge_weights for member in ensemble.members)
    run = Run(
        task=task.name,
        title=dataset.title,
        seed=trainer.seed,
        split_seed=None if task.split_seed == trainer.seed else task.split_seed,
        custom_experts=sorted(trainer.custom_experts),
        procedure=procedure,
        label=options.label,
        label_is_external=options.is_external,
        keeps_duplicates_together=options.keeps_duplicates_together,
        detects_sides=options.detects_sides,
        classes=list(task.target.classes),
        # The text encoding belongs to one file, so it is not assumed at prediction.
        reading={
            k: v
            for k, v in vars(dataset.read_options).items()
            if v and k not in ("encoding", "uses_edge_columns")
        },
        linking=links,
        column_roles={name: value for name, value in roles.items() if value},
        weighted=uses_weights and dataset.graph.weights is not None,
        data_fingerprint=fingerprint,
        preprocessor=trainer.prepared.preprocessor,
        calibration=ensemble.calibration,
        members=[
            _record(member, ensemble.weights[index], index in in_training)
            for index, member in enumerate(ensemble.members)
        ],
        warm_start=trainer.warm_start.record if trainer.warm_start else None,
    )
    weights = {
        f"{index}/{name}": tensor
        for index, member in enumerate(ensemble.members)
        for name, tensor in member.state_dict().items()
    }
    return SavedRun(run, {"weights": weights, "outcome": trainer.training_graph.to_tensors()})


def member_tensors(saved: SavedRun, file: TensorFile, index: int) -> dict[str, Tensor]:
    """Return the tensors in a file that belong to the member at a position in `run.members`."""
    prefix, tensors = f"{index}/", saved.files[file]
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}


def load_members(
    folder: Path, saved: SavedRun, device: torch.device, custom_experts: CustomExperts
) -> list[NetworkPredictor]:
    """Rebuild each member of a run with its saved weights. `folder` is only named in errors."""
    run, members = saved.run, list[NetworkPredictor]()
    for index, record in enumerate(run.members):
        with RandomStream(run.seed, device).in_use():  # Leaves the program's generator alone.
            member = NetworkPredictor.untrained(
                TASKS[run.task].level,
                run.target,
                run.preprocessor,
                record.encoder,
                record.settings,
                custom_experts,
                device,
            )
        try:
            member.network.load_state_dict(member_tensors(saved, "weights", index))
        except RuntimeError:
            raise damaged(folder, "its weights do not fit its settings") from None
        member.history, member.best_epoch = record.history, record.best_epoch
        member.stopped_by, member.ridge_penalty = record.stopped_by, record.ridge_penalty
        members.append(member)
    return members


def load_pipeline(saved: SavedRun, members: Sequence[Predictor]) -> Pipeline:
    """Return a run's model. That of an unfinished run is its best network so far."""
    run, weights = saved.run, [record.weight for record in saved.run.members]
    if run.scores is None:
        validated = [member for member in members if member.history]
        # A network is preferred to the trees, which have no embedding and no routing.
        best = min(
            validated, key=lambda m: (m.settings.is_trees, m.best.val_loss), default=members[0]
        )
        members, weights = [best], [1.0]
    state = TrainingGraphState.from_tensors(saved.files["outcome"])
    ensemble = Ensemble(members, weights, run.calibration)
    options = TaskOptions(
        run.label,
        is_external=run.label_is_external,
        keeps_duplicates_together=run.keeps_duplicates_together,
        detects_sides=run.detects_sides,
    )
    return Pipeline(run.task, run.target, options, run.seed, run.preprocessor, state, ensemble)


def _record(member: Predictor, weight: float, is_training: bool) -> MemberRecord:
    assert isinstance(member, NetworkPredictor)
    return MemberRecord(
        settings=member.settings,
        encoder=member.encoder,
        weight=weight,
        best_epoch=member.best_epoch,
        history=member.history,
        stopped_by=member.stopped_by,
        is_training=is_training,
        ridge_penalty=member.ridge_penalty,
    )
