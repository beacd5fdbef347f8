"""The batches that this rank loads in a pass: in the loader's own order, or in a sampler's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any, cast

from forkless import _native, _order, _ranks
from forkless._shards import TarShards
from forkless._torch_base import BatchSampler


@dataclass
class Task:
    """One batch to load, or the exception that the sampler raised in its place."""

    position: int
    indices: list[Any]
    error: Exception | None = None
    # Its number in this pass.
    step: int = 0


class Order:
    """A loader's order as it is now. Places in its own count samples, and in any other, batches."""

    def __init__(self, loader: Any) -> None:
        self._loader, batches = loader, loader.batch_sampler
        self.sampler = loader.sampler if batches is None else batches
        self.samplers = list(_order.samplers_within(self.sampler))
        inner = batches.sampler if type(batches) is BatchSampler else self.sampler
        is_own = type(inner) is _order.InOrder or (
            type(inner) is _order.Shuffled and inner.generator is None
        )
        self.own: _order.OwnSampler | None = cast(Any, inner) if is_own else None
        self._batch_size = getattr(batches, "batch_size", 1)
        self._drop_last = getattr(batches, "drop_last", False)
        # The first indices of the epoch, for ranks to compare, once it has begun.
        self.beginning = ""
        # The number of ranks among which a sampler already divides the epoch.
        stated = (
            getattr(sampler, name, None)
            for sampler in self.samplers
            for name in ("num_replicas", "num_processes", "world_size")
        )
        self.sampler_ranks = max((count for count in stated if type(count) is int), default=1)
        arguments = [vars(loader)[name] for name in ("rank", "world_size", "exact")]
        self.share = _ranks.Share() if self.sampler_ranks > 1 else _ranks.share(*arguments)
        self.is_divided = arguments[:2] != [None, None] and self.sampler_ranks == 1
        if loader._dataset_kind and self.share.world_size > 1:
            raise ValueError(
                "an iterable dataset must divide its samples among the ranks itself. Leave out "
                "rank, world_size and exact"
            )

    def describe(self) -> str:
        """What must be the same for a place in it to mean the same."""
        if self.own is not None:
            return "shuffled" if isinstance(self.own, _order.Shuffled) else "sequential"
        source = self._loader.dataset if self._loader._dataset_kind else self.samplers[-1]
        ranks = f" on {self.sampler_ranks} ranks" if self.sampler_ranks > 1 else ""
        stated = {name: getattr(source, name, None) for name in ("seed", "shuffle")}
        if isinstance(source, Sized) and not self._loader._dataset_kind and not ranks:
            stated["len"] = len(source)
        settings = ", ".join(f"{k}={v}" for k, v in stated.items() if isinstance(v, int))
        return (
            f"that of {type(source).__name__}({settings}), in batches of {self._batch_size}{ranks}"
        )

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

    def tasks(self, epoch: int, start: int) -> Iterator[Task]:
        """It has begun, so a sampler has made its first draws."""
        if self._loader._dataset_kind:
            size = self._loader.batch_size or 1
            return (Task(step * size, []) for step in itertools.count())
        if self.own is not None:
            return self._own_tasks(self.own, epoch, start)
        tasks = self._divided(
            _of_sampler(self.sampler, self._loader.batch_sampler is not None), start
        )
        return itertools.chain(list(itertools.islice(tasks, 1)), tasks)

    def _own_tasks(self, sampler: _order.OwnSampler, epoch: int, start: int) -> Iterator[Task]:
        dataset, schedule = self._loader.dataset, self.schedule(start)
        order = sampler.take_order(
            epoch, dataset._index if isinstance(dataset, TarShards) else None
        )
        self.beginning = str(order.indices(0, 8)) if sampler.seed and len(sampler) else ""
        spans = (schedule.step(step)[:2] for step in range(schedule.steps()))
        return (Task(span[0], order.indices(*span), step=step) for step, span in enumerate(spans))

    def _divided(self, tasks: Iterator[Task], start: int) -> Iterator[Task]:
        """The ranks take the sampler's batches in turn."""
        rank, ranks = self.share.rank, self.share.world_size
        first = list(itertools.islice(tasks, ranks))
        self.beginning = str([task.indices for task in first])[:200]
        tasks = itertools.chain(first, tasks)
        rest = (task for at, task in enumerate(tasks) if at >= start or task.error)
        for step in itertools.count():
            turn = list(itertools.islice(rest, ranks))
            if turn and turn[-1].error:
                yield turn[-1]
            elif rank < len(turn) and (len(turn) == ranks or not self._drop_last):
                yield replace(turn[rank], step=step)
            elif turn and not self._drop_last and not self.share.exact:
                yield replace(first[(rank - len(turn)) % len(first)], step=step)
            else:
                return


def _of_sampler(sampler: Any, is_batched: bool) -> Iterator[Task]:
    position = 0
    try:
        for entry in sampler:
            task = Task(position, list(entry) if is_batched else [entry])
            position += len(task.indices)
            yield task
    except Exception as error:
        yield Task(position, [], error)
