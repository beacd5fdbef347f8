"""Tells when it is the GIL that a loader's threads are waiting for."""

from __future__ import annotations

import sys
import time

from forkless import _native

_WINDOW_SECONDS = 2.0
_SECONDS_BETWEEN_LOOKS = 0.015
# Taking a free GIL is quicker than this.
_WAS_HELD_SECONDS = 20e-6


def has_a_gil() -> bool:
    """Free-threaded Python has none, until it imports a module that needs one."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


class GilWatch:
    """While the training loop waits, it now and then lets go of the GIL and times taking it back."""

    def __init__(self) -> None:
        self.is_the_limit = False
        # The cores that the process used in the latest window.
        self.cores_used = 0.0
        self._restart()

    def _restart(self) -> None:
        self._start = self._last_look = time.perf_counter()
        self._cpu = time.process_time()
        self._looks = self._times_held = 0
        self.waited_seconds = 0.0

    def look(self, threads: int) -> None:
        now = time.perf_counter()
        if threads < 2 or now - self._last_look < _SECONDS_BETWEEN_LOOKS:
            return
        self._last_look = now
        self._looks += 1
        self._times_held += _native.time_taking_the_gil() > _WAS_HELD_SECONDS
        if (elapsed := now - self._start) >= _WINDOW_SECONDS and self._looks >= 30:
            self.cores_used = (time.process_time() - self._cpu) / elapsed
            shares = self.waited_seconds / elapsed, self._times_held / self._looks
            self.is_the_limit |= is_gil_bound(
                *shares, self.cores_used, min(threads, _native.cores())
            )
            self._restart()


def is_gil_bound(waiting: float, held: float, cores_used: float, cores: int) -> bool:
    """The loop waits, the GIL is seldom free, and there are cores that the workers could use."""
    return waiting > 0.3 and held > 0.75 and cores >= 2 and cores_used < 0.85 * cores
