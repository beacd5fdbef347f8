"""A pass that has begun. It outlives its executor, so that an interrupt loses no batch.

Ctrl-C can raise between any two steps of an executor, and leave it in any state. So the executor is
not trusted afterwards: a new one is given the tasks that have not been delivered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain

from forkless._execution.executor import Executor, Loaded, has_left_executor_whole
from forkless._sampling.progress import Progress
from forkless._sampling.task import Task


class OpenPass:
    def __init__(
        self,
        progress: Progress,
        tasks: Iterator[Task],
        draw_again: Callable[[], Iterator[Task]],
        make_executor: Callable[[Iterator[Task]], Executor],
    ) -> None:
        """``draw_again`` replays the order, and gives the tasks that have not been delivered."""
        self.progress, self._draw_again, self._make_executor = progress, draw_again, make_executor
        self._log = _TaskLog(tasks)
        self._executor: Executor | None = None
        self._is_trusted = False
        self._settled = progress.mark()

    def settle(self) -> None:
        """From now on, no interrupt takes back what has been delivered."""
        self._settled = self.progress.mark()
        self._log.forget_delivered(self.progress)

    def take(self) -> Loaded | None:
        if not self._is_trusted:
            self.close()
            if self._log.is_drawing:
                self._log = _TaskLog(self._draw_again())
            self._executor = self._make_executor(self._log.undelivered())
            self._is_trusted = True
        assert self._executor is not None
        return self._executor.take()

    def undo(self, interrupt: BaseException) -> None:
        """Takes back whatever has been counted since `settle`."""
        self.progress.go_back_to(self._settled)
        self._is_trusted &= has_left_executor_whole(interrupt)

    def close(self) -> None:
        if self._executor:
            self._executor.close()
        self._executor = None


class _TaskLog:
    """Keeps the tasks that have been drawn and not delivered."""

    def __init__(self, tasks: Iterator[Task]) -> None:
        self._tasks = tasks
        self._drawn: list[Task] = []
        # It stays set if a draw is interrupted, which ends a generator for good.
        self.is_drawing = False

    def __iter__(self) -> _TaskLog:
        return self

    def __next__(self) -> Task:
        self.is_drawing = True
        task = next(self._tasks, None)
        # An iterable's tasks name no samples.
        if task and (task.indices or task.error):
            self._drawn.append(task)
        self.is_drawing = False
        if task is None:
            raise StopIteration
        return task

    def forget_delivered(self, progress: Progress) -> None:
        self._drawn = [task for task in self._drawn if not progress.has_delivered(task)]

    def undelivered(self) -> Iterator[Task]:
        return chain(list(self._drawn), self)
