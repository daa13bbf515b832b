"""A trainer's state between epochs as named tensors, so that it can resume exactly."""

import torch
from torch import Tensor

from geomoe.training.loop import Trainer


def capture(trainer: Trainer) -> dict[str, Tensor]:
    device = trainer.inputs.curvature.device
    groups = {
        "weights": trainer.network.state_dict(),
        "mining": trainer.geometric_loss.mining_state(),
        "random": {"cpu": torch.get_rng_state()}
        | ({"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}),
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
    random, device = groups.pop("random"), trainer.inputs.curvature.device
    trainer.geometric_loss.restore_mining(groups.pop("mining"), trainer.inputs.curvature)
    torch.set_rng_state(random["cpu"])
    if device.type == "cuda" and "cuda" in random:
        torch.cuda.set_rng_state(random["cuda"], device)
    moments = {int(group.removeprefix("adam")): held for group, held in groups.items()}
    trainer.optimiser.load_state_dict(trainer.optimiser.state_dict() | {"state": moments})
