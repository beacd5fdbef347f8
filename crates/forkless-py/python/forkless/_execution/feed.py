"""Keeps the native engine supplied with indices, and waits for it without holding the GIL."""

from __future__ import annotations

import itertools
import json
import operator
import time
from collections import deque
from collections.abc import Callable, Iterator

from forkless import _native
from forkless._base.errors import BudgetError, Error
from forkless._base.types import Json, UserData
from forkless._execution.executor import Cancelled, mark_interrupt, timed_out
from forkless._execution.running import RunningPass
from forkless._sampling.task import Task

# How soon Ctrl-C is noticed.
_SLICE_SECONDS = 0.05


class Feed:
    def __init__(
        self,
        run: RunningPass,
        tasks: Iterator[Task],
        options: Json,
        *,
        capacity: int = 1,
        copied: bool = False,
        pinning: _native.Pinning | None = None,
        samples: _native.Samples | None = None,
    ) -> None:
        """``options`` are keys of a config's loader. ``samples`` stand in for the route's.

        ``capacity`` is the usual size of a batch. With ``copied``, Python code gets copies that it
        may keep.
        """
        samples = run.route.samples if samples is None else samples
        assert samples is not None
        assert run.resources.engine is not None
        copy_to = run.config.budget._native if copied else None
        self._pass = run.resources.engine.start(
            samples, run.epoch, json.dumps(options), copy_to, pinning, run.reader
        )
        self._tasks, self._places = tasks, range(len(samples))
        self._capacity = min(capacity, len(samples))
        self._ordered: deque[Task] = deque()

    def peek(self) -> Task | None:
        """The task that ``take`` is about to finish."""
        while self._pass.wants_more() and (task := next(self._tasks, None)):
            try:
                indices, candidates = (
                    self._as_places(task.indices),
                    self._as_places(task.candidates),
                )
                if not task.error:
                    self._pass.order(
                        task.position, indices, self._capacity, candidates, task.bucket
                    )
            except (IndexError, TypeError) as error:
                message = f"the sampler gave {task.indices!r:.200} for {len(self._places)} samples"
                task = Task(task.position, task.indices, type(error)(f"{message}: {error}"))
            self._ordered.append(task)
            if task.error:
                break
        return self._ordered[0] if self._ordered else None

    def _as_places(self, indices: list[UserData]) -> list[int]:
        return [self._places[operator.index(index)] for index in indices]

    def is_ready(self) -> bool:
        return self._pass.is_ready()

    def take(
        self, timeout: float = 0, is_cancelled: Callable[[], bool] = bool
    ) -> list[_native.Array]:
        """The fields of the task that ``peek`` has given. A timeout leaves it next."""
        if error := self._ordered[0].error:
            self._ordered.popleft()
            raise error
        deadline = time.monotonic() + timeout
        try:
            while (fields := self._wait()) is None:
                if is_cancelled():
                    raise Cancelled
                if timeout and time.monotonic() > deadline:
                    raise timed_out(timeout)
        finally:
            self._pass.stop_waiting()
        self.peek()
        return fields

    def _wait(self) -> list[_native.Array] | None:
        try:
            fields = self._pass.wait(_SLICE_SECONDS)
        except (Error, ValueError) as error:
            if not (isinstance(error, BudgetError) and error._can_retry):
                self._ordered.popleft()
            if self._pass.is_over():
                self._ordered.clear()
            raise
        except Exception as error:
            # A signal's handler has raised it, perhaps in place of a batch.
            mark_interrupt(error, left_executor_whole=False)
            raise
        if fields is not None:
            self._ordered.popleft()
        return fields

    def hand_back(self) -> Iterator[Task]:
        """Closes it, and gives every task that it has not finished."""
        self.close()
        return itertools.chain(self._ordered, self._tasks)

    def close(self) -> None:
        self._pass.close()
