"""The `@kernel` decorator, which compiles a function once and caches it on disk."""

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
    "_nrt": False,  # This turns off reference counting, and with it allocation.
    # Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
}


@cache
def _source_digest(package: str) -> str:
    """Return a hash of the sources of `_jit` and of one top-level package of GeoMoE."""
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *(here.parents[1] / package).rglob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def _read_only_locator(locator: type) -> type:
    """Return a variant of a cache locator that accepts its folder if the kernel is already there.

    Numba's locators accept only a folder that they can write to.
    """

    class ReadOnlyLocator(locator):  # type: ignore[misc]
        def __init__(self, function: Callable[..., Any], source: str) -> None:
            super().__init__(function, source)
            self.index = f"*.{function.__qualname__}-*.nbi"

        def ensure_cache_path(self) -> None:
            if not any(Path(self.get_cache_path()).glob(self.index)):
                raise FileNotFoundError(self.index)

    return ReadOnlyLocator


class _ReadOnlyCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache that was filled before its folder became read-only, as in a container image."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (
            _read_only_locator(caching.UserProvidedCacheLocator),
            _read_only_locator(caching.InTreeCacheLocator),
            _read_only_locator(caching.UserWideCacheLocator),
        )

    def _guard_against_spurious_io_errors(self) -> AbstractContextManager[None]:
        return suppress(OSError)  # A kernel that is not in the cache is compiled but not saved.


class _SelfContainedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A code library that calls private copies of the other kernels that it uses.

    Otherwise the process that compiled the library would link to the originals, which may round
    differently, and so would disagree with later processes that load the library from the cache.
    """

    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._finalize_final_module()


class _KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's standard compiler, except that it writes to a `_SelfContainedLibrary`."""

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _SelfContainedLibrary(
            state.targetctx.codegen(), state.func_id.func_qualname
        )
        state.library.enable_object_caching()
        return super().define_pipelines()


def kernel(function: Function) -> Function:
    """Compile a function with Numba on its first call, and cache the machine code on disk.

    An edit to any file of `_jit`, or of the function's top-level package, makes it compile again.
    An edit elsewhere does not, so a kernel should take subroutines only from those two packages.
    """
    # Numba checks only the file that defines the kernel, but subroutines and constants come from
    # other files. The name is part of the cache key, so the digest is added to the name.
    package = function.__module__.split(".")[1]
    function.__qualname__ += f"_{_source_digest(package)}"
    jit = partial(numba.njit, pipeline_class=_KernelCompiler, **OPTIONS)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # No cache folder can be written.
        compiled = jit()(function)
        with suppress(RuntimeError):  # No cache folder holds this kernel either.
            compiled._cache = _ReadOnlyCache(function)
        return cast(Function, compiled)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """A listener that explains the pause, once, when a kernel is not yet in the cache."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        is_ours = compilation.data["dispatcher"].py_func.__module__.startswith("geomoe.")
        if is_ours and not self.announced:
            self.announced = True
            log.warning(
                "Compiling for this machine. Each step needs that once, for a few seconds.",
                extra={"record": False},
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
