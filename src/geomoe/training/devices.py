"""Where training runs, and its random state there."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from geomoe.errors import InputError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if str(name) not in usable and not (str(name) == "cuda" and len(usable) > 1):
        raise InputError(f"The device {name!r} is not available. Choose from {', '.join(usable)}.")
    return torch.device(name)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds PyTorch for a while, and then gives the caller's random state back."""
    gpus = range(torch.cuda.device_count()) if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(int(seed))
        if gpus:
            torch.cuda.manual_seed_all(seed)
        yield
