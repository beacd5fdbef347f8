"""Decides where each pass begins and what it is keyed by, and starts its order."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from forkless._sampling import frameworks, generators, ranks
from forkless._sampling.agreement import OrderCheck, agree_on_seed
from forkless._sampling.digests import Digests
from forkless._sampling.epochs import Epochs, NextEpoch, put_back
from forkless._sampling.order import Order
from forkless._sampling.progress import Progress, Start, refusal
from forkless._sampling.samplers import OwnSampler
from forkless._sampling.seeds import PassKeys, Seed
from forkless._sampling.task import Task
from forkless._torch import distributed
from forkless._torch import generators as torch_generators
from forkless._torch.rebuilding import Framework


@dataclass
class Tracker:
    """What a loader, and any that a framework rebuilds from it, knows from one pass to the next."""

    seed: Seed
    epochs: Epochs = field(default_factory=Epochs)
    # Where a loaded state has its epoch begin.
    resume: Start | None = None
    latest: Progress | None = None
    # The one that is starting a pass.
    framework: Framework | None = None
    # Whether the loader's own `set_epoch` has been called since the latest pass.
    is_epoch_asked_for: bool = False
    # The latest start, and who it was for. One who asks again was interrupted, and gets the same.
    _given: tuple[object, Start] | None = None

    def without_pass(self) -> Tracker:
        """For a copy of the loader, or for the loader in a forked child."""
        return replace(self, latest=None, _given=None)

    def __getstate__(self) -> dict[str, object]:
        return vars(self.without_pass())

    def set_epoch(self, epoch: int, order: Order) -> None:
        self.epochs.set(epoch, order.samplers)
        self.is_epoch_asked_for = True
        if self.latest and self.latest.start.epoch != epoch:
            self.latest.has_ended = True

    def next_start(self, order: Order) -> Start:
        """Where a pass would begin now."""
        epoch = self.epochs.peek_between_passes(order.samplers)
        return self._loaded_start(epoch) or _new_start(epoch, order)

    def _loaded_start(self, epoch: NextEpoch) -> Start | None:
        if not (self.resume and epoch.is_as_set and self.resume.epoch == epoch.epoch):
            return None
        if self.resume.position and self.resume.sampler_epoch is not None:
            return replace(self.resume)
        return replace(self.resume, sampler_epoch=epoch.sampler_epoch)

    def _interrupted_start(self, epoch: NextEpoch, order: Order) -> Start | None:
        """That of the latest pass, if ``skip_first_batches`` is asked for the rest of it."""
        latest = self.latest
        if latest is None or not order.skipped or latest.order.skipped or epoch.is_as_set:
            return None
        return latest.start if latest.start.sampler_epoch == epoch.sampler_epoch else None

    def begin(self, order: Order, owner: object) -> tuple[Progress, PassKeys, Iterator[Task]]:
        config, is_counted = order.config, frameworks.counts_passes(self.framework)
        if order.sampler_ranks == 1:
            ranks.check_is_known(config.rank, config.world_size, config.exact)
        self._leave_loaded_pass_if_over(order, is_counted)
        epoch = self.epochs.peek(order.samplers, is_counted)
        earlier = self._given[1] if self._given and self._given[0] is owner else None
        earlier = earlier or self._loaded_start(epoch) or self._interrupted_start(epoch, order)
        start = earlier or _new_start(epoch, order)
        if order.skipped and order.skipped != start.position:
            start = replace(start, position=order.skipped, digest=None, is_over=False)
        if earlier:
            _prepare_replay(start, order)
        progress = Progress(start, order, errors=start.errors)
        self._given, self.latest = (owner, start), progress
        self.epochs.take(NextEpoch(start.epoch, start.sampler_epoch), order.samplers, is_counted)
        keys = self._keys(order, start, is_resumed=bool(earlier and earlier.position))
        self.resume, self.is_epoch_asked_for = None, False
        tasks = self._tasks(progress, keys)
        if _follows_torch(order):
            self.seed.note_start()
        if order.share.world_size > 1:
            progress.order_check = OrderCheck(order.name, f"{order.data[1]} {order.beginning}")
        if not config.is_iterable:
            self.check_replay(progress)
        return progress, keys, tasks

    def draw_again(self, progress: Progress) -> Iterator[Task]:
        """The tasks that a pass has not delivered, for when an interrupt has ended its order."""
        start, order = progress.start, progress.order
        if order.own is None and not order.config.is_iterable:
            progress.digests = Digests()
            if start.sampler_epoch is not None:
                put_back(order.samplers, start.sampler_epoch)
        restore_generators(start, order)
        tasks = self._tasks(progress, self._keys(order, start, is_resumed=True))
        if order.config.is_iterable:
            return tasks
        left = (task for task in tasks if not progress.has_delivered(task))
        first = list(itertools.islice(left, 1))
        progress.check_delivered_again()
        return itertools.chain(first, left)

    def _leave_loaded_pass_if_over(self, order: Order, is_counted: bool) -> None:
        """Goes on as if that pass had been run, so that the next does not repeat it."""
        start = self.resume
        if start is None or not start.position:
            return
        epoch = self.epochs.peek(order.samplers, is_counted)
        # Lightning counts batches itself, and would take an empty pass for a whole epoch.
        if self._loaded_start(epoch) and not (start.is_over and self.framework == "lightning"):
            return
        self.resume = None
        if epoch.epoch >= start.epoch:
            self._advance_generators(start, order)
            self.epochs.pass_over(start.epoch, order.samplers)

    def _advance_generators(self, start: Start, order: Order) -> None:
        """They have been restored to the start of the saved pass."""
        given = torch_generators.among([order.config, *order.samplers])
        is_seeded_since = list(map(generators.save, given)) != start.generators
        if is_seeded_since or not (given or start.sampler_generators):
            return
        self._keys(order, start, is_resumed=True)
        if order.own is None and not order.config.is_iterable:
            with generators.GlobalDraws(start.global_generators).first():
                deque(itertools.islice(order.sampler, start.position), maxlen=0)

    def check_replay(self, progress: Progress) -> None:
        """A state that is refused stays loaded, so that no later pass passes over it silently."""
        try:
            progress.check_replay()
        except ValueError:
            start = progress.start
            self.epochs.set(start.epoch, progress.order.samplers, start.sampler_epoch)
            self.resume, self.latest = start, None
            raise

    def _keys(self, order: Order, start: Start, is_resumed: bool) -> PassKeys:
        config, is_shared = order.config, order.share.world_size > 1
        # Shared positions count through all ranks, so a sample's stream is the same on any number.
        rank = 0 if is_shared or order.is_divided else distributed.rank_and_world_size()[0]
        if config.generator is not None and not (config.has_seed or is_shared):
            # A generator's state alone must decide, so that seeding it again repeats the pass.
            seed = torch_generators.draw_seed(config.generator)
            return PassKeys((seed, 0, rank), seed)
        if start.key is None and _follows_torch(order) and not is_resumed:
            start.key = self.seed.key_following_torch(start.epoch, self.is_epoch_asked_for)
        elif start.key is None:
            start.key = self.seed.key(start.epoch, order.name if is_shared else None)
        return PassKeys.of(*start.key, rank)

    def _tasks(self, progress: Progress, keys: PassKeys) -> Iterator[Task]:
        start, order = progress.start, progress.order

        def shuffle(sampler: OwnSampler) -> tuple[int, int]:
            if sampler.seed is None or sampler.seed is self.seed:
                return keys.key[:2]
            return sampler.seed.get(), start.epoch

        if order.own is not None or order.config.is_iterable:
            return order.tasks(start.position, shuffle, progress.digests, start.shuffle)
        # Ranks that divide a sampler's batches must all see the same ones.
        seed = keys.worker_seed if order.share.world_size > 1 else None
        draws = generators.GlobalDraws(start.global_generators, seed)
        with draws.first():
            tasks = order.tasks(start.position, shuffle, progress.digests)
        start.global_generators = draws.drawn_from
        return _drawing_later(tasks, draws) if draws.lends else tasks

    def place_of_pipe(self, order: Order) -> tuple[int, int, int]:
        """For a DataPipe: this rank, the number of ranks, and the seed of the latest pass on all."""
        assert self.latest is not None
        start = self.latest.start
        rank, count = distributed.place_in_group() or (0, 1)
        seed = PassKeys.of(*(start.key or self.seed.key(start.epoch)), 0).worker_seed
        return rank, count, seed if count == 1 else agree_on_seed(seed, order.name)


def _follows_torch(order: Order) -> bool:
    """Ranks that share an order may be seeded differently, so like a DistributedSampler it does not."""
    config = order.config
    return not config.has_seed and config.generator is None and order.share.world_size == 1


def _new_start(epoch: NextEpoch, order: Order) -> Start:
    given = torch_generators.among([order.config, *order.samplers])
    held = generators.held_by(order.samplers)
    return Start(
        epoch.epoch,
        sampler_epoch=epoch.sampler_epoch,
        generators=[generators.save(generator) for generator in given],
        sampler_generators={name: generators.save(generator) for name, generator in held.items()},
    )


def _prepare_replay(start: Start, order: Order) -> None:
    """Raises if this loader cannot go on from there, and puts its generators back as they were."""
    if start.position and not start.is_over:
        if start.order not in (None, order.describe()):
            raise refusal(
                start,
                f"its order is {start.order}, but a framework has made this loader's "
                f"{order.describe()}. Load the state into the loader that the framework gives",
            )
        draws_alone = bool(start.global_generators) and order.sampler_ranks == 1
        if start.is_of_another_rank(order) and (draws_alone or start.dataset_state is not None):
            raise refusal(
                start,
                f"it is rank {start.place}'s, and each rank's sampler or dataset has a state of its "
                "own. Save and load a state on every rank",
            )
    restore_generators(start, order, keeps_new_seeds=not start.position)


def restore_generators(start: Start, order: Order, *, keeps_new_seeds: bool = False) -> None:
    """``keeps_new_seeds`` is for a program that seeds its ``generator`` before each epoch."""
    given = torch_generators.among([order.config, *order.samplers])
    for generator, text in zip(given, start.generators, strict=False):
        if not (keeps_new_seeds and torch_generators.is_newly_seeded(generator)):
            generators.restore(generator, text)
    if not (keeps_new_seeds or start.is_of_another_rank(order)):
        for name, held in generators.held_by(order.samplers).items():
            if name in start.sampler_generators:
                generators.restore(held, start.sampler_generators[name])


def _drawing_later(tasks: Iterator[Task], draws: generators.GlobalDraws) -> Iterator[Task]:
    while True:
        with draws.later():
            task = next(tasks, None)
        if task is None:
            return
        yield task
