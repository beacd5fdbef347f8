"""One pass over a loader, as its user sees it."""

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
from forkless._execution.executor import Executor, Loaded
from forkless._loader.activity import Activity
from forkless._sampling.progress import Progress


@dataclass(frozen=True)
class StartedPass:
    executor: Executor
    progress: Progress
    activity: Activity


class Batches:
    """Nothing starts, and the epoch is not read, until the first ``next``."""

    def __init__(self, start: Callable[[], StartedPass], length: Callable[[], int]) -> None:
        self._start, self._length = start, length
        self._started: StartedPass | None = None
        self._is_over = False
        self._closed_because: str | None = None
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
        with self._lock:
            if self._is_over:
                raise StopIteration
            if self._closed_because:
                raise Error(f"{self._closed_because}. Call iter() on the loader for a new pass")
            asked_at = time.perf_counter()
            started = self._started = self._started or self._start()
            while (loaded := started.executor.take()) and loaded.is_skipped:
                self._count(started, loaded)
                started.progress.deliver(loaded.step)
            give_native_warnings()
            if loaded is None:
                started.progress.has_ended = True
                self._end()
                started.activity.growth.warn()
                raise StopIteration
            self._count(started, loaded)
            started.progress.deliver(loaded.step)
            self._watch(started, asked_at)
            return loaded.batch

    def _count(self, started: StartedPass, loaded: Loaded) -> None:
        activity, max_errors = started.activity, started.progress.order.config.max_errors
        for error in loaded.errors:
            started.progress.errors += 1
            activity.add_error(error)
            if max_errors is not None and started.progress.errors > max_errors:
                self._end()
                message = (
                    f"loading stops, as the failed samples of this epoch have reached {started.progress.errors}. "
                    f"The last: {error}. Repair them, or raise max_errors"
                )
                raise SampleError(message, error.path, error.index) from error.__cause__
            activity.notes.warn_once(
                "errors", f"{error}. Loading goes on; loader.errors lists all such samples"
            )
        activity.samples += loaded.samples
        activity.batches += not loaded.is_skipped

    def _watch(self, started: StartedPass, asked_at: float) -> None:
        activity, waited = started.activity, time.perf_counter() - asked_at
        worked = None if self._delivered_at is None else asked_at - self._delivered_at
        activity.growth.found(activity.resources.monitor.delivered(waited, worked))
        if started.progress.order.config.watch_memory == "tensors":
            activity.growth.count_tensors_once()
        activity.growth.warn()
        self._delivered_at = time.perf_counter()

    def _end(self) -> None:
        self._is_over = True
        self._close("")

    def _close(self, reason: str) -> None:
        started, self._started = self._started, None
        self._closed_because = reason
        if started and started.activity.process == os.getpid():
            started.executor.close()
            # This may be a finaliser, so the warning waits for the next call.
            started.activity.growth.found(started.activity.resources.monitor.pass_ended())

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self._close("")

    def __getstate__(self) -> None:
        raise NotImplementedError("a loader's iterator cannot be pickled")
