"""Two instructions on rows of bit masks, four words at a time and with no branch on their bits.

They read and write past a row's end, and change nothing there. :func:`new_masks` leaves room.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from geomoe._util.compiled import Array, Index, broadcast

_AT_ONCE = 4
_word = ir.IntType(64)
_WORDS = ir.VectorType(_word, _AT_ONCE)


def new_masks(rows: int, words: int) -> Array:
    return np.empty(rows * words + _AT_ONCE, np.int64)[: rows * words].reshape(rows, words)


@contextmanager
def _chunks(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[tuple[Any, ...]]:
    """The address and the words of the first row's chunk, and the second's words within its row."""
    starts = []
    for place in (0, 2):
        array = context.make_array(signature.args[place])(context, builder, args[place])
        row = context.cast(builder, args[place + 1], signature.args[place + 1], types.int64)
        width = builder.extract_value(array.shape, 1)
        starts.append(builder.gep(array.data, [builder.mul(row, width)]))
    with cgutils.for_range_slice(builder, _word(0), width, _word(_AT_ONCE)) as (word, _):
        places = [builder.bitcast(builder.gep(own, [word]), _WORDS.as_pointer()) for own in starts]
        one, other = (builder.load(place, align=8) for place in places)
        left = broadcast(builder, builder.sub(width, word), _AT_ONCE)
        is_within = builder.icmp_signed("<", _WORDS([*range(_AT_ONCE)]), left)
        yield places[0], one, builder.select(is_within, other, _WORDS(None))


def _overlap(_context: Any, one: Any, row: Any, other: Any, other_row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shared = cgutils.alloca_once_value(builder, _WORDS(None))
        with _chunks(context, builder, signature, args) as (_, first, second):
            builder.store(builder.or_(builder.load(shared), builder.and_(first, second)), shared)
        found = builder.icmp_unsigned("!=", builder.load(shared), _WORDS(None))
        bits = builder.bitcast(found, ir.IntType(_AT_ONCE))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(one, row, other, other_row), generate


def _unite(_context: Any, one: Any, row: Any, other: Any, other_row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with _chunks(context, builder, signature, args) as (place, first, second):
            builder.store(builder.or_(first, second), place, align=8)

    return types.void(one, row, other, other_row), generate


overlap: Callable[[Array, Index, Array, Index], bool] = intrinsic(_overlap)
"""Whether ``one[row] & other[other_row]`` has any bit."""

unite: Callable[[Array, Index, Array, Index], None] = intrinsic(_unite)
"""``one[row] |= other[other_row]``."""
