"""Runs the user's Python on the thread that asks for each batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from forkless._base.errors import BudgetError
from forkless._execution.executor import Loaded
from forkless._execution.feed import Feed, single_samples
from forkless._execution.fetch import Fetcher
from forkless._execution.running import RunningPass
from forkless._execution.users_code import UsersObjects
from forkless._sampling.order import Task


class CallingThreadExecutor:
    """What is native still runs ahead, on the engine's threads."""

    def __init__(self, run: RunningPass, objects: UsersObjects, tasks: Iterator[Task]) -> None:
        self._fetcher, self._tasks = Fetcher(run, objects), tasks
        self._feed: Feed | None = None
        if run.route.parts:
            self._tasks, ahead = itertools.tee(tasks)
            self._feed = single_samples(run, ahead, min(run.config.batch_size or 32, 64))

    def take(self) -> Loaded | None:
        task = next(self._tasks, None)
        try:
            return self._fetcher.fetch(task, self._feed) if task else None
        except BudgetError:
            self.close()
            raise

    def is_ready(self) -> bool:
        return False

    def close(self) -> None:
        self._tasks = iter(())
        if self._feed:
            self._feed.close()
