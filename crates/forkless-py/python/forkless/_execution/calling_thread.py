"""Runs the user's own objects on the thread that asks for each batch, as torch does with no workers."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator

from forkless._base.context import Loading
from forkless._base.errors import BudgetError
from forkless._execution.executor import Loaded
from forkless._execution.finishing import finish
from forkless._execution.native_parts import NativeParts
from forkless._execution.running import RunningPass
from forkless._execution.users_code import objects_of, rules_of
from forkless._execution.worker.fetch import Fetcher
from forkless._sampling.task import Task


class CallingThreadExecutor:
    """What is native still runs on the engine's threads, and with ``reads_ahead`` for later batches."""

    def __init__(self, run: RunningPass, tasks: Iterator[Task], *, reads_ahead: bool) -> None:
        config, self._run, self._tasks = run.config, run, tasks
        loading = Loading(run.epoch, config.budget, config.output, run.reader)
        self._fetcher = Fetcher(rules_of(run), objects_of(config, run.route, run.collate), loading)
        self._read_ahead = min(config.batch_size or 32, 64)
        self._parts = None
        if run.route.parts and reads_ahead:
            self._tasks, ahead = itertools.tee(tasks)
            self._parts = NativeParts(run, ahead, self._read_ahead, run.owner.is_closed)

    def take(self) -> Loaded | None:
        task = next(self._tasks, None)
        try:
            return self.load(task) if task else None
        except BudgetError:
            self.close()
            raise

    def load(self, task: Task) -> Loaded | None:
        if task.error:
            raise task.error
        start, cpu = time.perf_counter(), time.thread_time()
        try:
            if self._parts:
                gathered = self._fetcher.fetch(task, self._parts.take)
            else:
                with NativeParts.of_batch(self._run, task, bool, self._read_ahead) as parts:
                    gathered = self._fetcher.fetch(task, parts.take if parts else None)
            return None if gathered is None else finish(self._run, task, gathered)
        finally:
            self._run.count_python_work(time.perf_counter() - start, time.thread_time() - cpu)

    def is_ready(self) -> bool:
        return False

    def has_a_task(self) -> bool:
        return False

    def hand_back(self) -> Iterator[Task]:
        tasks = self._tasks
        self.close()
        return tasks

    def close(self) -> None:
        self._tasks = iter(())
        if self._parts:
            self._parts.close()
