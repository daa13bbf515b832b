"""Limits the threads of NumPy's and SciPy's BLAS, which is one setting for the whole process.

`threadpoolctl` restores the count that it found on entry. So two threads whose limits overlap in
time would undo each other's, and could leave a limit in place for good. This module keeps a record
of every thread's limit, and restores the original counts when the last limit ends.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  The controller sees only libraries that are already loaded.
from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController().select(user_api="blas").lib_controllers


class _Requests:
    """The BLAS thread limit that each thread has asked for, and the counts to restore later."""

    def __init__(self) -> None:
        self.limits: dict[int, int | None] = {}  # The keys are thread ids.
        self.fixed_by: int | None = None  # The thread whose limit holds, whatever others ask.
        self.original: list[int] = []  # Each library's thread count before any limit.
        self.change_lock, self.fixed_lock = threading.Lock(), threading.RLock()

    @contextmanager
    def change(self) -> Iterator[None]:
        """Lock the record while the block changes it, and then apply the result."""
        with self.change_lock:
            if not self.limits:
                self.original = [library.num_threads for library in _LIBRARIES]
            yield
            self.apply()

    def apply(self) -> None:
        """Give each library the fixed limit, or else the lowest one, or else its original count."""
        limit = min(filter(None, self.limits.values()), default=None)
        if self.fixed_by is not None:
            limit = self.limits[self.fixed_by]
        for library, original in zip(_LIBRARIES, self.original, strict=True):
            if library.num_threads != (limit or original):
                # In threadpoolctl 3.8, the public method obeys only the first thread to call it.
                setter = getattr(library, "_real_set_num_threads", library.set_num_threads)
                setter(limit or original)

    def forget_other_threads(self) -> None:
        """Drop other threads' limits and locks after a fork.

        A forked child has only the thread that forked, and the others may have held locks.
        """
        thread = threading.get_ident()
        self.change_lock, self.fixed_lock = threading.Lock(), threading.RLock()
        self.fixed_by = None
        if self.limits:
            self.limits = {thread: self.limits[thread]} if thread in self.limits else {}
            self.apply()


_requests = _Requests()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_requests.forget_other_threads)


@contextmanager
def blas_threads(count: int | None) -> Iterator[None]:
    """Limit BLAS to `count` threads within the block. If limits overlap, the lowest one holds.

    `None` keeps the limit that this thread already has, if any.
    """
    thread, limits = threading.get_ident(), _requests.limits
    is_nested, outer = thread in limits, limits.get(thread)
    with _requests.change():
        _requests.limits[thread] = count or outer
    try:
        yield
    finally:
        with _requests.change():
            if is_nested:
                _requests.limits[thread] = outer
            else:
                del _requests.limits[thread]


@contextmanager
def fixed_blas_threads(count: int | None = None) -> Iterator[None]:
    """Limit BLAS as `blas_threads` does, and stop other threads from changing the limit meanwhile.

    Use this for a short computation whose rounding depends on the thread count and affects a seeded
    result. Only one thread at a time can be inside such a block.
    """
    with _requests.fixed_lock, blas_threads(count):
        with _requests.change():
            outer, _requests.fixed_by = _requests.fixed_by, threading.get_ident()
        try:
            yield
        finally:
            with _requests.change():
                _requests.fixed_by = outer
