"""Makes one batch by running the user's Python, on whichever thread calls it."""

from __future__ import annotations

import functools
import itertools
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from forkless import _native
from forkless._base import context
from forkless._base.errors import BudgetError, SampleError, also_of_type, describe
from forkless._base.types import Function, Output, UserData
from forkless._datasets.labelled import labelled_item
from forkless._datasets.route import loads_whole_batches
from forkless._execution.worker import unequal
from forkless._execution.worker.objects import UsersObjects
from forkless._sampling.task import Task
from forkless._torch import collation
from forkless._transforms import deferred

# A sample's streams are told apart by an attempt's number. These are above any replacement's.
TAIL_ATTEMPT = 1 << 16
COLLATE_ATTEMPT = TAIL_ATTEMPT + 1
# This is the attempt of a call of `__getitems__`, for `on_sample`. Its stream is that of attempt 0.
WHOLE_BATCH = -1


@dataclass(frozen=True)
class Rules:
    """The settings of a pass that a worker goes by."""

    is_iterable: bool
    is_batched: bool
    batch_size: int | None
    drop_last: bool
    on_error: str
    output: Output
    keeps_step: bool
    # Whether the samples get torch's default collation and nothing more.
    stacks_tensors: bool


@dataclass
class NativePart:
    """What the engine has made of one sample."""

    # The number of its part of the route, and its index there.
    part: int
    place: int
    fields: list[_native.Array]
    failure: SampleError | None
    # Its file, if the Python part of its chain may look at the file's metadata.
    path: str | None


# It takes a position and an index.
TakeNativePart: TypeAlias = Callable[[int, UserData], NativePart]


@dataclass
class Gathered:
    # A batch if it has been collated, and otherwise the samples.
    value: UserData
    is_collated: bool
    samples: int
    errors: list[SampleError] = field(default_factory=list)
    # The index of each sample, if they are not the task's.
    indices: list[UserData] | None = None


class Fetcher:
    def __init__(self, rules: Rules, objects: UsersObjects, loading: context.Loading) -> None:
        self._rules, self._objects, self._loading = rules, objects, loading
        self._items: Iterator[UserData] | None = None
        # It is told the position and the attempt before any of the user's code runs for them.
        self.on_sample: Callable[[int, int], None] = lambda position, attempt: None
        # It sees each exception of the user's code before `on_error` does.
        self.on_exception: Callable[[Exception], None] = lambda error: None
        # What has ended a worker process at a position and an attempt, which is not tried again.
        self.fatal: dict[tuple[int, int], str] = {}
        # It may change each sample as soon as that is made.
        self.on_loaded: Function = lambda sample: sample
        self._indices: list[UserData] = []
        self._leaves_unread = bool(loading.calls and loading.calls.rules.may_leave_unread)

    def fetch(self, task: Task, take_native: TakeNativePart | None) -> Gathered | None:
        outer, errors = context.current.sample, list[SampleError]()
        self._indices = []
        rows = self._loading.calls and self._loading.calls.rows
        if rows and self._rules.stacks_tensors:
            rows.begin(len(task.indices) or self._rules.batch_size or 1)
        try:
            if not self._rules.is_iterable:
                samples = self._gather(task, take_native, errors)
            elif (samples := self._iterate(task)) is None:
                return None
            if errors and not samples:
                return Gathered(None, True, 0, errors)
            count = len(samples) if isinstance(samples, list) else len(task.indices)
            value = samples if self._rules.is_batched else samples[0]
            if rows and rows.has_results:
                stack = functools.partial(collation.torch_collate, rows=rows)
                batch = unequal.collate(stack, value, self._indices)
                del samples, value
                return Gathered(rows.end(batch), True, count, errors)
            if self._objects.collate_fn is None:
                value = value if self._rules.stacks_tensors else deferred.make_all(value)
                return Gathered(value, False, count, errors, self._indices if errors else None)
            self._enter(task.position, COLLATE_ATTEMPT, task.indices)
            batch = unequal.collate(self._objects.collate_fn, value, self._indices)
            return Gathered(deferred.make_all(batch), True, count, errors)
        except Exception as error:
            self.on_exception(error)
            raise
        finally:
            context.current.sample = outer
            if rows:
                rows.end()

    def _enter(self, position: int, attempt: int = 0, index: UserData = None) -> None:
        if self.fatal and (fate := self.fatal.get((position, attempt))):
            if attempt == COLLATE_ATTEMPT:
                raise SampleError(f"cannot collate the samples {index!r:.200}: {fate}")
            raise SampleError(f"cannot load sample {index!r:.100}: {fate}", None, index)
        self.on_sample(position, attempt)
        context.current.sample = context.Sample(self._loading, position, max(attempt, 0))

    def _iterate(self, task: Task) -> list[UserData] | None:
        samples: list[UserData] = []
        wanted = self._rules.batch_size or 1
        for position in range(task.position, task.position + wanted):
            self._enter(position)
            if self._items is None:
                self._items = iter(self._objects.dataset)
            samples += map(self.on_loaded, itertools.islice(self._items, 1))
            if task.position + len(samples) == position:
                self._items = iter(())
                break
        return (
            samples if samples and (len(samples) == wanted or not self._rules.drop_last) else None
        )

    def _gather(
        self, task: Task, take_native: TakeNativePart | None, errors: list[SampleError]
    ) -> UserData:
        policy, dataset = self._rules.on_error, self._objects.dataset
        is_whole = take_native is None and self._rules.is_batched and loads_whole_batches(dataset)
        # To find the sample at fault, a failed batch is loaded again one sample at a time.
        if is_whole and (task.position, WHOLE_BATCH) not in self.fatal:
            self._enter(task.position, WHOLE_BATCH)
            try:
                self._indices = task.indices
                return dataset.__getitems__(task.indices)
            except Exception as error:
                if policy == "raise":
                    raise
                self.on_exception(error)

        samples, self._indices = [], []
        for position, index in enumerate(task.indices, task.position):
            try:
                if take_native:
                    sample = self._finish(take_native(position, index), position, index)
                else:
                    self._enter(position, 0, index)
                    sample = self._load(index)
                samples.append(self._keep(sample, index))
            except Exception as error:
                errors.append(self._tolerate(error, index))
                if policy == "replace":
                    samples.append(self._replace(task, position, errors))
        if errors and not samples and not self._rules.keeps_step:
            if all(hasattr(index, "__index__") for index in task.indices):
                # It raises if nothing loads at all, as when a disk is not mounted.
                self._replace(task, task.position, [])
        elif errors and not samples:
            positions = range(task.position, task.position + len(task.indices))
            return [self._replace(task, position, errors) for position in positions]
        return samples

    def _keep(self, sample: UserData, index: UserData) -> UserData:
        kept = self.on_loaded(sample)
        self._indices.append(index)
        return kept

    def _load(self, index: UserData) -> UserData:
        dataset = self._objects.dataset
        if not hasattr(dataset, "__getitem__"):
            return dataset.__getitems__([index])[0]
        return self._load_unread(index) if self._leaves_unread else dataset[index]

    def _load_unread(self, index: UserData) -> UserData:
        """Tries the sample with files in place of arrays. See `_transforms/calls/opencv.py`."""
        dataset, calls, entered = self._objects.dataset, self._loading.calls, context.current.sample
        assert calls is not None
        assert entered is not None
        unread = calls.unread = []
        try:
            sample = dataset[index]
            if all(get() is None for get in unread):
                return sample
        except Exception:
            if not unread:
                raise
        finally:
            calls.unread = None
        self._enter(entered.position, entered.attempt, index)
        sample = dataset[index]
        self._leaves_unread = False
        return sample

    def _tolerate(self, error: Exception, index: UserData) -> SampleError:
        """Raises the error, unless the policy is to go on."""
        self.on_exception(error)
        if self._rules.on_error == "raise" or _is_not_the_samples_fault(error):
            if not isinstance(error, SampleError | BudgetError) and hasattr(error, "add_note"):
                error.add_note(f"forkless was loading sample {index!r:.100}")
            raise error
        _drop_frames(error)
        if isinstance(error, SampleError):
            message = str(error)
        else:
            message = f"cannot load sample {index!r:.100}: {describe(error)}"
        path = getattr(error, "path", getattr(error, "filename", None))
        listed = SampleError(message, path, index)
        listed.__cause__ = error
        return listed

    def _replace(self, task: Task, position: int, errors: list[SampleError]) -> UserData:
        candidates = task.candidates or range(len(self._objects.dataset))
        for attempt in range(1, _native.MAX_REPLACEMENTS + 1):
            index = candidates[self._loading.epoch.replacement(position, attempt, len(candidates))]
            try:
                self._enter(position, attempt, index)
                sample = context.current.sample
                assert sample is not None
                sample.is_replacement, sample.bucket = True, task.bucket
                return self._keep(self._load(index), index)
            except Exception as error:
                errors.append(self._tolerate(error, index))
        last = errors[-1]
        message = f"{_native.MAX_REPLACEMENTS} replacements in a row failed too. The last: {last}"
        raise SampleError(message, last.path, last.index) from last.__cause__

    def _finish(self, native: NativePart, position: int, index: UserData) -> UserData:
        """Runs the Python part of a sample's chain."""
        part, output = self._objects.parts[native.part], self._rules.output
        if native.failure:
            if not part.from_pillow or native.failure._ended_a_helper:
                raise native.failure
            self._enter(position, 0, index)
            return _through_pillow(part.dataset, native.place, native.failure)
        self._enter(position, TAIL_ATTEMPT, index)
        if not part.from_pillow:
            return part.dataset._item(part.groups, native.fields, part.tail, output, first_row=True)
        image, label = labelled_item(
            part.groups, native.fields, part.tail, output, first_row=True, info_from=native.path
        )
        return image, label if part.target_transform is None else part.target_transform(label)


def _drop_frames(error: BaseException | None) -> None:
    """They would keep their pixels alive, and the loader's workers and helpers. Their text stays."""
    while error and error.__traceback__:
        if hasattr(error, "add_note"):
            error.add_note("".join(traceback.format_tb(error.__traceback__)).rstrip())
        error.__traceback__ = None
        error = error.__cause__ or error.__context__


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
