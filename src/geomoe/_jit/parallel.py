"""A parallel loop that runs on the OpenMP threads of another library, in practice PyTorch's.

PyTorch's threads spin between operations, so a second pool would compete with them for the cores.
A kernel borrows them like this:

    @kernel
    def _double(schedule, x, out):
        for start, stop in parallel_blocks(schedule, len(x), BLOCK_ROWS):
            for row in range(start, stop):
                out[row] = 2 * x[row]

The blocks do not depend on the number of threads, and each block keeps separate partial sums, so
no result depends on that number either.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.types.common import SimpleIteratorType
from numba.core.types.containers import UniTuple
from numba.core.types.misc import CPointer
from numba.extending import intrinsic, lower_builtin, models, register_model

from geomoe._jit import Array
from geomoe._jit.instructions import INT32, INT64, ArrayValue, Builder, Value, instruction

BLOCK_ROWS = 128  # A block of this size stays in the first-level cache between a kernel's passes.

_SCRATCH_SHAPE = 8, BLOCK_ROWS
_GOMP_PARALLEL, _NUM_THREADS, _NEXT_ITEM = range(3)  # The entries of a schedule.


def new_schedule(library_path: str, num_threads: int) -> Array:
    """Return the state that the threads share during one call of a kernel.

    Args:
        library_path: The shared library whose OpenMP threads run the loop. If it lacks GNU
            OpenMP's entry point, the loop runs on the calling thread alone.
        num_threads: How many threads to use.
    """
    address = _gomp_parallel_address(library_path)
    return np.array([address, num_threads if address else 1, 0])


def block_sums(rows: int, *shape: int) -> Array:
    """Return float32 zeros of `shape` for each block of `rows`, to hold its partial sums."""
    return np.zeros((rows // BLOCK_ROWS + 1, *shape), np.float32)


@cache
def _gomp_parallel_address(library_path: str) -> int:
    """Return the address of the function that starts a parallel region, or 0 if there is none."""
    function = getattr(ctypes.CDLL(library_path), "GOMP_parallel", 0)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _BlockIteratorType(SimpleIteratorType):
    """The Numba type of what `parallel_blocks` returns."""

    def __init__(self) -> None:
        super().__init__("blocks", UniTuple(types.int64, 2))


@register_model(_BlockIteratorType)
class _BlockIteratorModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        word = types.int64
        members = [("next_item", CPointer(word)), ("num_items", word), ("block_size", word)]
        super().__init__(manager, kind, members)


@instruction(_BlockIteratorType())
def parallel_blocks(
    builder: Builder, schedule: ArrayValue, num_items: Value, block_size: Value
) -> Value:
    """Iterate over the start and stop of each block of items that this thread takes.

    This calls the whole kernel again on every thread, and those calls share the blocks among them.
    The original call resumes when no block is left. So a kernel must call this once, in its own
    body and not in a subroutine, and must write to shared arrays only inside the loop.
    """
    gomp_parallel, num_threads, next_item = (
        cgutils.gep(builder, schedule.data, entry)
        for entry in (_GOMP_PARALLEL, _NUM_THREADS, _NEXT_ITEM)
    )
    requested = builder.load(num_threads)
    has_threads = builder.icmp_signed(">", requested, INT64(1))
    has_blocks = builder.icmp_signed(">", num_items, block_size)
    with builder.if_then(builder.and_(has_threads, has_blocks), likely=False):
        builder.store(INT64(1), num_threads)  # The threads' calls must not fork again.
        _rerun_on_threads(builder, builder.load(gomp_parallel), requested)
    return cgutils.make_anonymous_struct(builder, [next_item, num_items, block_size])


def _rerun_on_threads(builder: Builder, gomp_parallel: Value, num_threads: Value) -> None:
    """Emit a parallel region in which each thread calls the current kernel with its arguments."""
    kernel, pointer_type = builder.function, cgutils.voidptr_t
    arguments = cgutils.make_anonymous_struct(builder, kernel.args)

    # OpenMP calls a function of one pointer, so an entry function unpacks the arguments.
    entry_type = ir.FunctionType(ir.VoidType(), [pointer_type])
    entry = ir.Function(builder.module, entry_type, builder.module.get_unique_name("entry"))
    entry.linkage = "internal"
    body = ir.IRBuilder(entry.append_basic_block())
    received = body.load(body.bitcast(entry.args[0], arguments.type.as_pointer()))
    call = body.call(kernel, cgutils.unpack_tuple(body, received, len(kernel.args)))
    call.attributes.add("noinline")
    body.ret_void()

    region_type = ir.FunctionType(ir.VoidType(), [entry.type, pointer_type, INT32, INT32])
    start_region = builder.inttoptr(gomp_parallel, region_type.as_pointer())
    on_stack = builder.bitcast(cgutils.alloca_once_value(builder, arguments), pointer_type)
    builder.call(start_region, [entry, on_stack, builder.trunc(num_threads, INT32), INT32(0)])


def _next_block(context: Any, builder: Builder, signature: Any, args: Any, result: Any) -> None:
    """Emit the iterator's step, which takes the next block with an atomic addition."""
    next_item, num_items, block_size = cgutils.unpack_tuple(builder, args[0], 3)
    start = builder.atomic_rmw("add", next_item, block_size, "monotonic")
    end = builder.add(start, block_size)
    stop = builder.select(builder.icmp_signed("<", end, num_items), end, num_items)
    result.set_valid(builder.icmp_signed("<", start, num_items))
    result.yield_(context.make_tuple(builder, signature.args[0].yield_type, [start, stop]))


lower_builtin("iternext", _BlockIteratorType)(iternext_impl(RefType.BORROWED)(_next_block))


def _block_scratch(_typing_context: Any) -> Any:
    """Return the signature and the code generator of `block_scratch`."""
    array_type = types.Array(types.float64, 2, "C")

    def lower(context: Any, builder: Builder, _signature: Any, _args: Any) -> Value:
        rows, columns = _SCRATCH_SHAPE
        data = builder.alloca(ir.DoubleType(), rows * columns)
        data.align = 64
        array = context.make_array(array_type)(context, builder)
        shape, strides = [INT64(rows), INT64(columns)], [INT64(8 * columns), INT64(8)]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=INT64(8), meminfo=None
        )
        return array._getvalue()

    return array_type(), lower


block_scratch: Callable[[], Array] = intrinsic(_block_scratch)
"""Return an uninitialised `(8, BLOCK_ROWS)` float64 array on the calling thread's stack.

It holds up to eight numbers for each row of a block. A kernel must call this before its loop.
"""
