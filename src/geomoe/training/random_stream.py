"""A run's random state."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from geomoe.nn.randomness import drawing_from, redirect_draws


class RandomStream:
    """A run's own generators. They give the numbers that ``torch.manual_seed(seed)`` would."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.seed = int(seed)
        gpus = [device] if device.type == "cuda" else []
        self._generators = {
            place.type: torch.Generator(place).manual_seed(self.seed)
            for place in (torch.device("cpu"), *gpus)
        }

    @contextmanager
    def in_use(self, redirect: bool = True) -> Iterator[None]:
        """Makes this thread draw from the stream.

        With ``redirect=False``, only code that asks for ``current_generator`` does so, and tensor
        operations keep their full speed.
        """
        with drawing_from(self._generator_for), redirect_draws() if redirect else nullcontext():
            yield

    def branch(self, *keys: int) -> None:
        """Reseed the generators from the run's seed and ``keys``, whatever was drawn before."""
        seed = int(np.random.SeedSequence([self.seed, *keys]).generate_state(1)[0])
        for generator in self._generators.values():
            generator.manual_seed(seed)

    def state_dict(self) -> dict[str, Tensor]:
        return {kind: generator.get_state() for kind, generator in self._generators.items()}

    def load_state_dict(self, states: Mapping[str, Tensor]) -> None:
        """Restore the generators from a checkpoint.

        A run may resume on another type of device, whose generator then starts from the seed.
        """
        for kind in states.keys() & self._generators.keys():
            self._generators[kind].set_state(states[kind])

    def _generator_for(self, device: torch.device) -> torch.Generator:
        return self._generators.get(device.type, self._generators["cpu"])
