"""Seeds, epochs, and the samplers of a loader that is given none."""

from __future__ import annotations

import operator
import os
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from forkless import _native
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
        self._value = None if value is None else operator.index(value) % 2**64

    def get(self) -> int:
        if self._value is None:
            self._value = draw_seed()
        return self._value


def check_epoch(epoch: int) -> int:
    if not 0 <= operator.index(epoch) < 2**63:
        raise ValueError(f"the epoch is {epoch}, but must be 0 or more")
    return operator.index(epoch)


class OwnSampler:
    """``epoch`` is that of the next pass."""

    epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = check_epoch(epoch)

    def _take_epoch(self) -> int:
        self.epoch += 1
        return self.epoch - 1


class InOrder(OwnSampler, SequentialSampler):
    def __iter__(self) -> Iterator[int]:
        self._take_epoch()
        yield from range(len(self))


class Shuffled(OwnSampler, RandomSampler):
    """A shuffle with no table. Given a generator, as by Accelerate, it is torch's own shuffle."""

    seed: Seed

    def __iter__(self) -> Iterator[int]:
        epoch = self._take_epoch()
        if self.generator is not None:
            yield from super().__iter__()
        else:
            yield from _native.Epoch(self.seed.get(), epoch, 0).shuffle(len(self))


def samplers_within(sampler: Any) -> Iterator[Any]:
    """A sampler, and those that it wraps."""
    for _ in range(16):
        if sampler is None:
            return
        yield sampler
        inner = getattr(sampler, "batch_sampler", None)
        sampler = getattr(sampler, "sampler", None) if inner is None else inner


class Epochs:
    """Counts passes, and follows ``set_epoch`` on the loader or on any of its samplers."""

    def __init__(self) -> None:
        self.next = 0
        self._samplers_last: int | None = None

    def take(self, sampler: Any) -> int:
        for inner in samplers_within(sampler):
            stated = getattr(inner, "epoch", None)
            if type(stated) is int and stated >= 0:
                # A user's sampler that is never told the epoch must not freeze the augmentation.
                if isinstance(inner, OwnSampler) or stated != self._samplers_last:
                    self.next = stated
                self._samplers_last = stated
                break
        self.next += 1
        return self.next - 1


def rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    stated = os.environ.get("RANK", "")
    return int(stated) if stated.isdecimal() else 0


@dataclass
class Task:
    """One batch to load, or the exception that the sampler raised in its place."""

    position: int
    indices: list[Any]
    error: Exception | None = None


def tasks(sampler: Any, is_batched: bool) -> Iterator[Task]:
    position = 0
    try:
        for entry in sampler:
            task = Task(position, list(entry) if is_batched else [entry])
            position += len(task.indices)
            yield task
    except Exception as error:
        yield Task(position, [], error)
