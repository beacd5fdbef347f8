"""What a loader keeps between passes: threads, helper processes, a cache, and their figures."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Protocol

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.isolation import helper_command
from forkless._base.warnings import Notes
from forkless._datasets.route import Route
from forkless._execution.executor import Place, Unfit
from forkless._execution.memory import Costs
from forkless._sampling.order import identify_data


class Workers(Protocol):
    """Those that run the user's Python."""

    def stop(self) -> None:
        """Tells them to end, and does not wait."""

    def close(self) -> None:
        """Also waits for those that are not stuck."""


@dataclass
class PythonWork:
    """What making batches in Python has taken, on all threads."""

    threads: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    # Of native calls in worker processes. The trainer's reader counts its own.
    native_seconds: float = 0.0
    reads_files: bool = False
    # How often a free worker got no batch, for lack of memory.
    refusals: int = 0


@dataclass
class Resources:
    """They are started by the first pass that needs them, and end when this is dropped."""

    notes: Notes
    monitor: _native.Monitor
    engine: _native.Engine | None = None
    workers: Workers | None = None
    helpers: _native.Helpers | None = None
    cache: _native.Cache | None = None
    reader: _native.Reader | None = None
    pinning: _native.Pinning | None = None
    python: PythonWork = field(default_factory=PythonWork)
    # The names of a library's steps that workers have had to leave to that library.
    unlowered_steps: set[str] = field(default_factory=set)
    # The measured size of a batch that Python code makes.
    batch_bytes: int | None = None
    # That of the one copy of large data that worker processes share.
    shared_bytes: int = 0
    # Where the latest pass ran, and why it could not run in other places.
    place: Place | None = None
    latest_unfit: dict[Place, Unfit] = field(default_factory=dict)
    # What has been found out by trying, which later passes need not find out again.
    unfit: dict[Place, Unfit] = field(default_factory=dict)
    is_gil_bound: bool = False
    costs: dict[Place, Costs] = field(default_factory=dict)
    _charges: list[object] = field(default_factory=list)
    _engine_threads: int = 0
    # The settings that the helpers were made for.
    _isolation: tuple[object, ...] = ()

    def fit(self, config: PassConfig) -> bool:
        """Whether they can serve a pass. The engine cannot change its number of threads."""
        return self.engine is None or self._engine_threads == config.num_workers

    def prepare(self, config: PassConfig, route: Route) -> _native.Reader:
        """Starts what a pass needs and is not there yet, and charges its indexes."""
        budget = config.budget
        if route.parts and self.engine is None:
            self.engine = _native.Engine(budget._native, config.num_workers, self.monitor)
            self._engine_threads = config.num_workers
        self.monitor.watch_memory(bool(config.watch_memory))

        isolation = config.isolate, config.isolate_timeout, config.num_workers
        if isolation != self._isolation:
            self.helpers = self.reader = None
            self.helpers, self._isolation = _helpers_for(config), isolation
        if config.cache and self.cache is None:
            self.cache = config.cache._open(budget, operator.xor(*identify_data(config)))
        if self.reader is None:
            self.reader = _native.Reader(budget._native, self.helpers, self.cache)

        self._charges = [
            *(budget._charge(part.index) for part in route.parts),
            budget._native.reserve_index(len(route.selection or b"")),
            budget._native.use_pool(),
        ]
        return self.reader

    def successor(self) -> Resources:
        """With what these have found out, and nothing started."""
        names = "batch_bytes shared_bytes place latest_unfit unfit is_gil_bound costs".split()
        return Resources(self.notes, self.monitor, **{name: getattr(self, name) for name in names})

    def close(self) -> None:
        """Waits for the workers, and for copies to a GPU."""
        if self.workers:
            self.workers.close()
        if self.pinning:
            self.pinning.drain()


def _helpers_for(config: PassConfig) -> _native.Helpers | None:
    settings = helper_command(), config.budget._native, config.isolate_timeout
    if config.isolate is None:
        return _native.Helpers.for_videos(*settings, config.num_workers)
    return _native.Helpers(*settings) if config.isolate else None
