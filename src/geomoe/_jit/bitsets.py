"""SIMD operations on bit sets, each of which is a row of 64-bit words.

The operations take `CHUNK_WORDS` words at a time and never branch on the bits. They may read and
write past the end of a row, so their arrays must come from `empty_bitsets`, which leaves room for
that. A one-dimensional array counts as row 0.
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from geomoe._jit import Array
from geomoe._jit.instructions import (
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
    store_vector,
)

CHUNK_WORDS = 4
_CHUNK = ir.VectorType(INT64, CHUNK_WORDS)


def empty_bitsets(rows: int, words: int) -> Array:
    """Return an uninitialised `(rows, words)` array with one chunk of padding after its end."""
    return np.empty(rows * words + CHUNK_WORDS, np.int64)[: rows * words].reshape(rows, words)


def _words_per_row(builder: Builder, bitsets: ArrayValue) -> Value:
    return builder.extract_value(bitsets.shape, bitsets.shape.type.count - 1)


def _for_each_chunk(
    builder: Builder,
    first: ArrayValue,
    first_row: Value,
    second: ArrayValue,
    second_row: Value,
    emit: Callable[[Value, Value], Value | None],
) -> None:
    """Emit `emit(first_chunk, second_chunk)` for each chunk of two equally long rows.

    The second row's chunk is zero past the end of the row. If `emit` returns a value, that value
    replaces the first row's chunk.
    """
    words = _words_per_row(builder, second)
    first_start = builder.mul(first_row, _words_per_row(builder, first))
    second_start = builder.mul(second_row, words)

    def visit(word: Value) -> None:
        first_chunk = load_vector(builder, first, builder.add(first_start, word), _CHUNK)
        second_chunk = load_vector(builder, second, builder.add(second_start, word), _CHUNK)
        remaining = broadcast(builder, builder.sub(words, word), CHUNK_WORDS)
        is_in_row = builder.icmp_signed("<", _CHUNK([*range(CHUNK_WORDS)]), remaining)
        result = emit(first_chunk, builder.select(is_in_row, second_chunk, _CHUNK(None)))
        if result is not None:
            store_vector(builder, first, builder.add(first_start, word), result)

    visit(INT64(0))  # Most rows are a single chunk, so the first stays out of the loop.
    with for_range(builder, words, CHUNK_WORDS, start=CHUNK_WORDS) as (word, _):
        visit(word)


@instruction(types.boolean)
def intersects(
    builder: Builder, first: ArrayValue, first_row: Value, second: ArrayValue, second_row: Value
) -> Value:
    """Return whether `first[first_row]` and `second[second_row]` share a bit."""
    shared = cgutils.alloca_once_value(builder, _CHUNK(None))

    def accumulate(left: Value, right: Value) -> None:
        builder.store(builder.or_(builder.load(shared), builder.and_(left, right)), shared)

    _for_each_chunk(builder, first, first_row, second, second_row, accumulate)
    return any_lane(builder, builder.icmp_unsigned("!=", builder.load(shared), _CHUNK(None)))


@instruction(types.int64)
def intersection_size(
    builder: Builder, first: ArrayValue, first_row: Value, second: ArrayValue, second_row: Value
) -> Value:
    """Return how many bits `first[first_row]` and `second[second_row]` share."""
    counts = cgutils.alloca_once_value(builder, _CHUNK(None))

    def accumulate(left: Value, right: Value) -> None:
        name = f"llvm.ctpop.v{CHUNK_WORDS}i64"
        shared = call_llvm(builder, name, _CHUNK, builder.and_(left, right))
        builder.store(builder.add(builder.load(counts), shared), counts)

    _for_each_chunk(builder, first, first_row, second, second_row, accumulate)
    return reduce_lanes(builder, builder.load(counts), builder.add)


@instruction()
def or_row(
    builder: Builder, out: ArrayValue, out_row: Value, source: ArrayValue, source_row: Value
) -> None:
    """Do `out[out_row] |= source[source_row]`."""
    _for_each_chunk(builder, out, out_row, source, source_row, builder.or_)


@instruction()
def copy_row(
    builder: Builder, out: ArrayValue, out_row: Value, source: ArrayValue, source_row: Value
) -> None:
    """Do `out[out_row] = source[source_row]`.

    Up to three words after the row are overwritten too, so rows must be written in rising order.
    """
    _for_each_chunk(builder, out, out_row, source, source_row, lambda _old, new: new)


@instruction()
def union_of_rows(
    builder: Builder,
    out: ArrayValue,
    out_row: Value,
    table: ArrayValue,
    indices: ArrayValue,
    start: Value,
    stop: Value,
    first_index: Value,
) -> None:
    """Set `out[out_row]` to the union of the rows `table[indices[start:stop] - first_index]`.

    Up to three words after the row are overwritten too, so rows must be written in rising order.
    """
    words = _words_per_row(builder, table)
    with for_range(builder, words, CHUNK_WORDS) as (word, _):
        union = cgutils.alloca_once_value(builder, _CHUNK(None))
        with cgutils.for_range_slice(builder, start, stop, INT64(1)) as (position, _):
            index = builder.zext(builder.load(builder.gep(indices.data, [position])), INT64)
            row_start = builder.mul(builder.sub(index, first_index), words)
            chunk = load_vector(builder, table, builder.add(row_start, word), _CHUNK)
            builder.store(builder.or_(builder.load(union), chunk), union)
        out_index = builder.add(builder.mul(out_row, words), word)
        store_vector(builder, out, out_index, builder.load(union))


@instruction()
def xor_rows(
    builder: Builder,
    bitsets: ArrayValue,
    out_row: Value,
    first_row: Value,
    second_row: Value,
    words: Value,
) -> None:
    """Set one row to the exclusive or of two rows, in a flat array with `words` words to a row.

    `words` must be a multiple of `CHUNK_WORDS`, so this operation needs no padding.
    """
    with for_range(builder, words, CHUNK_WORDS) as (word, _):
        out_index, *indices = (
            builder.add(builder.mul(row, words), word) for row in (out_row, first_row, second_row)
        )
        chunks = (load_vector(builder, bitsets, index, _CHUNK) for index in indices)
        store_vector(builder, bitsets, out_index, builder.xor(*chunks))
