"""Makes one batch by running the user's Python, on whichever thread calls it."""

from __future__ import annotations

import contextlib
import itertools
import operator
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from forkless import _chain, _context, _native
from forkless._datasets import labelled_item
from forkless._errors import BudgetError, SampleError, also_of_type
from forkless._feed import Feed
from forkless._inspection import is_of_a_library, library_class
from forkless._run import Cancelled, Loaded, Run
from forkless._tasks import Task

# The stream of a chain's Python part, apart from its native part's and any replacement's.
_TAIL_ATTEMPT = 1 << 16


@dataclass
class UsersObjects:
    """Everything of the user's that loading calls. Each worker has its own copy."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    # For each part of the route: its dataset, its chain's tail and its target transform.
    parts: list[tuple[Any, _chain.Tail, Callable[[Any], Any] | None]]


def single_samples(run: Run, tasks: Iterator[Task], read_ahead: int) -> Feed:
    """Loads the native part of each sample by itself, since their sizes may still differ."""
    singles = (
        Task(task.position + row, [index])
        for task in tasks
        for row, index in enumerate(task.indices)
    )
    return Feed(run, singles, {"prefetch_batches": min(read_ahead, 4096)}, copied=True)


class Fetcher:
    def __init__(self, run: Run, objects: UsersObjects) -> None:
        self._run, self._objects = run, objects
        self._items: Iterator[Any] | None = None
        self.is_cancelled: Callable[[], bool] = bool
        self.is_collating = False

    def fetch(self, task: Task, feed: Feed | None = None) -> Loaded | None:
        """``feed`` has been loading the task's native part, if it has one."""
        if task.error:
            raise task.error
        outer, start, cpu_start = _context.current.sample, time.perf_counter(), time.thread_time()
        try:
            with contextlib.ExitStack() as cleanup:
                if feed is None and self._run.route.parts:
                    feed = single_samples(self._run, iter([task]), 2)
                    cleanup.callback(feed.close)
                errors: list[SampleError] = []
                samples = (
                    self._iterate(task)
                    if self._run.is_iterable
                    else self._gather(task, feed, errors)
                )
            return None if samples is None else self._collate(task, samples, errors)
        finally:
            _context.current.sample = outer
            runtime, seconds = self._run.runtime, time.perf_counter() - start
            runtime.python.seconds += seconds
            runtime.python.cpu_seconds += time.thread_time() - cpu_start
            runtime.python.reads_files = not self._run.route.parts
            runtime.monitor.span("make a batch in Python", seconds)

    def _enter(self, position: int, attempt: int = 0) -> None:
        if self.is_cancelled():
            raise Cancelled
        run = self._run
        _context.current.sample = _context.Sample(
            run.epoch, position, attempt, run.budget, run.output, run.reader
        )

    def _collate(self, task: Task, samples: Any, errors: list[SampleError]) -> Loaded:
        self._enter(task.position, _TAIL_ATTEMPT + 1)
        self.is_collating = True
        try:
            batch = self._objects.collate_fn(samples if self._run.is_batched else samples[0])
        finally:
            self.is_collating = False
        count = len(samples) if isinstance(samples, list) else len(task.indices)
        return Loaded(self._run.pin(batch) if self._run.pin else batch, count, task.step, errors)

    def _iterate(self, task: Task) -> list[Any] | None:
        samples: list[Any] = []
        wanted = self._run.batch_size or 1
        for position in range(task.position, task.position + wanted):
            self._enter(position)
            if self._items is None:
                self._items = iter(self._objects.dataset)
            samples += itertools.islice(self._items, 1)
            if task.position + len(samples) == position:
                self._items = iter(())
                break
        return samples if samples and (len(samples) == wanted or not self._run.drop_last) else None

    def _gather(self, task: Task, feed: Feed | None, errors: list[SampleError]) -> Any:
        policy, dataset = self._run.on_error, self._objects.dataset
        if feed is None and self._run.is_batched and _loads_whole_batches(dataset):
            self._enter(task.position)
            # To find the sample at fault, a failed batch is loaded again one sample at a time.
            with contextlib.suppress(*([] if policy == "raise" else [Exception])):
                return dataset.__getitems__(task.indices)

        samples = []
        for position, index in enumerate(task.indices, task.position):
            try:
                self._enter(position)
                samples.append(self._finish(feed, position, index) if feed else self._load(index))
            except Exception as error:
                errors.append(self._tolerate(error, index))
                if policy == "replace":
                    samples.append(self._replace(position, errors))
        if errors and not samples:
            positions = range(task.position, task.position + len(task.indices))
            return [self._replace(position, errors) for position in positions]
        return samples

    def _load(self, index: Any) -> Any:
        dataset = self._objects.dataset
        return (
            dataset[index] if hasattr(dataset, "__getitem__") else dataset.__getitems__([index])[0]
        )

    def _tolerate(self, error: Exception, index: Any) -> SampleError:
        """Raises the error, unless the policy is to go on."""
        if self._run.on_error == "raise" or isinstance(error, BudgetError | MemoryError):
            if not isinstance(error, SampleError | BudgetError) and hasattr(error, "add_note"):
                error.add_note(f"forkless was loading sample {index!r:.100}")
            raise error
        # The list of errors must not keep the frames' pixels alive.
        traceback.clear_frames(error.__traceback__)
        message = (
            str(error)
            if isinstance(error, SampleError)
            else f"cannot load sample {index!r:.100}: {error!r}"
        )
        listed = SampleError(
            message, getattr(error, "path", getattr(error, "filename", None)), index
        )
        listed.__cause__ = error
        return listed

    def _replace(self, position: int, errors: list[SampleError]) -> Any:
        for attempt in range(1, _native.MAX_REPLACEMENTS + 1):
            index = self._run.epoch.replacement(position, attempt, len(self._objects.dataset))
            try:
                self._enter(position, attempt)
                return self._load(index)
            except Exception as error:
                errors.append(self._tolerate(error, index))
        last = errors[-1]
        message = f"{_native.MAX_REPLACEMENTS} replacements in a row failed too. The last: {last}"
        raise SampleError(message, last.path, last.index) from last.__cause__

    def _finish(self, feed: Feed, position: int, index: Any) -> Any:
        """Takes a sample's native part and runs the rest of its chain."""
        route = self._run.route
        assert route.samples is not None
        # What an earlier batch left when it failed.
        while (task := feed.peek()) and task.position < position:
            with contextlib.suppress(SampleError, IndexError, TypeError):
                feed.take()
        try:
            fields, failure = feed.take(is_cancelled=self.is_cancelled), None
        except SampleError as error:
            failure = error
        number, place = route.samples.locate(operator.index(index) % len(route.samples))
        part, (dataset, tail, target_transform) = route.parts[number], self._objects.parts[number]
        if failure:
            if not part.from_pillow or failure._ended_a_helper:
                raise failure
            return _through_pillow(dataset, place, failure)
        self._enter(position, _TAIL_ATTEMPT)
        if not part.from_pillow:
            return dataset._item(part.groups, fields, tail, self._run.output, first_row=True)
        # A user's own step may look at the metadata, to apply EXIF orientation for example.
        is_known = tail.steps and all(map(is_of_a_library, tail.steps))
        path = None if is_known else part.index[place][0]
        image, label = labelled_item(
            part.groups, fields, tail, self._run.output, first_row=True, info_from=path
        )
        return image, label if target_transform is None else target_transform(label)


def _through_pillow(dataset: Any, place: int, failure: SampleError) -> Any:
    """Pillow reads more formats, and may have been told to accept files that are cut short."""
    try:
        return dataset[place]
    except Exception as error:
        raise also_of_type(failure, error) from error


def _loads_whole_batches(dataset: Any) -> bool:
    while type(dataset) is library_class("torch.utils.data", "Subset"):
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))
