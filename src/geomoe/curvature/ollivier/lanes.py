"""Vector instructions on doubles, for the loops that LLVM will not vectorise by itself.

It keeps a minimum scalar unless NaN and infinity are ruled out, and we need infinity. Arrays are
contiguous and indexed flat. A processor with narrower registers gets several instructions for one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import Tuple
from numba.extending import intrinsic

from geomoe._jit import Array, Index, broadcast

WIDTH = 8
MASK_WORDS = 4
SOURCES = 32

_DOUBLES, _PLACES = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64)))
_word = ir.IntType(64)


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """An array becomes the address of its data, and every whole number gets 64 bits."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        if isinstance(kind, types.Integer)
        else value
        for kind, value in zip(signature.args, args, strict=True)
    ]


def _at(builder: Any, data: Any, index: Any, vector: Any = _DOUBLES) -> Any:
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _load(builder: Any, data: Any, index: Any, vector: Any = _DOUBLES) -> Any:
    return builder.load(_at(builder, data, index, vector), align=8)


def _store(builder: Any, vector: Any, data: Any, index: Any) -> None:
    builder.store(vector, _at(builder, data, index, vector.type), align=8)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    places = ir.VectorType(ir.IntType(32), len(order))(order)
    return builder.shuffle_vector(vector, vector, places)


def _lesser(builder: Any, one: Any, other: Any) -> Any:
    """``other`` if ``one`` is NaN."""
    return builder.select(builder.fcmp_ordered("<", one, other), one, other)


def _folded(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (4, 2, 1):
        swapped = _shuffled(builder, vector, [lane ^ distance for lane in range(WIDTH)])
        vector = combine(vector, swapped)
    return builder.extract_element(vector, cgutils.int32_t(0))


def _chunks(builder: Any, count: Any, size: int = WIDTH) -> Any:
    return cgutils.for_range_slice(builder, _word(0), count, _word(size))


def _least_gap(_context: Any, costs: Any, start: Any, prices: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        costs, start, prices, count = _operands(context, builder, signature, args)
        # Each difference carries its place in its last bits. That turns infinity into NaN.
        tag = builder.lshr(_word(-1), builder.ctlz(builder.sub(count, _word(1)), cgutils.true_bit))
        kept = broadcast(builder, builder.not_(tag), WIDTH)
        least = cgutils.alloca_once_value(builder, _DOUBLES([float("inf")] * WIDTH))
        places = cgutils.alloca_once_value(builder, _PLACES([*range(WIDTH)]))
        with _chunks(builder, count) as (place, _):
            own = _load(builder, costs, builder.add(start, place))
            gaps = builder.bitcast(builder.fsub(own, _load(builder, prices, place)), _PLACES)
            tagged = builder.or_(builder.and_(gaps, kept), builder.load(places))
            lesser = _lesser(builder, builder.bitcast(tagged, _DOUBLES), builder.load(least))
            builder.store(lesser, least)
            builder.store(builder.add(builder.load(places), _PLACES([WIDTH] * WIDTH)), places)
        lane = _folded(builder, builder.load(least), partial(_lesser, builder))
        bits = builder.bitcast(lane, _word)
        gap = builder.bitcast(builder.and_(bits, builder.not_(tag)), ir.DoubleType())
        return context.make_tuple(builder, signature.return_type, [gap, builder.and_(bits, tag)])

    return Tuple([types.float64, types.int64])(costs, start, prices, count), generate


def _gather(
    _context: Any, out: Any, start: Any, table: Any, base: Any, places: Any, count: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, start, table, base, places, count = _operands(context, builder, signature, args)
        first = builder.gep(table, [base])
        with _chunks(builder, count) as (place, _):
            values = _DOUBLES(ir.Undefined)
            for lane in range(WIDTH):
                own = builder.load(builder.gep(places, [builder.add(place, _word(lane))]))
                value = builder.load(builder.gep(first, [own]))
                values = builder.insert_element(values, value, cgutils.int32_t(lane))
            _store(builder, values, out, builder.add(start, place))

    return types.void(out, start, table, base, places, count), generate


def _add_and_bound(_context: Any, costs: Any, start: Any, sums: Any, most: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        costs, start, sums, most, count = _operands(context, builder, signature, args)
        total = cgutils.alloca_once_value(builder, _DOUBLES([0.0] * WIDTH))
        with _chunks(builder, count) as (place, _):
            own, old = _load(builder, costs, builder.add(start, place)), _load(builder, most, place)
            _store(
                builder, builder.select(builder.fcmp_ordered(">", own, old), own, old), most, place
            )
            _store(builder, builder.fadd(_load(builder, sums, place), own), sums, place)
            builder.store(builder.fadd(builder.load(total), own), total)
        return _folded(builder, builder.load(total), builder.fadd)

    return types.float64(costs, start, sums, most, count), generate


def _choose(_context: Any, condition: Any, one: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*_operands(context, builder, signature, args))
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(condition, one, other), generate


def _mix_masks(_context: Any, masks: Any, to: Any, one: Any, other: Any, words: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        masks, *rows, words = _operands(context, builder, signature, args)
        chunk = ir.VectorType(_word, MASK_WORDS)
        with _chunks(builder, words, MASK_WORDS) as (word, _):
            to, *mixed = (builder.add(builder.mul(row, words), word) for row in rows)
            bits = builder.xor(*(_load(builder, masks, place, chunk) for place in mixed))
            _store(builder, bits, masks, to)

    return types.void(masks, to, one, other, words), generate


def _add_where(_context: Any, values: Any, count: Any, masks: Any, word: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, count, masks, word, amount = _operands(context, builder, signature, args)
        first = builder.bitcast(builder.gep(masks, [word]), cgutils.voidptr_t)
        with _chunks(builder, count) as (place, _):
            byte = builder.load(builder.gep(first, [builder.lshr(place, _word(3))]))
            is_set = builder.bitcast(byte, ir.VectorType(ir.IntType(1), WIDTH))
            old = _load(builder, values, place)
            new = builder.select(is_set, builder.fadd(old, broadcast(builder, amount, WIDTH)), old)
            _store(builder, new, values, place)

    return types.void(values, count, masks, word, amount), generate


def _shorten(_context: Any, table: Any, to: Any, through: Any, length: Any, radii: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, to, through, length, radii = _operands(context, builder, signature, args)
        row = ir.VectorType(ir.DoubleType(), SOURCES)
        to, through = (builder.mul(node, _word(SOURCES)) for node in (to, through))
        old = _load(builder, table, to, row)
        new = builder.fadd(_load(builder, table, through, row), broadcast(builder, length, SOURCES))
        is_near = builder.fcmp_ordered("<=", new, _load(builder, radii, _word(0), row))
        is_better = builder.and_(builder.fcmp_ordered("<", new, old), is_near)
        _store(builder, builder.select(is_better, new, old), table, to)
        bits = builder.bitcast(is_better, ir.IntType(SOURCES))
        return builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), _word)

    return types.int64(table, to, through, length, radii), generate


least_gap: Callable[[Array, Index, Array, Index], tuple[float, int]] = intrinsic(_least_gap)
"""The least of ``costs[start : start + count] - prices[:count]``, and its place.

It may be off by ``2 * count`` units in the last place. Every count is a multiple of ``WIDTH``.
"""

gather: Callable[[Array, Index, Array, Index, Array, Index], None] = intrinsic(_gather)
"""``out[start : start + count] = table[base + places[:count]]``."""

add_and_bound: Callable[[Array, Index, Array, Array, Index], float] = intrinsic(_add_and_bound)
"""Adds ``costs[start : start + count]`` to ``sums``, raises ``most`` to them, and totals them."""

choose: Callable[[bool, Index, Index], int] = intrinsic(_choose)
"""``one if condition else other``, which LLVM may not turn into a branch."""

mix_masks: Callable[[Array, Index, Index, Index, Index], None] = intrinsic(_mix_masks)
"""``masks[to] = masks[one] ^ masks[other]``, where ``words`` is a multiple of ``MASK_WORDS``."""

add_where: Callable[[Array, Index, Array, Index, float], None] = intrinsic(_add_where)
"""Adds to those of ``values[:count]`` whose bit is set in the mask that starts at ``word``."""

shorten: Callable[[Array, Index, Index, float, Array], int] = intrinsic(_shorten)
"""Lowers ``table[to]`` to ``table[through] + length`` within ``radii``. 1 if that changed it."""
