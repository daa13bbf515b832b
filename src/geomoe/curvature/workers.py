"""Runs a kernel over spans of work on a pool of threads, with progress and prompt interruption."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import pairwise
from queue import Empty, SimpleQueue

import numpy as np

from geomoe._jit import Array
from geomoe._util.console import inherit_quiet

# A kernel shares a small `signal` array with the main thread: it counts finished edges in
# signal[DONE], and returns early once signal[STOP] is set.
DONE, STOP = 0, 1

Work = Callable[[slice, Array], None]

_SPANS_PER_THREAD = 24
_LEAST_SPAN_COST = 2_000_000  # Roughly in nanoseconds. Handing a span out holds the GIL.


@dataclass
class Workers:
    """The threads of one computation, and the count of edges that they have finished."""

    threads: int
    on_progress: Callable[[int], None]
    finished: int = 0

    def spans(self, costs: Array, breaks: Iterable[int] = ()) -> list[slice]:
        """Cuts the items into runs of about equal cost, and also at ``breaks``."""
        running = np.cumsum(costs, dtype=np.float64)
        count = self._span_count(running[-1])
        cuts = np.searchsorted(running, running[-1] * np.arange(1, count) / count).tolist()
        return [slice(*ends) for ends in pairwise(sorted({0, *cuts, *breaks, len(costs)}))]

    def even_spans(self, items: int, cost: int) -> list[slice]:
        """Cuts items that each cost about the same."""
        cuts = np.linspace(0, items, self._span_count(items * cost) + 1).astype(int).tolist()
        return [slice(*ends) for ends in pairwise(cuts)]

    def _span_count(self, cost: float) -> int:
        return min(self.threads * _SPANS_PER_THREAD, int(cost // _LEAST_SPAN_COST) + 1)

    def run(self, spans: list[slice], new_worker: Callable[[], Work]) -> None:
        """Each thread calls ``new_worker`` once, to own its scratch arrays, then takes spans."""
        waiting: SimpleQueue[slice] = SimpleQueue()
        for span in spans:
            waiting.put(span)
        # Rows are padded so that threads do not share a cache line.
        signals = np.zeros((min(self.threads, len(spans)), 16), np.int64)

        def serve(signal: Array) -> None:
            work = new_worker()
            while not signal[STOP]:
                try:
                    span = waiting.get_nowait()
                except Empty:
                    return
                work(span, signal)

        with ThreadPoolExecutor(len(signals), initializer=inherit_quiet()) as pool:
            try:
                running = {pool.submit(serve, signal) for signal in signals}
                while running:
                    ended, running = wait(running, 0.1, FIRST_EXCEPTION)
                    for thread in ended:
                        thread.result()
                    self.on_progress(self.finished + int(signals[:, DONE].sum()))
            finally:
                signals[:, STOP] = 1
        self.finished += int(signals[:, DONE].sum())
