"""A loader's workers. Each has a thread here, which runs its Python or talks to its process.

They are Python's threads and not the engine's: that keeps debuggers and profilers working, and the
engine's threads free of the GIL.
"""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

from forkless import _native
from forkless._base.budget import Budget
from forkless._execution.executor import Cancelled, Loaded, Place
from forkless._execution.memory import Account
from forkless._execution.pool.setup import Runner, Setup
from forkless._sampling.task import Task
from forkless._torch import threads

# A stopped worker that takes longer than this to end is stuck, and is not waited for.
_GRACE_SECONDS = 2.0


@dataclass(eq=False)
class Job:
    """One batch."""

    member: Member
    setup: Setup
    task: Task
    reservation: _native.Reservation | None = None
    is_cancelled: bool = False
    is_done: bool = False
    result: Loaded | None = None
    error: BaseException | None = None


@dataclass(eq=False)
class Member:
    number: int
    account: Account
    runner: Runner
    # The pass that the runner has begun, and what went wrong if it could not.
    begun: weakref.ref[Setup] | None = None
    failure: BaseException | None = None
    is_starting: bool = True
    is_busy: bool = False
    inbox: queue.SimpleQueue[Callable[[], None] | None] = field(default_factory=queue.SimpleQueue)
    thread: threading.Thread | None = None


class WorkerPool:
    def __init__(self, place: Place, budget: Budget) -> None:
        self.place, self.budget = place, budget
        self.members: list[Member] = []
        # Has an item when a job has been done. An interrupt could leave a `Condition` locked.
        self._news: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.is_in_use = self.is_stopped = False
        # What persistent workers' copies were made from.
        self.origin: object = None
        # Whether new workers would give the same samples, and whether they can go on with a pass at all.
        self.is_stateless = self.can_restart = False
        # While a pass uses it: takes back that pass's batches and ends the workers, if it is paused.
        self.give_way: Callable[[], bool] | None = None
        self._retired: list[threading.Thread] = []
        _pools.add(self)

    def add(self, setup: Setup, account: Account) -> Member:
        member = Member(len(self.members), account, setup.make_runner(account))
        if self.place != "calling thread":
            # Before any worker could change the default.
            threads.settle_thread_count()
            member.thread = threading.Thread(
                # NumPy's handling of errors is in the context, and a fork would inherit it.
                target=contextvars.copy_context().run,
                args=(_serve, member),
                name=f"forkless-python-{member.number}",
                daemon=True,
            )
        try:
            if member.thread:
                member.thread.start()
            self.members.append(member)
        except BaseException:
            # An interrupt must not leave a thread that nobody will stop.
            if member not in self.members:
                member.inbox.put(None)
            raise
        return member

    def submit(self, job: Job) -> Job:
        """On the calling thread, a job runs only when `run` is called for it."""
        if job.member.thread:
            job.member.inbox.put(lambda: self.run(job))
        return job

    def run(self, job: Job) -> None:
        member = job.member
        member.is_busy = True
        try:
            if not (job.is_cancelled or self.is_stopped):
                job.result = self._load(job)
        except Cancelled:
            job.is_cancelled = True
        except BaseException as error:
            if member.thread is None and not isinstance(error, Exception) and not _is_ours(error):
                # Ctrl-C is no error of the batch.
                raise
            job.error = error
        finally:
            member.is_busy = False
        job.is_done = True
        if self._news.empty():
            self._news.put(None)

    def wait_for_news(self, seconds: float) -> None:
        """Returns early when a job is done, and at times when none is."""
        with contextlib.suppress(queue.Empty):
            self._news.get(timeout=seconds)

    def _load(self, job: Job) -> Loaded | None:
        member, setup = job.member, job.setup

        def is_cancelled() -> bool:
            return job.is_cancelled or self.is_stopped

        if member.begun is None or member.begun() is not setup:
            member.is_starting, member.failure = True, None
            try:
                member.runner.begin(setup, member.number, lambda: self.is_stopped)
            except Exception as error:
                member.failure = error
            finally:
                member.is_starting = False
            member.begun = weakref.ref(setup)
        if failure := member.failure or job.task.error:
            raise failure
        # A worker's start does not count, or it would look like waiting for files.
        start, cpu = time.perf_counter(), time.thread_time()
        try:
            return member.runner.load(job.task, is_cancelled)
        finally:
            setup.run.count_python_work(time.perf_counter() - start, time.thread_time() - cpu)

    def end_pass(self, *, keeps_copies: bool) -> None:
        self.is_in_use, self.give_way = False, None
        for member in self.members:
            end = functools.partial(member.runner.end_pass, keeps_copies)
            if member.thread:
                member.inbox.put(end)
            else:
                end()

    def retire_last(self) -> None:
        """Its memory is given back when it has ended."""
        self._retired = [thread for thread in self._retired if thread.is_alive()]
        member = self.members[-1]
        try:
            if member.thread:
                self._retired.append(member.thread)
                _ending[member.thread] = weakref.ref(self.budget)
            else:
                _end(member)
        finally:
            del self.members[-1]
            member.inbox.put(None)

    def stop(self) -> None:
        self.is_stopped = True
        while self.members:
            self.retire_last()

    def close(self) -> None:
        self.stop()
        self.wait_for_retired()

    def wait_for_retired(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._retired:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


def _is_ours(error: BaseException) -> bool:
    return type(error).__module__.startswith("forkless")


def _serve(member: Member) -> None:
    threads.use_one_core()
    try:
        while work := member.inbox.get():
            work()
            del work
    finally:
        _end(member)


def _end(member: Member) -> None:
    member.runner.close()
    member.account.release()


_pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
# The threads of workers that have been told to end, each with its budget.
_ending: weakref.WeakKeyDictionary[threading.Thread, weakref.ref[Budget]]
_ending = weakref.WeakKeyDictionary()


def _wait_for_an_ending_worker(budget: Budget) -> bool:
    """That of a loader which has just been dropped may still hold its memory."""
    for thread in (reference() for reference in _ending.keyrefs()):
        is_other = thread and thread is not threading.current_thread()
        if thread and is_other and (its := _ending.get(thread)) and its() is budget:
            _ending.pop(thread, None)
            if thread.is_alive():
                thread.join(_GRACE_SECONDS)
                return True
    return False


def end_an_idle_worker(budget: Budget, *, spares_first: bool = False) -> bool:
    """Makes room in a budget at the cost of a loader that is between passes. False if there is none.

    A persistent worker that the user's code may have changed is not ended.
    """
    if _wait_for_an_ending_worker(budget):
        return True
    for pool in list(_pools):
        is_idle = pool.budget is budget and not pool.is_in_use and pool.origin is None
        if is_idle and len(pool.members) > spares_first:
            pool.retire_last()
            pool.wait_for_retired()
            return True
    return False


def end_another_loaders_workers(
    own: WorkerPool, *, even_paused: bool, even_with_state: bool
) -> bool:
    """For a loader that has no room for its first worker. It may take that of persistent workers, or
    of a pass that is paused, as training is during validation. False if there is none."""
    for pool in list(_pools):
        may_end = pool.can_restart and (pool.is_stateless or even_with_state)
        if pool is own or pool.budget is not own.budget or not (may_end and pool.members):
            continue
        if not pool.is_in_use:
            pool.close()
        elif not (even_paused and pool.give_way and pool.give_way()):
            continue
        return True
    return False


def _close_all() -> None:
    for pool in list(_pools):
        pool.stop()
    for pool in list(_pools):
        pool.wait_for_retired()


os.register_at_fork(after_in_child=_pools.clear)
# A thread that is inside torch when the interpreter ends can abort the process.
atexit.register(_close_all)
