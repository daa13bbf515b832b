r"""Functions of a vector's length that stay smooth at the zero vector.

Exponential and logarithmic maps scale a vector of length $r$ by a factor such as $\tanh(r) / r$.
That is $0 / 0$ at the origin, where $r$ also has no gradient. These functions therefore take $r^2$,
and use a Taylor series near 0.
"""

from collections.abc import Callable

import torch
from torch import Tensor

SERIES_BELOW = 1e-6  # A squared length. Below it, the first term left out is under 1e-18.
TINY = 1e-12

# The coefficients of r^2 and r^4 in the Taylor series of function(r) / r.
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
    """Return the dot product over the last dimension, which is kept."""
    return (x * y).sum(-1, keepdim=True)


def norm(x: Tensor) -> Tensor:
    """Return the length over the last dimension, which is kept. Its gradient at zero is zero."""
    length: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return length


def ratio(function: Callable[[Tensor], Tensor], squared: Tensor, cap: float = torch.inf) -> Tensor:
    """Return `function(min(r, cap)) / r`, given `r` squared."""
    if squared.element_size() < 4:
        raise TypeError(f"Curved spaces need float32 or float64, not {squared.dtype}.")
    first, second = _SERIES[function]
    near = squared.clamp_max(SERIES_BELOW)
    length = squared.clamp_min(SERIES_BELOW).sqrt()
    series = 1 + near * (first + second * near)
    return torch.where(squared < SERIES_BELOW, series, function(length.clamp_max(cap)) / length)


def cosine(squared: Tensor, cap: float = torch.inf) -> Tensor:
    """Return `cos(min(r, cap))`, given `r` squared."""
    return 1 - squared / 2 * ratio(torch.sin, squared / 4, cap / 2) ** 2


def atan2_ratio(rise_squared: Tensor, run: Tensor) -> Tensor:
    """Return `atan2(rise, run) / rise`. At an angle of pi, the result is large but finite."""
    is_small_angle = (rise_squared < SERIES_BELOW * run**2) & (run > TINY**0.5)
    safe_run = torch.where(is_small_angle, run, 1.0)
    rise = rise_squared.clamp_min(TINY).sqrt()
    series = ratio(torch.atan, rise_squared / safe_run**2) / safe_run
    return torch.where(is_small_angle, series, torch.atan2(rise, run) / rise)
