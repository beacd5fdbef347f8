"""Seeds, epochs, and the samplers of a loader that is given none."""

from __future__ import annotations

import operator
import random
import sys
from collections.abc import Iterator
from typing import Any

from forkless import _native, _ranks
from forkless._torch_base import RandomSampler, SequentialSampler


def draw_seed(generator: Any = None) -> int:
    """Takes from torch's generator exactly what torch's loader takes for its workers."""
    torch = sys.modules.get("torch")
    if torch is None:
        return random.getrandbits(63)
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


class Seed:
    """Drawn at first use if none is given, so that it follows ``torch.manual_seed``."""

    def __init__(self, value: int | None) -> None:
        self.value = None if value is None else operator.index(value) % 2**64

    def get(self, shared_as: str | None = None) -> int:
        """With ``shared_as``, which describes the loader, all ranks get the same."""
        if self.value is None:
            self.value = draw_seed() if shared_as is None else _ranks.agree(draw_seed(), shared_as)
        return self.value


def check_epoch(epoch: int) -> int:
    if not 0 <= operator.index(epoch) < 2**63:
        raise ValueError(f"the epoch is {epoch}, but must be 0 or more")
    return operator.index(epoch)


class OwnSampler:
    """``epoch`` is that of the next pass."""

    epoch = 0
    seed: Seed | None = None
    data_source: Any

    def set_epoch(self, epoch: int) -> None:
        self.epoch = check_epoch(epoch)

    def __len__(self) -> int:
        return len(self.data_source)

    def take_order(self, epoch: int, shards: _native.Columns | None = None) -> _native.Order:
        self.epoch = epoch + 1
        key = _native.Epoch(self.seed.get() if self.seed else 0, epoch, 0)
        return key.order(len(self), self.seed is not None, shards)

    def __iter__(self) -> Iterator[int]:
        order, length = self.take_order(self.epoch), len(self)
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
            self.epoch += 1
            yield from RandomSampler.__iter__(self)


def samplers_within(sampler: Any) -> Iterator[Any]:
    """A sampler, and those that it wraps."""
    for _ in range(16):
        if sampler is None:
            return
        yield sampler
        inner = getattr(sampler, "batch_sampler", None)
        sampler = getattr(sampler, "sampler", None) if inner is None else inner


def stated_epoch(samplers: list[Any]) -> tuple[Any, int | None]:
    """The outermost sampler that knows the epoch, and that."""
    for sampler in samplers:
        stated = getattr(sampler, "epoch", None)
        if type(stated) is int and stated >= 0:
            return sampler, stated
    return None, None


class Epochs:
    """Counts passes, and follows ``set_epoch`` on the loader or on any of its samplers."""

    def __init__(self) -> None:
        self._next = 0
        self._samplers_last: int | None = None

    def peek(self, samplers: list[Any]) -> int:
        sampler, stated = stated_epoch(samplers)
        # A user's sampler that is never told the epoch must not freeze the augmentation.
        is_new = isinstance(sampler, OwnSampler) or stated != self._samplers_last
        return stated if stated is not None and is_new else self._next

    def take(self, samplers: list[Any]) -> int:
        self._next, self._samplers_last = self.peek(samplers) + 1, stated_epoch(samplers)[1]
        return self._next - 1

    def set(self, epoch: int, samplers: list[Any], samplers_epoch: int | None = None) -> None:
        """The samplers are told too, unless they have been at another."""
        self._next = check_epoch(epoch)
        for sampler in samplers:
            if callable(getattr(sampler, "set_epoch", None)):
                sampler.set_epoch(epoch if samplers_epoch is None else samplers_epoch)
        self._samplers_last = stated_epoch(samplers)[1]
