"""The arguments and attributes of torch's loader and samplers, for where only NumPy is installed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from forkless._collate import numpy_collate, numpy_convert

T = TypeVar("T")


class SequentialSampler:
    generator = None

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(SequentialSampler):
    pass


def batch_count(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


@dataclass
class BatchSampler:
    sampler: Any
    batch_size: int
    drop_last: bool

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)


@dataclass(eq=False, repr=False)
class BaseLoader(Generic[T]):
    dataset: Any
    batch_size: int | None
    shuffle: bool | None
    sampler: Any
    batch_sampler: Any
    num_workers: int
    collate_fn: Any
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: Any
    multiprocessing_context: Any
    generator: Any
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool

    def __post_init__(self) -> None:
        is_iterable = not hasattr(self.dataset, "__getitem__")
        orders = [bool(self.shuffle), self.sampler is not None, self.batch_sampler is not None]
        for is_wrong, problem in [
            (
                self.num_workers < 0 or self.timeout < 0,
                "num_workers and timeout cannot be negative",
            ),
            (self.batch_size is not None and self.batch_size < 1, "batch_size must be positive"),
            (sum(orders) > 1, "give only one of shuffle, sampler and batch_sampler"),
            (is_iterable and any(orders), "an iterable dataset takes no shuffle or sampler"),
            (
                orders[2] and (self.batch_size != 1 or self.drop_last),
                "batch_sampler sets the batches",
            ),
            (self.generator is not None, "generator needs torch; use seed"),
        ]:
            if is_wrong:
                raise ValueError(problem)
        self._dataset_kind = int(is_iterable)
        if self.batch_sampler is not None:
            self.batch_size = None
        elif self.batch_size is not None:
            self.batch_sampler = BatchSampler(self.sampler, self.batch_size, self.drop_last)
        if self.collate_fn is None:
            self.collate_fn = numpy_convert if self.batch_sampler is None else numpy_collate

    def __len__(self) -> int:
        if self._dataset_kind:
            return batch_count(len(self.dataset), self.batch_size or 1, self.drop_last)
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
