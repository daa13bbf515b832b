"""Functions of a vector's length that stay smooth at the zero vector."""

from collections.abc import Callable

import torch
from torch import Tensor

SERIES_BELOW = 1e-6  # In squared length. The first term left out is under 1e-18.
TINY = 1e-12

_SERIES: dict[Callable[[Tensor], Tensor], tuple[float, float]] = {
    torch.tanh: (-1 / 3, 2 / 15),
    torch.atanh: (1 / 3, 1 / 5),
    torch.tan: (1 / 3, 2 / 15),
    torch.atan: (-1 / 3, 1 / 5),
    torch.sin: (-1 / 6, 1 / 120),
    torch.sinh: (1 / 6, 1 / 120),
    torch.asinh: (-1 / 6, 3 / 40),
}


def dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-1, keepdim=True)


def norm(x: Tensor) -> Tensor:
    """The length, whose gradient at the zero vector is zero."""
    length: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return length


def ratio(function: Callable[[Tensor], Tensor], squared: Tensor, cap: float = torch.inf) -> Tensor:
    """``function(min(r, cap)) / r``, given ``r`` squared."""
    if squared.element_size() < 4:
        raise TypeError(f"Curved spaces need float32 or float64, not {squared.dtype}.")
    first, second = _SERIES[function]
    near = squared.clamp_max(SERIES_BELOW)
    length = squared.clamp_min(SERIES_BELOW).sqrt()
    series = 1 + near * (first + second * near)
    return torch.where(squared < SERIES_BELOW, series, function(length.clamp_max(cap)) / length)


def cosine(squared: Tensor, cap: float = torch.inf) -> Tensor:
    """``cos(min(r, cap))``, given ``r`` squared."""
    return 1 - squared / 2 * ratio(torch.sin, squared / 4, cap / 2) ** 2


def angle_over_rise(rise_squared: Tensor, run: Tensor) -> Tensor:
    """``atan2(rise, run) / rise``. Straight behind the origin it is large, but finite."""
    ahead = (rise_squared < SERIES_BELOW * run**2) & (run > TINY**0.5)
    safe_run = torch.where(ahead, run, 1.0)
    rise = rise_squared.clamp_min(TINY).sqrt()
    series = ratio(torch.atan, rise_squared / safe_run**2) / safe_run
    return torch.where(ahead, series, torch.atan2(rise, run) / rise)
