"""A blend as a manifest and tensors, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from geomoe.config.models import OwnExperts, build_network
from geomoe.config.recipes import Procedure
from geomoe.data.labels import Targets
from geomoe.data.memory import Memory
from geomoe.store.disk import TensorFile, damaged
from geomoe.store.folder import Tensors
from geomoe.store.manifest import MemberRecord, Run
from geomoe.tasks import TASKS
from geomoe.tasks.base import Readout
from geomoe.training.blend import Blend, Member
from geomoe.training.candidates import Job
from geomoe.training.random_stream import RandomStream

Files = dict[TensorFile, Tensors]


def to_saved(
    job: Job, procedure: Procedure, members: Sequence[Member], readout: Readout
) -> tuple[Run, Files]:
    """The first member stands at the top of the manifest. The others share its columns."""
    task, (lead, *others) = job.task, members
    roles = vars(task.data.choices) | {"unlabelled": list(task.data.unlabelled)}
    roles |= {"split": task.targets.split, "group": task.targets.group}
    run = Run(
        task=task.name,
        title=task.data.title,
        seed=job.scene.seed,
        split_seed=None if task.split_seed == job.scene.seed else task.split_seed,
        own_experts=sorted(job.own_experts),
        procedure=procedure,
        label=task.targets.label,
        label_came_apart=task.targets.came_apart,
        has_legacy_split=task.targets.has_legacy_split,
        classes=list(task.classes),
        reading=task.data.lasting_options,
        column_roles={name: value for name, value in roles.items() if value},
        column_uses=task.plan.uses,
        unlabelled=list(task.data.unlabelled),
        weighted=lead.settings.edge_weights and task.data.graph.weights is not None,
        data_fingerprint=task.fingerprint,
        readout=readout,
        members=[_record(member, shares_columns=True) for member in others],
        **dict(_record(lead, shares_columns=False)),
    )
    files: Files = {"weights": lead.network.state_dict(), "outcome": job.memory.to_tensors()}
    if others:
        files["members"] = {
            f"{number}/{key}": value
            for number, member in enumerate(others)
            for key, value in member.network.state_dict().items()
        }
    return run, files


def saved_members(
    folder: Path, run: Run, files: Files, device: torch.device, own_experts: OwnExperts
) -> list[Member]:
    members = []
    for number, record in enumerate([run, *run.members], -1):
        settings = record.settings
        encoding = record.encoding.model_copy(update={"columns": run.encoding.columns})
        out_channels = TASKS[run.task].out_channels(settings, run.classes)
        with RandomStream(run.seed, device).in_use():
            sizes = encoding.width, out_channels, own_experts, encoding.context_width
            network = build_network(settings, *sizes)
            TASKS[run.task].add_head(network, settings)
            network.to(device)
        try:
            network.load_state_dict(_weights(files, number))
        except RuntimeError:
            raise damaged(folder, "its weights do not fit its settings") from None
        members.append(
            Member(settings, encoding, network, record.history, record.best_epoch, record.share)
        )
    return members


def saved_blend(run: Run, members: Sequence[Member], files: Files) -> Blend:
    """Of a run that has not finished, that is its best member so far."""
    if run.scores is None:
        judged = [member for member in members if member.history] or members[:1]
        best = min(judged, key=lambda member: member.best.val_loss if member.history else 0)
        members = [replace(best, share=1.0)]
    memory = Memory.from_tensors(files["outcome"]) if "outcome" in files else None
    targets = Targets(
        run.label, came_apart=run.label_came_apart, has_legacy_split=run.has_legacy_split
    )
    return Blend(TASKS[run.task], members, run.readout, memory, run.classes, targets, run.seed)


def _record(member: Member, shares_columns: bool) -> MemberRecord:
    return MemberRecord(
        settings=member.settings,
        encoding=member.encoding.model_copy(update={"columns": []} if shares_columns else {}),
        history=member.history,
        best_epoch=member.best_epoch,
        share=member.share,
    )


def _weights(files: Mapping[TensorFile, Tensors], number: int) -> Tensors:
    if number < 0:
        return files["weights"]
    prefix, held = f"{number}/", files.get("members", {})
    return {key.removeprefix(prefix): own for key, own in held.items() if key.startswith(prefix)}
