"""Functions of a squared length, in arithmetic alone, so that loops over rows vectorise.

Each is good to about 1e-9, and smooth at 0.
"""

import math

from geomoe._jit import subroutine


@subroutine
def tanh_ratio(squared: float) -> float:
    """``tanh(r) / r`` for ``r`` up to 5: Lambert's fraction at a sixteenth, doubled four times."""
    squared /= 256
    above, below = 945 + squared * (105 + squared), 945 + squared * (420 + 15 * squared)
    for _ in range(4):
        above, below = above * below, below * below + squared * above * above
        squared *= 4
    return above / below


@subroutine
def sine_ratio_and_cosine(squared: float) -> tuple[float, float]:
    """``sin(r) / r`` and ``cos(r)`` for ``r`` up to pi, from the series of the half angle."""
    half, ratio, cosine = squared / 4, 1.0, 1.0
    for term in range(7):
        power = 14 - 2 * term
        ratio = 1 - half * (1 / (power * (power + 1))) * ratio
        cosine = 1 - half * (1 / (power * (power - 1))) * cosine
    return ratio * cosine, 1 - 2 * half * ratio * ratio


@subroutine
def angle_ratio(squared: float, run: float) -> float:
    """``atan2(r, run) / r``, by four halvings. A negative square gives ``atanh`` instead."""
    far = abs(run) + math.sqrt(run * run + squared)
    behind = squared / far  # The same sum, where its terms would cancel.
    run = far if run > 0 else behind
    for _ in range(3):
        run += math.sqrt(run * run + squared)
    inverse, series = 1 / run, 0.0
    for term in range(7):
        series = 1 / (13 - 2 * term) - squared * inverse * inverse * series
    return 16 * inverse * series
