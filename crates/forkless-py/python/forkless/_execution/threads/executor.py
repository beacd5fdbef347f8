"""A pass whose batches are made by workers, each batch by one, within the budget."""

from __future__ import annotations

import functools
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from forkless._base import arrays
from forkless._execution.executor import Loaded, timed_out
from forkless._execution.fetch import Fetcher
from forkless._execution.running import RunningPass
from forkless._execution.threads import random_states
from forkless._execution.threads.gil import GilWatch
from forkless._execution.threads.workers import Job, Worker, WorkerPool
from forkless._sampling.order import Task
from forkless._torch import threads


class ThreadExecutor:
    def __init__(
        self,
        run: RunningPass,
        pool: WorkerPool,
        tasks: Iterator[Task],
        *,
        keeps_pool: bool,
    ) -> None:
        self._run, self._pool, self._tasks, self._keeps_pool = run, pool, tasks, keeps_pool
        # Those that may have batches left, starting with the one whose turn is next.
        self._active = deque(pool.workers)
        self._jobs: deque[Job] = deque()
        self._knows_sharding = not run.config.is_iterable or pool.size == 1
        self._gil, run.resources.python.threads = GilWatch(), pool.size
        for worker in pool.workers:
            worker.submit(
                Job(worker, functools.partial(_begin_pass, worker, run), is_start_up=True)
            )

    def take(self) -> Loaded | None:
        if not self._pool.is_started_up:
            self._start_up()
        if not self._knows_sharding:
            self._find_sharding()
        while self._fill():
            job = self._wait([self._jobs[0]] if self._run.config.in_order else list(self._jobs))
            self._jobs.remove(job)
            job.reservations.clear()
            self._give_advice(job)
            if job.error:
                raise job.error
            if job.result:
                self._fill(only_ahead=True)
                loaded: Loaded = job.result
                return loaded
            if job.worker in self._active:
                self._active.remove(job.worker)
        return None

    def is_ready(self) -> bool:
        return bool(self._jobs) and self._jobs[0].is_done and self._jobs[0].result is not None

    def close(self) -> None:
        while self._jobs:
            job = self._jobs.pop()
            job.is_cancelled = True
            job.reservations.clear()
        self._active.clear()
        if not self._keeps_pool:
            self._pool.stop()

    def _start_up(self) -> None:
        pool, init = self._pool, self._run.config.worker_init_fn
        if init:
            starts = [
                Job(w, functools.partial(init, at), is_start_up=True)
                for at, w in enumerate(pool.workers)
            ]
            waiting = [job.worker.submit(job) for job in starts]
            try:
                while waiting:
                    waiting.remove(job := self._wait(waiting))
                    if job.error:
                        raise job.error
            except BaseException:
                self._keeps_pool = False
                self.close()
                raise
            # Many such functions set torch's thread count.
            threads.restore_default()
        pool.is_started_up = True
        first, second = (worker.loan.states or () for worker in (pool.workers * 2)[:2])
        if (
            self._run.config.is_iterable
            and pool.size > 1
            and any(map(arrays.are_equal, first, second))
        ):
            # Workers that are seeded alike may count on drawing alike.
            for worker in pool.workers:
                worker.runs_alone, pool.seeding_call = True, "seed"

    def _find_sharding(self) -> None:
        """With torch, a dataset that ignores the workers gives every sample once for each."""
        workers, name = self._pool.workers, type(self._pool.workers[0].objects.dataset).__name__

        def first_batch(number: int) -> Any:
            if len(self._jobs) == number:
                self._submit(0)
            return getattr(self._wait([self._jobs[number]]).result, "batch", None)

        first, read = first_batch(0), workers[0].info.read
        shards = {"id", "num_workers"} <= read
        # It may have been told the number of workers in some other way, or only want a seed.
        if not shards and read & {"id", "num_workers", "dataset"}:
            shards = not arrays.are_equal(first, first_batch(1))
        self._knows_sharding = True
        if not shards:
            workers[0].info.values["num_workers"] = 1
            self._active, self._jobs = deque(workers[:1]), deque([self._jobs[0]])
            self._run.resources.notes.warn_once(
                "sharding",
                f"{name} does not divide its samples among workers, so one thread reads it and each "
                "sample comes once. To use them all, divide by get_worker_info().id and .num_workers",
            )

    def _fill(self, *, only_ahead: bool = False) -> bool:
        """Starts batches while the budget has room for them. False if none is under way."""
        run, ledger = self._run, self._run.config.budget._native
        while self._active and len(self._jobs) < run.config.prefetch_factor * len(self._active):
            size = run.resources.batch_bytes
            if size is None and len(self._jobs) >= (
                len(self._active) if run.config.budget._is_default else 1
            ):
                break
            # The samples, and the batch that they are copied into.
            needed = 2 * (size or 0)
            is_wanted = not self._jobs and not only_ahead
            reservation = (
                ledger.reserve_batch(needed) if is_wanted else ledger.try_reserve_batch(needed)
            )
            run.resources.python.refusals += (
                reservation is None and len(self._jobs) < self._pool.size
            )
            if reservation is None or not self._submit(needed):
                break
            self._jobs[-1].reservations.append(reservation)
        return bool(self._jobs)

    def _submit(self, reserved: int) -> bool:
        task = next(self._tasks, None)
        if task is None:
            return False
        if self._run.config.in_order or self._run.config.is_iterable:
            worker = self._active[0]
            self._active.rotate(-1)
        else:
            worker = min(
                self._active, key=lambda w: sum(j.worker is w and not j.is_done for j in self._jobs)
            )
        self._jobs.append(
            worker.submit(Job(worker, functools.partial(_load, worker, self._run, task, reserved)))
        )
        return True

    def _wait(self, jobs: list[Job]) -> Job:
        """The first of ``jobs`` that is done, once the trainer has its generators back."""

        def finished() -> Job | None:
            if any(worker.loan.is_held for worker in self._pool.workers):
                return None
            return next((job for job in jobs if job.is_done), None)

        changed, start = random_states.changed, time.perf_counter()
        with changed:
            try:
                if not (job := finished()):
                    for wanted in jobs:
                        wanted.is_wanted = True
                    changed.notify_all()
                    job = changed.wait_for(finished, self._run.config.timeout or None)
            finally:
                for wanted in jobs:
                    wanted.is_wanted = False
        self._gil.waited_seconds += time.perf_counter() - start
        if job is None:
            raise timed_out(self._run.config.timeout)
        return job

    def _give_advice(self, job: Job) -> None:
        note = self._run.resources.notes.warn_once
        if self._pool.seeding_call:
            note(
                "seeding",
                f"the dataset uses {self._pool.seeding_call}() on a global random generator, which "
                "threads share, so its batches are made one at a time, while the caller waits. To "
                "load in parallel, draw from forkless.sample_rng() or a generator of your own",
            )
        elif self._gil.is_the_limit(job.cpu_seconds, job.wall_seconds):
            note(
                "gil",
                "the GIL limits this loader: its threads take turns on about one core while the "
                "caller waits. Do the heavy work in forkless.decode_image or in array operations, or "
                "use torch's DataLoader for this dataset",
            )


def _begin_pass(worker: Worker, run: RunningPass) -> None:
    worker.fetcher = Fetcher(run, worker.objects)
    worker.fetcher.is_cancelled = worker.is_cancelled


def _load(worker: Worker, run: RunningPass, task: Task, reserved: int) -> Loaded | None:
    assert worker.fetcher is not None
    assert worker.job is not None
    loaded = worker.fetcher.fetch(task)
    if loaded:
        size = arrays.size_of(loaded.batch)
        # One large batch is forgotten slowly.
        run.resources.batch_bytes = max(size, (run.resources.batch_bytes or 0) * 15 // 16)
        if size > reserved and (
            more := run.config.budget._native.try_reserve_batch(size - reserved)
        ):
            worker.job.reservations.append(more)
    return loaded
