"""What the stages of one embedding share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from geomoe._jit import Array
from geomoe._util.console import progress_bar
from geomoe.curvature.workers import DONE, Work, Workers

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Context:
    """No result depends on the number of threads."""

    seed: int
    threads: int
    progress: bool

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])

    def each(
        self, title: str, work: Callable[[Item, Array], Result], items: Sequence[Item]
    ) -> list[Result]:
        """``work`` also gets the signal by which its kernels learn of an interruption."""
        results: dict[int, Result] = {}

        def one(span: slice, signal: Array) -> None:
            results[span.start] = work(items[span.start], signal)
            signal[DONE] += 1

        def new_worker() -> Work:
            return one

        if items:
            with progress_bar(title, len(items), self.progress) as update:
                spans = [slice(index, index + 1) for index in range(len(items))]
                Workers(self.threads, lambda done: update(done, "")).run(spans, new_worker)
        return [results[index] for index in range(len(items))]
