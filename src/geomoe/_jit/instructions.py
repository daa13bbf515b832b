"""The `@instruction` decorator, its helpers for LLVM IR, and scalar machine instructions."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import BaseTuple
from numba.extending import intrinsic

Builder = Any  # An `llvmlite.ir.IRBuilder`.
Value = Any  # An LLVM value.
ArrayValue = Any  # Numba's view of an array in LLVM, whose `data` and `shape` are values.

INT32, INT64 = ir.IntType(32), ir.IntType(64)


def instruction(
    result_type: Any = types.void, accepts_array: Callable[[Any], bool] = lambda _: True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits LLVM IR into one that a kernel can call.

    The decorated function runs at compile time. It receives an IR builder and then the kernel's
    arguments as LLVM values, so a kernel calls `popcount(builder, word)` as `popcount(word)`.
    Integers arrive with 64 bits, and tuples arrive as lists.

    Args:
        result_type: The Numba type of the value that the function returns.
        accepts_array: A test of each array argument's Numba type. A call that fails the test does
            not compile.

    Returns:
        The decorator.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Builder, signature: Any, args: Any) -> Value:
            return emit(builder, *_operands(context, builder, signature.args, args))

        @wraps(emit)
        def resolve(_typing_context: Any, *arg_types: Any) -> Any:
            if all(accepts_array(kind) for kind in arg_types if isinstance(kind, types.Array)):
                return result_type(*arg_types), lower
            return None

        return intrinsic(resolve)

    return decorate


def _operands(context: Any, builder: Builder, arg_types: Any, args: Any) -> list[Any]:
    """Convert a call's arguments to the forms that `instruction` promises."""

    def convert(kind: Any, value: Value) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Integer):
            return context.cast(builder, value, kind, types.int64)
        if isinstance(kind, BaseTuple):
            items = cgutils.unpack_tuple(builder, value, len(kind))
            return _operands(context, builder, kind, items)
        return value

    return [convert(kind, value) for kind, value in zip(arg_types, args, strict=True)]


def call_llvm(builder: Builder, name: str, result_type: Any, *args: Value) -> Value:
    """Emit a call of the LLVM intrinsic `name`."""
    prototype = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def for_range(builder: Builder, stop: Value, step: int, start: int = 0) -> Any:
    """Emit a loop over `range(start, stop, step)`, as `with for_range(...) as (index, _)`."""
    return cgutils.for_range_slice(builder, INT64(start), stop, INT64(step))


def vector_pointer(builder: Builder, array: ArrayValue, index: Value, vector_type: Any) -> Value:
    """Return a pointer to the vector that starts at a flat index of a contiguous array."""
    return builder.bitcast(builder.gep(array.data, [index]), vector_type.as_pointer())


def load_vector(builder: Builder, array: ArrayValue, index: Value, vector_type: Any) -> Value:
    """Load the vector that starts at a flat index of an array of 8-byte items."""
    return builder.load(vector_pointer(builder, array, index, vector_type), align=8)


def store_vector(builder: Builder, array: ArrayValue, index: Value, vector: Value) -> None:
    """Store a vector from a flat index on, in an array of 8-byte items."""
    builder.store(vector, vector_pointer(builder, array, index, vector.type), align=8)


def shuffle(builder: Builder, first: Value, second: Value, lanes: Iterable[int]) -> Value:
    """Return the listed lanes of two vectors, numbered as if the two were joined."""
    order = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(order))(order))


def broadcast(builder: Builder, value: Value, count: int) -> Value:
    """Return a vector with `value` in each of `count` lanes."""
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, INT32(0))
    return shuffle(builder, vector, vector, [0] * count)


def reduce_lanes(builder: Builder, vector: Value, combine: Callable[..., Value]) -> Value:
    """Reduce a vector to one number by combining its two halves repeatedly."""
    count = vector.type.count
    while count := count // 2:
        low, high = (shuffle(builder, vector, vector, range(n, n + count)) for n in (0, count))
        vector = combine(low, high)
    return builder.extract_element(vector, INT32(0))


def any_lane(builder: Builder, flags: Value) -> Value:
    """Return whether any lane of a vector of booleans is true."""
    bits = builder.bitcast(flags, ir.IntType(flags.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@instruction(types.int64)
def popcount(builder: Builder, word: Value) -> Value:
    """Return the number of set bits in a 64-bit word."""
    return builder.ctpop(word)


@instruction(types.int64)
def lowest_bit(builder: Builder, word: Value) -> Value:
    """Return the position of the lowest set bit in a word, which must not be zero."""
    return builder.cttz(word, cgutils.true_bit)


@instruction(types.int64)
def select(builder: Builder, condition: Value, if_true: Value, if_false: Value) -> Value:
    """Choose between two integers without a branch, for a condition that is hard to predict."""
    result = builder.select(condition, if_true, if_false)
    result.set_metadata("unpredictable", builder.module.add_metadata([]))
    return result


@instruction()
def prefetch(builder: Builder, array: ArrayValue, index: Value) -> None:
    """Start to load the item at a flat index of a contiguous array, ahead of its use."""
    address = builder.bitcast(builder.gep(array.data, [index]), cgutils.voidptr_t)
    for_reading, locality, is_data = INT32(0), INT32(3), INT32(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, locality, is_data)


@instruction()
def optimise_for_size(builder: Builder) -> None:
    """Stop LLVM from unrolling the calling kernel's loops, which only costs time on short ones."""
    builder.function.attributes.add("optsize")
