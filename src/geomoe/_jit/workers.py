"""A thread pool that runs a kernel over slices of its work, with progress and quick interruption.

A kernel shares a small `signal` array with the main thread. The kernel counts its finished items in
`signal[DONE]`, and returns early once `signal[STOP]` is set, as it is after Ctrl-C or an error.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import pairwise
from queue import Empty, SimpleQueue

import numpy as np

from geomoe._jit import Array
from geomoe._util.console import inherit_quiet

DONE, STOP = 0, 1

Work = Callable[[slice, Array], None]
"""A function that processes one span of the items, given the span and the thread's signal array."""

_SPANS_PER_THREAD = 24
# Handing a span out holds the GIL, so a span should take at least this many nanoseconds.
_MIN_SPAN_COST = 2_000_000
_MAX_BRIEF_SPANS = 5


def idle_signal() -> Array:
    """Return a signal that nothing sets, for a short kernel call outside `Workers.run`."""
    return np.zeros(2, np.int64)


@dataclass
class Workers:
    """The threads of one computation.

    Attributes:
        threads: The largest number of threads to run.
        on_progress: Receives the number of finished items, about ten times a second.
        finished: The number of items that earlier calls of `run` have finished.
    """

    threads: int
    on_progress: Callable[[int], None] = lambda _finished: None
    finished: int = 0
    _is_brief: bool = field(default=False, init=False)  # Whether the last spans are soon done.

    def spans(self, costs: Array, breaks: Iterable[int] = ()) -> list[slice]:
        """Split items into spans of about equal cost, and also at the positions in `breaks`.

        `costs` gives each item's time, roughly in nanoseconds.
        """
        cumulative = np.cumsum(costs, dtype=np.float64)
        count = self._span_count(cumulative[-1])
        cuts = np.searchsorted(cumulative, cumulative[-1] * np.arange(1, count) / count).tolist()
        return [slice(*ends) for ends in pairwise(sorted({0, *cuts, *breaks, len(costs)}))]

    def even_spans(self, items: int, cost: int) -> list[slice]:
        """Split items that each take about `cost` nanoseconds into spans of equal length."""
        cuts = np.linspace(0, items, self._span_count(items * cost) + 1).astype(int).tolist()
        return [slice(*ends) for ends in pairwise(cuts)]

    def _span_count(self, cost: float) -> int:
        self._is_brief = cost < _MIN_SPAN_COST * (_MAX_BRIEF_SPANS if self.threads == 1 else 1)
        return min(self.threads * _SPANS_PER_THREAD, int(cost // _MIN_SPAN_COST) + 1)

    def run(self, spans: list[slice], new_worker: Callable[[], Work]) -> None:
        """Process all spans, and return when they are done.

        Each thread calls `new_worker` once, so that it can allocate private scratch arrays, and
        then calls the result on one span after another.
        """
        queue: SimpleQueue[slice] = SimpleQueue()
        for span in spans:
            queue.put(span)
        # Rows are padded so that threads do not share a cache line.
        signals = np.zeros((min(self.threads, len(spans)), 16), np.int64)

        def process_spans(signal: Array) -> None:
            work = new_worker()
            while not signal[STOP]:
                try:
                    span = queue.get_nowait()
                except Empty:
                    return
                work(span, signal)

        if self._is_brief:  # It needs no interruption, and starting a thread would take as long.
            process_spans(signals[0])
        else:
            self._run_on_threads(process_spans, signals)
        self.finished += int(signals[:, DONE].sum())
        self.on_progress(self.finished)

    def _run_on_threads(self, process_spans: Callable[[Array], None], signals: Array) -> None:
        with ThreadPoolExecutor(len(signals), initializer=inherit_quiet()) as pool:
            try:
                running = {pool.submit(process_spans, signal) for signal in signals}
                while running:
                    ended, running = wait(running, 0.1, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                    self.on_progress(self.finished + int(signals[:, DONE].sum()))
            finally:
                signals[:, STOP] = 1
