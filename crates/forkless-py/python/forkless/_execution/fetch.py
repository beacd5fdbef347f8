"""Makes one batch by running the user's Python, on whichever thread calls it."""

from __future__ import annotations

import contextlib
import itertools
import operator
import time
import traceback
from collections.abc import Callable, Iterator

from forkless import _native
from forkless._base import context
from forkless._base.errors import BudgetError, SampleError, also_of_type
from forkless._base.inspection import is_of_a_library
from forkless._base.types import UserData
from forkless._datasets.labelled import labelled_item
from forkless._datasets.route import loads_whole_batches
from forkless._execution.executor import Cancelled, Loaded
from forkless._execution.feed import Feed, single_samples
from forkless._execution.running import RunningPass
from forkless._execution.users_code import UsersObjects
from forkless._sampling.order import Task

# A sample's streams are told apart by an attempt's number. These are above any replacement's.
_TAIL_ATTEMPT = 1 << 16
_COLLATE_ATTEMPT = _TAIL_ATTEMPT + 1


class Fetcher:
    def __init__(self, run: RunningPass, objects: UsersObjects) -> None:
        self._run, self._config, self._objects = run, run.config, objects
        self._loading = context.Loading(run.epoch, run.config.budget, run.config.output, run.reader)
        self._items: Iterator[UserData] | None = None
        self.is_cancelled: Callable[[], bool] = bool
        self.is_collating = False

    def fetch(self, task: Task, feed: Feed | None = None) -> Loaded | None:
        """``feed`` has been loading the task's native part, if it has one."""
        if task.error:
            raise task.error
        outer, start, cpu_start = context.current.sample, time.perf_counter(), time.thread_time()
        try:
            with contextlib.ExitStack() as cleanup:
                if feed is None and self._run.route.parts:
                    feed = single_samples(self._run, iter([task]), 2)
                    cleanup.callback(feed.close)
                errors: list[SampleError] = []
                if self._config.is_iterable:
                    samples = self._iterate(task)
                else:
                    samples = self._gather(task, feed, errors)
            if errors and not samples:
                return Loaded(None, 0, task.step, errors, is_skipped=True)
            return None if samples is None else self._collate(task, samples, errors)
        finally:
            context.current.sample = outer
            resources, seconds = self._run.resources, time.perf_counter() - start
            resources.python.seconds += seconds
            resources.python.cpu_seconds += time.thread_time() - cpu_start
            resources.python.reads_files = not self._run.route.parts
            resources.monitor.span("make a batch in Python", seconds)

    def _enter(self, position: int, attempt: int = 0) -> None:
        if self.is_cancelled():
            raise Cancelled
        context.current.sample = context.Sample(self._loading, position, attempt)

    def _collate(self, task: Task, samples: UserData, errors: list[SampleError]) -> Loaded:
        self._enter(task.position, _COLLATE_ATTEMPT)
        self.is_collating = True
        try:
            batch = self._objects.collate_fn(samples if self._config.is_batched else samples[0])
        finally:
            self.is_collating = False
        count = len(samples) if isinstance(samples, list) else len(task.indices)
        return Loaded(self._run.pin(batch) if self._run.pin else batch, count, task.step, errors)

    def _iterate(self, task: Task) -> list[UserData] | None:
        samples: list[UserData] = []
        wanted = self._config.batch_size or 1
        for position in range(task.position, task.position + wanted):
            self._enter(position)
            if self._items is None:
                self._items = iter(self._objects.dataset)
            samples += itertools.islice(self._items, 1)
            if task.position + len(samples) == position:
                self._items = iter(())
                break
        return (
            samples if samples and (len(samples) == wanted or not self._config.drop_last) else None
        )

    def _gather(self, task: Task, feed: Feed | None, errors: list[SampleError]) -> UserData:
        policy, dataset = self._config.on_error, self._objects.dataset
        if feed is None and self._config.is_batched and loads_whole_batches(dataset):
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
        if errors and not samples and not self._run.keeps_step:
            # It raises if nothing loads at all, as when a disk is not mounted.
            self._replace(task.position, [])
        elif errors and not samples:
            positions = range(task.position, task.position + len(task.indices))
            return [self._replace(position, errors) for position in positions]
        return samples

    def _load(self, index: UserData) -> UserData:
        dataset = self._objects.dataset
        if hasattr(dataset, "__getitem__"):
            return dataset[index]
        return dataset.__getitems__([index])[0]

    def _tolerate(self, error: Exception, index: UserData) -> SampleError:
        """Raises the error, unless the policy is to go on."""
        if self._config.on_error == "raise" or _is_not_the_samples_fault(error):
            if not isinstance(error, SampleError | BudgetError) and hasattr(error, "add_note"):
                error.add_note(f"forkless was loading sample {index!r:.100}")
            raise error
        # The list of errors must not keep the frames' pixels alive.
        traceback.clear_frames(error.__traceback__)
        if isinstance(error, SampleError):
            message = str(error)
        else:
            message = f"cannot load sample {index!r:.100}: {error!r}"
        path = getattr(error, "path", getattr(error, "filename", None))
        listed = SampleError(message, path, index)
        listed.__cause__ = error
        return listed

    def _replace(self, position: int, errors: list[SampleError]) -> UserData:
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

    def _finish(self, feed: Feed, position: int, index: UserData) -> UserData:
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
            return dataset._item(part.groups, fields, tail, self._config.output, first_row=True)
        # A user's own step may look at the metadata, to apply EXIF orientation for example.
        is_known = tail.steps and all(map(is_of_a_library, tail.steps))
        assert isinstance(part.index, _native.Index)
        path = None if is_known else part.index[place][0]
        image, label = labelled_item(
            part.groups, fields, tail, self._config.output, first_row=True, info_from=path
        )
        return image, label if target_transform is None else target_transform(label)


def _through_pillow(dataset: UserData, place: int, failure: SampleError) -> UserData:
    """Pillow reads more formats, and may have been told to accept files that are cut short."""
    try:
        return dataset[place]
    except Exception as error:
        raise also_of_type(failure, error) from error


def _is_not_the_samples_fault(error: Exception) -> bool:
    if isinstance(error, BudgetError | MemoryError | ConnectionError):
        return True
    if isinstance(error, OSError):
        return isinstance(error.errno, int) and _native.is_trouble(error.errno)
    return hasattr(error, "_stops_the_run")
