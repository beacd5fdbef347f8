"""The batches that this rank loads in a pass: in the loader's own order, or in a sampler's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sized
from dataclasses import dataclass, replace

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.types import UserData
from forkless._datasets.route import find_route
from forkless._datasets.shards import TarShards
from forkless._sampling import ranks
from forkless._sampling.samplers import InOrder, OwnSampler, Shuffled, samplers_within
from forkless._torch.base_classes import BatchSampler


@dataclass
class Task:
    """One batch to load, or the exception that the sampler raised in its place."""

    # That of its first sample, counting through the epoch. It keys the samples' random streams.
    position: int
    indices: list[UserData]
    error: Exception | None = None
    # Its number in this pass.
    step: int = 0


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
        batches = config.batch_sampler
        self.sampler: UserData = config.sampler if batches is None else batches
        self.samplers = list(samplers_within(self.sampler))
        self.own = _own_sampler(self.sampler)
        self._batch_size = getattr(batches, "batch_size", 1)
        self._drop_last = getattr(batches, "drop_last", False)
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
    def _shards(self) -> _native.Columns | None:
        dataset = self.config.dataset
        return dataset._index if isinstance(dataset, TarShards) else None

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
        return f"that of {kind}({settings}), in batches of {self._batch_size}{on_ranks}"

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

    def tasks(self, epoch: int, start: int, resumed: str | None) -> Iterator[Task]:
        """The batches from ``start`` on. A sampler has made its first draws when this returns."""
        if self.config.is_iterable:
            size = self.config.batch_size or 1
            return (Task(step * size, []) for step in itertools.count())
        if self.own is not None:
            return self._own_tasks(self.own, epoch, start, resumed)
        tasks = self._divided(_of_sampler(self.sampler, self.config.is_batched), start)
        return itertools.chain(list(itertools.islice(tasks, 1)), tasks)

    def _own_tasks(
        self, sampler: OwnSampler, epoch: int, start: int, resumed: str | None
    ) -> Iterator[Task]:
        schedule, order = self.schedule(start), sampler.take_order(epoch, self._shards, resumed)
        self.beginning = str(order.indices(0, 8)) if sampler.seed and len(sampler) else ""
        spans = (schedule.step(step)[:2] for step in range(schedule.steps()))
        return (Task(span[0], order.indices(*span), step=step) for step, span in enumerate(spans))

    def _divided(self, tasks: Iterator[Task], start: int) -> Iterator[Task]:
        """The ranks take the sampler's batches in turn."""
        rank, count = self.share.rank, self.share.world_size
        first = list(itertools.islice(tasks, count))
        self.beginning = str([task.indices for task in first])[:200]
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


def _of_sampler(sampler: UserData, is_batched: bool) -> Iterator[Task]:
    position = 0
    try:
        for entry in sampler:
            task = Task(position, list(entry) if is_batched else [entry])
            position += len(task.indices)
            yield task
    except Exception as error:
        yield Task(position, [], error)


def _own_sampler(sampler: UserData) -> OwnSampler | None:
    """The loader's own sampler, if nothing else has a say in the order."""
    inner = sampler.sampler if type(sampler) is BatchSampler else sampler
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
