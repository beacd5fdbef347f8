"""One worker: its copy of the user's objects, its random streams, and what it tells their code."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from forkless import _native
from forkless._base.context import CallRules, Calls, Loading, current
from forkless._base.rows import BatchRows
from forkless._base.types import UserData
from forkless._execution.snapshot.pickling import Copy
from forkless._execution.worker import global_generators, views
from forkless._execution.worker.fetch import Fetcher, Gathered, Rules, TakeNativePart
from forkless._execution.worker.global_generators import NAMES, Generators, seed_any, state_of
from forkless._execution.worker.objects import UsersObjects
from forkless._sampling.task import Task
from forkless._torch import data_pipes

# Added to an attempt's number, it names the stream that seeds the generators.
_SEEDING = 1 << 20
# So many are one for each item, whose streams are the dataset's own business.
_MOST_OWN_GENERATORS = 128


@dataclass(frozen=True)
class Assignment:
    """A worker's part in one pass. It can be pickled."""

    number: int
    count: int
    seed: int
    rules: Rules
    # The seed, the epoch and the rank of the pass's `_native.Epoch`.
    key: tuple[int, int, int]
    # For a DataPipe: this process's rank, the number of ranks, and a seed that they all have.
    pipe: tuple[int, int, int] | None
    # Whether the generators among the dataset's objects get a new seed for each sample.
    seeds_own_generators: bool
    calls: CallRules


@dataclass(frozen=True)
class WorkerInfo:
    """What ``get_worker_info()`` gives."""

    id: int
    num_workers: int
    seed: int
    dataset: UserData
    worker_method: str
    rng: None = None


class Worker:
    def __init__(self, copy: Copy, generators: Generators, method: str) -> None:
        """``method`` is "threading" or "multiprocessing"."""
        self.copy, self._generators, self._method = copy, generators, method
        self.objects: UsersObjects = copy.value
        # Whether its code has asked which worker it is, and whether it has drawn a random number.
        self.has_asked = self.has_drawn = False
        self.unlowered_steps: set[str] = set()
        self.on_sample: Callable[[int, int], None] = lambda position, attempt: None
        self._is_started = False
        self._rows: BatchRows | None = None
        self._seeded_for_samples: tuple[str, ...] = NAMES
        # The dataset's own generators, each with a hash of the state that it came with.
        self._own: list[tuple[UserData, int]] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        outer = current.worker, current.sample, current.stream
        current.worker, current.sample, current.stream = self, None, None
        try:
            yield
        finally:
            current.worker, current.sample, current.stream = outer

    def begin(
        self, assignment: Assignment, make_loading: Callable[[_native.Epoch], Loading]
    ) -> None:
        """Starts a pass. A persistent worker starts several."""
        self._assignment, self._batches = assignment, 0
        self._epoch = _native.Epoch(*assignment.key)
        self._latest_seed = assignment.seed
        loading = make_loading(self._epoch)
        self._rows = self._rows or BatchRows(loading.budget)
        calls = Calls(assignment.calls, self._rows, self.unlowered_steps)
        self.fetcher = Fetcher(assignment.rules, self.objects, replace(loading, calls=calls))
        self.fetcher.on_sample, self.fetcher.on_loaded = self._enter_sample, self._compact
        with self.running():
            if assignment.pipe:
                rank, ranks, seed = assignment.pipe
                share = assignment.number * ranks + rank
                data_pipes.prepare(self.objects.dataset, assignment.count * ranks, share, seed)
                self.has_asked = True
            self._generators.seed(assignment.seed, self._seeded_for_samples)
            if not self._is_started:
                self._start()
        calls.seeded_for_samples = () if assignment.rules.is_iterable else self._seeded_for_samples
        self._states_at_start = self._generators.states() if assignment.rules.is_iterable else {}

    def _start(self) -> None:
        """Calls ``worker_init_fn``. The generators that it seeds are left to run on from there."""
        self._is_started = True
        own = self._own_generators_to_seed()
        own_before = [state_of(generator) for generator in own]
        if self.objects.worker_init_fn:
            before = self._generators.states()
            self.objects.worker_init_fn(self._assignment.number)
            after = self._generators.states()
            untouched = [
                name for name in NAMES if name not in before or before[name] == after[name]
            ]
            self._seeded_for_samples = tuple(untouched)
        for generator, state in zip(own, own_before, strict=True):
            if state_of(generator) == state:
                # Generators that were seeded alike stay alike, as an image's and a mask's may be.
                digest = hashlib.blake2b(repr(state).encode(), digest_size=8).digest()
                self._own.append((generator, int.from_bytes(digest, "little") >> 1))
        unseeded = {id(generator): generator for generator in self.copy.unseeded}.values()
        self._own += [(one, _native.Stream(n).draw() >> 1) for n, one in enumerate(unseeded)]

    def _own_generators_to_seed(self) -> list[UserData]:
        unseeded = set(map(id, self.copy.unseeded))
        own = [generator for generator in self.copy.generators if id(generator) not in unseeded]
        is_wanted = self._assignment.seeds_own_generators and len(own) <= _MOST_OWN_GENERATORS
        return own if is_wanted else []

    def _enter_sample(self, position: int, attempt: int) -> None:
        self.on_sample(position, attempt)
        seed = self._epoch.stream(position, max(attempt, 0) + _SEEDING).draw() >> 1
        # An iterable's workers may seed at any time, to shuffle alike. So their streams run on.
        if not self._assignment.rules.is_iterable:
            self._latest_seed = seed
            self._generators.seed(seed, self._seeded_for_samples)
        for generator, salt in self._own:
            seed_any(generator, seed ^ salt)

    def _compact(self, sample: UserData) -> UserData:
        return views.compact(sample, self._rows and self._rows.latest)

    def seed_torch(self) -> None:
        """For when it has been imported in the middle of a sample."""
        global_generators.install()
        self._generators.seed(self._latest_seed, ["torch"])

    def load(self, task: Task, take_native: TakeNativePart | None) -> Gathered | None:
        """None when an iterable has no more. The samples are collated if the objects can do that."""
        assignment = self._assignment
        if assignment.rules.is_iterable:
            number = self._batches * assignment.count + assignment.number
            task = replace(task, position=number * (assignment.rules.batch_size or 1))
            self._batches += 1
        with self.running():
            try:
                return self.fetcher.fetch(task, take_native)
            finally:
                if assignment.rules.is_iterable and not (self.has_asked or self.has_drawn):
                    self.has_drawn = self._generators.states() != self._states_at_start
                for records in self.copy.lazy:
                    records.end_batch()

    def close(self) -> None:
        """Lets its copy go at once, and not when the cycle collector next runs."""
        self.copy.dispose()
        vars(self).pop("fetcher", None)

    def ask_info(self) -> WorkerInfo:
        self.has_asked, own = True, self._assignment
        return WorkerInfo(own.number, own.count, own.seed, self.objects.dataset, self._method)

    def initial_seed(self) -> int:
        self.has_asked = True
        seed: int = self._generators.get("torch").initial_seed()
        return self._assignment.seed if seed == self._latest_seed else seed

    def private_generator(self, name: str) -> UserData:
        return self._generators.private(name)
