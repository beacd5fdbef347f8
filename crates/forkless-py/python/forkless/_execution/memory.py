"""Charges workers to the budget. No ledger reaches what Python allocates, so it is measured."""

from __future__ import annotations

import threading

from forkless import _native
from forkless._base.budget import Budget
from forkless._base.errors import BudgetError
from forkless._execution.executor import NoRoom

# Accounts grow in steps of this, so that they hold few reservations.
_STEP_BYTES = 64 << 10


def no_room_for_a_process() -> NoRoom:
    return NoRoom("a worker process does not fit in the memory budget", "raise memory_budget")


class Account:
    """What one worker, or a snapshot's shared data, has reserved. It only grows."""

    def __init__(self, budget: Budget, keep_free: float) -> None:
        """``keep_free`` is the part of the budget that it leaves to others."""
        self._budget, self._keep_free = budget, int(keep_free * budget.limit_bytes)
        self._reservations: list[_native.Reservation] = []
        self._lock = threading.Lock()
        self.covered = 0

    def cover(self, size: int) -> bool:
        """Whether ``size`` bytes in all could be reserved."""
        try:
            return self._cover(size, is_required=False)
        except BudgetError:
            return False

    def require(self, size: int) -> None:
        """Raises a BudgetError if they cannot."""
        self._cover(size, is_required=True)

    def _cover(self, size: int, *, is_required: bool) -> bool:
        with self._lock:
            if size <= self.covered:
                return True
            more, ledger = size - self.covered, self._budget._native
            more += -more % _STEP_BYTES
            reservation = ledger.try_reserve_workers(more, self._keep_free)
            # One that the pass cannot do without has native read-ahead and caches evicted for it.
            may_evict = not self._keep_free and not self._budget._is_default
            if reservation is None and (is_required or may_evict):
                reservation = ledger.reserve_workers(more)
            if reservation is None:
                return False
            self._reservations.append(reservation)
            self.covered += more
            return True

    def release(self) -> None:
        with self._lock:
            self._reservations, self.covered = [], 0


class Costs:
    """What one worker of a place takes at its peak. A loader keeps it from pass to pass."""

    def __init__(self) -> None:
        self.worker_bytes: int | None = None
        self._most_in_pass = 0

    def note(self, size: int) -> None:
        self._most_in_pass = max(self._most_in_pass, size)
        self.worker_bytes = max(self.worker_bytes or 0, size)

    def with_batch(self, batch_bytes: int, *, is_in_trainer: bool) -> int:
        """With the batch that it has made. A peak in this process holds that, and its samples."""
        if is_in_trainer:
            return max(self.worker_bytes or 0, 2 * batch_bytes)
        return (self.worker_bytes or 0) + batch_bytes

    def begin_pass(self) -> None:
        """One unusual pass is not held against those after the next."""
        self.worker_bytes = self._most_in_pass or self.worker_bytes
        self._most_in_pass = 0


class GrowthMeter:
    """Measures workers inside this process, by its growth while the training loop waits for them."""

    def __init__(self, budget: Budget) -> None:
        self._ledger = budget._native
        self._start: int | None = None
        self._peak = 0

    def _uncharged_bytes(self) -> int | None:
        """None if the kernel's figure cannot be read, as when there is no free descriptor."""
        anonymous = _native.anonymous_bytes(None)
        return None if anonymous is None else anonymous - self._ledger.native_bytes()

    def start(self) -> None:
        self._start = self._uncharged_bytes()
        self._peak = self._start or 0

    def sample(self) -> None:
        if self._start is not None and (now := self._uncharged_bytes()) is not None:
            self._peak = max(self._peak, now)

    def stop(self) -> int:
        """The most that it has grown by since ``start``."""
        self.sample()
        start, self._start = self._start, None
        return 0 if start is None else self._peak - start
