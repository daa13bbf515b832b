"""Instructions on rows of bit masks, four words at a time and with no branch on their bits.

They read and write past a row's end, for which :func:`new_masks` leaves room. A single mask counts
as row 0.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from geomoe._jit import Array, Index, broadcast

_AT_ONCE = 4
_word = ir.IntType(64)
_WORDS = ir.VectorType(_word, _AT_ONCE)


def new_masks(rows: int, words: int) -> Array:
    return np.empty(rows * words + _AT_ONCE, np.int64)[: rows * words].reshape(rows, words)


def _by_chunks(
    context: Any, builder: Any, signature: Any, args: Any, step: Callable[[Any, Any, Any], object]
) -> None:
    """Calls ``step`` with a chunk's address in the first row, and its words in both.

    The second row's are zero past its end. Most rows are one chunk, which is kept out of the loop.
    """
    starts = []
    for place in (0, 2):
        kind = signature.args[place]
        array = context.make_array(kind)(context, builder, args[place])
        row = context.cast(builder, args[place + 1], signature.args[place + 1], types.int64)
        width = builder.extract_value(array.shape, kind.ndim - 1)
        starts.append(builder.gep(array.data, [builder.mul(row, width)]))

    def visit(word: Any) -> None:
        places = [builder.bitcast(builder.gep(own, [word]), _WORDS.as_pointer()) for own in starts]
        one, other = (builder.load(place, align=8) for place in places)
        left = broadcast(builder, builder.sub(width, word), _AT_ONCE)
        is_within = builder.icmp_signed("<", _WORDS([*range(_AT_ONCE)]), left)
        step(places[0], one, builder.select(is_within, other, _WORDS(None)))

    visit(_word(0))
    with cgutils.for_range_slice(builder, _word(_AT_ONCE), width, _word(_AT_ONCE)) as (word, _):
        visit(word)


def _overlap(_context: Any, one: Any, row: Any, other: Any, other_row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shared = cgutils.alloca_once_value(builder, _WORDS(None))

        def step(_place: Any, first: Any, second: Any) -> None:
            builder.store(builder.or_(builder.load(shared), builder.and_(first, second)), shared)

        _by_chunks(context, builder, signature, args, step)
        found = builder.icmp_unsigned("!=", builder.load(shared), _WORDS(None))
        bits = builder.bitcast(found, ir.IntType(_AT_ONCE))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(one, row, other, other_row), generate


def _shared_bits(_context: Any, one: Any, row: Any, other: Any, other_row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counts = cgutils.alloca_once_value(builder, _WORDS(None))
        prototype = ir.FunctionType(_WORDS, [_WORDS])
        count = cgutils.get_or_insert_function(
            builder.module, prototype, f"llvm.ctpop.v{_AT_ONCE}i64"
        )

        def step(_place: Any, first: Any, second: Any) -> None:
            found = builder.call(count, [builder.and_(first, second)])
            builder.store(builder.add(builder.load(counts), found), counts)

        _by_chunks(context, builder, signature, args, step)
        lanes = (builder.extract_element(builder.load(counts), _word(n)) for n in range(_AT_ONCE))
        return reduce(builder.add, lanes)

    return types.int64(one, row, other, other_row), generate


def _writing(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_context: Any, one: Any, row: Any, other: Any, other_row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def step(place: Any, first: Any, second: Any) -> None:
                builder.store(combine(builder, first, second), place, align=8)

            _by_chunks(context, builder, signature, args, step)

        return types.void(one, row, other, other_row), generate

    return intrinsic(typed)


def _gather(
    _context: Any, masks: Any, row: Any, table: Any, listed: Any, start: Any, end: Any, first: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, rows, names = (
            context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 2, 3)
        )
        row, start, end, first = (
            context.cast(builder, args[n], signature.args[n], types.int64) for n in (1, 4, 5, 6)
        )
        width = builder.extract_value(rows.shape, 1)

        def at(array: Any, row: Any, word: Any) -> Any:
            place = builder.gep(array.data, [builder.add(builder.mul(row, width), word)])
            return builder.bitcast(place, _WORDS.as_pointer())

        with cgutils.for_range_slice(builder, _word(0), width, _word(_AT_ONCE)) as (word, _):
            union = cgutils.alloca_once_value(builder, _WORDS(None))
            with cgutils.for_range_slice(builder, start, end, _word(1)) as (slot, _):
                name = builder.zext(builder.load(builder.gep(names.data, [slot])), _word)
                words = builder.load(at(rows, builder.sub(name, first), word), align=8)
                builder.store(builder.or_(builder.load(union), words), union)
            builder.store(builder.load(union), at(out, row, word), align=8)

    return types.void(masks, row, table, listed, start, end, first), generate


overlap: Callable[[Array, Index, Array, Index], bool] = intrinsic(_overlap)
"""Whether ``one[row] & other[other_row]`` has any bit."""

shared_bits: Callable[[Array, Index, Array, Index], int] = intrinsic(_shared_bits)
"""How many bits ``one[row] & other[other_row]`` has."""

unite: Callable[[Array, Index, Array, Index], None] = _writing(ir.IRBuilder.or_)
"""``one[row] |= other[other_row]``."""

copy: Callable[[Array, Index, Array, Index], None] = _writing(lambda _builder, _old, new: new)
"""``one[row] = other[other_row]``. It spoils later rows, so write them in order."""

gather: Callable[[Array, Index, Array, Array, Index, Index, Index], None] = intrinsic(_gather)
"""Sets ``masks[row]`` to the union of ``table[listed[start:end] - first]``, and spoils as well."""
