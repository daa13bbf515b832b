"""Trains the candidates for an ensemble side by side, each on one thread.

A candidate trains in slices of about a second. Between slices, the calling thread makes every
decision, logs, and saves. Threads serve as well as processes here, since PyTorch, LightGBM and the
kernels release the GIL, and they need neither a `__main__` guard nor a copy of the graph.

With callbacks, a slice is one epoch. They then run in the calling thread, and stop a candidate at
the same epoch however many workers there are.
"""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic

import numpy as np

from geomoe._util.console import log, progress_bar
from geomoe._util.errors import DivergenceError
from geomoe._util.ranks import is_main_process, on_main_process
from geomoe.tasks.base import Task
from geomoe.training.callbacks import Callback, EpochResult
from geomoe.training.candidate import Candidate, StartTrainer
from geomoe.training.predictor import Predictor, StopReason
from geomoe.training.pruning import Decision, after_epoch, before_start
from geomoe.training.runtime import Runtime
from geomoe.training.time_limit import TimeLimit

Save = Callable[[Sequence[Candidate]], None]

_SLICE_SECONDS = 1.0  # It is also the least time between two saves.
_MAX_SAVING_SHARE = 0.05  # Of the training time.
_REFRESH_SECONDS = 0.1
_STOP_NOTES = {
    "hopeless": ", when it was far behind",
    "time": ", when the time ran out",
    "callback": ", when a callback stopped it",
    None: "",
}


@dataclass
class Scheduler:
    """Decides which candidates train when. The result does not depend on the number of workers.

    Attributes:
        candidates: The candidates, in the recipe's order. Variations are added to them.
        start: Creates a candidate's trainer.
        task: The task, whose validation metric is logged.
        runtime: The device and the threads of the fit.
        workers: How many candidates train at once. A single worker is the calling thread itself.
        seed: The seed of the variations.
        save: Called now and then with the candidates, and at Ctrl-C.
        limit: The user's limit on the time, if any.
        callbacks: The user's functions to call after each epoch.
    """

    candidates: list[Candidate]
    start: StartTrainer
    task: Task
    runtime: Runtime
    workers: int
    seed: int
    save: Save | None = None
    limit: TimeLimit | None = None
    callbacks: Sequence[Callback] = ()
    _running: dict[Future[bool], Candidate] = field(default_factory=dict)
    _stopping: threading.Event = field(default_factory=threading.Event)
    _failure: DivergenceError | None = None
    _next_save: float = 0.0

    def run(self) -> list[Predictor]:
        """Train the candidates, and return those that finished.

        Raises:
            DivergenceError: If every network diverged.
        """
        with (
            progress_bar("Training", 1, self.runtime.progress) as self._update_bar,
            ThreadPoolExecutor(self.workers) as pool,
            _deferred_interrupt(self._stopping, self._has_long_epochs),
        ):
            try:
                while self._train_slices(pool):
                    pass
            finally:
                self._stopping.set()  # After an error, the other workers end with their epochs.
        finished = [c.predictor for c in self.candidates if c.predictor and c.state == "finished"]
        if self._failure and all(predictor.settings.is_trees for predictor in finished):
            raise self._failure
        return list(finished)

    def _train_slices(self, pool: ThreadPoolExecutor) -> bool:
        """Give each free worker a slice, and wait for one to end. Return whether any work ran."""
        if self._stopping.is_set() and not self._running:
            self._save_if_due(is_urgent=True)
            raise KeyboardInterrupt
        while len(self._running) < self.workers and not self._stopping.is_set():
            if (candidate := self._next_candidate()) is None:
                break
            if self.workers == 1:
                self._end_slice(candidate, partial(self._advance, candidate, self._show))
                self._save_if_due()
                return True
            future = pool.submit(copy_context().run, self._advance_in_worker, candidate)
            self._running[future] = candidate
        if not self._running:
            return self._stopping.is_set()
        self._save_if_due()  # The workers are busy meanwhile.
        for future in wait(self._running, _REFRESH_SECONDS, FIRST_COMPLETED).done:
            self._end_slice(self._running.pop(future), future.result)
        self._show(0.0)
        return True

    def _next_candidate(self) -> Candidate | None:
        """Return the first candidate that may train now, having ended those that should not."""
        idle = [c for c in self.candidates if c.state == "unfinished" and not self._is_running(c)]
        ready, waiting = list[Candidate](), list[Candidate]()
        for candidate in idle:  # Each depends only on those before it, so one pass settles all.
            if self._is_late(candidate):
                self._end_early(candidate, "time")
            elif (decision := self._decide(candidate)) == "stop":
                self._end_early(candidate, "hopeless")
            else:
                (ready if decision == "train" else waiting).append(candidate)
        if self.limit is None:
            return next(iter(ready), None)
        if ready:  # Trees gain the most in a short time.
            return max(ready, key=lambda candidate: candidate.settings.is_trees)
        is_full = len(waiting) >= self.workers  # A waiting candidate holds its inputs.
        if is_full or (settings := self.limit.variation(self.candidates, self.seed)) is None:
            return None
        self.candidates.append(Candidate(settings))
        return self.candidates[-1]

    def _decide(self, candidate: Candidate) -> Decision:
        earlier = self.candidates[: self.candidates.index(candidate)]
        rivals = [c.curve for c in earlier if c.state != "skipped" and not c.settings.is_trees]
        if candidate.predictor is None:
            return before_start(candidate.settings, rivals)
        # One that was interrupted in its last epoch gets an empty slice, which ends it.
        return "train" if candidate.predictor.is_finished else after_epoch(candidate.curve, rivals)

    def _end_early(self, candidate: Candidate, reason: StopReason) -> None:
        if candidate.curve.history:
            self._finish(candidate, reason)
            return
        candidate.end("skipped")
        if reason == "time":
            log.info("Preset %s is left out, for lack of time.", candidate.name)

    def _is_late(self, candidate: Candidate) -> bool:
        """Return whether another epoch would pass the limit. One network is always validated."""
        if self.limit is None:
            return False
        viable = [c for c in self.candidates if c.state in ("unfinished", "finished")]
        first = min(viable, key=lambda c: c.settings.is_trees)
        if candidate is first and not candidate.curve.history:
            return False
        seconds = candidate.epoch_seconds or max(c.epoch_seconds for c in self.candidates)
        return not self.limit.allows(seconds, self.candidates)

    def _advance_in_worker(self, candidate: Candidate) -> bool:
        with replace(self.runtime, threads=1).in_use(gradients=True):
            return self._advance(candidate, lambda _: None)

    def _advance(self, candidate: Candidate, show: Callable[[float], None]) -> bool:
        # A run that has not been saved yet is saved after its first epoch.
        awaits_first_save = self.save is not None and self._next_save == 0
        end = monotonic() + (0 if awaits_first_save or self.callbacks else _SLICE_SECONDS)

        def should_pause() -> bool:
            return monotonic() >= end or self._stopping.is_set() or self._is_late(candidate)

        agreed = partial(on_main_process, should_pause)  # The ranks' clocks differ.
        # A copy after every epoch would take longer than the epochs of the trees do.
        is_due = not self.callbacks or monotonic() >= candidate.checkpoint_time + _SLICE_SECONDS
        wants_checkpoint = bool(self.save) and is_main_process() and is_due
        return candidate.advance(self.start, agreed, show, wants_checkpoint)

    def _end_slice(self, candidate: Candidate, result: Callable[[], bool]) -> None:
        """Deal with the outcome of a slice, whose errors `result` raises."""
        try:
            has_new_epoch = result()
        except DivergenceError as error:
            self._failure = error
            candidate.end("diverged")
            if len(self.candidates) > 1:
                log.warning("Preset %s diverged, and is left out.", candidate.name)
            return
        is_stopped = has_new_epoch and self._run_callbacks(candidate)
        if candidate.predictor and candidate.predictor.is_finished:
            # At Ctrl-C it stays unfinished, so that the run has a checkpoint to resume from.
            if not self._stopping.is_set():
                self._finish(candidate, None)
        elif is_stopped:
            self._finish(candidate, "callback")

    def _run_callbacks(self, candidate: Candidate) -> bool:
        """Pass the latest epoch to every callback, and return whether one of them asks to stop."""
        if not self.callbacks:
            return False
        history = candidate.curve.history
        result = EpochResult(candidate.name, len(history), *history[-1])

        def call() -> bool:
            answers = [callback(result) for callback in self.callbacks]
            # A logging function may return any object, which is no request to stop.
            return any(answer is True or answer is np.True_ for answer in answers)

        return on_main_process(call)

    def _finish(self, candidate: Candidate, reason: StopReason | None) -> None:
        candidate.end("finished")
        predictor = candidate.predictor
        assert predictor is not None
        predictor.stopped_by = reason
        if len(self.candidates) > 1 or self.limit:
            log.info(
                "Preset %s: validation %s %.1f%% after %d epochs%s.",
                candidate.name,
                self.task.target.validation_metric(candidate.settings),
                100 * predictor.best.val_score,
                len(predictor.history),
                _STOP_NOTES[reason],
            )

    def _save_if_due(self, is_urgent: bool = False) -> None:
        start = monotonic()
        # After resuming, the other ranks still hold the old checkpoints, and must not write them.
        has_checkpoint = is_main_process() and any(c.checkpoint for c in self.candidates)
        if self.save and has_checkpoint and (is_urgent or start >= self._next_save):
            self.save(self.candidates)
            spent = monotonic() - start
            self._next_save = start + max(_SLICE_SECONDS, spent / _MAX_SAVING_SHARE)

    def _show(self, share_of_epoch: float) -> None:
        """Update the progress bar with the mean share that is done, and the best score so far."""
        shares = [
            c.trainer.share_done(share_of_epoch) if c.trainer else float(c.state != "unfinished")
            for c in self.candidates
        ]
        scores = [
            c.predictor.best.val_score
            for c in self.candidates
            if c.predictor and c.predictor.best_epoch
        ]
        status = f"best validation score {max(scores):.1%}" if scores else ""
        self._update_bar(sum(shares) / len(shares), status)

    def _is_running(self, candidate: Candidate) -> bool:
        return candidate in self._running.values()

    def _has_long_epochs(self) -> bool:
        return any(c.trainer and c.trainer.batch_size for c in self.candidates)


@contextmanager
def _deferred_interrupt(
    event: threading.Event, should_announce: Callable[[], bool]
) -> Iterator[None]:
    """Turn the first Ctrl-C into an event, so that the epochs can finish. A second raises."""
    default = signal.default_int_handler
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not default:
        yield
        return

    def defer(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, default)
        if should_announce():
            log.warning("Finishing this epoch. Press Ctrl-C again to stop at once.")

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, default)
