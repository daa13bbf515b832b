"""Machine instructions that Numba has no words for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
)
from numpy.typing import NDArray


def broadcast(builder: Any, value: Any, count: int) -> Any:
    """For use in an intrinsic: a vector with ``value`` in each of ``count`` lanes."""
    first = builder.insert_element(
        ir.VectorType(value.type, count)(None), value, cgutils.int32_t(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, count)(None))


def _popcount(_context: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _lowest_bit(_context: Any, _word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def _prefetch(_context: Any, array: Any, _index: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        read, keep, is_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        instruction = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(instruction, [address, read, keep, is_data])

    return types.void(array, types.int64), generate


def _keep_loops_small(_context: Any) -> Any:
    return types.void(), lambda _c, builder, _s, _args: builder.function.attributes.add("optsize")


keep_loops_small: Callable[[], None] = intrinsic(_keep_loops_small)
"""Stops LLVM from unrolling the kernel's loops. For those of a few turns it only takes long."""

popcount: Callable[[int], int] = intrinsic(_popcount)
"""The number of set bits in a 64-bit word."""

lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
"""The position of the lowest set bit in a word that is not zero."""

prefetch: Callable[[NDArray[Any], int | np.integer[Any]], None] = intrinsic(_prefetch)
"""Starts loading an element of a contiguous array, by flat index, ahead of its use."""
