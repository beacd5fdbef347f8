"""One pass over a loader, as its user sees it."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from forkless import _leaks, _progress, _ranks
from forkless._errors import Error, MemoryGrowthWarning, SampleError, give_native_warnings
from forkless._run import Loaded, Run, Runtime, Source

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
        self._delivered_at: float | None = None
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
            give_native_warnings()
            if loaded is None:
                run.progress.has_ended = True
                self._end()
                self._warn_of_growth(run.runtime)
                raise StopIteration
            self._count(run, loaded)
            step = run.progress.steps if run.is_iterable else loaded.step
            run.progress.deliver(step, in_order=run.in_order)
            self._watch(run, start)
            return loaded.batch

    def _watch(self, run: Run, asked_at: float) -> None:
        runtime, order = run.runtime, run.progress.order
        worked = None if self._delivered_at is None else asked_at - self._delivered_at
        growth = runtime.monitor.delivered(time.perf_counter() - asked_at, worked)
        runtime.growth = runtime.growth or growth
        if runtime.census is None and vars(self._loader)["watch_memory"] == "tensors":
            runtime.census = _leaks.census()
        self._warn_of_growth(runtime)
        # Ranks that train are in step by then.
        is_due = run.progress.steps == 3 and order.share.world_size > 1
        if is_due and _ranks.differs(_progress.name_of(self._loader, order), order.beginning):
            runtime.note(
                "ranks",
                "this rank's order differs from rank 0's, so samples may be lost and repeated. Give "
                "all ranks the same seed, sampler and set_epoch",
            )
        self._delivered_at = time.perf_counter()

    def _warn_of_growth(self, runtime: Runtime) -> None:
        growth, runtime.growth = runtime.growth, None
        if growth and runtime.census is None:
            runtime.note(
                "growth",
                f'{growth}. With watch_memory="tensors", this names what grows',
                MemoryGrowthWarning,
            )
        elif growth and runtime.census is not None:
            runtime.note(
                "growth", growth + _leaks.growth_since(runtime.census), MemoryGrowthWarning
            )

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
            # This may be a finaliser, so the warning waits for the next call.
            started[0].runtime.growth = started[0].runtime.monitor.pass_ended()

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self._close("")

    def __getstate__(self) -> None:
        raise NotImplementedError("a loader's iterator cannot be pickled")
