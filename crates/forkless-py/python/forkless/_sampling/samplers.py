"""The samplers of a loader that is given none. Saved states hold the names of their classes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sized

from forkless import _native
from forkless._base.types import UserData
from forkless._sampling.seeds import Seed
from forkless._torch.base_classes import RandomSampler, SequentialSampler


def check_epoch(epoch: int) -> int:
    if not 0 <= operator.index(epoch) < 2**63:
        raise ValueError(f"the epoch is {epoch}, but must be 0 or more")
    return operator.index(epoch)


class KnowsEpoch:
    # What `set_epoch` was last told. Frameworks call it, so it does not replay a pass.
    epoch: int | None = None
    # The first epoch that it has not been through.
    next_epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = check_epoch(epoch)


class Endless(KnowsEpoch):
    """An iterable dataset's. By it Lightning tells a resumed loader that the saved epoch is over."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


class OwnSampler(KnowsEpoch):
    seed: Seed | None = None
    # The order of a pass in which another sampler iterates over this one.
    planned: _native.Order | None = None
    data_source: Sized

    def __len__(self) -> int:
        return len(self.data_source)

    def order(
        self,
        seed: int,
        epoch: int,
        shards: _native.Columns | None = None,
        resumed: str | None = None,
    ) -> _native.Order:
        key = _native.Epoch(seed, epoch, 0)
        return key.order(len(self), self.seed is not None, shards, resumed)

    def __iter__(self) -> Iterator[int]:
        order, self.planned = self.planned, None
        if order is None:
            epoch = max(self.next_epoch, self.epoch or 0)
            self.next_epoch = epoch + 1
            order = self.order(self.seed.get() if self.seed else 0, epoch)
        length = len(self)
        for start in range(0, length, 1024):
            yield from order.indices(start, min(start + 1024, length))


class InOrder(OwnSampler, SequentialSampler):
    pass


class Shuffled(OwnSampler, RandomSampler):
    """A shuffle with no table. Given a generator, as by Accelerate, it is torch's own shuffle."""

    seed: Seed

    def __iter__(self) -> Iterator[int]:
        if self.generator is None:
            yield from super().__iter__()
        else:
            yield from RandomSampler.__iter__(self)


def samplers_within(sampler: UserData) -> Iterator[UserData]:
    """A sampler, and those that it wraps."""
    for _ in range(16):
        if sampler is None:
            return
        yield sampler
        inner = getattr(sampler, "batch_sampler", None)
        sampler = getattr(sampler, "sampler", None) if inner is None else inner
