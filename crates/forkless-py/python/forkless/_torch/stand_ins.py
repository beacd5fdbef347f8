"""The arguments and attributes of torch's loader and samplers, for where only NumPy is installed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Generic, TypeVar

from forkless._base.types import Function, UserData
from forkless._torch.collation import numpy_collate, numpy_convert

T = TypeVar("T")


class SequentialSampler:
    generator = None

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(SequentialSampler):
    pass


def batch_count(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


@dataclass
class BatchSampler:
    sampler: UserData
    batch_size: int
    drop_last: bool

    def __iter__(self) -> Iterator[list[UserData]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)


@dataclass(eq=False, repr=False)
class BaseLoader(Generic[T]):
    dataset: UserData
    batch_size: int | None
    shuffle: bool | None
    sampler: UserData
    batch_sampler: UserData
    num_workers: int
    collate_fn: Function | None
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: object
    generator: object
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool

    def __post_init__(self) -> None:
        is_iterable = not hasattr(self.dataset, "__getitem__")
        orders = [bool(self.shuffle), self.sampler is not None, self.batch_sampler is not None]
        if self.num_workers < 0 or self.timeout < 0:
            raise ValueError("num_workers and timeout cannot be negative")
        if self.batch_size is not None and self.batch_size < 1:
            raise ValueError("batch_size must be positive")
        if sum(orders) > 1:
            raise ValueError("give only one of shuffle, sampler and batch_sampler")
        if is_iterable and any(orders):
            raise ValueError("an iterable dataset takes no shuffle or sampler")
        if self.batch_sampler is not None and (self.batch_size != 1 or self.drop_last):
            raise ValueError("batch_sampler sets the batches")
        if self.generator is not None:
            raise ValueError("generator needs torch; use seed")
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
