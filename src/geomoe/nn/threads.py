"""PyTorch's threads, in a program that has threads of its own or forks."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_PAUSE_SOFT = 1  # OpenMP's omp_pause_soft, which keeps settings such as the number of threads.

_setting = threading.Lock()


def thread_count() -> int:
    """How many threads PyTorch uses for the calling thread's operations."""
    with _setting:  # A thread's first call adopts the default, which may just then be changed.
        return torch.get_num_threads()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Sets the number of PyTorch's threads for the calling thread alone."""
    previous = thread_count()
    _set_for_this_thread(count)
    try:
        yield
    finally:
        _set_for_this_thread(previous)


def _set_for_this_thread(count: int) -> None:
    """Set PyTorch's thread count for the calling thread alone.

    ``set_num_threads`` also sets the default that new threads adopt, so that is put back. Only a
    new thread can read that default, or set it without changing this thread's number.
    """
    if count == thread_count():
        return
    default: list[int] = []
    with _setting:
        _run_in_new_thread(lambda: default.append(torch.get_num_threads()))
        torch.set_num_threads(count)
        _run_in_new_thread(lambda: torch.set_num_threads(*default))


def _run_in_new_thread(function: Callable[[], None]) -> None:
    """Use a plain thread, because an executor refuses work once the main thread has ended."""
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def _dismiss_idle_workers() -> None:
    """Runs before a fork, so that the child can use threads.

    GNU OpenMP keeps idle workers for each thread that has run a parallel region. A child inherits
    the record of them but not the workers, and would wait for them for ever. Once they are
    dismissed, parent and child each start new ones when they next need them.
    """
    library = ctypes.CDLL(torch._C.__file__)
    is_gnu = not hasattr(library, "__kmpc_fork_call")  # LLVM's and Intel's handle a fork alone.
    if is_gnu and hasattr(library, "omp_pause_resource_all"):
        library.omp_pause_resource_all(_PAUSE_SOFT)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_dismiss_idle_workers)
    os.register_at_fork(
        before=_setting.acquire, after_in_parent=_setting.release, after_in_child=_setting.release
    )
