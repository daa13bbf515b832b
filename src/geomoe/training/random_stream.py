"""Gives each run random generators of its own, so that it never touches PyTorch's global ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from geomoe.nn.randomness import redirect_draws, using_generators


class RandomStream:
    """The random generators of one run: one for the CPU, and one for the run's GPU if it has one.

    They give the same numbers as PyTorch's global generators would after `torch.manual_seed(seed)`.
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        self.seed = int(seed)
        gpus = [device] if device.type == "cuda" else []
        self._generators = {
            target.type: torch.Generator(target).manual_seed(self.seed)
            for target in (torch.device("cpu"), *gpus)
        }

    @contextmanager
    def in_use(self, redirect: bool = True) -> Iterator[None]:
        """Make the calling thread draw its random numbers from this stream, within the context.

        Args:
            redirect: Whether to intercept random operations that name no generator, which slows
                every tensor operation. If it is false, only code that calls `current_generator`
                draws from this stream.
        """
        with using_generators(self._generator_for), redirect_draws() if redirect else nullcontext():
            yield

    def branch(self, *keys: int) -> None:
        """Reseed the generators from the run's seed and `keys`, whatever was drawn before."""
        seed = int(np.random.SeedSequence([self.seed, *keys]).generate_state(1)[0])
        for generator in self._generators.values():
            generator.manual_seed(seed)

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state of each generator by its device type, for a checkpoint."""
        return {name: generator.get_state() for name, generator in self._generators.items()}

    def load_state_dict(self, states: Mapping[str, Tensor]) -> None:
        """Restore the generators from a checkpoint.

        A run may resume on another type of device, whose generator then starts from the seed.
        """
        for name in states.keys() & self._generators.keys():
            self._generators[name].set_state(states[name])

    def _generator_for(self, device: torch.device) -> torch.Generator:
        return self._generators.get(device.type, self._generators["cpu"])
