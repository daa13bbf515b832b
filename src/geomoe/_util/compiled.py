"""How this package uses Numba: two decorators and a few machine instructions.

Kernels release the GIL and run on ordinary threads. ``parallel=True`` is avoided because it shares
OpenMP with PyTorch and resets its thread count. Kernels never allocate: callers pass in every
array, which lets Numba drop reference counting from inner loops.
"""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, codegen, compiler, event, types
from numba.core.registry import cpu_target
from numba.core.types.containers import BaseNamedTuple
from numba.core.types.misc import VarArg
from numba.core.typing import templates
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
)
from numpy.typing import NDArray

from geomoe._util.console import log

Array = NDArray[Any]
Index = int | np.integer[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    # Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
}
_INLINED = {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}


@cache
def _source_digest(part: str) -> str:
    sources = [Path(__file__), *sorted((Path(__file__).parents[1] / part).rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def _if_warm(locator: type) -> type:
    """Numba takes the first folder that it can write to. This takes one that has the kernel."""

    class Warm(locator):  # type: ignore[misc]
        def __init__(self, function: Callable[..., Any], source: str) -> None:
            super().__init__(function, source)
            self.index = f"*.{function.__qualname__}-*.nbi"

        def ensure_cache_path(self) -> None:
            if not any(Path(self.get_cache_path()).glob(self.index)):
                raise FileNotFoundError(self.index)

    return Warm


class _ReadOnlyCache(caching.FunctionCache):  # type: ignore[misc]
    """Serves what was compiled before the folder became read-only, as in a container's image."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (
            _if_warm(caching.UserProvidedCacheLocator),
            _if_warm(caching.InTreeCacheLocator),
            _if_warm(caching.UserWideCacheLocator),
        )

    def _guard_against_spurious_io_errors(self) -> AbstractContextManager[None]:
        return suppress(OSError)  # What cannot be read is compiled, and then not saved.


class _SelfContained(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Uses its own copies of the kernels that it calls.

    Otherwise the process that compiles it would use the originals, which may round differently.
    """

    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._finalize_final_module()


class _KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _SelfContained(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


def kernel(function: _Function) -> _Function:
    """Compiles on the first call, and keeps the machine code on disk."""
    # Numba checks only the kernel's own file, but subroutines and constants come from others.
    # The name is part of the cache's key.
    function.__qualname__ += f"_{_source_digest(function.__module__.split('.')[1])}"
    jit = partial(numba.njit, pipeline_class=_KernelCompiler, **_OPTIONS)
    try:
        return cast(_Function, jit(cache=True)(function))
    except RuntimeError:  # No cache folder can be written.
        compiled = jit()(function)
        with suppress(RuntimeError):  # Nor does any have this kernel.
            compiled._cache = _ReadOnlyCache(function)
        return cast(_Function, compiled)


class _ByAddress(types.Type):
    """A named tuple as a subroutine gets it. Numba would pass every word of every array in it."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"address({record})")


def _address_model(manager: Any, kind: _ByAddress) -> Any:
    return models.PrimitiveModel(manager, kind, cgutils.voidptr_t)


def _address_of(_context: Any, builder: Any, _record: Any, _kind: Any, value: Any) -> Any:
    return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = _ByAddress

    def generic_resolve(self, kind: _ByAddress, name: str) -> Any:
        return self.context.resolve_getattr(kind.record, name)


def _field(context: Any, builder: Any, kind: _ByAddress, address: Any, name: str) -> Any:
    start = builder.bitcast(address, context.get_value_type(kind.record).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, start, 0, kind.record.fields.index(name)))


register_model(_ByAddress)(_address_model)
lower_cast(BaseNamedTuple, _ByAddress)(_address_of)
lower_getattr_generic(_ByAddress)(_field)


class _Unfinished(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Leaves optimising, and making machine code, to the kernel that inlines this."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _as_received(kind: Any) -> Any:
    is_record = isinstance(kind, BaseNamedTuple)
    is_large = is_record and any(isinstance(field, types.Array) for field in kind)
    return _ByAddress(kind) if is_large else kind


def subroutine(function: _Function) -> _Function:
    """A part of a kernel, which is inlined there.

    It takes every argument by position. A named tuple of arrays can only be passed on, or have
    its fields read by name.
    """

    @cache
    def compiled(*kinds: Any) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, _OPTIONS | _INLINED)
        flags.no_compile = True
        library = _Unfinished(target.codegen(), function.__name__)
        return compiler.compile_extra(
            target.typing_context, target, function, kinds, None, flags, {}, library
        )

    class Call(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, kinds: Any, _named: Any) -> Any:
            return compiled(*map(_as_received, kinds)).signature.return_type(*kinds)

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kinds = [_as_received(kind) for kind in signature.args]
        callee = compiled(*kinds)
        context.add_linking_libs([callee.library])
        args = [
            context.cast(builder, *own) for own in zip(args, signature.args, kinds, strict=True)
        ]
        return context.call_internal(builder, callee.fndesc, callee.signature, args)

    templates.infer_global(function, types.Function(Call))
    lower_builtin(function, VarArg(types.Any))(call)
    return function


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

prefetch: Callable[[Array, Index], None] = intrinsic(_prefetch)
"""Starts loading an element of a contiguous array, by flat index, ahead of its use."""


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel is not yet in the cache."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("geomoe.")
        if ours and not self.announced:
            self.announced = True
            log.warning("Compiling for this machine. Each step needs that once, for a few seconds.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
