"""The batches that this rank loads in a pass: in the loader's own order, or in a sampler's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sized
from dataclasses import replace
from typing import TypeAlias

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.types import UserData
from forkless._datasets.route import find_route
from forkless._datasets.shards import TarShards
from forkless._datasets.table import Table
from forkless._sampling import frameworks, ranks
from forkless._sampling.buckets import BucketBatches
from forkless._sampling.digests import Digests, of_indices
from forkless._sampling.replacements import with_candidates, with_partners
from forkless._sampling.samplers import InOrder, OwnSampler, Shuffled, samplers_within
from forkless._sampling.task import Task
from forkless._torch import distributed
from forkless._torch.base_classes import BatchSampler

# Gives the seed and the epoch by which one of our samplers is shuffled in this pass.
ShuffleOf: TypeAlias = Callable[[OwnSampler], tuple[int, int]]

_PACKAGES_OF_FIXED_ORDERS = {
    *("builtins", "numpy", "forkless", "torch", "timm", "transformers"),
    *("accelerate", "lightning", "pytorch_lightning", "lightning_fabric"),
}


def identify_data(config: PassConfig) -> tuple[int, int]:
    """The dataset's length and a hash of its files' names, or 0 for what is not known."""
    if config.is_iterable:
        return 0, 0
    samples = find_route(config.dataset).samples
    length = len(config.dataset) if hasattr(config.dataset, "__len__") else 0
    return length, 0 if samples is None else samples.fingerprint()


class Order:
    """A pass's order. A place in the loader's own counts samples, and in any other, batches."""

    def __init__(self, config: PassConfig) -> None:
        self.config = config
        given = config.batch_sampler if config.is_batched else config.sampler
        self.unwrapped = frameworks.unwrap(given)
        self.sampler: UserData = self.unwrapped.sampler
        self.samplers = list(
            samplers_within(config.sampler if config.is_iterable else self.sampler)
        )
        self.own = _own_sampler(self.sampler, config.is_batched)
        batches = self.sampler if config.is_batched else None
        self._batch_size = getattr(batches, "batch_size", 1)
        self._drop_last = getattr(batches, "drop_last", False)
        self._buckets = None if config.buckets is None else BucketBatches(config, self.sampler)
        if self._buckets is not None:
            self.sampler, self.own = self._buckets, None
        # The first indices of the epoch, for ranks to compare, once it has begun.
        self.beginning = ""
        self.sampler_ranks = _ranks_of_samplers(self.samplers)
        if self.sampler_ranks > 1:
            self.share, self.is_divided = ranks.Share(), False
        else:
            self.share = ranks.share(config.rank, config.world_size, config.exact)
            self.is_divided = config.rank is not None or config.world_size is not None
        if config.is_iterable and self.share.world_size > 1:
            raise ValueError(
                "an iterable dataset must divide its samples among the ranks itself. Leave out "
                "rank, world_size and exact"
            )

    @functools.cached_property
    def data(self) -> tuple[int, int]:
        """As `identify_data` gives it. It is kept, since Accelerate asks at every batch."""
        return identify_data(self.config)

    @property
    def name(self) -> str:
        """What ranks know their counterparts of this loader by."""
        return f"{self.data[0]} {self.describe()}"

    @property
    def place(self) -> int:
        """The rank that this sequence of batches is particular to. It is 0 if all have the same."""
        if self.share.world_size > 1:
            return 0
        if self.sampler_ranks > 1:
            for sampler, name in itertools.product(self.samplers, ("rank", "process_index")):
                if type(rank := getattr(sampler, name, None)) is int:
                    return rank
        return distributed.rank_and_world_size()[0]

    @property
    def skipped(self) -> int:
        """The place from which Accelerate's ``skip_first_batches`` wants the pass."""
        if not (steps := self.unwrapped.skipped_batches):
            return 0
        return self.reached(0, steps if self.own is None else min(steps, self.schedule(0).steps()))

    @property
    def is_fixed(self) -> bool:
        """Whether it is settled when the pass begins. A user's sampler may read what the loop writes."""
        packages = {type(sampler).__module__.split(".")[0] for sampler in self.samplers}
        is_a_generator = any(isinstance(sampler, Iterator) for sampler in self.samplers)
        return packages <= _PACKAGES_OF_FIXED_ORDERS and not is_a_generator

    @property
    def keeps_step(self) -> bool:
        """Whether other ranks wait for this one at every step."""
        if self.share.world_size > 1:
            return not self.share.exact
        return self.sampler_ranks > 1 or distributed.rank_and_world_size()[1] > 1

    @property
    def _shards(self) -> _native.Columns | None:
        dataset = self.config.dataset
        return dataset._index if isinstance(dataset, TarShards | Table) else None

    def describe(self) -> str:
        """What must be the same for a place in it to mean the same."""
        if isinstance(self.own, Shuffled):
            return (self._shards and self._shards.shard_order()) or "shuffled"
        if self.own is not None:
            return "sequential"
        is_iterable = self.config.is_iterable
        source = self.config.dataset if is_iterable else self.samplers[-1]
        on_ranks = f" on {self.sampler_ranks} ranks" if self.sampler_ranks > 1 else ""
        stated = {name: getattr(source, name, None) for name in ("seed", "shuffle")}
        if isinstance(source, Sized) and not is_iterable and not on_ranks:
            stated["len"] = len(source)
        settings = ", ".join(f"{k}={v}" for k, v in stated.items() if isinstance(v, int))
        kind = type(source).__name__
        by_bucket = f" by the buckets {self.config.buckets.shapes}" if self.config.buckets else ""
        return f"that of {kind}({settings}), in batches of {self._batch_size}{on_ranks}{by_bucket}"

    def schedule(self, start: int) -> _native.Schedule:
        if self.own is not None:
            return self.share.schedule(len(self.own), start, self._batch_size, self._drop_last)
        return self.share.schedule(len(self.sampler), start, 1, self._drop_last)

    def reached(self, start: int, steps: int) -> int:
        """The first place that no rank has had after so many steps."""
        if self.own is not None:
            return self.schedule(start).step(steps - 1)[2] if steps else start
        return start + steps * self.share.world_size

    def is_over_after(self, start: int, steps: int) -> bool:
        """Whether no rank has a batch left."""
        try:
            length = len(self.sampler if self.own is None else self.own)
        except TypeError:
            return False
        whole = (1 if self.own is None else self._batch_size) * self.share.world_size
        return length - self.reached(start, steps) < (whole if self._drop_last else 1)

    def tasks(
        self, start: int, shuffle: ShuffleOf, digests: Digests, resumed: str | None = None
    ) -> Iterator[Task]:
        """The batches from ``start`` on. A sampler has made its first draws when this returns.

        ``resumed`` is the shuffle of shards that a loaded state names for this epoch.
        """
        if self.config.is_iterable:
            size = self.config.batch_size or 1
            return (Task(step * size, []) for step in itertools.count())
        if self.own is not None:
            order = self.own.order(*shuffle(self.own), self._shards, resumed)
            return self.unwrapped.reporting(self._own_tasks(order, len(self.own), start))
        inner = self.samplers[-1]
        if isinstance(inner, OwnSampler):
            shards = None if self._buckets is None else self._shards
            inner.planned = inner.order(*shuffle(inner), shards)
        try:
            tasks = self._divided(self._samplers_tasks(digests), start)
            first = list(itertools.islice(tasks, 1))
        finally:
            if isinstance(inner, OwnSampler):
                inner.planned = None
        return self.unwrapped.reporting(itertools.chain(first, tasks))

    def _samplers_tasks(self, digests: Digests) -> Iterator[Task]:
        tasks, policy = (
            _of_sampler(self.sampler, self.config.is_batched, digests),
            self.config.on_error,
        )
        if self._buckets is not None:
            tasks = _with_buckets(tasks, self._buckets.buckets)
            if self._buckets.gives_every_sample:
                return tasks
        if any(part.native.is_a_mosaic for part in find_route(self.config.dataset).parts):
            return with_partners(tasks, 1 << 17 if self.is_fixed else 64)
        if policy == "replace" or (policy == "skip" and self.keeps_step):
            return with_candidates(tasks, 1 << 14 if self.is_fixed else 64)
        return tasks

    def _own_tasks(self, order: _native.Order, length: int, start: int) -> Iterator[Task]:
        schedule = self.schedule(start)
        self.beginning = str(order.indices(0, min(length, 32)))
        spans = (schedule.step(step)[:2] for step in range(schedule.steps()))
        return (Task(span[0], order.indices(*span), step=step) for step, span in enumerate(spans))

    def _divided(self, tasks: Iterator[Task], start: int) -> Iterator[Task]:
        """The ranks take the sampler's batches in turn."""
        rank, count = self.share.rank, self.share.world_size
        first = list(itertools.islice(tasks, count))
        self.beginning = str(of_indices([task.indices for task in first]))
        tasks = itertools.chain(first, tasks)
        rest = (task for at, task in enumerate(tasks) if at >= start or task.error)
        for step in itertools.count():
            dealt = list(itertools.islice(rest, count))
            if dealt and dealt[-1].error:
                yield dealt[-1]
            elif rank < len(dealt) and (len(dealt) == count or not self._drop_last):
                yield replace(dealt[rank], step=step)
            elif dealt and not self._drop_last and not self.share.exact:
                yield replace(first[(rank - len(dealt)) % len(first)], step=step)
            else:
                return


def _of_sampler(sampler: UserData, is_batched: bool, digests: Digests) -> Iterator[Task]:
    position = 0
    try:
        for entry in sampler:
            task = Task(position, list(entry) if is_batched else [entry])
            position += len(task.indices)
            digests.add(of_indices(task.indices))
            yield task
    except Exception as error:
        yield Task(position, [], error)


def _with_buckets(tasks: Iterator[Task], buckets: _native.Buckets) -> Iterator[Task]:
    for task in tasks:
        task.bucket = buckets.shape_of(task.indices[0]) if task.indices else None
        yield task


def _own_sampler(sampler: UserData, is_batched: bool) -> OwnSampler | None:
    """The loader's own sampler, if nothing else has a say in the order."""
    inner = sampler.sampler if is_batched and type(sampler) is BatchSampler else sampler
    if type(inner) is InOrder or (type(inner) is Shuffled and inner.generator is None):
        return inner
    return None


def _ranks_of_samplers(samplers: list[UserData]) -> int:
    """The number of ranks among which a sampler already divides the epoch."""
    counts = [1]
    for sampler in samplers:
        stated = [
            getattr(sampler, n, None) for n in ("num_replicas", "num_processes", "world_size")
        ]
        counts += [count for count in stated if type(count) is int]
    return max(counts)
