"""The `@subroutine` decorator, for the helper functions of kernels.

`numba.njit` would optimise each helper and make machine code for it, although the kernel then
inlines the helper and does both again. A subroutine skips that work, which shortens compilation.
"""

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
    """The Numba type of a named tuple that is passed as a pointer.

    By default, Numba passes each field of each array in the tuple as a separate argument.
    """

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"address({record})")


def _address_model(manager: Any, kind: _ByAddress) -> Any:
    return models.PrimitiveModel(manager, kind, cgutils.voidptr_t)


def _address_of(_context: Any, builder: Any, _record: Any, _kind: Any, value: Any) -> Any:
    """Put a named tuple on the stack and return its address."""
    return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):  # type: ignore[misc]
    """Gives the fields of a `_ByAddress` the types that they have in the named tuple."""

    key = _ByAddress

    def generic_resolve(self, kind: _ByAddress, name: str) -> Any:
        return self.context.resolve_getattr(kind.record, name)


def _load_field(context: Any, builder: Any, kind: _ByAddress, address: Any, name: str) -> Any:
    """Load one field of the named tuple at an address."""
    start = builder.bitcast(address, context.get_value_type(kind.record).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, start, 0, kind.record.fields.index(name)))


register_model(_ByAddress)(_address_model)
lower_cast(BaseNamedTuple, _ByAddress)(_address_of)
lower_getattr_generic(_ByAddress)(_load_field)


class _UnoptimisedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A code library that leaves optimisation and code generation to the kernel that inlines it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _parameter_type(kind: Any) -> Any:
    """Return the type with which a subroutine receives an argument of type `kind`."""
    is_record = isinstance(kind, BaseNamedTuple)
    holds_arrays = is_record and any(isinstance(field, types.Array) for field in kind)
    return _ByAddress(kind) if holds_arrays else kind


def subroutine(function: Function) -> Function:
    """Let compiled code call a function, which is inlined at each call.

    Every argument must be passed by position. Inside the function, a named tuple that holds arrays
    can only be passed on or have its fields read by name. It cannot be unpacked or indexed.
    """

    @cache
    def compile_for(*arg_types: Any) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, OPTIONS | _INLINED)
        flags.no_compile = True
        library = _UnoptimisedLibrary(target.codegen(), function.__name__)
        return compiler.compile_extra(
            target.typing_context, target, function, arg_types, None, flags, {}, library
        )

    class CallType(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arg_types: Any, _keyword_types: Any) -> Any:
            return compile_for(*map(_parameter_type, arg_types)).signature.return_type(*arg_types)

    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arg_types = [_parameter_type(kind) for kind in signature.args]
        callee = compile_for(*arg_types)
        context.add_linking_libs([callee.library])
        casts = zip(args, signature.args, arg_types, strict=True)
        args = [context.cast(builder, value, source, target) for value, source, target in casts]
        return context.call_internal(builder, callee.fndesc, callee.signature, args)

    templates.infer_global(function, types.Function(CallType))
    lower_builtin(function, VarArg(types.Any))(lower_call)
    return function
