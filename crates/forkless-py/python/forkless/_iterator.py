"""One pass over a loader, as its user sees it."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from forkless._errors import Error, SampleError, give_native_warnings
from forkless._run import Loaded, Run, Source

if TYPE_CHECKING:
    from forkless._loader import DataLoader


class Batches:
    """Nothing starts, and the epoch is not read, until the first ``next``."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader
        self._started: tuple[Run, Source] | None = None
        self._is_over = False
        self._closed_because: str | None = None
        self._tolerated = 0
        self._lock = threading.RLock()

    def __iter__(self) -> Batches:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._started and self._started[0].runtime.process != os.getpid():
            raise Error(
                "this iterator was started before the process forked. Call iter() on the loader again"
            )
        with self._lock:
            if self._is_over:
                raise StopIteration
            if self._closed_because:
                raise Error(f"{self._closed_because}. Call iter() on the loader for a new pass")
            start = time.perf_counter()
            self._started = self._started or self._loader._start_pass()
            run, source = self._started
            loaded = source.take()
            run.runtime.wait_seconds += time.perf_counter() - start
            give_native_warnings()
            if loaded is None:
                run.progress.has_ended = True
                self._end()
                raise StopIteration
            self._count(run, loaded)
            step = run.progress.steps if run.is_iterable else loaded.step
            run.progress.deliver(step, in_order=run.in_order)
            return loaded.batch

    def _count(self, run: Run, loaded: Loaded) -> None:
        for error in loaded.errors:
            self._tolerated += 1
            run.runtime.error_count += 1
            run.runtime.list_error(error)
            if run.max_errors is not None and self._tolerated > run.max_errors:
                self._end()
                message = (
                    f"loading stops, as the failed samples of this epoch have reached {self._tolerated}. "
                    f"The last: {error}. Repair them, or raise max_errors"
                )
                raise SampleError(message, error.path, error.index) from error.__cause__
            run.runtime.note(
                "errors", f"{error}. Loading goes on; loader.errors lists all such samples"
            )
        run.runtime.samples += loaded.samples
        run.runtime.batches += 1

    def _end(self) -> None:
        self._is_over = True
        self._close("")

    def _close(self, reason: str) -> None:
        started, self._started, self._closed_because = self._started, None, reason
        if started and started[0].runtime.process == os.getpid():
            started[1].close()

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self._close("")

    def __getstate__(self) -> None:
        raise NotImplementedError("a loader's iterator cannot be pickled")
