"""How far a loader has got, counted by the batches that its consumer has received."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from forkless import _native
from forkless._sampling.epochs import Epochs, stated_epoch
from forkless._sampling.order import Order, Task
from forkless._sampling.seeds import PassKeys, Seed
from forkless._torch import distributed, generators


@dataclass
class Start:
    """Where a pass begins, and the state in which its sampler then is."""

    epoch: int
    position: int = 0
    sampler_epoch: int | None = None
    generators: list[str] = field(default_factory=list)
    global_generator: str | None = None
    # The shuffle that a loaded state names. Shards have several, and finish its epoch in that one.
    shuffle: str | None = None


@dataclass
class Progress:
    """That of one pass."""

    start: Start
    order: Order
    steps: int = 0
    has_ended: bool = False
    # The steps that have overtaken others, with `in_order=False`.
    _early: set[int] = field(default_factory=set)

    def deliver(self, step: int) -> None:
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

    def differs_from_rank_0(self) -> bool:
        """It looks once, after a few batches, by when ranks that train are in step."""
        order = self.order
        is_due = self.steps == 3 and order.share.world_size > 1
        return is_due and distributed.order_differs(order.name, order.beginning)


@dataclass
class Tracker:
    """What a loader knows of its order from one pass to the next."""

    seed: Seed
    epochs: Epochs = field(default_factory=Epochs)
    # Where a loaded state has its epoch begin.
    resume: Start | None = None
    latest: Progress | None = None

    def without_pass(self) -> Tracker:
        """For a copy of the loader, or for the loader in a forked child."""
        return replace(self, latest=None)

    def set_epoch(self, epoch: int, order: Order) -> None:
        self.epochs.set(epoch, order.samplers)
        if self.latest and self.latest.start.epoch != epoch:
            self.latest.has_ended = True

    def next_start(self, order: Order) -> Start:
        """Where a pass would begin now."""
        epoch = self.epochs.peek(order.samplers)
        if self.resume and self.resume.epoch == epoch:
            return self.resume
        states = [generators.save(one) for one in generators.among([order.config, *order.samplers])]
        return Start(epoch, 0, stated_epoch(order.samplers)[1], states)

    def begin(self, order: Order) -> tuple[Progress, PassKeys, Iterator[Task]]:
        start = self.next_start(order)
        self.epochs.take(order.samplers)
        self.resume, self.latest = None, Progress(start, order)
        keys = self._keys(order, start.epoch)
        is_shared = order.share.world_size > 1

        draws_from: str | int | None = None
        if order.own is None:
            # Ranks that divide a sampler's batches must all see the same ones.
            draws_from = start.global_generator or (keys.worker_seed if is_shared else None)
        with generators.global_one_at(draws_from) as drawn_from:
            tasks = order.tasks(start.epoch, start.position, start.shuffle)
        start.global_generator = next(iter(drawn_from), None)
        if is_shared:
            distributed.announce_order(order.name, order.beginning)
        return self.latest, keys, tasks

    def _keys(self, order: Order, epoch: int) -> PassKeys:
        if order.share.world_size > 1:
            # Positions count through all ranks, so a sample's stream is the same on any number.
            return PassKeys.of(self.seed.get(order.name), epoch, 0)
        rank = 0 if order.is_divided else distributed.rank_and_world_size()[0]
        if order.config.generator is None or order.config.has_seed:
            return PassKeys.of(self.seed.get(), epoch, rank)
        # A generator's state alone must decide, so that seeding it again repeats the pass.
        seed = generators.draw_seed(order.config.generator)
        return PassKeys(_native.Epoch(seed, 0, rank), seed)
