"""Functions on float32 that the compiler can vectorise, as it cannot the C library's."""

from typing import Any

import numpy as np

from geomoe._jit import subroutine

F = np.float32
ZERO, HALF, ONE, TWO = F(0), F(0.5), F(1), F(2)
TINY = F(1e-24)

_ROOT_HALF_BITS = 0x3F3504F3


@subroutine
def _log(x: Any) -> Any:
    bits = F(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
    near_one = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (near_one - ONE) / (near_one + ONE)
    q = s * s
    return F(exponent) * F(0.69314718) + s * (TWO + q * (F(2 / 3) + q * (F(0.4) + q * F(2 / 7))))


@subroutine
def arcsinh(x: Any) -> Any:
    """For ``x`` from 0."""
    q = x * x
    series = x * (ONE - q * (F(1 / 6) - q * F(3 / 40)))
    far = _log(x + np.sqrt(q + ONE))
    return series if x < F(0.1) else far


@subroutine
def arcsin(x: Any) -> Any:
    """For ``x`` from 0 to 1, by Abramowitz and Stegun's 4.4.46."""
    q = x * x
    series = x * (ONE + q * (F(1 / 6) + q * F(3 / 40)))
    high = F(0.0308918810) + x * (F(-0.0170881256) + x * (F(0.0066700901) - x * F(0.0012624911)))
    low = F(-0.2145988016) + x * (F(0.0889789874) + x * (F(-0.0501743046) + x * high))
    far = F(np.pi / 2) - np.sqrt(ONE - x) * (F(1.5707963050) + x * low)
    return series if x < F(0.1) else far
