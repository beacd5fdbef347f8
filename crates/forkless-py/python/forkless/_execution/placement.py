"""Chooses where the user's Python runs, and moves a pass on when its place proves unfit.

The order is threads, processes, the calling thread. Each is slower to start or to run than the one
before, and right for more code.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.errors import Error
from forkless._execution.executor import Loaded, NoRoom, Place, Unfit, is_an_interrupt
from forkless._execution.in_process import CallingThreadSetup, ThreadSetup
from forkless._execution.pool.gil import GilWatch, has_a_gil
from forkless._execution.pool.pool import WorkerPool
from forkless._execution.pool.scheduler import Scheduler
from forkless._execution.pool.setup import Setup
from forkless._execution.processes.runner import ProcessSetup
from forkless._execution.recognition.recogniser import Findings, recognise
from forkless._execution.resources import Resources
from forkless._execution.running import RunningPass
from forkless._execution.snapshot.local import LocalSnapshot
from forkless._execution.users_code import objects_of
from forkless._execution.worker.objects import UsersObjects
from forkless._sampling.task import Task
from forkless._transforms.calls import libraries

# A process that has imported torch and torchvision, until one has been measured.
_USUAL_PROCESS_BYTES = 400 << 20
GIL_IS_THE_LIMIT = Unfit(
    "the GIL limits its threads",
    "do the heavy work in forkless.decode_image or in array operations",
)


class Assessment:
    """The pass's snapshot, and what is known of the places before any is tried."""

    def __init__(self, config: PassConfig, objects: UsersObjects, resources: Resources) -> None:
        self._config, self._resources = config, resources
        self.snapshot = None if config.share_dataset else LocalSnapshot(objects)
        self.findings = recognise(self.snapshot.contents) if self.snapshot else Findings()
        # Why each place cannot be used.
        self.unfit = dict(resources.unfit)
        if self.snapshot and self.snapshot.contents.uncopied:
            assert self.findings.obstacle is not None
            self.unfit["threads"] = self.unfit["processes"] = self.findings.obstacle
        elif self.findings.obstacle and config.workers == "auto":
            self.unfit["threads"] = self.findings.obstacle

    def best_place(self) -> Place:
        """Raises if that which the user has asked for cannot be used."""
        forced = "threads" if self._config.share_dataset else self._config.workers
        places: list[Place] = ["threads", "processes", "calling thread"]
        if forced != "auto":
            places = [place for place in places if place == forced]
        elif self._resources.is_gil_bound:
            places = ["processes", "threads", "calling thread"]
        for place in places:
            if place not in self.unfit:
                return place
        why = self.unfit[places[-1]]
        remedy = why.advice or 'leave workers at "auto"'
        raise Error(
            f"the dataset cannot run on {places[-1]}, because {why.reason}. "
            f"{remedy[0].upper()}{remedy[1:]}"
        )


class PlacedExecutor:
    def __init__(self, run: RunningPass, tasks: Iterator[Task]) -> None:
        self._run, self._config, self._resources = run, run.config, run.resources
        self._objects = objects_of(run.config, run.route, run.collate)
        self._assessment = Assessment(run.config, self._objects, run.resources)
        # That has imported the libraries which the code imports when it runs.
        libraries.install()
        # An iterable starts again in a new place, and passes over what it has delivered.
        self._taken = self._to_pass_over = 0
        self._start(tasks)

    def _start(self, tasks: Iterator[Task]) -> None:
        while True:
            place = self._assessment.best_place()
            try:
                setup, pool = self._prepare(place)
                break
            except Unfit as problem:
                self._give_up(place, problem)
        resources = self._resources
        resources.place, resources.latest_unfit = place, dict(self._assessment.unfit)
        if place == "calling thread":
            why = self._assessment.unfit["processes"]
            advice = f". To load in parallel, {why.advice}" if why.advice else ""
            resources.notes.warn_once(
                "calling thread",
                f"the dataset runs on the calling thread, so loading no longer overlaps with "
                f"training. That is because {why.reason}{advice}",
            )
        self._gil = GilWatch() if place == "threads" and has_a_gil() else None
        self._setup, self._inner = setup, Scheduler(setup, pool, tasks, self._gil)

    def _prepare(self, place: Place) -> tuple[Setup, WorkerPool]:
        snapshot, findings, earlier = (
            self._assessment.snapshot,
            self._assessment.findings,
            self._resources.workers,
        )
        pool = earlier if isinstance(earlier, WorkerPool) and not earlier.is_in_use else None
        if pool and (
            pool.place != place or pool.is_stopped or pool.budget is not self._config.budget
        ):
            pool.close()
            pool = None
        kind = {"threads": ThreadSetup, "processes": ProcessSetup}.get(place, CallingThreadSetup)
        setup = kind(self._run, self._objects, findings)
        if place == "threads":
            assert isinstance(setup, ThreadSetup)
            setup.snapshot = snapshot
        origin = (
            _Origin(self._config, snapshot, findings) if self._config.persistent_workers else None
        )
        setup.keeps_copies = bool(pool and origin and origin.is_same_as(pool.origin))
        setup.prepare()
        pool = pool or WorkerPool(place, self._config.budget)
        while len(pool.members) > self._config.num_workers:
            pool.retire_last()
        pool.origin, self._resources.workers = origin, pool
        return setup, pool

    def _give_up(self, place: Place, why: Unfit) -> None:
        # Its frames would keep the loader alive, and so its workers and its memory.
        why.__traceback__ = why.__cause__ = why.__context__ = None
        self._assessment.unfit[place] = why
        if not isinstance(why, NoRoom):
            self._resources.unfit[place] = why

    def take(self) -> Loaded | None:
        if self._gil and self._gil.is_the_limit:
            self._escape_the_gil()
        while True:
            try:
                while self._to_pass_over:
                    with contextlib.suppress(Exception):
                        self._inner.take()
                    self._to_pass_over -= 1
                loaded = self._inner.take()
            except Unfit as why:
                self._give_up(self._setup.place, why)
                self._move()
            except Exception as error:
                self._taken += not is_an_interrupt(error)
                raise
            else:
                self._taken += 1
                return loaded

    def _move(self) -> None:
        tasks, snapshot = self._inner.hand_back(), self._assessment.snapshot
        if self._config.is_iterable:
            self._to_pass_over = self._taken
        if self._taken and snapshot:
            # The training loop may have changed the dataset since the pass began.
            with contextlib.suppress(Exception):
                self._copy = snapshot.load()
                self._objects = self._copy.value
        del self._setup
        self._start(tasks)

    def _escape_the_gil(self) -> None:
        assert self._gil is not None
        config, resources, cores_used = self._config, self._resources, self._gil.cores_used
        self._gil = None
        budget, needed = config.budget, min(math.floor(cores_used) + 1, _native.cores())
        each = _USUAL_PROCESS_BYTES + self._setup.bytes_for(1)
        has_room = needed * each < budget.limit_bytes * 7 // 8 - budget.used_bytes
        # A worker that has a state of its own would lose it.
        has_state = bool(config.worker_init_fn or self._assessment.findings.assigns_attributes)
        may_move = config.workers == "auto" and not config.share_dataset and has_room
        if (
            not may_move
            or "processes" in self._assessment.unfit
            or (has_state and config.persistent_workers)
        ):
            resources.notes.warn_once(
                "gil",
                f"{GIL_IS_THE_LIMIT.reason}, which take turns while the loop waits. Use "
                f'workers="processes" with a budget that has room for them, or {GIL_IS_THE_LIMIT.advice}',
            )
            return
        resources.is_gil_bound = True
        if not (has_state or config.is_iterable):
            self._move()

    def is_ready(self) -> bool:
        return self._inner.is_ready()

    def close(self) -> None:
        self._inner.close()
        if copy := vars(self).pop("_copy", None):
            copy.dispose()


class _Origin:
    """What persistent workers' copies are made from. They are kept for as long as it stays the same."""

    def __init__(
        self, config: PassConfig, snapshot: LocalSnapshot | None, findings: Findings
    ) -> None:
        self._snapshot, self._settings = snapshot, (config.num_workers, config.share_dataset)
        state = [vars(owner).get(name) for (_, name), owner in findings.state.items()]
        self._state = LocalSnapshot(state)

    def is_same_as(self, other: object) -> bool:
        if not isinstance(other, _Origin) or self._settings != other._settings:
            return False
        if self._snapshot is None or other._snapshot is None:
            return False
        return self._snapshot.is_same_as(other._snapshot) and self._state.is_same_as(other._state)
