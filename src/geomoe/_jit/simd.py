"""Explicit SIMD for the loops that LLVM does not vectorise well.

The neural network kernels use `Vector`, which is 32 float32 values held in registers. They add and
multiply vectors as they would numbers. LLVM's automatic vector loops first check arrays for
overlap, which on a short row costs more than the work, and they keep no sum in a register from one
row to the next.

The curvature kernels use whole loops over float64 arrays, which are contiguous and indexed flat.
LLVM keeps a minimum scalar unless NaN and infinity are ruled out, and those kernels need infinity.

On a processor with narrower registers, LLVM splits each operation into several instructions.
"""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import Tuple
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from geomoe._jit import Array, Index, subroutine
from geomoe._jit.instructions import (
    INT32,
    INT64,
    ArrayValue,
    Builder,
    Value,
    any_lane,
    broadcast,
    call_llvm,
    for_range,
    instruction,
    load_vector,
    reduce_lanes,
    shuffle,
    store_vector,
    vector_pointer,
)

Vector = Any  # The annotation of a float32 vector in a kernel.

LANES = 32  # The number of values in a `Vector`, and of searches that `relax_arc` serves.
DOUBLE_LANES = 8  # The number of values that a float64 loop takes at a time.

_HALF = LANES // 2  # A `Vector` is loaded and stored in halves, so a row of 16 needs no mask.
SPECIALISED_WIDTHS = (16, 32, 48)  # A kernel may be compiled separately for each; see `width_tag`.
_CACHE_LINE_BYTES = 64

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_HALF_FLOATS = ir.VectorType(ir.FloatType(), _HALF)
_INTS = ir.VectorType(INT32, LANES)
_DOUBLES = ir.VectorType(ir.DoubleType(), DOUBLE_LANES)
_LONGS = ir.VectorType(INT64, DOUBLE_LANES)


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two lines."""
    num_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(num_bytes + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + num_bytes].view(dtype).reshape(shape)


# Vectors of float32.


class _VectorType(types.Type):
    """The Numba type of a `Vector`."""


_VECTOR = _VectorType("float32_vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _lower_operator(name: str, context: Any, builder: Builder, signature: Any, args: Any) -> Value:
    """Emit the LLVM instruction `name` for a vector or a number, and a vector."""
    left_type, (left, right) = signature.args[0], args
    if left_type != _VECTOR:
        left = broadcast(builder, context.cast(builder, left, left_type, types.float32), LANES)
    return getattr(builder, name)(left, right, flags=["contract"])


# Vectors support `+`, `+=` and `*`. A number must be the left operand, and there is no `-`.
for _operator, _name in [(operator.add, "fadd"), (operator.iadd, "fadd"), (operator.mul, "fmul")]:
    type_callable(_operator)(lambda _: lambda left, right: right if right == _VECTOR else None)
    for _left_type in (_VectorType, types.Number):
        lower_builtin(_operator, _left_type, _VectorType)(partial(_lower_operator, _name))


def _is_float_matrix(array_type: Any) -> bool:
    return bool((array_type.ndim, array_type.layout, array_type.dtype) == (2, "C", types.float32))


def _half_pointers(
    builder: Builder, matrix: ArrayValue, row: Value, column: Value
) -> Iterator[tuple[Value, Value]]:
    """Yield a pointer to each half of a vector, and how many values its row has from there on."""
    width = builder.extract_value(matrix.shape, 1)
    for offset in (0, _HALF):
        start = builder.add(column, INT64(offset))
        index = builder.add(builder.mul(row, width), start)
        yield vector_pointer(builder, matrix, index, _HALF_FLOATS), builder.sub(width, start)


@contextmanager
def _if_row_ends(
    builder: Builder, remaining: Value, emit_unmasked: Callable[[], object]
) -> Iterator[Value]:
    """Branch on whether a row ends inside a half vector, and yield the mask for that case.

    A whole half goes through `emit_unmasked`, because masks are slow on some processors.
    """
    with builder.if_else(builder.icmp_signed(">=", remaining, INT64(_HALF))) as (whole, short):
        with whole:
            emit_unmasked()
        with short, builder.if_then(builder.icmp_signed(">", remaining, INT64(0))):
            lanes = ir.VectorType(INT32, _HALF)([*range(_HALF)])
            limit = broadcast(builder, builder.trunc(remaining, INT32), _HALF)
            yield builder.icmp_signed("<", lanes, limit)


def _load_half(builder: Builder, pointer: Value, remaining: Value) -> Value:
    """Load half a vector, with zeros in the lanes past the row's `remaining` values."""
    padding = _HALF_FLOATS(None)
    half = cgutils.alloca_once_value(builder, padding)

    def load_unmasked() -> None:
        builder.store(builder.load(pointer, align=4), half)

    with _if_row_ends(builder, remaining, load_unmasked) as mask:
        name = f"llvm.masked.load.v{_HALF}f32.p0"
        values = call_llvm(builder, name, _HALF_FLOATS, pointer, INT32(4), mask, padding)
        builder.store(values, half)
    return builder.load(half)


@instruction(_VECTOR, accepts_array=_is_float_matrix)
def load(builder: Builder, matrix: ArrayValue, row: Value, column: Value) -> Value:
    """Return `matrix[row, column : column + LANES]`, with zeros past the end of the row."""
    low, high = (
        _load_half(builder, *half) for half in _half_pointers(builder, matrix, row, column)
    )
    return shuffle(builder, low, high, range(LANES))


@instruction(accepts_array=_is_float_matrix)
def store(builder: Builder, matrix: ArrayValue, row: Value, column: Value, vector: Value) -> None:
    """Write a vector to `matrix[row, column : column + LANES]`, as far as the row goes."""
    for number, (pointer, remaining) in enumerate(_half_pointers(builder, matrix, row, column)):
        half = shuffle(builder, vector, vector, range(number * _HALF, (number + 1) * _HALF))
        store_unmasked = partial(builder.store, half, pointer, align=4)
        with _if_row_ends(builder, remaining, store_unmasked) as mask:
            name = f"llvm.masked.store.v{_HALF}f32.p0"
            call_llvm(builder, name, ir.VoidType(), half, pointer, INT32(4), mask)


@instruction(_VECTOR)
def zeros(builder: Builder) -> Value:
    """Return a vector of zeros."""
    return _FLOATS(None)


@instruction(types.float32)
def sum_lanes(builder: Builder, vector: Value) -> Value:
    """Return the sum of a vector's values."""
    return reduce_lanes(builder, vector, builder.fadd)


@instruction(_VECTOR)
def where_positive(builder: Builder, signs: Value, vector: Value) -> Value:
    """Return `vector` with zeros where `signs` is zero or negative. A NaN counts as positive."""
    return builder.select(builder.fcmp_unordered(">", signs, _FLOATS(None)), vector, _FLOATS(None))


@instruction(_VECTOR)
def where_set(builder: Builder, bits: Value, vector: Value) -> Value:
    """Return `vector` with zeros in the lanes whose bit in `bits` is clear."""
    mask = builder.bitcast(builder.trunc(bits, INT32), ir.VectorType(ir.IntType(1), LANES))
    return builder.select(mask, vector, _FLOATS(None))


@instruction(types.int64)
def random_bits(builder: Builder, start: Value, threshold: Value, seed: Value) -> Value:
    """Return a bit for each of `LANES` positions from `start` on.

    A bit is set if a seeded 32-bit hash of its position is at least `threshold`. The hash is a
    multiplication by the golden ratio, followed by the mixing rounds of MurmurHash3's finaliser.
    """
    start, threshold, seed = (
        broadcast(builder, builder.trunc(value, INT32), LANES) for value in (start, threshold, seed)
    )
    positions = builder.add(start, _INTS([*range(LANES)]))
    hashes = builder.xor(builder.mul(positions, _INTS(0x9E3779B1)), seed)
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35)]:
        hashes = builder.mul(builder.xor(hashes, builder.lshr(hashes, _INTS(shift))), _INTS(factor))
    is_set = builder.icmp_unsigned(">=", hashes, threshold)
    return builder.zext(builder.bitcast(is_set, INT32), INT64)


@subroutine
def add_to(matrix: Array, row: Index, column: Index, vector: Vector) -> None:
    """Add a vector to `matrix[row, column : column + LANES]`, as far as the row goes."""
    store(matrix, row, column, load(matrix, row, column) + vector)


@subroutine
def row_dot(left: Array, left_row: Index, right: Array, right_row: Index) -> float:
    """Return the dot product of `left[left_row]` and `right[right_row]`."""
    sums = zeros()
    for column in range(0, left.shape[1], LANES):
        sums += load(left, left_row, column) * load(right, right_row, column)
    product: float = sum_lanes(sums)
    return product


def width_tag(width: int) -> tuple[int, ...]:
    """Return a tuple whose length encodes a common narrow width, or an empty one for other widths.

    A tuple's length is part of its type, so Numba compiles a kernel that takes the tag once for
    each such width. At those widths, testing for the end of a row costs more than the arithmetic.
    """
    return (0,) * (width // _HALF) if width in SPECIALISED_WIDTHS else ()


@instruction()
def assume_width(builder: Builder, tag: list[Value], matrices: list[ArrayValue]) -> None:
    """Promise the compiler that the matrices have the width for which `width_tag` made `tag`."""
    for matrix in matrices if tag else ():
        width = builder.extract_value(matrix.shape, 1)
        builder.assume(builder.icmp_signed("==", width, INT64(len(tag) * _HALF)))


# Loops over float64 arrays. Every `count` must be a multiple of `DOUBLE_LANES`.


def _minimum(builder: Builder, new: Value, old: Value) -> Value:
    """Emit the elementwise minimum of two SIMD vectors, which keeps `old` where `new` is NaN."""
    return builder.select(builder.fcmp_ordered("<", new, old), new, old)


def _item(builder: Builder, array: ArrayValue, index: Value) -> Value:
    """Emit a load of `array[index]` from a contiguous array, and widen a uint32 to 64 bits."""
    item = builder.load(builder.gep(array.data, [index]))
    return builder.zext(item, INT64) if item.type == INT32 else item


def _index_bits(builder: Builder, count: Value) -> Value:
    """Return a mask of the low bits that any index below `count` needs."""
    return builder.lshr(INT64(-1), builder.ctlz(builder.sub(count, INT64(1)), cgutils.true_bit))


def _tagged(builder: Builder, values: Value, tag_bits: Value, tags: Value) -> Value:
    """Store integer `tags` in the low bits of a vector of floats, which `tag_bits` masks."""
    value_bits = broadcast(builder, builder.not_(tag_bits), DOUBLE_LANES)
    truncated = builder.and_(builder.bitcast(values, _LONGS), value_bits)
    return builder.bitcast(builder.or_(truncated, tags), _DOUBLES)


def _lane_minima(
    builder: Builder, values: ArrayValue, starts: list[Value], subtracted: ArrayValue, count: Value
) -> list[Value]:
    """Emit a loop that subtracts one array from slices of another, and keeps elementwise minima.

    The result has a SIMD vector for each of `starts`, whose smallest element is the minimum of
    `values[start : start + count] - subtracted[:count]`.

    Each difference carries its index in its lowest bits, so a minimum may be off by `2 * count`
    units in the last place. Those bits turn an infinity into a NaN, which is skipped.
    """
    index_bits, infinities = _index_bits(builder, count), _DOUBLES([math.inf] * DOUBLE_LANES)
    all_minima = [cgutils.alloca_once_value(builder, infinities) for _ in starts]
    indices = cgutils.alloca_once_value(builder, _LONGS([*range(DOUBLE_LANES)]))
    with for_range(builder, count, DOUBLE_LANES) as (index, _):
        subtrahends = load_vector(builder, subtracted, index, _DOUBLES)
        for start, minima in zip(starts, all_minima, strict=True):
            minuends = load_vector(builder, values, builder.add(start, index), _DOUBLES)
            differences = builder.fsub(minuends, subtrahends)
            tagged = _tagged(builder, differences, index_bits, builder.load(indices))
            builder.store(_minimum(builder, tagged, builder.load(minima)), minima)
        builder.store(builder.add(builder.load(indices), _LONGS(DOUBLE_LANES)), indices)
    return [builder.load(minima) for minima in all_minima]


def _minimum_of_each(builder: Builder, vectors: list[Value]) -> Value:
    """Reduce `DOUBLE_LANES` SIMD vectors to one, whose element `i` is `min(vectors[i])`."""
    width = 1
    while len(vectors) > 1:
        low = [lane + (DOUBLE_LANES - width) * bool(lane & width) for lane in range(DOUBLE_LANES)]
        high = [lane + width for lane in low]
        vectors = [
            _minimum(builder, shuffle(builder, *pair, low), shuffle(builder, *pair, high))
            for pair in zip(vectors[::2], vectors[1::2], strict=True)
        ]
        width *= 2
    return vectors[0]


@instruction(Tuple([types.float64, types.int64]))
def min_difference(
    builder: Builder, values: ArrayValue, start: Value, subtracted: ArrayValue, count: Value
) -> Value:
    """Return the minimum of `values[start : start + count] - subtracted[:count]`, and its index.

    The minimum may be off by `2 * count` units in the last place.
    """
    (minima,) = _lane_minima(builder, values, [start], subtracted, count)
    best = builder.bitcast(reduce_lanes(builder, minima, partial(_minimum, builder)), INT64)
    index_bits = _index_bits(builder, count)
    difference = builder.bitcast(builder.and_(best, builder.not_(index_bits)), ir.DoubleType())
    return cgutils.make_anonymous_struct(builder, [difference, builder.and_(best, index_bits)])


@instruction(Tuple([types.float64, types.int64, types.int64, types.int64]))
def price_columns(
    builder: Builder,
    cost: ArrayValue,
    price: ArrayValue,
    count: Value,
    columns: ArrayValue,
    first: Value,
    parents: ArrayValue,
    first_parent: Value,
    tolerance: Value,
) -> Value:
    """Find the best arc for a network simplex pivot, among a few columns of a cost matrix.

    That arc has the least reduced cost. The columns are `columns[first : first + DOUBLE_LANES]`.

    `cost` holds `count` costs for each column in turn. A reduced cost is a cost minus its row's
    `price`, less the same difference for the row `parents[first_parent + column]`. It is as inexact
    as `min_difference`. `columns` and `parents` must hold uint32.

    Returns:
        The least reduced cost, its row, its column's lane, and a bit for each lane whose column has
        a reduced cost below `-tolerance`.
    """
    starts, column_prices = [], _DOUBLES(ir.Undefined)
    for lane in range(DOUBLE_LANES):
        column = _item(builder, columns, builder.add(first, INT64(lane)))
        parent = _item(builder, parents, builder.add(first_parent, column))
        starts.append(builder.mul(column, count))
        parent_cost = _item(builder, cost, builder.add(starts[-1], parent))
        column_price = builder.fsub(parent_cost, _item(builder, price, parent))
        column_prices = builder.insert_element(column_prices, column_price, INT32(lane))
    minima = _minimum_of_each(builder, _lane_minima(builder, cost, starts, price, count))
    reduced_costs = builder.fsub(minima, column_prices)
    limit = broadcast(builder, builder.fneg(tolerance), DOUBLE_LANES)
    is_below = builder.fcmp_ordered("<", reduced_costs, limit)
    flags = builder.zext(builder.bitcast(is_below, ir.IntType(DOUBLE_LANES)), INT64)

    # The last reduction carries `row * DOUBLE_LANES + lane` in the lowest bits.
    row_bits = broadcast(builder, _index_bits(builder, count), DOUBLE_LANES)
    rows = builder.and_(builder.bitcast(minima, _LONGS), row_bits)
    tags = builder.or_(builder.mul(rows, _LONGS(DOUBLE_LANES)), _LONGS([*range(DOUBLE_LANES)]))
    lanes = INT64(DOUBLE_LANES)
    tag_bits = _index_bits(builder, builder.mul(count, lanes))
    tagged = _tagged(builder, reduced_costs, tag_bits, tags)
    least = reduce_lanes(builder, tagged, partial(_minimum, builder))
    tag = builder.and_(builder.bitcast(least, INT64), tag_bits)
    results = [least, builder.udiv(tag, lanes), builder.urem(tag, lanes), flags]
    return cgutils.make_anonymous_struct(builder, results)


@instruction()
def gather(
    builder: Builder,
    out: ArrayValue,
    start: Value,
    table: ArrayValue,
    base: Value,
    offsets: ArrayValue,
    count: Value,
) -> None:
    """Set `out[start : start + count] = table[base + offsets[:count]]`."""
    origin = builder.gep(table.data, [base])
    with for_range(builder, count, DOUBLE_LANES) as (index, _):
        vector = _DOUBLES(ir.Undefined)
        for lane in range(DOUBLE_LANES):
            offset = builder.load(builder.gep(offsets.data, [builder.add(index, INT64(lane))]))
            value = builder.load(builder.gep(origin, [offset]))
            vector = builder.insert_element(vector, value, INT32(lane))
        store_vector(builder, out, builder.add(start, index), vector)


@instruction(types.float64)
def update_sums_and_maxima(
    builder: Builder,
    values: ArrayValue,
    start: Value,
    sums: ArrayValue,
    maxima: ArrayValue,
    count: Value,
) -> Value:
    """Add `values[start : start + count]` to `sums`, raise `maxima` to them, and return their sum.

    `sums` and `maxima` are updated element by element, from index 0 on.
    """
    totals = cgutils.alloca_once_value(builder, _DOUBLES(None))
    with for_range(builder, count, DOUBLE_LANES) as (index, _):
        new = load_vector(builder, values, builder.add(start, index), _DOUBLES)
        old_maxima = load_vector(builder, maxima, index, _DOUBLES)
        is_larger = builder.fcmp_ordered(">", new, old_maxima)
        store_vector(builder, maxima, index, builder.select(is_larger, new, old_maxima))
        old_sums = load_vector(builder, sums, index, _DOUBLES)
        store_vector(builder, sums, index, builder.fadd(old_sums, new))
        builder.store(builder.fadd(builder.load(totals), new), totals)
    return reduce_lanes(builder, builder.load(totals), builder.fadd)


@instruction()
def masked_add(
    builder: Builder,
    values: ArrayValue,
    count: Value,
    words: ArrayValue,
    first_word: Value,
    amount: Value,
) -> None:
    """Add `amount` to each of `values[:count]` whose bit is set in `words[first_word:]`."""
    mask_bytes = builder.bitcast(builder.gep(words.data, [first_word]), cgutils.voidptr_t)
    with for_range(builder, count, DOUBLE_LANES) as (index, _):
        byte = builder.load(builder.gep(mask_bytes, [builder.lshr(index, INT64(3))]))
        is_set = builder.bitcast(byte, ir.VectorType(ir.IntType(1), DOUBLE_LANES))
        old = load_vector(builder, values, index, _DOUBLES)
        new = builder.fadd(old, broadcast(builder, amount, DOUBLE_LANES))
        store_vector(builder, values, index, builder.select(is_set, new, old))


@instruction(types.int64)
def relax_arc(
    builder: Builder,
    distances: ArrayValue,
    tail: Value,
    head: Value,
    length: Value,
    radii: ArrayValue,
) -> Value:
    """Relax one arc in `LANES` shortest-path searches, and return 1 if any distance fell, or 0.

    `distances` has the shape `(nodes, LANES)`. In each lane, `distances[head]` falls to
    `distances[tail] + length` if that is shorter and is within the lane's entry in `radii`.
    """
    row_type = ir.VectorType(ir.DoubleType(), LANES)
    tail_start, head_start = (builder.mul(node, INT64(LANES)) for node in (tail, head))
    old = load_vector(builder, distances, head_start, row_type)
    at_tail = load_vector(builder, distances, tail_start, row_type)
    new = builder.fadd(at_tail, broadcast(builder, length, LANES))
    is_within = builder.fcmp_ordered("<=", new, load_vector(builder, radii, INT64(0), row_type))
    is_shorter = builder.and_(builder.fcmp_ordered("<", new, old), is_within)
    store_vector(builder, distances, head_start, builder.select(is_shorter, new, old))
    return builder.zext(any_lane(builder, is_shorter), INT64)
