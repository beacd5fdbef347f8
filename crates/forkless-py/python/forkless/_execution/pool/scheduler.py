"""The executor of a pass whose batches are made by workers: each batch by one, in turn as in torch.

It starts with one worker, measures it, and admits more as far as the budget has room.
"""

from __future__ import annotations

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator

from forkless._base import arrays
from forkless._execution.executor import Cancelled, Loaded, Unfit, mark_interrupt, timed_out
from forkless._execution.pool.admission import Admission
from forkless._execution.pool.gil import GilWatch
from forkless._execution.pool.pool import Job, Member, WorkerPool
from forkless._execution.pool.setup import Setup
from forkless._sampling.task import Task

_TICK_SECONDS = 0.02
# While the first batch is measured.
_SHORT_TICK_SECONDS = 0.002


class Scheduler:
    def __init__(
        self, setup: Setup, pool: WorkerPool, tasks: Iterator[Task], gil: GilWatch | None
    ) -> None:
        self._setup, self._pool, self._tasks, self._gil = setup, pool, tasks, gil
        self._config = config = setup.run.config
        self._admission = Admission(setup, pool)
        self._jobs: deque[Job] = deque()
        # The numbers of the workers that may have batches left, from the one whose turn is next.
        is_alone = config.is_iterable or setup.place == "calling thread"
        self._turns = deque(range(1 if is_alone else config.num_workers))
        # Until an iterable shows that its workers differ, one of them reads it.
        self._reads_once = config.is_iterable and config.num_workers > 1
        self._has_compared = False
        self._taking = threading.Lock()
        pool.is_in_use, pool.give_way = True, self._give_way
        pool.can_restart = not config.is_iterable
        pool.is_stateless = not (config.worker_init_fn or setup.findings.assigns_attributes)
        setup.is_stopped = lambda: pool.is_stopped
        setup.costs.begin_pass()

    def take(self) -> Loaded | None:
        with self._taking:
            loaded = self._take()
        self._admission.is_starting = False
        return loaded

    def _give_way(self) -> bool:
        """Its workers start again with the next `take`."""
        if not self._taking.acquire(blocking=False):
            return False
        try:
            self._tasks = itertools.chain([job.task for job in self._jobs], self._tasks)
            self._cancel_jobs()
            # A stopped pool's processes are killed, and not waited for.
            self._pool.close()
            self._pool.is_stopped = False
            workers = 1 if self._setup.place == "calling thread" else self._config.num_workers
            self._turns = deque(range(workers))
        finally:
            self._taking.release()
        return True

    def _cancel_jobs(self) -> None:
        while self._jobs:
            job = self._jobs.pop()
            job.is_cancelled, job.reservation, job.result = True, None, None

    def _take(self) -> Loaded | None:
        if self._reads_once and not self._has_compared:
            self._compare_first_batches()
        while self._fill():
            job = self._wait([self._jobs[0]] if self._config.in_order else list(self._jobs))
            if isinstance(job.error, Unfit):
                raise job.error
            self._fit_the_budget(job, self._note_size(job))
            self._jobs.remove(job)
            job.reservation = None
            if self._reads_once and _differs_from_others(job.member):
                self._read_with_all(job.member)
            if job.error:
                raise job.error
            if loaded := job.result:
                # Its worker still refers to the job.
                job.result = None
                self._fill()
                return loaded
            if job.member.number in self._turns:
                self._turns.remove(job.member.number)
        return None

    def is_ready(self) -> bool:
        return bool(self._jobs) and self._jobs[0].is_done and self._jobs[0].result is not None

    def hand_back(self) -> Iterator[Task]:
        left = [job.task for job in self._jobs]
        self._pool.stop()
        self.close()
        self._pool.wait_for_retired()
        return itertools.chain(left, self._tasks)

    def close(self) -> None:
        self._cancel_jobs()
        self._turns.clear()
        pool, is_persistent = self._pool, self._config.persistent_workers
        pool.end_pass(keeps_copies=is_persistent)
        # Processes take seconds to start, so they stay.
        stays = is_persistent or pool.place == "processes"
        if not stays or pool is not self._setup.run.resources.workers:
            pool.stop()

    def _compare_first_batches(self) -> None:
        """With torch, an iterable that ignores its worker gives every sample once for each."""
        self._fill()
        first = self._wait([self._jobs[0]])
        self._note_size(first)
        differs = (
            first.error or self._config.worker_init_fn or "getpid" in self._setup.findings.names
        )
        if differs or _differs_from_others(first.member):
            self._has_compared = True
            self._read_with_all(first.member, turns_taken=1)
            return
        # It may tell the workers apart in a way that no hook sees.
        if len(self._jobs) == 1:
            self._jobs.append(self._submit(self._member(1), next(self._tasks)))
        second = self._wait([self._jobs[1]])
        self._has_compared = True
        batches = (job.result and job.result.batch for job in (first, second))
        if second.error or not arrays.are_equal(*batches):
            self._read_with_all(first.member, turns_taken=2)
            return
        self._jobs.pop()
        self._pool.retire_last()
        name = type(self._config.dataset).__name__
        self._setup.run.resources.notes.warn_once(
            "sharding",
            f"{name} does not divide its samples among workers, so one worker reads it and each "
            "sample comes once. To use them all, divide by get_worker_info().id and .num_workers",
        )

    def _read_with_all(self, first: Member, turns_taken: int = 1) -> None:
        self._reads_once = False
        self._turns = deque(range(self._config.num_workers))
        self._turns.rotate(-turns_taken)
        if not (first.runner.has_asked or self._config.worker_init_fn) and first.runner.has_drawn:
            self._setup.run.resources.notes.warn_once(
                "sharding",
                f"{type(self._config.dataset).__name__} draws random numbers and does not ask which "
                "worker it is, so as with torch each worker runs all of it. If it lists fixed "
                "samples, divide them by get_worker_info().id and .num_workers",
            )

    def _member(self, number: int) -> Member:
        """For an iterable, which needs every worker."""
        while len(self._pool.members) <= number:
            self._admission.admit_regardless()
        return self._pool.members[number]

    def _fill(self) -> bool:
        """Starts batches while the budget has room for them. False if none is under way."""
        while self._turns and len(self._jobs) < self._most_jobs():
            if (member := self._next_member()) is None:
                break
            reservation = None
            # A worker's own charge covers one batch.
            if any(job.member is member for job in self._jobs):
                reservation = self._admission.reserve_batch()
                if reservation is None:
                    break
            if (task := next(self._tasks, None)) is None:
                break
            self._turns.rotate(-1)
            self._jobs.append(job := self._submit(member, task))
            job.reservation = reservation
        return bool(self._jobs)

    def _most_jobs(self) -> int:
        if self._reads_once and not self._has_compared:
            return 1
        return self._admission.most_jobs or self._config.prefetch_factor * len(self._turns)

    def _next_member(self) -> Member | None:
        """None if the worker whose turn it is must wait for the first one's measurement."""
        members, number = self._pool.members, self._turns[0]
        if number >= len(members):
            if number > 0 and not self._admission.can_decide():
                return None
            if self._config.is_iterable:
                return self._member(number)
            if not self._admission.admit():
                self._turns = deque(range(len(members)))
                number = 0
        if self._config.in_order or self._config.is_iterable or len(members) < len(self._turns):
            return members[number]
        return min(
            members, key=lambda one: sum(j.member is one and not j.is_done for j in self._jobs)
        )

    def _submit(self, member: Member, task: Task) -> Job:
        return self._pool.submit(Job(member, self._setup, task))

    def _note_size(self, job: Job) -> int:
        if not job.result:
            return 0
        resources, size = self._setup.run.resources, arrays.size_of(job.result.batch)
        # One large batch is forgotten slowly.
        resources.batch_bytes = max(size, (resources.batch_bytes or 0) * 15 // 16)
        return size

    def _fit_the_budget(self, done: Job, batch_bytes: int) -> None:
        """Ends the workers that no longer fit, and gives their batches to the others."""
        if not self._admission.shrink(batch_bytes):
            return
        members = self._pool.members
        self._turns = deque(range(len(members)))
        for at, job in enumerate(self._jobs):
            if job.member not in members and job is not done and not job.is_done:
                job.is_cancelled = True
                self._jobs[at] = self._submit(members[at % len(members)], job.task)

    def _wait(self, jobs: list[Job]) -> Job:
        """The first of ``jobs`` that is done."""
        if job := next((job for job in jobs if job.is_done), None):
            return job
        meter, start = self._setup.meter, time.perf_counter()
        done_before = sum(job.is_done for job in self._jobs)
        busy = len({job.member for job in self._jobs if not job.is_done})
        if meter:
            meter.start()
        try:
            if jobs[0].member.thread is None:
                self._pool.run(jobs[0])
            job = self._wait_for_threads(jobs)
        finally:
            growth = meter.stop() if meter else 0
            if self._gil:
                self._gil.waited_seconds += time.perf_counter() - start
        if meter:
            finished = sum(job.is_done for job in self._jobs) - done_before
            extra = max(finished - busy, 0) * (self._setup.run.resources.batch_bytes or 0)
            # Other batches take more, and no sampling catches every peak.
            self._setup.costs.note(max(growth - extra, 0) * 5 // 4 // busy)
        return job

    def _wait_for_threads(self, jobs: list[Job]) -> Job:
        setup, timeout = self._setup, self._config.timeout
        is_first = setup.meter is not None and setup.costs.worker_bytes is None
        deadline = time.monotonic() + timeout

        while True:
            try:
                self._pool.wait_for_news(_SHORT_TICK_SECONDS if is_first else _TICK_SECONDS)
            except BaseException as error:
                mark_interrupt(error, left_executor_whole=True)
                raise
            if setup.run.owner.is_closed():
                raise Cancelled
            job = next((job for job in jobs if job.is_done), None)
            if job and job.is_cancelled:
                raise Unfit("its workers have been stopped")
            if self._gil:
                self._gil.look(len(self._pool.members))
            if job:
                return job
            if setup.meter:
                setup.meter.sample()
            if setup.place == "processes" and jobs[0].member.is_starting:
                # A fork starts at once, so a timeout that was chosen for torch has no room for this.
                deadline = time.monotonic() + timeout
            if timeout and time.monotonic() > deadline:
                raise timed_out(timeout)


def _differs_from_others(member: Member) -> bool:
    return member.runner.has_asked or member.runner.has_drawn
