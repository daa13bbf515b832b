"""Runs of float32 that kernels hold in registers, and add and multiply as they would numbers.

LLVM's own vector loops check for overlap first, which on a short row costs more than the work, and
they keep no sum in a register from one row to the next. A processor with narrower registers gets
several instructions for one.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from geomoe._jit import Array, Index, broadcast, subroutine

LANES, HALF = 32, 16
Lanes = Any

_KNOWN_WIDTHS = (16, 32, 48)
_int, _word = ir.IntType(32), ir.IntType(64)
_FLOATS, _HALF_FLOATS = (ir.VectorType(ir.FloatType(), count) for count in (LANES, HALF))
_INTS = ir.VectorType(_int, LANES)
_CONTRACT = ["contract"]


class LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"lanes({count})")


_LANES, _HALF_LANES = LanesType(LANES), LanesType(HALF)
register_model(LanesType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.VectorType(ir.FloatType(), kind.count)
    )
)


def _picked(builder: Any, one: Any, other: Any, places: Any) -> Any:
    return builder.shuffle_vector(one, other, ir.VectorType(_int, len(places))(list(places)))


_spread = partial(broadcast, count=LANES)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def _arithmetic(instruction: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (kind, lanes), (left, right) = signature.args, args
    if kind != lanes:
        left = broadcast(builder, context.cast(builder, left, kind, types.float32), lanes.count)
    return getattr(builder, instruction)(left, right, flags=_CONTRACT)


for _operation, _name in [(operator.add, "fadd"), (operator.iadd, "fadd"), (operator.mul, "fmul")]:
    type_callable(_operation)(  # A number stands left.
        lambda _: lambda one, other: other if isinstance(other, LanesType) else None
    )
    for _left in (LanesType, types.Number):
        lower_builtin(_operation, _left, LanesType)(partial(_arithmetic, _name))


def _halves(
    context: Any, builder: Any, signature: Any, args: Any, lanes: LanesType
) -> Iterator[tuple[Any, Any]]:
    """The address of each half of a run, and how much of its row is left from there."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row, column = (context.cast(builder, args[n], signature.args[n], types.int64) for n in (1, 2))
    width = builder.extract_value(array.shape, 1)
    for offset in range(0, lanes.count, HALF):
        start = builder.add(column, _word(offset))
        address = builder.gep(array.data, [builder.add(builder.mul(row, width), start)])
        yield builder.bitcast(address, _HALF_FLOATS.as_pointer()), builder.sub(width, start)


@contextmanager
def _if_partial(builder: Any, left: Any, whole: Callable[[], object]) -> Iterator[Any]:
    """Yields the mask of a half that its row ends in. Masks are slow on some processors."""
    with builder.if_else(builder.icmp_signed(">=", left, _word(HALF))) as (full, other):
        with full:
            whole()
        with other, builder.if_then(builder.icmp_signed(">", left, _word(0))):
            places = ir.VectorType(_int, HALF)(list(range(HALF)))
            yield builder.icmp_signed(
                "<", places, broadcast(builder, builder.trunc(left, _int), HALF)
            )


def _is_matrix(array: Any) -> bool:
    return bool((array.ndim, array.layout, array.dtype) == (2, "C", types.float32))


def _load_half(builder: Any, address: Any, left: Any) -> Any:
    nothing = _HALF_FLOATS(None)
    found = cgutils.alloca_once_value(builder, nothing)
    with _if_partial(
        builder, left, lambda: builder.store(builder.load(address, align=4), found)
    ) as mask:
        name = f"llvm.masked.load.v{HALF}f32.p0"
        builder.store(_call(builder, name, _HALF_FLOATS, address, _int(4), mask, nothing), found)
    return builder.load(found)


def _load_run(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes = signature.return_type
    found = [_load_half(builder, *own) for own in _halves(context, builder, signature, args, lanes)]
    return _picked(builder, found[0], found[-1], range(lanes.count))


def _load(_context: Any, array: Any, row: Any, column: Any) -> Any:
    return (_LANES(array, row, column), _load_run) if _is_matrix(array) else None


def _load_like(_context: Any, array: Any, row: Any, column: Any, like: Any) -> Any:
    return (like(array, row, column, like), _load_run) if _is_matrix(array) else None


def _store(_context: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for half, (address, left) in enumerate(_halves(context, builder, signature, args, lanes)):
            own = _picked(builder, args[3], args[3], range(half * HALF, (half + 1) * HALF))
            with _if_partial(builder, left, partial(builder.store, own, address, align=4)) as mask:
                name = f"llvm.masked.store.v{HALF}f32.p0"
                _call(builder, name, ir.VoidType(), own, address, _int(4), mask)

    return (types.void(array, row, column, lanes), generate) if _is_matrix(array) else None


def _zeros(_context: Any) -> Any:
    return _LANES(), lambda *_: _FLOATS(None)


def _half_zeros(_context: Any) -> Any:
    return _HALF_LANES(), lambda *_: _HALF_FLOATS(None)


def _has_wide_registers(_context: Any) -> Any:
    def generate(context: Any, *_: Any) -> Any:
        *_, features = context.codegen().magic_tuple()
        return cgutils.bool_t("+avx512f" in features.split(","))

    return types.boolean(), generate


def _total(_context: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sums, count = args[0], LANES
        while count := count // 2:
            halves = (_picked(builder, sums, sums, range(n, n + count)) for n in (0, count))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, _int(0))

    return types.float32(lanes), generate


def _where_positive(_context: Any, signs: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        is_kept = builder.fcmp_unordered(">", args[0], _FLOATS(None))
        return builder.select(is_kept, args[1], _FLOATS(None))

    return _LANES(signs, lanes), generate


def _drawn_bits(_context: Any, _index: Any, _least: Any, _seed: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        index, least, seed = (_spread(builder, builder.trunc(arg, _int)) for arg in args)
        bits = builder.mul(builder.add(index, _INTS(list(range(LANES)))), _INTS(0x9E3779B1))
        bits = builder.xor(bits, seed)
        for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35)]:  # MurmurHash3's finaliser.
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INTS(shift))), _INTS(factor))
        return builder.zext(builder.bitcast(builder.icmp_unsigned(">=", bits, least), _int), _word)

    return types.int64(types.int64, types.int64, types.int64), generate


def _bits_above(_context: Any, lanes: Any, _least: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        is_above = builder.fcmp_ordered(">", args[0], _spread(builder, args[1]))
        return builder.zext(builder.bitcast(is_above, _int), _word)

    return types.int64(lanes, types.float32), generate


def _where_set(_context: Any, _bits: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.trunc(args[0], _int), ir.VectorType(ir.IntType(1), LANES))
        return builder.select(mask, args[1], _FLOATS(None))

    return _LANES(types.int64, lanes), generate


def _assume_width(_context: Any, known: Any, matrices: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        for place, kind in enumerate(matrices if len(known) else ()):
            array = context.make_array(kind)(
                context, builder, builder.extract_value(args[1], place)
            )
            width = builder.extract_value(array.shape, 1)
            builder.assume(builder.icmp_signed("==", width, _word(len(known) * HALF)))

    return types.void(known, matrices), generate


def known_width(width: int) -> tuple[int, ...]:
    """A value whose type tells a kernel the width, if that is a usual and narrow one.

    At those, finding a row's end costs more than the work. Each is compiled for apart.
    """
    return (0,) * (width // HALF) if width in _KNOWN_WIDTHS else ()


assume_width: Callable[[tuple[int, ...], tuple[Array, ...]], None] = intrinsic(_assume_width)
"""Promises that the matrices have the width that :func:`known_width` was given."""

load: Callable[[Array, Index, Index], Lanes] = intrinsic(_load)
"""``array[row, column : column + LANES]`` of a contiguous matrix, with zeros past the row's end."""

load_like: Callable[[Array, Index, Index, Lanes], Lanes] = intrinsic(_load_like)
"""The same, with as many lanes as the last argument."""

store: Callable[[Array, Index, Index, Lanes], None] = intrinsic(_store)
"""Writes to the same place, as far as the row goes."""

zeros: Callable[[], Lanes] = intrinsic(_zeros)

half_zeros: Callable[[], Lanes] = intrinsic(_half_zeros)
"""``HALF`` lanes. Such runs serve only for loads, stores, sums and products."""

has_wide_registers: Callable[[], bool] = intrinsic(_has_wide_registers)
"""Whether a half run fits one register of the processor that is compiled for."""

total: Callable[[Lanes], float] = intrinsic(_total)

where_positive: Callable[[Lanes, Lanes], Lanes] = intrinsic(_where_positive)
"""The second, with zeros where the first is 0 or less. NaN gets through."""

drawn_bits: Callable[[Index, int, int], int] = intrinsic(_drawn_bits)
"""For ``LANES`` positions from ``index``, whether a seeded 32-bit hash is at least ``least``."""

bits_above: Callable[[Lanes, float], int] = intrinsic(_bits_above)
"""A bit for each lane that is greater than the number."""

where_set: Callable[[int, Lanes], Lanes] = intrinsic(_where_set)
"""With zeros where the bit is not set."""


@subroutine
def add_to(array: Array, row: Index, column: Index, lanes: Lanes) -> None:
    store(array, row, column, load(array, row, column) + lanes)


@subroutine
def row_dot(left: Array, left_row: Index, right: Array, right_row: Index) -> float:
    sums = zeros()
    for column in range(0, left.shape[1], LANES):
        sums += load(left, left_row, column) * load(right, right_row, column)
    return total(sums)
