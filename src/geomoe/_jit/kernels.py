"""Functions that Python calls, compiled once and kept on disk."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler, event

from geomoe._util.console import log

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    # Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
}


@cache
def _source_digest(part: str) -> str:
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *(here.parents[1] / part).rglob("*.py")])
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


def kernel(function: Function) -> Function:
    """Compiles on the first call, and keeps the machine code on disk."""
    # Numba checks only the kernel's own file, but subroutines and constants come from others.
    # The name is part of the cache's key.
    function.__qualname__ += f"_{_source_digest(function.__module__.split('.')[1])}"
    jit = partial(numba.njit, pipeline_class=_KernelCompiler, **OPTIONS)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # No cache folder can be written.
        compiled = jit()(function)
        with suppress(RuntimeError):  # Nor does any have this kernel.
            compiled._cache = _ReadOnlyCache(function)
        return cast(Function, compiled)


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
