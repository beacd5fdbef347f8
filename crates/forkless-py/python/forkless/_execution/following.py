"""With no workers, torch's loader sees at once what the training loop changes. So does this.

It wraps the executor of a lowered dataset, and starts a new one when the dataset has changed.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

from forkless._datasets.route import Route
from forkless._execution.executor import Loaded, Movable
from forkless._sampling.task import Task
from forkless._transforms.reuse import Watch


class FollowingChanges:
    def __init__(
        self,
        start: Callable[[Iterator[Task]], tuple[Movable, Route]],
        tasks: Iterator[Task],
        *,
        reads_ahead: bool,
    ) -> None:
        """Without ``reads_ahead``, each task is drawn from the sampler only when it is wanted."""
        self._start, self._tasks = start, tasks
        self._wanted = None if reads_ahead else _Wanted()
        self._begin(tasks if self._wanted is None else self._wanted)

    def _begin(self, tasks: Iterator[Task]) -> None:
        self._inner, route = self._start(tasks)
        transforms = [part.dataset.transform for part in route.parts]
        self._watch = Watch(transforms, owners=route.datasets)

    def take(self) -> Loaded | None:
        # A task whose wait a timeout has ended is still the next.
        if self._wanted is not None and not self._inner.has_a_task():
            self._wanted.add(next(self._tasks, None))
        if self._watch.has_changed():
            left = self._inner.hand_back()
            self._begin(left if self._wanted is None else self._wanted.put_back(left))
        return self._inner.take()

    def is_ready(self) -> bool:
        return self._wanted is None and self._inner.is_ready()

    def close(self) -> None:
        self._inner.close()


class _Wanted:
    """An iterator that is empty for the time being whenever all that is wanted has been taken."""

    def __init__(self) -> None:
        self._tasks: deque[Task] = deque()

    def add(self, task: Task | None) -> None:
        self._tasks.extend([task] if task else [])

    def put_back(self, tasks: Iterator[Task]) -> _Wanted:
        self._tasks.extend(list(tasks))
        return self

    def __iter__(self) -> _Wanted:
        return self

    def __next__(self) -> Task:
        if not self._tasks:
            raise StopIteration
        return self._tasks.popleft()
