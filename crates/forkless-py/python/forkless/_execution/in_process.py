"""Workers inside the trainer's process: on threads, or taking turns on the calling thread."""

from __future__ import annotations

import contextlib
import copy
import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar, NoReturn

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.addresses import AddressRanges
from forkless._base.context import Loading
from forkless._base.types import UserData
from forkless._execution.executor import Cancelled, Loaded, Place, Unfit
from forkless._execution.finishing import finish
from forkless._execution.memory import Account, GrowthMeter
from forkless._execution.native_parts import NativeParts
from forkless._execution.pool.setup import Setup
from forkless._execution.snapshot.local import LocalSnapshot
from forkless._execution.snapshot.pickling import Copy
from forkless._execution.worker.global_generators import (
    Generators,
    LentGenerators,
    PrivateGenerators,
)
from forkless._execution.worker.worker import Worker
from forkless._sampling.task import Task
from forkless._torch import threads

# How NumPy, OpenCV, pandas and Python refuse to write to an array that is shared.
_REFUSED_WRITE = re.compile(r"read-?only|not writ(e?)able|read-write", re.IGNORECASE)
_ABSENT = object()


class ThreadSetup(Setup):
    place: ClassVar[Place] = "threads"
    # With none, all threads use the trainer's own objects.
    snapshot: LocalSnapshot | None = None

    def prepare(self) -> None:
        self.torch_threads = threads.thread_count()
        self.meter = GrowthMeter(self.run.config.budget)
        self.guarded = AddressRanges(self.snapshot.contents.guarded if self.snapshot else ())
        if self.guarded:
            # torch says this of a shared array, though the worker's mode stops any write to it.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")

    def make_runner(self, account: Account) -> InProcessRunner:
        return _ThreadRunner(account)

    def load_copy(self) -> Copy:
        if self.snapshot is None:
            return Copy(self.objects)
        try:
            return self.snapshot.load()
        except Exception as error:
            raise Unfit(f"a second copy of it cannot be made in one process ({error!r})") from error

    def needs_mode(self) -> bool:
        is_unknown = self.snapshot is None or self.findings.obstacle is not None
        reaches_torch = bool(self.findings.libraries & {"torch", "torchvision", "timm"})
        return is_unknown or reaches_torch or bool(self.guarded)


class CallingThreadSetup(ThreadSetup):
    """The last resort. What could not be copied is the trainer's own, used by one worker at a time."""

    place = "calling thread"

    def prepare(self) -> None:
        config = self.run.config
        self.state = [(owner, name) for (_, name), owner in self.findings.state.items()]
        values = [vars(owner).get(name, _ABSENT) for owner, name in self.state]
        self.objects = replace(self.objects, module_state=values)
        self.snapshot = LocalSnapshot(self.objects)
        # A real copy is certain, where a shared array's refusal of a write could be caught.
        self._copies = Account(config.budget, 0)
        size = self.snapshot.contents.large_bytes * (
            config.num_workers if config.is_iterable else 1
        )
        if self.snapshot.contents.has_large_data and self._copies.cover(size):
            self.snapshot = LocalSnapshot(self.objects, copies_large_data=True)
            # The copy is measured as a part of its worker.
            self._copies.release()
        super().prepare()

    def make_runner(self, account: Account) -> InProcessRunner:
        return _CallingThreadRunner(account)

    def load_copy(self) -> Copy:
        try:
            return super().load_copy()
        except Unfit:
            pass
        # Each worker still has attributes of its own, and a `worker_init_fn` that is bound to them.
        dataset, init = self.objects.dataset, self.objects.worker_init_fn
        try:
            own = copy.copy(dataset)
        except Exception:
            return Copy(self.objects)
        if getattr(init, "__self__", None) is dataset:
            init = getattr(own, init.__name__)  # type: ignore[union-attr]
        has_finaliser = hasattr(own, "__del__")
        objects = replace(self.objects, dataset=own, worker_init_fn=init)
        return Copy(objects, with_finalisers=[own] if has_finaliser else [])

    def needs_mode(self) -> bool:
        return bool(self.guarded)


class InProcessRunner:
    _read_ahead = 2

    def __init__(self, account: Account) -> None:
        self._account = account
        self._worker: Worker | None = None
        self._is_cancelled: Callable[[], bool] = bool
        # The user's code may catch the exception, so it is also kept here.
        self._unfit: Unfit | None = None
        self.has_asked = self.has_drawn = False

    def _make_generators(self) -> Generators:
        raise NotImplementedError

    def _in_place(self) -> contextlib.AbstractContextManager[None]:
        """Whatever has to be the worker's own while it runs, and is not in its copy."""
        return contextlib.nullcontext()

    def begin(self, setup: Setup, number: int, is_cancelled: Callable[[], bool]) -> None:
        assert isinstance(setup, ThreadSetup)
        self._setup, self._number, self._is_cancelled = setup, number, is_cancelled
        self._begin(keeps_copy=setup.keeps_copies)

    def _begin(self, *, keeps_copy: bool) -> None:
        setup, run = self._setup, self._setup.run
        if self._worker is None or not keeps_copy:
            self._drop_copy()
            self._worker = Worker(setup.load_copy(), self._make_generators(), "threading")
            self._worker.on_sample = self._on_sample
        loading = functools.partial(
            Loading, budget=run.config.budget, output=run.config.output, reader=run.reader
        )
        self._mode = self._make_mode()
        with self._running():
            try:
                self._worker.begin(setup.assignment(self._number), loading)
            except Exception as error:
                self._on_exception(error)
                raise
        self._worker.fetcher.on_exception = self._on_exception

    def _make_mode(self) -> contextlib.AbstractContextManager[object]:
        setup, worker = self._setup, self._worker
        if not sys.modules.get("torch") or not setup.needs_mode():
            return contextlib.nullcontext()
        from forkless._torch.thread_mode import WorkerMode

        assert worker is not None
        is_vouched_for = setup.snapshot is None or setup.run.config.workers == "threads"
        on_draw = None if is_vouched_for or setup.place != "threads" else self._on_shared_draw
        return WorkerMode(
            lambda: worker.private_generator("torch"), setup.guarded, on_draw, self._on_write
        )

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with self._in_place(), self._mode:
                yield
        finally:
            if self._unfit:
                raise self._unfit

    def load(self, task: Task, is_cancelled: Callable[[], bool]) -> Loaded | None:
        setup, worker, self._is_cancelled = self._setup, self._worker, is_cancelled
        assert worker is not None
        assert setup.meter is not None
        with (
            NativeParts.of_batch(setup.run, task, is_cancelled, self._read_ahead) as parts,
            self._running(),
        ):
            try:
                gathered = worker.load(task, parts.take if parts else None)
            finally:
                self.has_asked, self.has_drawn = worker.has_asked, worker.has_drawn
                setup.run.resources.unlowered_steps.update(worker.unlowered_steps)
        if gathered is None:
            return None
        if setup.guarded:
            gathered.value = arrays.map_leaves(self._unshared, gathered.value)
        loaded = finish(setup.run, task, gathered)
        setup.meter.sample()
        del gathered
        self._after_batch()
        return loaded

    def _after_batch(self) -> None:
        if self._setup.is_short_of_memory:
            _native.give_back_heap(self._setup.costs.worker_bytes or 0)

    def _unshared(self, value: UserData) -> UserData:
        """The training loop may write to its batch."""
        if isinstance(value, np.ndarray) and value.ctypes.data in self._setup.guarded:
            return value.copy()
        may_be_kept = self._worker and (
            self._worker.objects.collate_fn or not self._setup.run.config.is_batched
        )
        is_dense = may_be_kept and arrays.is_tensor(value) and not value.is_sparse
        return value.clone() if is_dense and value.data_ptr() in self._setup.guarded else value

    def _on_sample(self, position: int, attempt: int) -> None:
        if self._is_cancelled():
            raise Cancelled

    def _on_exception(self, error: Exception) -> None:
        if self._setup.guarded and _REFUSED_WRITE.search(str(error)):
            self._on_write()

    def _on_write(self) -> NoReturn:
        self._unfit = Unfit(
            "it writes to a large array or tensor, which the workers would share with the trainer",
            "copy the part that you change, as with .copy() or .clone()",
        )
        raise self._unfit

    def _on_shared_draw(self, name: str) -> NoReturn:
        self._unfit = Unfit(f"torch's {name} draws from the generator that threads share")
        raise self._unfit

    def end_pass(self, keeps_copy: bool) -> None:
        _native.give_back_heap(self._account.covered)
        self._account.release()
        if not keeps_copy:
            self._drop_copy()

    def close(self) -> None:
        self._drop_copy()
        self._is_cancelled = bool
        vars(self).pop("_setup", None)

    def _drop_copy(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker, self._mode = None, contextlib.nullcontext()


class _ThreadRunner(InProcessRunner):
    _batches = 0

    def _make_generators(self) -> Generators:
        return PrivateGenerators()

    def _begin(self, *, keeps_copy: bool) -> None:
        super()._begin(keeps_copy=keeps_copy)
        if self._setup.run.config.worker_init_fn:
            # Many such functions set torch's thread count, which is also the default for new threads.
            threads.restore_default(self._setup.torch_threads)
        if not keeps_copy or not self._batches:
            self._batches, self._bytes_at_start = 0, self._bytes_in_attributes()

    def _after_batch(self) -> None:
        """A copy that caches samples is charged for them, or else starts again."""
        super()._after_batch()
        setup, self._batches = self._setup, self._batches + 1
        if setup.snapshot is None or setup.run.config.is_iterable or self._batches % 4:
            return
        needed = setup.bytes_for(self._number)
        growth = self._bytes_in_attributes() - self._bytes_at_start
        if growth > max(self._account.covered - needed, 1 << 20) and not self._account.cover(
            needed + 2 * growth
        ):
            self._begin(keeps_copy=False)
            _native.give_back_heap(growth)

    def _bytes_in_attributes(self) -> int:
        assert self._worker is not None
        total, dataset = 0, self._worker.objects.dataset
        # A Subset and its kin keep the dataset under this name.
        while attributes := getattr(dataset, "__dict__", None):
            containers = (one for one in attributes.values() if type(one) in (list, dict))
            total += sum(arrays.size_of(one, 3, 8) for one in containers)
            dataset = attributes.get("dataset")
        return total


class _CallingThreadRunner(InProcessRunner):
    _read_ahead = 32

    def _make_generators(self) -> Generators:
        self._generators = LentGenerators()
        return Generators()

    @contextlib.contextmanager
    def _in_place(self) -> Iterator[None]:
        """Also the worker's own values of the globals in which its code keeps state."""
        assert self._worker is not None
        assert isinstance(self._setup, CallingThreadSetup)
        places, own = self._setup.state, self._worker.objects.module_state
        trainers = _exchange(places, own)
        try:
            with self._generators.in_place():
                yield
        finally:
            self._worker.objects = self._worker.copy.value = replace(
                self._worker.objects, module_state=_exchange(places, trainers)
            )


def _exchange(places: list[tuple[object, str]], values: list[object]) -> list[object]:
    """Puts values in the places, and gives what was there."""
    earlier = [vars(owner).get(name, _ABSENT) for owner, name in places]
    for (owner, name), value, present in zip(places, values, earlier, strict=True):
        if value is not _ABSENT:
            setattr(owner, name, value)
        elif present is not _ABSENT:
            delattr(owner, name)
    return earlier
