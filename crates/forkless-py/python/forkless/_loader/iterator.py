"""One pass over a loader, as its user sees it.

A pass is new, open, over or closed. Only the call that holds its lock changes it. A `close` from
another thread or from a signal handler leaves word with the `Owner`, and that call acts on it.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from forkless._base.errors import Error, SampleError
from forkless._base.types import UserData
from forkless._base.warnings import give_native_warnings
from forkless._execution.executor import Cancelled, Loaded, is_an_interrupt, mark_interrupt
from forkless._execution.open_pass import OpenPass
from forkless._execution.running import Owner
from forkless._loader.activity import Activity

# How long `close` waits for a `next` on another thread, which may be inside the user's code.
_PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class StartedPass:
    open: OpenPass
    activity: Activity


class Batches:
    """Nothing starts, and the epoch is not read, until the first ``next``."""

    def __init__(self, start: Callable[[Owner], StartedPass], length: Callable[[], int]) -> None:
        self._start, self._length = start, length
        self._owner = Owner()
        self._started: StartedPass | None = None
        self._is_over = self._is_in_next = False
        self._delivered_at: float | None = None
        self._lock = threading.RLock()

    def __iter__(self) -> Batches:
        return self

    def __len__(self) -> int:
        return self._length()

    def __next__(self) -> UserData:
        if self._started and self._started.activity.process != os.getpid():
            raise Error(
                "this iterator was started before the process forked. Call iter() on the loader again"
            )
        has_batch = False
        try:
            with self._lock:
                if self._started:
                    self._started.open.settle()
                try:
                    self._is_in_next = True
                    batch = self._next()
                    self._is_in_next, has_batch = False, True
                except BaseException as error:
                    self._is_in_next = False
                    self._recover_from(error)
                    raise
        except BaseException as error:
            if has_batch:
                # A signal's handler has raised it as the lock was let go.
                mark_interrupt(error, left_executor_whole=False)
                with self._lock:
                    self._recover_from(error)
            raise
        return batch

    def _next(self) -> UserData:
        if self._is_over:
            raise StopIteration
        self._stop_if_closed()
        asked_at = time.perf_counter()
        started = self._started = self._started or self._start(self._owner)
        while (loaded := started.open.take()) and loaded.is_skipped:
            self._deliver(started, loaded)
            started.open.settle()
        self._stop_if_closed()
        give_native_warnings()
        if loaded is None:
            started.open.progress.has_ended = True
            self._end()
            started.activity.growth.warn()
            raise StopIteration
        self._deliver(started, loaded)
        self._watch(started, asked_at)
        return loaded.batch

    def _stop_if_closed(self) -> None:
        if self._owner.is_closed():
            raise Cancelled

    def _recover_from(self, error: BaseException) -> None:
        if self._started and is_an_interrupt(error):
            self._started.open.undo(error)
        if self._owner.is_closed() and not self._is_over:
            self._release()
            if isinstance(error, Exception | Cancelled):
                reason = self._owner.closed_because
                raise Error(f"{reason}. Call iter() on the loader for a new pass") from None

    def _deliver(self, started: StartedPass, loaded: Loaded) -> None:
        activity, progress = started.activity, started.open.progress
        max_errors = progress.order.config.max_errors
        for error in loaded.errors:
            progress.errors += 1
            activity.add_error(error)
            if max_errors is not None and progress.errors > max_errors:
                self._end()
                message = (
                    f"loading stops, as the failed samples of this epoch have reached {progress.errors}. "
                    f"The last: {error}. Repair them, or raise max_errors"
                )
                raise SampleError(message, error.path, error.index) from error.__cause__
            activity.notes.warn_once(
                "errors", f"{error}. Loading goes on; loader.errors lists all such samples"
            )
        activity.samples += loaded.samples
        activity.batches += not loaded.is_skipped
        progress.deliver(loaded.step)

    def _watch(self, started: StartedPass, asked_at: float) -> None:
        activity, waited = started.activity, time.perf_counter() - asked_at
        worked = None if self._delivered_at is None else asked_at - self._delivered_at
        activity.growth.found(activity.resources.monitor.delivered(waited, worked))
        if started.open.progress.order.config.watch_memory == "tensors":
            activity.growth.count_tensors_once()
        activity.growth.warn()
        self._delivered_at = time.perf_counter()

    def _end(self) -> None:
        self._is_over = True
        self._release()

    def _close(self, reason: str) -> None:
        self._owner.closed_because = reason
        if self._lock.acquire(timeout=_PATIENCE_SECONDS):
            try:
                if not self._is_in_next:
                    self._release()
            finally:
                self._lock.release()

    def _release(self) -> None:
        started = self._started
        if started and started.activity.process == os.getpid():
            started.open.close()
            # This may be a finaliser, so the warning waits for the next call.
            started.activity.growth.found(started.activity.resources.monitor.pass_ended())
        self._started = None

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self._release()

    def __getstate__(self) -> None:
        raise NotImplementedError("a loader's iterator cannot be pickled")
