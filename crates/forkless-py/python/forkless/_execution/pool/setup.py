"""What the workers of one place share in one pass, and the interface of a worker in any place."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Protocol

from forkless._base.context import CallRules
from forkless._execution.executor import Loaded, Place
from forkless._execution.memory import Account, Costs, GrowthMeter
from forkless._execution.recognition.recogniser import Findings
from forkless._execution.running import RunningPass
from forkless._execution.users_code import rules_of
from forkless._execution.worker.objects import UsersObjects
from forkless._execution.worker.worker import Assignment
from forkless._sampling.task import Task

# Code with these names works with a generator's state, and so counts on that state.
_USE_A_STATE = {"get_state", "getstate", "set_state", "setstate", "state", "deepcopy", "spawn"}


class Runner(Protocol):
    """One worker, as its thread of the pool drives it. Any method but the last two may raise `Unfit`."""

    # Whether its code has asked which worker it is, and whether it has drawn a random number.
    has_asked: bool
    has_drawn: bool

    def begin(self, setup: Setup, number: int, is_cancelled: Callable[[], bool]) -> None:
        """Loads a copy of the dataset and calls ``worker_init_fn``, unless copies are kept."""

    def load(self, task: Task, is_cancelled: Callable[[], bool]) -> Loaded | None:
        """None when an iterable has no more."""

    def end_pass(self, keeps_copy: bool) -> None: ...

    def close(self) -> None:
        """Afterwards it refers to nothing of its loader's."""


class Setup:
    """Each place has a subclass."""

    place: ClassVar[Place]
    # Set where the workers' memory is this process's.
    meter: GrowthMeter | None = None

    def __init__(self, run: RunningPass, objects: UsersObjects, findings: Findings) -> None:
        self.run, self.objects, self.findings = run, objects, findings
        self.costs = run.resources.costs.setdefault(self.place, Costs())
        # Whether persistent workers go on with the copies that they have.
        self.keeps_copies = False
        self.is_stopped: Callable[[], bool] = bool
        # Whether the budget has refused a worker.
        self.is_short_of_memory = False

    def prepare(self) -> None:
        """Takes the snapshot. It raises `Unfit` if the place cannot be used."""
        raise NotImplementedError

    def make_runner(self, account: Account) -> Runner:
        raise NotImplementedError

    def assignment(self, number: int) -> Assignment:
        run, config = self.run, self.run.config
        # An iterable's workers may count on shuffling alike before each takes its share.
        leaves_generators = config.is_iterable or bool(self.findings.names & _USE_A_STATE)
        return Assignment(
            number=number,
            count=config.num_workers,
            seed=run.worker_seed + number,
            rules=rules_of(run),
            key=run.key,
            pipe=run.pipe,
            seeds_own_generators=not leaves_generators,
            calls=CallRules(
                defers_images=not self.findings.compares_image_types,
                may_leave_unread=self._may_leave_unread(),
                may_draw=not self.findings.reaches_global_generators,
                isolates=bool(config.isolate),
            ),
        )

    def _may_leave_unread(self) -> bool:
        findings = self.findings
        is_all_read = findings.obstacle is None and not self.run.config.share_dataset
        can_tell = findings.catches or findings.keeps_things or findings.compares_image_types
        return is_all_read and not can_tell and {"cv2", "albumentations"} <= findings.libraries

    def bytes_for(self, number: int) -> int:
        """What a worker reserves. The first also stands for the batches that the loop holds."""
        batch_bytes = self.run.resources.batch_bytes or 0
        held = self.run.config.held_batches * batch_bytes if number == 0 else 0
        return self.costs.with_batch(batch_bytes, is_in_trainer=self.place != "processes") + held
