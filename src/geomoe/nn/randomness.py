"""Lets modules draw random numbers from the running fit's private generators.

PyTorch's global generators are shared by all threads, so a fit that used them would not be
reproducible beside other work. GeoMoE's code passes `generator=current_generator(device)` to each
random operation. Code that takes no generator, such as `nn.Linear` or a user's expert, runs inside
`redirect_draws`. Outside of a fit, everything uses the global generators.
"""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

GeneratorSource = Callable[[torch.device], torch.Generator]

_CPU = torch.device("cpu")
_source: ContextVar[GeneratorSource | None] = ContextVar("generator_source", default=None)


@contextmanager
def using_generators(source: GeneratorSource) -> Iterator[None]:
    """Make `current_generator` return `source(device)` in this thread, within the block."""
    token = _source.set(source)
    try:
        yield
    finally:
        _source.reset(token)


def current_generator(device: torch.device = _CPU) -> torch.Generator | None:
    """Return the running fit's generator for a device, or `None` for PyTorch's global one."""
    source = None if torch.compiler.is_compiling() else _source.get()
    return source(device) if source else None


def random_integers(high: int, like: Tensor) -> Tensor:
    """Return what `torch.randint_like(like, high)` does, but from the current generator."""
    return torch.empty_like(like).random_(0, high, generator=current_generator(like.device))


def random_permutation(count: int, device: torch.device) -> Tensor:
    """Return what `torch.randperm(count)` does, but from the current generator."""
    return torch.randperm(count, device=device, generator=current_generator(device))


@contextmanager
def redirect_draws() -> Iterator[None]:
    """Give the current generator to each random operation in this thread that is passed none.

    Every tensor operation then passes through Python, which is too slow for a training step.
    """
    if current_generator() is None:
        yield
        return
    # Entering the mode with `with` also sets process-wide flags, which overlapping threads would
    # leave set. The stack of modes itself belongs to the thread.
    _push_mode(_RedirectDrawsUntraced() if "torch._dynamo" in sys.modules else _RedirectDraws())
    try:
        yield
    finally:
        _pop_mode()


class _RedirectDraws(TorchDispatchMode):
    """A dispatch mode that adds the current generator to PyTorch's random operations."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operation imports the compiler, which takes seconds.

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in operation.tags or _is_checkpointed():
            return operation(*args, **kwargs)
        if any(isinstance(value, torch.Generator) for value in (*args, *kwargs.values())):
            return operation(*args, **kwargs)
        devices = (value.device for value in args if isinstance(value, Tensor))
        generator = current_generator(kwargs.get("device") or next(devices, _CPU))
        if overload := _overload_with_generator(operation):
            return overload(*args, **kwargs | {"generator": generator})
        if operation is torch.ops.aten.native_dropout.default and args[2] is not False:
            x, rate = args[:2]  # This is what dropout becomes on a GPU.
            mask = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - rate, generator=generator)
            return x * mask * (1 / (1 - rate) if rate < 1 else 0), mask
        return operation(*args, **kwargs)


class _RedirectDrawsUntraced(_RedirectDraws):
    """The same mode, hidden from `torch.compile`, which would trace it inside a compiled expert."""

    __torch_dispatch__ = torch._disable_dynamo(_RedirectDraws.__torch_dispatch__)  # type: ignore[attr-defined]


@cache
def _overload_with_generator(operation: Any) -> Any:
    """Return the overload that takes the same arguments plus a generator, or `None`."""

    def parameters(overload: Any) -> list[tuple[str, str]]:
        return [(argument.name, str(argument.type)) for argument in overload._schema.arguments]

    generator, packet = ("generator", "Optional[Generator]"), operation.overloadpacket
    expected = {*parameters(operation), generator}
    overloads = (getattr(packet, name) for name in packet.overloads())
    return next((overload for overload in overloads if {*parameters(overload)} == expected), None)


def _is_checkpointed() -> bool:
    """Return whether the caller is running inside `torch.utils.checkpoint`.

    Activation checkpointing replays draws from the global generator, so they must stay there.
    """
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "torch.utils.checkpoint" in modules
