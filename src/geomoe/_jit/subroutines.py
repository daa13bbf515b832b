"""Parts of kernels, which cost as little to compile as they can."""

from functools import cache
from typing import Any

from numba.core import cgutils, codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.types.containers import BaseNamedTuple
from numba.core.types.misc import VarArg
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
)

from geomoe._jit.kernels import OPTIONS, Function

_INLINED = {"nopython": True, "forceinline": True, "no_cpython_wrapper": True}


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


def subroutine(function: Function) -> Function:
    """A part of a kernel, which is inlined there.

    It takes every argument by position. A named tuple of arrays can only be passed on, or have
    its fields read by name.
    """

    @cache
    def compiled(*kinds: Any) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, OPTIONS | _INLINED)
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
