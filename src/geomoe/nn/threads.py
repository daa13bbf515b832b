"""Controls PyTorch's thread count safely in a program that runs other threads or forks."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_PAUSE_SOFT = 1  # OpenMP's omp_pause_soft, which keeps settings such as the number of threads.

_default_lock = threading.Lock()


def thread_count() -> int:
    """Return how many threads PyTorch uses for the calling thread's operations."""
    # A thread's first call adopts the default, which another thread may be changing just then.
    with _default_lock:
        return torch.get_num_threads()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set PyTorch's thread count for the calling thread alone, within the block."""
    previous = thread_count()
    _set_for_this_thread(count)
    try:
        yield
    finally:
        _set_for_this_thread(previous)


def _set_for_this_thread(count: int) -> None:
    """Set PyTorch's thread count for the calling thread alone.

    `set_num_threads` also sets the default that new threads adopt, so that is put back. Only a
    new thread can read that default, or set it without changing this thread's number.
    """
    if count == thread_count():
        return
    default: list[int] = []
    with _default_lock:
        _run_in_new_thread(lambda: default.append(torch.get_num_threads()))
        torch.set_num_threads(count)
        _run_in_new_thread(lambda: torch.set_num_threads(*default))


def _run_in_new_thread(function: Callable[[], None]) -> None:
    """Call a function in a new thread, and wait for it."""
    # An executor would refuse the work once the main thread has ended.
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def _stop_idle_workers() -> None:
    """Stop OpenMP's idle workers before a fork, so that the child can use threads.

    GNU OpenMP keeps idle workers for each thread that has run a parallel region. A child inherits
    the record of them but not the workers, and would wait for them for ever. Once they are
    stopped, parent and child each start new ones when they next need them.
    """
    library = ctypes.CDLL(torch._C.__file__)
    is_gnu = not hasattr(library, "__kmpc_fork_call")  # LLVM's and Intel's handle a fork alone.
    if is_gnu and hasattr(library, "omp_pause_resource_all"):
        library.omp_pause_resource_all(_PAUSE_SOFT)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_idle_workers)
    os.register_at_fork(
        before=_default_lock.acquire,
        after_in_parent=_default_lock.release,
        after_in_child=_default_lock.release,
    )
