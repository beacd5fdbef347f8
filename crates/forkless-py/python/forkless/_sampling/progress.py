"""How far one pass has got, counted by the batches that its consumer has received."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from forkless._base.errors import Error
from forkless._base.types import UserData
from forkless._sampling.agreement import OrderCheck
from forkless._sampling.digests import Digests
from forkless._sampling.order import Order
from forkless._sampling.seeds import Key
from forkless._sampling.task import Task


@dataclass
class Start:
    """Where a pass begins, and all that is needed to replay its order up to there."""

    epoch: int
    position: int = 0
    sampler_epoch: int | None = None
    # None until it has been chosen, and where a `generator` gives it.
    key: Key | None = None
    # The states at the start of the epoch: of the `generator` arguments, of other generators that
    # the samplers hold, and of the global ones that the order draws from.
    generators: list[str] = field(default_factory=list)
    sampler_generators: dict[str, str] = field(default_factory=dict)
    global_generators: dict[str, str] = field(default_factory=dict)

    # The rest is from a loaded state. These two are its `Order.describe()` and `Order.place`.
    order: str | None = None
    place: int | None = None
    # Its order again, if that is one of our shuffles. Shards finish its epoch in that one.
    shuffle: str | None = None
    # Of the batches before `position`.
    digest: int | None = None
    # How many of their samples failed.
    errors: int = 0
    is_over: bool = False
    # What an iterable dataset's own `state_dict` gave at `position`.
    dataset_state: UserData = None

    def is_of_another_rank(self, order: Order) -> bool:
        return self.place not in (None, order.place)


class Mark(NamedTuple):
    """The fields of a `Progress` that a delivery changes."""

    steps: int
    errors: int
    is_exhausted: bool
    digest: int | None
    early: set[int]


@dataclass
class Progress:
    start: Start
    order: Order
    steps: int = 0
    # The samples of this epoch that have been skipped or replaced.
    errors: int = 0
    has_ended: bool = False
    # Whether an iterable dataset is known to have no more.
    is_exhausted: bool = False
    digests: Digests = field(default_factory=Digests)
    order_check: OrderCheck | None = None
    # That of the batches before `position`, once one has been delivered.
    digest: int | None = None
    # What an iterable dataset's own `state_dict` gave when the pass began.
    first_dataset_state: UserData = None
    # Whether an interrupt may have left an iterable dataset in the middle of a batch.
    is_interrupted: bool = False
    # The steps that have overtaken others, with `in_order=False`.
    _early: set[int] = field(default_factory=set)

    @property
    def position(self) -> int:
        return self.order.reached(self.start.position, self.steps)

    @property
    def is_over(self) -> bool:
        """Whether no rank has a batch left."""
        return self.is_exhausted or self.order.is_over_after(self.start.position, self.steps)

    def has_delivered(self, task: Task) -> bool:
        return not task.error and (task.step < self.steps or task.step in self._early)

    def mark(self) -> Mark:
        return Mark(self.steps, self.errors, self.is_exhausted, self.digest, set(self._early))

    def go_back_to(self, mark: Mark) -> None:
        self.steps, self.errors, self.is_exhausted, self.digest = mark[:4]
        self._early, self.has_ended, self.is_interrupted = set(mark.early), False, True

    def deliver(self, step: int) -> None:
        """Raises if it finds that this rank's order is not rank 0's."""
        config = self.order.config
        if config.is_iterable:
            self.steps += 1
        elif config.in_order:
            self.steps = step + 1
        else:
            self._early.add(step)
            while self.steps in self._early:
                self._early.remove(self.steps)
                self.steps += 1
        self.is_interrupted = False
        if self.order.own is None:
            self.digest = self.digests.after(self.position)
            self.digests.forget_before(self.position)
        if self.order_check and not self.order_check.is_done:
            self.order_check.step(self.steps, self.is_over)

    def check_delivered_again(self) -> None:
        """For an order that has been replayed after an interrupt."""
        if self.digest not in (None, self.digests.after(self.position)):
            raise Error(
                "this pass cannot go on, as an interrupt has ended its sampler or its iterable "
                "dataset, which does not give the same batches again. Start a new pass"
            )

    def check_replay(self) -> None:
        """Raises unless the batches before the start have just been the same as they were."""
        start = self.start
        if start.digest is None or start.is_over or start.is_of_another_rank(self.order):
            return
        if self.digests.after(start.position) == start.digest:
            return
        if self.order.config.is_iterable:
            source = f"the dataset {type(self.order.config.dataset).__name__}"
            remedy = (
                "Keep num_workers as it was, and let its order depend only on the epoch and a seed"
            )
        else:
            source = f"the sampler {type(self.order.samplers[-1]).__name__}"
            remedy = "Let its order depend only on its epoch and on generators of its own"
        raise refusal(
            start,
            f"{source} does not give the same first {start.position} batches again, so samples "
            f"would be lost and repeated. {remedy}",
        )


def refusal(start: Start, reason: str) -> ValueError:
    return ValueError(
        f"cannot resume from this state, as {reason}. To go on with the next epoch instead, call "
        f"loader.set_epoch({start.epoch + 1})"
    )
