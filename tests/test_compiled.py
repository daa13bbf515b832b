import errno
import os
import runpy
import sys
import tempfile
from types import ModuleType
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from geomoe._jit import subroutine

SOURCE = """
from geomoe._jit import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """The same kernel each time, as a new process would find it."""
    (tmp_path / "sample.py").write_text(SOURCE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    name = "sample.kernels"

    def load():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        return runpy.run_path(str(tmp_path / "sample.py"), run_name=name)["double"]

    return load


def forbid_writing(monkeypatch):
    """Permissions would not stop root, so the calls by which Numba writes are refused."""

    def refuse(*_args, **_options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)


def hits_and_misses(kernel):
    return kernel.stats.cache_hits.total(), kernel.stats.cache_misses.total()


@pytest.mark.parametrize("place", ["beside the source", "chosen", "the user's"])
def test_a_warm_cache_is_used_where_nothing_can_be_written(
    new_kernel, tmp_path, monkeypatch, place
):
    if place == "chosen":
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "chosen"))
    elif place == "the user's":
        (tmp_path / "__pycache__").touch()
    new_kernel()(1)
    forbid_writing(monkeypatch)
    double = new_kernel()
    assert (double(2), hits_and_misses(double)) == (4, (1, 0))
    assert (double(0.25), hits_and_misses(double)) == (0.5, (1, 1))


def test_a_kernel_runs_with_no_cache_at_all(new_kernel, monkeypatch):
    forbid_writing(monkeypatch)
    double = new_kernel()
    assert (double(2), hits_and_misses(double)) == (4, (0, 1))


def test_a_kernel_calls_its_own_copy_of_another(tmp_path, monkeypatch):
    """A weak copy would give way to the original, but only in the process that compiled both."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    steps = "".join(
        f"    x = x * x % {1000 + step}\n" for step in range(100)
    )  # Too long to inline.
    caller = "@kernel\ndef outer(x):\n    return inner(x) + inner(x + 1)\n"
    source = f"{SOURCE}\n@kernel\ndef inner(x):\n{steps}    return x\n{caller}"
    (tmp_path / "sample.py").write_text(source)
    monkeypatch.setitem(sys.modules, "sample.kernels", ModuleType("sample.kernels"))
    namespace = runpy.run_path(str(tmp_path / "sample.py"), run_name="sample.kernels")
    inner, outer = namespace["inner"].py_func, namespace["outer"]
    assert outer(3) == inner(3) + inner(4)
    code = outer.inspect_llvm(outer.signatures[0]).splitlines()
    (copy,) = (line for line in code if line.startswith("define") and "inner" in line)
    assert copy.startswith("define internal")


class Inner(NamedTuple):
    values: np.ndarray
    scale: float


class Outer(NamedTuple):
    out: np.ndarray
    inner: Inner


@subroutine
def scaled(inner, place):
    return inner.scale * inner.values[place]


@subroutine
def add_scaled(outer, place):
    outer.out[place] += scaled(outer.inner, place)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_subroutines_read_nested_tuples_of_any_types(dtype):
    @numba.njit
    def both(one, other):
        for place in range(3):
            add_scaled(one, place)
            add_scaled(other, place)

    out, values = np.zeros(3), np.array([1, 2, 3], dtype)
    both(Outer(out, Inner(values, 0.5)), Outer(out, Inner(values[::-1].copy(), 10.0)))
    np.testing.assert_array_equal(out, 0.5 * values + 10 * values[::-1])
