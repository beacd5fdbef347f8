"""The sample that the current thread is loading.

Executors set it. Transforms, datasets and `decode_image` read it, so that a call from a user's own
`__getitem__` gets the loader's random stream, budget and cache without being given them.
"""

from __future__ import annotations

import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np

from forkless import _native
from forkless._base.arrays import choose_output
from forkless._base.budget import Budget, default_budget
from forkless._base.rows import BatchRows
from forkless._base.types import LibraryObject, Output

# The packages whose calls workers lower, as their versions have been tested.
LOWERED_LIBRARIES: set[str] = set()
# What a native call takes as its ``context``.
NativeCall: TypeAlias = tuple[_native.Stream, _native.Budget, _native.Reader | None]


@dataclass(frozen=True)
class CallRules:
    """What the user's code leaves open to the lowering of its calls. It can be pickled."""

    # Not if it compares the exact types of images.
    defers_images: bool
    # Only if a sample may be loaded twice with no effect, and no error can be caught.
    may_leave_unread: bool
    # Not if it may seed a generator in a way that no hook sees.
    may_draw: bool
    # Whether the loader has been given ``isolate=True``.
    isolates: bool


@dataclass
class Calls:
    """What one worker keeps in a pass, to run natively the calls that its Python makes of libraries."""

    rules: CallRules
    rows: BatchRows
    # It collects the names of the steps that are left to their library.
    unlowered_steps: set[str]
    # The global generators that get a new seed for each sample.
    seeded_for_samples: tuple[str, ...] = ()
    stand_ins: dict[object, object] = field(default_factory=dict)
    is_pillow_unchanged: bool | None = None
    # While a sample may get files in place of arrays: what gives each of those, unless it has gone.
    unread: list[Callable[[], object]] | None = None


@dataclass(frozen=True)
class Loading:
    """What all the samples that one worker loads in a pass have in common."""

    epoch: _native.Epoch
    budget: Budget
    output: Output
    reader: _native.Reader
    # None unless it is a worker's. With no workers, libraries run exactly as under torch's loader.
    calls: Calls | None = None
    # Results that higher layers keep until the pass ends, each under a key of its own.
    kept: dict[object, object] = field(default_factory=dict)


@dataclass(slots=True)
class Sample:
    loading: Loading
    position: int
    attempt: int
    stream: _native.Stream | None = None
    rng: np.random.Generator | None = None
    # The global generator that the user's code has seeded, and expects transforms to follow.
    seeded: str | None = None
    # Whether it stands in for a bad sample, and then the size that its batch's pictures have.
    is_replacement: bool = False
    bucket: tuple[int, int] | None = None


class Worker(Protocol):
    """What process-wide functions ask of the worker that calls them."""

    def ask_info(self) -> object:
        """What ``get_worker_info()`` gives."""

    def initial_seed(self) -> int:
        """What ``torch.initial_seed()`` gives."""

    def private_generator(self, name: str) -> LibraryObject:
        """Its own in place of that of ``random``, ``numpy`` or ``torch``, or None if it uses those."""


class Current(threading.local):
    sample: Sample | None = None
    worker: Worker | None = None
    # Set by `drawing_from`.
    stream: _native.Stream | None = None


current = Current()


def stream() -> _native.Stream:
    """The sample's own stream, or outside a loader, one that follows the global seed."""
    if current.stream:
        return current.stream
    sample = current.sample
    if sample is None or sample.seeded:
        return _native.Stream(draw_from(sample.seeded if sample else "torch"))
    if sample.stream is None:
        sample.stream = sample.loading.epoch.stream(sample.position, sample.attempt)
    return sample.stream


def draw_from(generator: str | None) -> int:
    if generator == "numpy":
        return int(np.random.randint(2**63 - 1))
    if generator == "torch" and (torch := sys.modules.get("torch")):
        return int(torch.randint(2**63 - 1, (), device="cpu"))
    return random.getrandbits(63)


def note_seeding(generator: str) -> None:
    """Code often seeds all three, and then torch's counts."""
    if current.sample and current.sample.seeded != "torch":
        current.sample.seeded = generator


@contextlib.contextmanager
def drawing_from(seed: int) -> Iterator[None]:
    """Inside it, forkless's transforms make the choices of ``seed``."""
    outer = current.stream
    current.stream = _native.Stream(seed)
    try:
        yield
    finally:
        current.stream = outer


def sample_rng() -> np.random.Generator:
    """The generator of the sample being loaded.

    It depends on the loader's seed, the epoch and the sample's position, so what you draw from it
    is reproducible on any number of threads. Outside a loader it follows ``torch.manual_seed``.

    >>> int(sample_rng().integers(6)) in range(6)
    True
    """
    sample = current.sample
    if sample is None or current.stream:
        return np.random.default_rng(stream().draw())
    if sample.rng is None:
        sample.rng = np.random.default_rng(stream().draw())
    return sample.rng


def budget() -> Budget:
    return current.sample.loading.budget if current.sample else default_budget()


def reader() -> _native.Reader | None:
    return current.sample.loading.reader if current.sample else None


def output() -> Output:
    return current.sample.loading.output if current.sample else choose_output(None)


def calls() -> Calls | None:
    sample = current.sample
    return sample.loading.calls if sample else None


def for_native(own_stream: _native.Stream | None = None) -> NativeCall:
    if sample := current.sample:
        return own_stream or stream(), sample.loading.budget._native, sample.loading.reader
    return own_stream or stream(), default_budget()._native, None
