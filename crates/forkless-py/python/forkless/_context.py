"""What the current thread is loading, for the code that it calls."""

from __future__ import annotations

import contextlib
import random
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from forkless import _native
from forkless._arrays import Output, choose_output
from forkless._budget import Budget, default_budget

if TYPE_CHECKING:
    from forkless._workers import Worker


@dataclass
class Sample:
    epoch: _native.Epoch
    position: int
    attempt: int
    budget: Budget
    output: Output
    reader: _native.Reader
    stream: _native.Stream | None = None
    rng: np.random.Generator | None = None
    # The user's code has seeded a global generator, and expects transforms to follow it.
    is_seeded: bool = False


class Current(threading.local):
    sample: Sample | None = None
    worker: Worker | None = None
    stream: _native.Stream | None = None


current = Current()


def stream() -> _native.Stream:
    """The sample's own stream, or outside a loader, one that follows the global seed."""
    if current.stream:
        return current.stream
    sample = current.sample
    if sample is None or sample.is_seeded:
        torch = sys.modules.get("torch")
        seed = torch.randint(2**63 - 1, (), device="cpu") if torch else random.getrandbits(63)
        return _native.Stream(int(seed))
    if sample.stream is None:
        sample.stream = sample.epoch.stream(sample.position, sample.attempt)
    return sample.stream


@contextlib.contextmanager
def drawing_from(seed: int) -> Iterator[None]:
    """Inside it, forkless's transforms make the choices of ``seed``."""
    outer, current.stream = current.stream, _native.Stream(seed)
    try:
        yield
    finally:
        current.stream = outer


def budget() -> Budget:
    return current.sample.budget if current.sample else default_budget()


def reader() -> _native.Reader | None:
    return current.sample.reader if current.sample else None


def for_native() -> tuple[_native.Stream, _native.Budget, _native.Reader | None]:
    return stream(), budget()._native, reader()


def output() -> Output:
    return current.sample.output if current.sample else choose_output(None)
