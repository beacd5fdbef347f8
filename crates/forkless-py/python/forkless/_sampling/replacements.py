"""Which samples may replace a bad one, or join a mosaic, in a sampler's order: only those that the sampler gives."""

from __future__ import annotations

import array
import itertools
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from forkless._base.types import UserData
from forkless._sampling.task import Task

_MOST_CANDIDATES = 512


def with_candidates(tasks: Iterator[Task], look_ahead: int) -> Iterator[Task]:
    """Each task's are spread evenly over the samples so far, or over the first ``look_ahead``."""
    spread, first = _Spread(), []
    while spread.count < look_ahead and (task := next(tasks, None)):
        spread.add(task.indices)
        first.append(task)
    for at, task in enumerate(itertools.chain(first, tasks)):
        if at >= len(first):
            spread.add(task.indices)
        task.candidates = spread.kept
        yield task


class _Spread:
    def __init__(self) -> None:
        # Tasks share it, so it is replaced and never changed.
        self.kept: list[UserData] = []
        self.count, self._stride = 0, 1

    def add(self, indices: list[UserData]) -> None:
        self.kept = self.kept + indices[-self.count % self._stride :: self._stride]
        self.count += len(indices)
        while len(self.kept) > _MOST_CANDIDATES:
            self.kept, self._stride = self.kept[::2], 2 * self._stride


def with_partners(tasks: Iterator[Task], look_ahead: int) -> Iterator[Task]:
    """As `with_candidates`, but each task gets others: a mosaic uses three for every sample."""
    seen, ahead = array.array("q"), deque[Task]()
    for task in itertools.chain(tasks, [None]):
        if task:
            # The engine reports an index that is not one, with its batch.
            seen.extend(index for index in task.indices if hasattr(index, "__index__"))
            ahead.append(task)
        while ahead and (task is None or len(seen) >= look_ahead):
            yield _with_drawn_candidates(ahead.popleft(), seen)


def _with_drawn_candidates(task: Task, seen: Sequence[int]) -> Task:
    if seen:
        count = max(_MOST_CANDIDATES, 16 * len(task.indices))
        drawn = np.random.default_rng(task.position).integers(len(seen), size=count)
        task.candidates = [seen[at] for at in drawn.tolist()]
    return task
