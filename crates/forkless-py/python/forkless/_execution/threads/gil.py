"""Tells when it is the GIL that a loader's threads are waiting for."""

from __future__ import annotations

import time

from forkless import _native

_WINDOW_SECONDS = 4.0


class GilWatch:
    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._start, self._callers_cpu = time.perf_counter(), time.thread_time()
        self._cpu = self._busy = self.waited_seconds = 0.0

    def is_the_limit(self, cpu_seconds: float, wall_seconds: float) -> bool:
        """Takes the times of one more batch."""
        self._cpu, self._busy = self._cpu + cpu_seconds, self._busy + wall_seconds
        elapsed = time.perf_counter() - self._start
        if elapsed < _WINDOW_SECONDS:
            return False
        all_cpu = self._cpu + time.thread_time() - self._callers_cpu
        shares = (self.waited_seconds / elapsed, self._busy / elapsed, all_cpu / elapsed)
        self._restart()
        return is_gil_bound(*shares, _native.cores())


def is_gil_bound(waiting: float, busy_threads: float, cores_used: float, cores: int) -> bool:
    """The caller waits, and threads have work and spare cores, yet together they use about one.
    Far less than one would mean that they wait for storage."""
    return waiting > 0.3 and min(busy_threads, cores) >= 1.6 and 0.75 < cores_used < 1.15
