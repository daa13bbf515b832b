"""Random streams and threads for the stages of an embedding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from geomoe._jit import Array
from geomoe._jit.workers import DONE, Workers
from geomoe._util.console import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Runner:
    """Runs independent jobs on threads, so that no result depends on the number of threads.

    Attributes:
        seed: The seed from which every random stream is derived.
        threads: The greatest number of jobs that run at once.
        progress: Whether a long stage shows a progress bar.
    """

    seed: int
    threads: int
    progress: bool

    def rng(self, stream: str) -> np.random.Generator:
        """Return a new generator for a named stream. Renaming a stream changes the results."""
        return np.random.default_rng([self.seed, *stream.encode()])

    def map(
        self, title: str, function: Callable[[Item, Array], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return `function(item, signal)` for each item, in order.

        `signal` is the array through which a running kernel learns of an interruption, and
        `title` labels the progress bar.
        """
        results: dict[int, Result] = {}

        def run_item(span: slice, signal: Array) -> None:
            results[span.start] = function(items[span.start], signal)
            signal[DONE] += 1

        if items:
            with progress_bar(title, len(items), self.progress) as update:
                spans = [slice(index, index + 1) for index in range(len(items))]
                Workers(self.threads, lambda done: update(done, "")).run(spans, lambda: run_item)
        return [results[index] for index in range(len(items))]
