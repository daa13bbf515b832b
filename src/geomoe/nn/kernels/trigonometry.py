"""Trigonometric functions of a squared length, built from arithmetic and square roots alone.

A call of the C library's functions would stop a loop over rows from being vectorised. Each function
here is accurate to about 1e-9, and is smooth at zero.
"""

import math

from geomoe._jit import subroutine


@subroutine
def tanh_ratio(r_squared: float) -> float:
    """Return `tanh(r) / r`, for `r` up to 5.

    This evaluates Lambert's continued fraction at `r / 16`, and then doubles the angle four times.
    """
    square = r_squared / 256
    numerator, denominator = 945 + square * (105 + square), 945 + square * (420 + 15 * square)
    for _ in range(4):
        numerator, denominator = (
            numerator * denominator,
            denominator * denominator + square * numerator * numerator,
        )
        square *= 4
    return numerator / denominator


@subroutine
def sine_ratio_and_cosine(r_squared: float) -> tuple[float, float]:
    """Return `sin(r) / r` and `cos(r)`, for `r` up to pi, from Taylor series at `r / 2`."""
    half_squared, ratio, cosine = r_squared / 4, 1.0, 1.0
    for term in range(7):
        power = 14 - 2 * term
        ratio = 1 - half_squared * (1 / (power * (power + 1))) * ratio
        cosine = 1 - half_squared * (1 / (power * (power - 1))) * cosine
    return ratio * cosine, 1 - 2 * half_squared * ratio * ratio


@subroutine
def atan2_ratio(y_squared: float, x: float) -> float:
    """Return `atan2(y, x) / y`. With `x = 1` and `-y^2` as the square, this is `atanh(y) / y`.

    The angle is halved four times, by replacing `x` with `x + hypot(x, y)`. A Taylor series then
    gives the small angle that remains.
    """
    if_positive = abs(x) + math.sqrt(x * x + y_squared)
    if_negative = y_squared / if_positive  # This is the same sum, in a form that does not cancel.
    x = if_positive if x > 0 else if_negative
    for _ in range(3):
        x += math.sqrt(x * x + y_squared)
    inverse, series = 1 / x, 0.0
    for term in range(7):
        series = 1 / (13 - 2 * term) - y_squared * inverse * inverse * series
    return 16 * inverse * series
