"""The dot product of two rows for each of a list of pairs, with no pairs-by-width tensor."""

import numpy as np
from torch import Tensor

from geomoe.compiled import Array, kernel
from geomoe.nn.fused.dispatch import array, empty, is_fusable, row_dot


def paired_dots(left: Tensor, rows: Tensor, right: Tensor, columns: Tensor) -> Tensor:
    """``left[rows[e]] . right[columns[e]]`` for each ``e``. It records no gradient."""
    if not is_fusable(left, right):
        return plain_paired_dots(left, rows, right, columns)
    out = empty(len(rows))
    _dots(array(left), array(rows), array(right), array(columns), array(out))
    return out


def plain_paired_dots(left: Tensor, rows: Tensor, right: Tensor, columns: Tensor) -> Tensor:
    return (left.detach()[rows] * right.detach()[columns]).sum(-1)


@kernel
def _dots(left: Array, rows: Array, right: Array, columns: Array, out: Array) -> None:
    for pair in range(len(out)):
        out[pair] = row_dot(left, np.uint64(rows[pair]), right, np.uint64(columns[pair]))
