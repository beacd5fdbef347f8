"""The two ways to load a pass that need no Python threads."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator

import numpy as np

from forkless import _native, _structure
from forkless._errors import BudgetError, SampleError
from forkless._feed import Feed
from forkless._fetch import Fetcher, UsersObjects, single_samples
from forkless._run import Loaded, Run
from forkless._tasks import Task


class NativeSource:
    """Whole batches from the engine."""

    def __init__(
        self,
        run: Run,
        objects: UsersObjects,
        tasks: Iterator[Task],
        samples: _native.Samples | None,
        unequal: str,
    ) -> None:
        accepts_cut_files = getattr(
            sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False
        )
        # Then a batch with a bad file is made again, and Pillow is asked about that file.
        self._asks_pillow = run.route.from_pillow and (run.on_error == "raise" or accepts_cut_files)
        options = {
            "prefetch_batches": run.prefetch,
            "held_batches": run.held_batches,
            "on_error": "raise" if self._asks_pillow else run.on_error,
            "max_errors": run.max_errors,
            "unequal": unequal,
        }
        self._feed = Feed(
            run,
            tasks,
            options,
            capacity=run.batch_size or 1,
            pinning=run.runtime.pinning,
            samples=samples,
        )
        self._run, self._objects = run, objects

    def take(self) -> Loaded | None:
        task = self._feed.peek()
        if task is None:
            return None
        run, part = self._run, self._run.route.parts[0]
        try:
            fields = self._feed.take(run.timeout)
        except SampleError:
            if not self._asks_pillow:
                raise
        else:
            values = _structure.batch(part.groups, fields, run.output, run.pin)
            count = len(fields[0].list_shapes or np.asarray(fields[0]))
            return Loaded(_structure.fill(part.template, values), count, task.step)
        return Fetcher(self._run, self._objects).fetch(task)

    def is_ready(self) -> bool:
        return self._feed.is_ready()

    def close(self) -> None:
        self._feed.close()


class CallingThreadSource:
    """The user's Python on the calling thread. What is native still runs ahead, on the engine's."""

    def __init__(self, run: Run, objects: UsersObjects, tasks: Iterator[Task]) -> None:
        self._fetcher, self._tasks, self._feed = Fetcher(run, objects), tasks, None
        if run.route.parts:
            self._tasks, ahead = itertools.tee(tasks)
            self._feed = single_samples(run, ahead, min(run.batch_size or 32, 64))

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
