"""Shares a kernel's rows among PyTorch's own threads, a block at a time.

Threads of our own would compete with those, which spin between operations. Blocks do not depend on
the number of threads, and each keeps its own sums, so neither does any result.
"""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.types.common import SimpleIteratorType
from numba.core.types.containers import UniTuple
from numba.core.types.misc import CPointer
from numba.extending import intrinsic, lower_builtin, models, register_model

from geomoe._jit import Array

BLOCK = 128  # Rows whose numbers stay in the nearest cache between a kernel's passes.

_SCRATCH_ROWS = 8
_FORK, _THREADS, _CLAIMED = range(3)
# 0 where PyTorch was not built on an OpenMP with this entry point.
_GOMP_PARALLEL = ctypes.cast(
    getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p
).value


def new_team() -> Array:
    """For one call of a kernel."""
    threads = torch.get_num_threads() if _GOMP_PARALLEL else 1
    return np.array([_GOMP_PARALLEL or 0, threads, 0])


def block_sums(rows: int, *shape: int) -> Array:
    """Zeros, for each block to add to its own."""
    return np.zeros((rows // BLOCK + 1, *shape), np.float32)


def _run_again_on(builder: Any, fork: Any, threads: Any) -> None:
    """Calls the function that is being built, with its present arguments, on some threads."""
    kernel, pointer, count = builder.function, cgutils.voidptr_t, cgutils.int32_t
    arguments = cgutils.make_anonymous_struct(builder, kernel.args)
    entry_type = ir.FunctionType(ir.VoidType(), [pointer])
    entry = ir.Function(builder.module, entry_type, builder.module.get_unique_name("entry"))
    entry.linkage = "internal"
    inner = ir.IRBuilder(entry.append_basic_block())
    given = inner.load(inner.bitcast(entry.args[0], arguments.type.as_pointer()))
    call = inner.call(kernel, [inner.extract_value(given, n) for n in range(len(kernel.args))])
    call.attributes.add("noinline")
    inner.ret_void()
    fork_type = ir.FunctionType(ir.VoidType(), [entry.type, pointer, count, count])
    held = builder.bitcast(cgutils.alloca_once_value(builder, arguments), pointer)
    fork = builder.inttoptr(fork, fork_type.as_pointer())
    builder.call(fork, [entry, held, builder.trunc(threads, count), count(0)])


class _BlocksType(SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("blocks", UniTuple(types.int64, 2))


@register_model(_BlocksType)
class _BlocksModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        word = types.int64
        members = [("claimed", CPointer(word)), ("items", word), ("step", word)]
        super().__init__(manager, kind, members)


def _blocks(_context: Any, team: Any, _items: Any, _step: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data, (items, step) = context.make_array(team)(context, builder, args[0]).data, args[1:]
        fork, threads, claimed = (
            cgutils.gep(builder, data, n) for n in (_FORK, _THREADS, _CLAIMED)
        )
        wanted, one = builder.load(threads), step.type(1)
        is_shared = builder.icmp_signed(">", wanted, one), builder.icmp_signed(">", items, step)
        with builder.if_then(builder.and_(*is_shared), likely=False):
            builder.store(one, threads)
            _run_again_on(builder, builder.load(fork), wanted)
        return cgutils.make_anonymous_struct(builder, [claimed, items, step])

    return _BlocksType()(team, types.int64, types.int64), generate


def _claim(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    claimed, items, step = cgutils.unpack_tuple(builder, args[0], 3)
    start = builder.atomic_rmw("add", claimed, step, "monotonic")
    end = builder.add(start, step)
    stop = builder.select(builder.icmp_signed("<", end, items), end, items)
    result.set_valid(builder.icmp_signed("<", start, items))
    result.yield_(context.make_tuple(builder, signature.args[0].yield_type, [start, stop]))


lower_builtin("iternext", _BlocksType)(iternext_impl(RefType.BORROWED)(_claim))


def _on_stack(context: Any, builder: Any, kind: Any, height: Any, width: Any) -> Any:
    item = context.get_data_type(kind.dtype)
    array, size = context.make_array(kind)(context, builder), width.type(kind.dtype.bitwidth // 8)
    data = builder.alloca(item, builder.mul(height, width))
    data.align = 64
    shape, strides = [height, width], [builder.mul(size, width), size]
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()


def _scratch(_context: Any) -> Any:
    kind, shape = types.Array(types.float64, 2, "C"), [*map(cgutils.intp_t, (_SCRATCH_ROWS, BLOCK))]
    return kind(), lambda context, builder, *_: _on_stack(context, builder, kind, *shape)


def _scratch_rows(_context: Any, _height: Any, _width: Any) -> Any:
    kind = types.Array(types.float32, 2, "C")
    return kind(types.int64, types.int64), lambda context, builder, _, shape: _on_stack(
        context, builder, kind, *shape
    )


blocks: Callable[[Array, int, int], Iterator[tuple[int, int]]] = intrinsic(_blocks)
"""``blocks(team, items, step)`` gives the start and the stop of each block that this thread takes.

It starts the kernel afresh on every thread, and returns once they have taken all. So a kernel
calls it once, in its own body, and writes nothing outside that loop.
"""

scratch: Callable[[], Array] = intrinsic(_scratch)
"""A few doubles for each row of a block, on the thread's own stack: ``scratch[kind, place]``."""

scratch_rows: Callable[[int, int], Array] = intrinsic(_scratch_rows)
"""A matrix of float32 there. A kernel asks for either before its loop."""
