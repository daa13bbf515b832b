"""Converts between a model in memory and a `SavedRun`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from geomoe.config.models import CustomExperts
from geomoe.config.recipes import Procedure
from geomoe.data.labels import TaskOptions
from geomoe.data.training_graph import TrainingGraphState
from geomoe.store.disk import damaged
from geomoe.store.folder import SavedRun
from geomoe.store.manifest import MemberRecord, Run
from geomoe.tasks import TASKS
from geomoe.training.ensemble import Ensemble
from geomoe.training.ensemble_trainer import EnsembleTrainer
from geomoe.training.pipeline import Pipeline
from geomoe.training.predictor import NetworkPredictor, Predictor
from geomoe.training.random_stream import RandomStream


def to_saved_run(
    trainer: EnsembleTrainer, ensemble: Ensemble, procedure: Procedure, fingerprint: str
) -> SavedRun:
    """Return the run for an ensemble that `trainer` trained, so far without scores."""
    task, dataset, options = trainer.task, trainer.prepared.dataset, trainer.task.options
    roles = vars(dataset.column_choices) | {"unlabelled": list(dataset.unlabelled)}
    roles |= {"split": options.split, "group": options.group}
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
        reading={k: v for k, v in vars(dataset.read_options).items() if v and k != "encoding"},
        column_roles={name: value for name, value in roles.items() if value},
        weighted=uses_weights and dataset.graph.weights is not None,
        data_fingerprint=fingerprint,
        preprocessor=trainer.prepared.preprocessor,
        calibration=ensemble.calibration,
        members=[*map(_record, ensemble.members, ensemble.weights)],
    )
    weights = {
        f"{index}/{name}": tensor
        for index, member in enumerate(ensemble.members)
        for name, tensor in member.state_dict().items()
    }
    return SavedRun(run, {"weights": weights, "outcome": trainer.training_graph.to_tensors()})


def member_weights(saved: SavedRun, index: int) -> dict[str, Tensor]:
    """Return the `state_dict` of the member at a position in `run.members`."""
    prefix, weights = f"{index}/", saved.files["weights"]
    return {key.removeprefix(prefix): t for key, t in weights.items() if key.startswith(prefix)}


def load_members(
    folder: Path, saved: SavedRun, device: torch.device, custom_experts: CustomExperts
) -> list[Predictor]:
    """Rebuild each member of a run with its saved weights. `folder` is only named in errors."""
    run, members = saved.run, list[Predictor]()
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
            member.network.load_state_dict(member_weights(saved, index))
        except RuntimeError:
            raise damaged(folder, "its weights do not fit its settings") from None
        member.history, member.best_epoch = record.history, record.best_epoch
        members.append(member)
    return members


def load_pipeline(saved: SavedRun, members: Sequence[Predictor]) -> Pipeline:
    """Return a run's model. That of an unfinished run is its best member so far."""
    run, weights = saved.run, [record.weight for record in saved.run.members]
    if run.scores is None:
        validated = [member for member in members if member.history]
        members, weights = (
            [min(validated, key=lambda m: m.best.val_loss, default=members[-1])],
            [1.0],
        )
    state = TrainingGraphState.from_tensors(saved.files["outcome"])
    ensemble = Ensemble(members, weights, run.calibration)
    options = TaskOptions(
        run.label,
        is_external=run.label_is_external,
        keeps_duplicates_together=run.keeps_duplicates_together,
        detects_sides=run.detects_sides,
    )
    return Pipeline(run.task, run.target, options, run.seed, run.preprocessor, state, ensemble)


def _record(member: Predictor, weight: float) -> MemberRecord:
    assert isinstance(member, NetworkPredictor)
    return MemberRecord(
        settings=member.settings,
        encoder=member.encoder,
        weight=weight,
        best_epoch=member.best_epoch,
        history=member.history,
    )
