"""What one pass needs to know, fixed when it starts, and what its loader keeps between passes."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from forkless import _native
from forkless._arrays import Output
from forkless._budget import Budget
from forkless._errors import SampleError, warn
from forkless._route import Route

if TYPE_CHECKING:
    from forkless._progress import Progress
    from forkless._workers import Crew


@dataclass
class PythonWork:
    """What making batches in Python has taken, on all threads."""

    threads: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    reads_files: bool = False
    refusals: int = 0


@dataclass
class Runtime:
    """A loader's threads and totals. It belongs to one process."""

    process: int = field(default_factory=os.getpid)
    engine: _native.Engine | None = None
    crew: Crew | None = None
    helpers: _native.Helpers | None = None
    cache: _native.Cache | None = None
    reader: _native.Reader | None = None
    pinning: _native.Pinning | None = None
    charges: list[object] = field(default_factory=list)
    # The latest pass, and its dataset's length and fingerprint.
    progress: Progress | None = None
    data: tuple[int, int] | None = None
    # Those of caches that have been closed.
    cache_counts: tuple[int, int] = (0, 0)
    # What the threads had measured when they were last stopped.
    closed_figures: dict[str, Any] | None = None
    # The measured size of a batch that Python code makes.
    batch_bytes: int | None = None
    samples: int = 0
    batches: int = 0
    monitor: _native.Monitor = field(default_factory=_native.Monitor)
    python: PythonWork = field(default_factory=PythonWork)
    # The tensors at the first batch, if they are wanted, and a warning that is yet to be given.
    census: Counter[Any] | None = None
    growth: str | None = None
    error_count: int = 0
    errors: dict[str, SampleError] = field(default_factory=dict)
    # What has been warned about, by subject.
    notes: dict[str, str] = field(default_factory=dict)

    def note(self, subject: str, message: str, category: type[Warning] = UserWarning) -> None:
        if subject not in self.notes:
            self.notes[subject] = message
            warn(message, category)

    def list_error(self, error: SampleError) -> None:
        if len(self.errors) < _native.MAX_LISTED_ERRORS:
            self.errors.setdefault(repr(error.index), error)


@dataclass
class Run:
    runtime: Runtime
    route: Route
    epoch: _native.Epoch
    budget: Budget
    output: Output
    is_batched: bool
    is_iterable: bool
    batch_size: int | None
    drop_last: bool
    workers: int
    prefetch: int
    timeout: float
    in_order: bool
    on_error: str
    max_errors: int | None
    held_batches: int
    # Page-locks what Python code has made.
    pin: Callable[[Any], Any] | None
    # Absent if nothing is native.
    engine: _native.Engine | None
    reader: _native.Reader
    progress: Progress


@dataclass
class Loaded:
    batch: Any
    samples: int
    step: int
    # Those that were skipped or replaced.
    errors: list[SampleError] = field(default_factory=list)


class Source(Protocol):
    """One way of getting a pass's batches."""

    def take(self) -> Loaded | None:
        """The next batch, or None after the last."""

    def is_ready(self) -> bool:
        """Whether ``take`` would not have to wait."""

    def close(self) -> None: ...


class Cancelled(BaseException):
    """Unwinds a worker whose batch nobody wants any more."""


def timed_out(seconds: float) -> RuntimeError:
    return RuntimeError(f"DataLoader timed out after {seconds:g} seconds")
