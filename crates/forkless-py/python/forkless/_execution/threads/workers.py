"""The threads that run the user's Python.

They are Python's threads and not the engine's: that is what keeps ``threading.local`` values,
debuggers and profilers working, and the engine's threads free of the GIL.
"""

from __future__ import annotations

import atexit
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from forkless import _native
from forkless._execution.executor import Cancelled
from forkless._execution.fetch import Fetcher
from forkless._execution.threads import random_states
from forkless._execution.threads.copying import Copier
from forkless._execution.users_code import UsersObjects
from forkless._torch import threads

# A stopped worker that takes longer than this to end is stuck, and is not waited for.
_GRACE_SECONDS = 1.0


class _ThisThread(threading.local):
    worker: Worker | None = None


this_thread = _ThisThread()


class WorkerInfo:
    """What ``get_worker_info()`` gives. It notes what is read, which shows if a dataset shards."""

    worker_method, rng = "threading", None

    def __init__(self, **values: Any) -> None:
        self.values = values
        self.read: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("values", ()):
            raise AttributeError(name)
        self.read.add(name)
        return self.values[name]

    def __repr__(self) -> str:
        return f"WorkerInfo({self.values})"


@dataclass(eq=False)
class Job:
    worker: Worker
    work: Callable[[], Any]
    is_start_up: bool = False
    reservations: list[_native.Reservation] = field(default_factory=list)
    # The consumer is blocked until it is done.
    is_wanted: bool = False
    is_cancelled: bool = False
    is_done: bool = False
    result: Any = None
    error: BaseException | None = None
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0


class Worker:
    def __init__(self, pool: WorkerPool, number: int, seed: int, objects: UsersObjects) -> None:
        self.pool, self.objects = pool, objects
        self.info = WorkerInfo(id=number, num_workers=pool.size, seed=seed, dataset=objects.dataset)
        self.loan = random_states.Loan(seed)
        self.fetcher: Fetcher | None = None
        # From its first seeding on, it runs only with the global generators to itself.
        self.runs_alone = False
        self.job: Job | None = None
        self.inbox: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.thread = threading.Thread(
            target=self._serve, name=f"forkless-python-{number}", daemon=True
        )

    @property
    def is_collating(self) -> bool:
        return self.fetcher is not None and self.fetcher.is_collating

    def submit(self, job: Job) -> Job:
        self.inbox.put(job)
        return job

    def is_cancelled(self) -> bool:
        return self.pool.stopped_at is not None or self.job is None or self.job.is_cancelled

    def borrow_generators(self, cause: str | None = None) -> None:
        job = self.job
        if job is None or self.loan.is_held:
            return
        if cause and not job.is_start_up:
            self.runs_alone, self.pool.seeding_call = True, cause

        def may_begin() -> bool:
            if self.is_cancelled():
                raise Cancelled
            return job.is_wanted and (job.is_start_up or random_states.running <= _stuck_loans())

        self.loan.borrow(may_begin)

    def _serve(self) -> None:
        this_thread.worker = self
        threads.use_one_core()
        while job := self.inbox.get():
            self._do(job)
            del job
        self.fetcher = None
        self.pool.copiers[self.info.values["id"]].dispose()

    def _do(self, job: Job) -> None:
        self.job = job
        try:
            self.borrow_generators() if self.runs_alone else self.loan.begin_sharing()
            cpu, wall = time.thread_time(), time.perf_counter()
            if not self.is_cancelled():
                job.result = job.work()
            job.cpu_seconds, job.wall_seconds = time.thread_time() - cpu, time.perf_counter() - wall
        except Cancelled:
            pass
        except BaseException as error:
            job.error = error
        finally:
            job.is_done = True
            self.loan.end()
            self.job = None


class WorkerPool:
    """A loader's workers. Making it raises CannotCopy if they could not safely run."""

    def __init__(
        self, size: int, objects: UsersObjects, base_seed: int, *, is_iterable: bool, share: bool
    ) -> None:
        self.size = size
        self.stopped_at: float | None = None
        # The function by which the user's code has touched the global generators.
        self.seeding_call: str | None = None
        self.is_started_up = False
        # What it was made from, to tell whether it can serve another pass.
        self.origin: list[Any] = []
        seeds = [base_seed + number for number in range(size)]
        self.copiers = [Copier(_native.Stream(seed), is_iterable=is_iterable) for seed in seeds]
        try:
            copies = [objects if share else copier.copy(objects) for copier in self.copiers]
        except BaseException:
            for copier in self.copiers:
                copier.dispose()
            raise
        self.workers = [
            Worker(self, number, seeds[number], copies[number]) for number in range(size)
        ]
        # Before any worker could change the default.
        threads.settle_thread_count()
        _pools.add(self)
        for worker in self.workers:
            worker.thread.start()

    def stop(self) -> None:
        if self.stopped_at is None:
            self.stopped_at = time.monotonic()
            for worker in self.workers:
                worker.inbox.put(None)

    def close(self) -> None:
        stop_and_join([self])

    def join(self, deadline: float) -> None:
        for worker in self.workers:
            if worker.thread is not threading.current_thread():
                worker.thread.join(max(deadline - time.monotonic(), 0))


_pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
os.register_at_fork(after_in_child=_pools.clear)


def _stuck_loans() -> set[random_states.Loan]:
    long_ago = time.monotonic() - _GRACE_SECONDS
    stuck = (pool for pool in list(_pools) if pool.stopped_at and pool.stopped_at < long_ago)
    return {worker.loan for pool in stuck for worker in pool.workers}


def stop_and_join(pools: list[WorkerPool]) -> None:
    for pool in pools:
        pool.stop()
    with random_states.changed:
        random_states.changed.notify_all()
    deadline = time.monotonic() + _GRACE_SECONDS
    for pool in pools:
        pool.join(deadline)


# A thread that is inside torch when the interpreter ends can abort the process.
atexit.register(lambda: stop_and_join(list(_pools)))
