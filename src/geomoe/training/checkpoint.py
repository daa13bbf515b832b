"""A trainer's state between two epochs, from which it resumes exactly."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from geomoe.training.loop import Trainer
from geomoe.training.predictor import Epoch

_COUNTERS = ("pretrained", "steps")


@dataclass(frozen=True)
class Checkpoint:
    """Everything that changes as a `Trainer` trains.

    Attributes:
        state: The latest weights, the optimiser's moments and the random state. Each key has the
            form `group/name`.
        best_weights: The weights of the best epoch, or the latest if none has been validated.
        history: The epochs so far.
        best_epoch: The number of the best of them.
    """

    state: dict[str, Tensor]
    best_weights: dict[str, Tensor]
    history: list[Epoch]
    best_epoch: int

    @classmethod
    def capture(cls, trainer: Trainer) -> Self:
        """Return the trainer's present state, without copying its tensors."""
        is_full_batch = trainer.batch_size is None  # A mini-batch mines its own negatives.
        groups = {
            "weights": trainer.network.state_dict(),
            "mining": trainer.objective.geometric_loss.mining_state() if is_full_batch else {},
            "random": trainer.random.state_dict(),
            "counts": {name: torch.tensor(getattr(trainer, name)) for name in _COUNTERS},
            "averaged": {}
            if trainer.averaged is trainer.network
            else trainer.averaged.state_dict(),
        }
        for index, moments in trainer.optimiser.state_dict()["state"].items():
            groups[f"adam{index}"] = moments
        state = {
            f"{group}/{name}": t for group, tensors in groups.items() for name, t in tensors.items()
        }
        best_weights = trainer.best_weights or groups["weights"]
        return cls(state, best_weights, trainer.predictor.history, trainer.predictor.best_epoch)

    def restore(self, trainer: Trainer) -> None:
        """Put a new trainer with the same settings into this state."""
        groups: dict[str, dict[str, Tensor]] = {"mining": {}}
        for key, tensor in self.state.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        trainer.predictor.history, trainer.predictor.best_epoch = (
            list(self.history),
            self.best_epoch,
        )
        trainer.best_weights, counts = self.best_weights, groups.pop("counts")
        trainer.pretrained, trainer.steps = (int(counts[name]) for name in _COUNTERS)
        if averaged := groups.pop("averaged", None):
            trainer.averaged.load_state_dict(averaged)
        trainer.enter_stage()
        trainer.network.load_state_dict(groups.pop("weights"))
        trainer.random.load_state_dict(groups.pop("random"))
        mining, curvature = groups.pop("mining"), trainer.batch.curvature
        if trainer.batch_size is None and curvature is not None:
            trainer.objective.geometric_loss.restore_mining(mining, curvature)
        moments = {int(group.removeprefix("adam")): tensors for group, tensors in groups.items()}
        trainer.optimiser.load_state_dict(trainer.optimiser.state_dict() | {"state": moments})
