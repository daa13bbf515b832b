"""A trainer's state between epochs, so that it can resume exactly."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from geomoe.training.loop import Epoch, Trainer

_COUNTS = ("pretrained", "steps")


@dataclass(frozen=True)
class Checkpoint:
    """``state`` holds the latest weights, the optimiser and the random state, as ``group/key``."""

    state: dict[str, Tensor]
    best_weights: dict[str, Tensor]
    history: list[Epoch]
    best_epoch: int

    @classmethod
    def capture(cls, trainer: Trainer) -> Self:
        is_full_batch = trainer.inputs.batch_size is None  # A mini-batch mines its own negatives.
        groups = {
            "weights": trainer.network.state_dict(),
            "mining": trainer.objective.geometric_loss.mining_state() if is_full_batch else {},
            "random": trainer.random.state_dict(),
            "counts": {name: torch.tensor(getattr(trainer, name)) for name in _COUNTS},
            "averaged": {} if trainer.judged is trainer.network else trainer.judged.state_dict(),
        }
        for index, moments in trainer.optimiser.state_dict()["state"].items():
            groups[f"adam{index}"] = moments
        state = {f"{g}/{key}": value for g, held in groups.items() for key, value in held.items()}
        best = trainer.best_weights or groups["weights"]
        return cls(state, best, trainer.history, trainer.best_epoch)

    def restore(self, trainer: Trainer) -> None:
        groups: dict[str, dict[str, Tensor]] = {"mining": {}, "counts": {}}
        for name, tensor in self.state.items():
            group, key = name.split("/", 1)
            groups.setdefault(group, {})[key] = tensor
        trainer.history, trainer.best_epoch = list(self.history), self.best_epoch
        trainer.best_weights = self.best_weights
        counts = groups.pop("counts")
        trainer.pretrained, trainer.steps = (int(counts.get(name, 0)) for name in _COUNTS)
        if averaged := groups.pop("averaged", None):
            trainer.judged.load_state_dict(averaged)
        trainer.enter_stage()
        trainer.network.load_state_dict(groups.pop("weights"))
        trainer.random.load_state_dict(groups.pop("random"))
        mining = groups.pop("mining")
        if trainer.inputs.batch_size is None:
            trainer.objective.geometric_loss.restore_mining(mining, trainer.inputs.curvature)
        moments = {int(group.removeprefix("adam")): held for group, held in groups.items()}
        trainer.optimiser.load_state_dict(trainer.optimiser.state_dict() | {"state": moments})
