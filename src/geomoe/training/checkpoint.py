"""A trainer's state between epochs as named tensors, so that it can resume exactly."""

from torch import Tensor

from geomoe.training.loop import Trainer


def capture(trainer: Trainer) -> dict[str, Tensor]:
    is_full_batch = trainer.batch_size is None  # A mini-batch mines its own negatives.
    groups = {
        "weights": trainer.network.state_dict(),
        "mining": trainer.objective.geometric_loss.mining_state() if is_full_batch else {},
        "random": trainer.random.states,
    }
    for index, moments in trainer.optimiser.state_dict()["state"].items():
        groups[f"adam{index}"] = moments
    return {
        f"{group}/{key}": value for group, held in groups.items() for key, value in held.items()
    }


def restore(trainer: Trainer, tensors: dict[str, Tensor]) -> None:
    groups: dict[str, dict[str, Tensor]] = {"mining": {}}
    for name, tensor in tensors.items():
        group, key = name.split("/", 1)
        groups.setdefault(group, {})[key] = tensor
    trainer.network.load_state_dict(groups.pop("weights"))
    trainer.random.states |= groups.pop("random")
    mining = groups.pop("mining")
    if trainer.batch_size is None:
        trainer.objective.geometric_loss.restore_mining(mining, trainer.inputs.curvature)
    moments = {int(group.removeprefix("adam")): held for group, held in groups.items()}
    trainer.optimiser.load_state_dict(trainer.optimiser.state_dict() | {"state": moments})
