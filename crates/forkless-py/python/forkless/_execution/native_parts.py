"""Takes the native part of each sample from the engine, for Python code to finish."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator

from forkless import _native
from forkless._base.errors import SampleError
from forkless._base.inspection import is_of_a_library
from forkless._base.types import UserData
from forkless._execution.feed import Feed
from forkless._execution.running import RunningPass
from forkless._execution.worker.fetch import NativePart
from forkless._sampling.task import Task


class NativeParts:
    """It loads each sample by itself, since their sizes may still differ."""

    def __init__(
        self,
        run: RunningPass,
        tasks: Iterator[Task],
        read_ahead: int,
        is_cancelled: Callable[[], bool] = bool,
    ) -> None:
        def singles() -> Iterator[Task]:
            for task in tasks:
                for position, index in enumerate(task.indices, task.position):
                    yield Task(position, [index], candidates=task.candidates, bucket=task.bucket)

        self._route, self._is_cancelled = run.route, is_cancelled
        self._feed = Feed(run, singles(), {"prefetch_batches": read_ahead}, copied=True)

    @staticmethod
    @contextlib.contextmanager
    def of_batch(
        run: RunningPass, task: Task, is_cancelled: Callable[[], bool], read_ahead: int = 2
    ) -> Iterator[NativeParts | None]:
        """None if all of the dataset runs in Python."""
        if not run.route.parts:
            yield None
            return
        with contextlib.closing(NativeParts(run, iter([task]), read_ahead, is_cancelled)) as parts:
            yield parts

    def take(self, position: int, index: UserData) -> NativePart:
        feed, samples = self._feed, self._route.samples
        assert samples is not None
        # What an earlier batch left when it failed.
        while (task := feed.peek()) and task.position < position:
            with contextlib.suppress(SampleError, IndexError, TypeError):
                feed.take()
        try:
            fields, failure = feed.take(is_cancelled=self._is_cancelled), None
        except SampleError as error:
            fields, failure = [], error
        number, place = samples.locate(operator.index(index) % len(samples))
        part, path = self._route.parts[number], None
        steps = part.chain.tail.steps
        # A user's own step may look at the metadata, to apply EXIF orientation for example.
        may_look = part.from_pillow and not (steps and all(map(is_of_a_library, steps)))
        if may_look and isinstance(part.index, _native.Index):
            path = part.index[place][0]
        return NativePart(number, place, fields, failure, path)

    def close(self) -> None:
        self._feed.close()
