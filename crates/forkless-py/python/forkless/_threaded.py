"""A pass whose batches are made by workers, each batch by one, within the budget."""

from __future__ import annotations

import functools
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from forkless import _arrays, _random_states
from forkless._fetch import Fetcher
from forkless._gil import GilWatch
from forkless._run import Loaded, Run, timed_out
from forkless._tasks import Task
from forkless._workers import Crew, Job, Worker


class ThreadedSource:
    def __init__(
        self,
        run: Run,
        crew: Crew,
        tasks: Iterator[Task],
        worker_init_fn: Callable[[int], Any] | None,
        *,
        keeps_crew: bool,
    ) -> None:
        self._run, self._crew, self._tasks, self._keeps_crew = run, crew, tasks, keeps_crew
        self._worker_init_fn = worker_init_fn
        # Those that may have batches left, starting with the one whose turn is next.
        self._active = deque(crew.workers)
        self._jobs: deque[Job] = deque()
        self._knows_sharding = not run.is_iterable or crew.size == 1
        self._gil, run.runtime.python.threads = GilWatch(), crew.size
        for worker in crew.workers:
            worker.submit(
                Job(worker, functools.partial(_begin_pass, worker, run), is_start_up=True)
            )

    def take(self) -> Loaded | None:
        if not self._crew.is_started_up:
            self._start_up()
        if not self._knows_sharding:
            self._find_sharding()
        while self._fill():
            job = self._wait([self._jobs[0]] if self._run.in_order else list(self._jobs))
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
        if not self._keeps_crew:
            self._crew.stop()

    def _start_up(self) -> None:
        crew, init = self._crew, self._worker_init_fn
        if init:
            starts = [
                Job(w, functools.partial(init, at), is_start_up=True)
                for at, w in enumerate(crew.workers)
            ]
            waiting = [job.worker.submit(job) for job in starts]
            try:
                while waiting:
                    waiting.remove(job := self._wait(waiting))
                    if job.error:
                        raise job.error
            except BaseException:
                self._keeps_crew = False
                self.close()
                raise
            if torch := sys.modules.get("torch"):
                # Many such functions set this, which is also the default for new threads.
                torch.set_num_threads(torch.get_num_threads())
        crew.is_started_up = True
        first, second = (worker.loan.states or () for worker in (crew.workers * 2)[:2])
        if self._run.is_iterable and crew.size > 1 and any(map(_arrays.are_equal, first, second)):
            # Workers that are seeded alike may count on drawing alike.
            for worker in crew.workers:
                worker.runs_alone, crew.seeding_call = True, "seed"

    def _find_sharding(self) -> None:
        """With torch, a dataset that ignores the workers gives every sample once for each."""
        workers, name = self._crew.workers, type(self._crew.workers[0].objects.dataset).__name__

        def first_batch(number: int) -> Any:
            if len(self._jobs) == number:
                self._submit(0)
            return getattr(self._wait([self._jobs[number]]).result, "batch", None)

        first, read = first_batch(0), workers[0].info.read
        shards = {"id", "num_workers"} <= read
        # It may have been told the number of workers in some other way, or only want a seed.
        if not shards and read & {"id", "num_workers", "dataset"}:
            shards = not _arrays.are_equal(first, first_batch(1))
        self._knows_sharding = True
        if not shards:
            workers[0].info.values["num_workers"] = 1
            self._active, self._jobs = deque(workers[:1]), deque([self._jobs[0]])
            self._run.runtime.note(
                "sharding",
                f"{name} does not divide its samples among workers, so one thread reads it and each "
                "sample comes once. To use them all, divide by get_worker_info().id and .num_workers",
            )

    def _fill(self, *, only_ahead: bool = False) -> bool:
        """Starts batches while the budget has room for them. False if none is under way."""
        run, ledger = self._run, self._run.budget._native
        while self._active and len(self._jobs) < run.prefetch * len(self._active):
            size = run.runtime.batch_bytes
            if size is None and len(self._jobs) >= (
                len(self._active) if run.budget._is_default else 1
            ):
                break
            # The samples, and the batch that they are copied into.
            needed = 2 * (size or 0)
            is_wanted = not self._jobs and not only_ahead
            reservation = (
                ledger.reserve_batch(needed) if is_wanted else ledger.try_reserve_batch(needed)
            )
            run.runtime.python.refusals += reservation is None and len(self._jobs) < self._crew.size
            if reservation is None or not self._submit(needed):
                break
            self._jobs[-1].reservations.append(reservation)
        return bool(self._jobs)

    def _submit(self, reserved: int) -> bool:
        task = next(self._tasks, None)
        if task is None:
            return False
        if self._run.in_order or self._run.is_iterable:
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
            if any(worker.loan.is_held for worker in self._crew.workers):
                return None
            return next((job for job in jobs if job.is_done), None)

        changed, start = _random_states.changed, time.perf_counter()
        with changed:
            try:
                if not (job := finished()):
                    for wanted in jobs:
                        wanted.is_wanted = True
                    changed.notify_all()
                    job = changed.wait_for(finished, self._run.timeout or None)
            finally:
                for wanted in jobs:
                    wanted.is_wanted = False
        self._gil.waited_seconds += time.perf_counter() - start
        if job is None:
            raise timed_out(self._run.timeout)
        return job

    def _give_advice(self, job: Job) -> None:
        note = self._run.runtime.note
        if self._crew.seeding_call:
            note(
                "seeding",
                f"the dataset uses {self._crew.seeding_call}() on a global random generator, which "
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


def _begin_pass(worker: Worker, run: Run) -> None:
    worker.fetcher = Fetcher(run, worker.objects)
    worker.fetcher.is_cancelled = worker.is_cancelled


def _load(worker: Worker, run: Run, task: Task, reserved: int) -> Loaded | None:
    assert worker.fetcher is not None
    assert worker.job is not None
    loaded = worker.fetcher.fetch(task)
    if loaded:
        size = _arrays.size_of(loaded.batch)
        # One large batch is forgotten slowly.
        run.runtime.batch_bytes = max(size, (run.runtime.batch_bytes or 0) * 15 // 16)
        if size > reserved and (more := run.budget._native.try_reserve_batch(size - reserved)):
            worker.job.reservations.append(more)
    return loaded
