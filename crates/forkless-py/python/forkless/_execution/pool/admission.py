"""Decides how many workers the memory budget has room for."""

from __future__ import annotations

from forkless import _native
from forkless._base.config import PassConfig
from forkless._execution.executor import NoRoom, Place
from forkless._execution.memory import Account, no_room_for_a_process
from forkless._execution.pool.pool import (
    WorkerPool,
    end_an_idle_worker,
    end_another_loaders_workers,
)
from forkless._execution.pool.setup import Setup
from forkless._execution.resources import Resources

# Under the default budget, workers start together and are taken to need this until one is measured.
_ASSUMED_BYTES = {"threads": 256 << 20, "processes": 640 << 20, "calling thread": 0}


def _part_kept_free(place: Place, has_native_work: bool) -> float:
    """What all workers but the first leave of the budget.

    Threads are measured less exactly than processes, and native work needs room too.
    """
    return 1 / 8 if place == "processes" and not has_native_work else 1 / 2


def budget_for(
    config: PassConfig, place: Place, has_native_work: bool, worker_bytes: int, resources: Resources
) -> int:
    """One that has room for all the workers, with a margin for measuring them again."""
    batches = config.held_batches + config.prefetch_factor * config.num_workers
    needed = config.num_workers * worker_bytes + batches * (resources.batch_bytes or 0)
    needed += resources.shared_bytes + config.budget._native.native_bytes()
    return int(1.25 * needed / (1 - _part_kept_free(place, has_native_work)))


class Admission:
    def __init__(self, setup: Setup, pool: WorkerPool) -> None:
        self._setup, self._pool, self._config = setup, pool, setup.run.config
        # Set when an iterable has more workers than may run at once.
        self.most_jobs: int | None = None
        # Until the first batch. Two passes that take turns must not end each other's workers at each.
        self.is_starting = True
        setup.run.resources.python.threads = len(pool.members)

    def _keep_free(self, number: int) -> float:
        return (
            _part_kept_free(self._setup.place, bool(self._setup.run.route.parts)) if number else 0
        )

    def can_decide(self) -> bool:
        """Whether enough is known to admit or refuse one more worker."""
        if self._setup.costs.worker_bytes is not None:
            return True
        budget, count = self._config.budget, len(self._pool.members)
        assumed = (count + 1) * _ASSUMED_BYTES[self._setup.place]
        room = (1 - self._keep_free(count)) * budget.limit_bytes - budget.used_bytes
        return budget._is_default and assumed < room

    def _cover(self, account: Account, size: int, *, is_first: bool = False) -> bool:
        while not account.cover(size):
            if not self._make_room(is_first=is_first):
                return False
        return True

    def _make_room(self, *, is_first: bool) -> bool:
        if end_an_idle_worker(self._config.budget):
            return True
        if not is_first:
            return False
        return end_another_loaders_workers(
            self._pool, even_paused=self.is_starting, even_with_state=False
        )

    def admit(self) -> bool:
        """Adds a worker if it fits. The first is always added."""
        setup, number = self._setup, len(self._pool.members)
        account = Account(self._config.budget, self._keep_free(number))
        if number == 0:
            self._make_room_for_first()
            self._charge_first(account, 0)
        elif not self._cover(account, setup.bytes_for(number)):
            self._note_refusal()
            return False
        self._add(account)
        return True

    def admit_regardless(self) -> None:
        """Threads that do not fit take turns with those that do. Processes cannot."""
        if self.admit():
            return
        if self._setup.place == "processes":
            raise NoRoom(
                f"an iterable needs all its {self._config.num_workers} workers, and only "
                f"{len(self._pool.members)} processes fit in the memory budget",
                "raise memory_budget, or lower num_workers",
            )
        self.most_jobs = self.most_jobs or len(self._pool.members)
        self._add(Account(self._config.budget, 1))

    def reserve_batch(self) -> _native.Reservation | None:
        """For a batch that is made ahead."""
        budget, size = self._config.budget, self._setup.run.resources.batch_bytes
        keep_free = int(self._keep_free(1) * budget.limit_bytes)
        return None if size is None else budget._native.try_reserve_batch(size, keep_free)

    def _add(self, account: Account) -> None:
        self._pool.add(self._setup, account)
        self._setup.run.resources.python.threads = len(self._pool.members)

    def _note_refusal(self) -> None:
        self._setup.is_short_of_memory = True
        self._setup.run.resources.python.refusals += 1

    def _make_room_for_first(self) -> None:
        """What it will need is not known yet."""
        budget = self._config.budget
        if self._setup.costs.worker_bytes is None:
            _native.give_back_heap(0)
            wanted = min(2 * _ASSUMED_BYTES["processes"], budget.limit_bytes * 3 // 4)
            while budget.limit_bytes - budget.used_bytes < wanted and self._make_room(
                is_first=True
            ):
                pass

    def _charge_first(self, account: Account, batch_bytes: int) -> None:
        """Only a batch that has really been made can be too large, and no estimate."""
        setup = self._setup
        if self._cover(account, size := setup.bytes_for(0), is_first=True):
            return
        self._note_refusal()
        if setup.place == "processes":
            raise no_room_for_a_process()
        while not account.cover(2 * batch_bytes):
            if not end_another_loaders_workers(self._pool, even_paused=True, even_with_state=True):
                account.require(2 * batch_bytes)
        setup.run.resources.notes.warn_once(
            "python memory",
            f"one batch takes the dataset's Python about {size >> 20} MiB, which is more than the "
            "budget has left. Raise memory_budget, or lower batch_size",
        )

    def shrink(self, batch_bytes: int) -> bool:
        """Charges each worker what is now known. True if some had to be ended for that."""
        members, setup, count = self._pool.members, self._setup, len(self._pool.members)
        may_end = not self._config.is_iterable
        for member in members[: self.most_jobs]:
            while member in members and not member.account.cover(setup.bytes_for(member.number)):
                if end_an_idle_worker(self._config.budget):
                    continue
                self._note_refusal()
                if len(members) > 1 and may_end:
                    self._pool.retire_last()
                    self._pool.wait_for_retired()
                    continue
                if member.number == 0:
                    self._charge_first(member.account, batch_bytes)
                else:
                    self.most_jobs = min(self.most_jobs or count, member.number)
                break
        setup.run.resources.python.threads = len(members)
        return len(members) < count
