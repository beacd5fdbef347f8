"""All that an executor is told of its pass."""

from __future__ import annotations

from dataclasses import dataclass

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.types import Function
from forkless._datasets.route import Route
from forkless._execution.resources import Resources


@dataclass(eq=False)
class Owner:
    """Stands for the iterator that a pass belongs to. Any thread may set its field."""

    closed_because: str | None = None

    def is_closed(self) -> bool:
        return self.closed_because is not None


@dataclass(frozen=True)
class RunningPass:
    owner: Owner
    config: PassConfig
    resources: Resources
    route: Route
    reader: _native.Reader
    # The seed, the epoch and the rank from which its random streams come.
    key: tuple[int, int, int]
    # That of this rank's first worker.
    worker_seed: int
    # For a DataPipe: this process's rank, the number of ranks, and a seed that they all have.
    pipe: tuple[int, int, int] | None
    collate: Function
    # Page-locks what Python code has made.
    pin: Function | None
    # Other ranks wait for this one at every step, so a batch that `skip` empties is refilled.
    keeps_step: bool

    @property
    def epoch(self) -> _native.Epoch:
        return _native.Epoch(*self.key)

    def count_python_work(self, seconds: float, cpu_seconds: float) -> None:
        """That of one batch."""
        work = self.resources.python
        work.seconds += seconds
        work.cpu_seconds += cpu_seconds
        work.reads_files = not self.route.parts
        self.resources.monitor.span("make a batch in Python", seconds)
