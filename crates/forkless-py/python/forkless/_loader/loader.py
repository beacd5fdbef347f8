"""`DataLoader`: takes the arguments, and freezes them into a `PassConfig` for each pass."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, TypeVar

from forkless._base.arrays import choose_output
from forkless._base.budget import Budget, as_budget
from forkless._base.cache import Cache
from forkless._base.config import PassConfig
from forkless._base.errors import SampleError
from forkless._base.flags import as_flag
from forkless._base.types import Function, Json, Size, StrPath, UserData, public
from forkless._execution.running import Owner
from forkless._execution.start import start_pass
from forkless._loader.activity import Activity
from forkless._loader.explain import explain
from forkless._loader.iterator import Batches, StartedPass
from forkless._loader.options import NAMES, Options, Settings, as_buckets, noting_keywords
from forkless._sampling import frameworks, state
from forkless._sampling.order import Order
from forkless._sampling.samplers import Endless, InOrder, Shuffled
from forkless._sampling.seeds import Seed
from forkless._sampling.tracker import Tracker
from forkless._torch import distributed
from forkless._torch.base_classes import TAKES_IN_ORDER, BaseLoader
from forkless._torch.rebuilding import Framework, TimeoutWithSettings, calling_framework

if TYPE_CHECKING:
    import torch

T_co = TypeVar("T_co", covariant=True)
# The most that the engine takes.
_MAX_PREFETCH = 4096


@public("forkless")
class DataLoader(BaseLoader[T_co]):
    """torch's ``DataLoader``, without forks and within a memory budget.

    It takes torch's arguments. ``num_workers`` is the most threads or processes that load. At 0
    your Python code runs on the calling thread, and native work still gets every core of this rank.

    Args:
        memory_budget: Bytes, text such as ``"1GiB"``, or a :class:`Budget` shared by loaders. By
            default the process's loaders share a quarter of the available memory.
        seed: Fixes the order and the augmentation. By default it follows
            ``torch.manual_seed``.
        on_error: ``"raise"``, ``"skip"`` or ``"replace"`` a sample that cannot be loaded.
        max_errors: The most samples that one pass may skip or replace.
        device: Deliver batches on this device, copied ahead of use.
        output: ``"torch"``, the default where it is installed, or ``"numpy"``.
        workers: Where your Python runs. ``"auto"`` takes threads for code that is known to be safe
            on them, and otherwise processes. ``"threads"`` and ``"processes"`` force that place.
        share_dataset: Let all threads use the one dataset object, which must be thread-safe, in
            place of a copy each.
        isolate: Decode in helper processes, so that a file which crashes or hangs one of
            forkless's decoders is only a :class:`SampleError`. By default videos are, where the
            budget has room.
        isolate_timeout: The seconds for which a helper or a worker process may make no progress.
        unequal: For samples whose shapes differ: ``"raise"``, ``"pad"`` them to the batch's
            largest, or give a ``"list"``. A ``collate_fn`` of your own decides this itself.
        buckets: Heights and widths. Each batch has pictures whose proportions are nearest to one of
            them. They are resized to cover it and cropped to it, before their transforms.
        mix: MixUp, CutMix or a random choice of them, for each batch: forkless's, torchvision's
            or timm's.
        cache: A size or a :class:`Cache`, which is part of the budget.
        rank: This process's number, for dividing each epoch among ``world_size`` ranks.
        world_size: Their number. If one of the two is left out or ``"auto"``, it is the job's.
        exact: Give the ranks each sample once, without padding their last batches.
        watch_memory: Give a :class:`MemoryGrowthWarning` if memory keeps growing outside the
            loader. With ``"tensors"`` it names the tensors and arrays that grow.

    >>> [batch.tolist() for batch in DataLoader(range(5), batch_size=2, num_workers=2)]
    [[0, 1], [2, 3], [4]]
    """

    # `install` changes them.
    _default_options: ClassVar[Options] = Options()
    # A `for` loop holds one batch while it asks for the next.
    _held_batches = 1
    _has_options_as_attributes: ClassVar[bool] = True

    @noting_keywords
    def __init__(
        self,
        dataset: UserData,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[UserData] | None = None,
        batch_sampler: Iterable[list[UserData]] | None = None,
        num_workers: int = 0,
        collate_fn: Function | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: object = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        memory_budget: Size | Budget | None = None,
        seed: int | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        device: torch.device | str | int | None = None,
        output: str | None = None,
        workers: str = "auto",
        share_dataset: bool = False,
        isolate: bool | None = None,
        isolate_timeout: float = 30.0,
        unequal: str = "raise",
        buckets: Sequence[Sequence[int]] | None = None,
        mix: Callable[..., UserData] | None = None,
        cache: Size | Cache | None = None,
        rank: int | str | None = None,
        world_size: int | str | None = None,
        exact: bool = False,
        watch_memory: bool | str = True,
    ) -> None:
        distributed.state_world_size()
        options = self._default_options
        settings = getattr(timeout, "settings", None)
        if isinstance(settings, Settings):
            options = settings.options
        options = replace(options, **vars(self).pop("_given_options"))
        if not isinstance(settings, Settings) or settings.options != options:
            settings = Settings.of(options)
        self._settings = settings
        tracker = getattr(timeout, "tracker", None)
        is_rebuilt = getattr(timeout, "dataset", None) is dataset
        if not (isinstance(tracker, Tracker) and is_rebuilt and tracker.seed is settings.seed):
            tracker = Tracker(settings.seed)
        # Lightning rebuilds a loader from the attributes that are named as its arguments.
        if self._has_options_as_attributes:
            vars(self).update(vars(options))

        flags = {"shuffle": shuffle, "pin_memory": pin_memory, "drop_last": drop_last}
        flags |= {"persistent_workers": persistent_workers, "in_order": in_order}
        for name, flag in flags.items():
            as_flag(name, flag)
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            self._with_settings(timeout, tracker, dataset),
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            **({"in_order": in_order} if TAKES_IN_ORDER else {}),
        )
        self.in_order = in_order
        if self._dataset_kind:
            # Not in the batch sampler, where it would keep Accelerate from telling the dataset.
            vars(self)["sampler"] = Endless()
        elif sampler is None and batch_sampler is None:
            self._use_own_sampler(bool(shuffle))
        self._tracker = tracker
        self._forget_activity()

    def _with_settings(
        self, timeout: float, tracker: Tracker, dataset: UserData
    ) -> TimeoutWithSettings:
        carrier = TimeoutWithSettings(timeout)
        carrier.loader_class, carrier.settings = DataLoader, self._settings
        carrier.tracker, carrier.dataset = tracker, dataset
        return carrier

    def _use_own_sampler(self, shuffle: bool) -> None:
        dataset: UserData = self.dataset
        sampler = Shuffled(dataset) if shuffle else InOrder(dataset)
        if isinstance(sampler, Shuffled):
            sampler.seed = self._settings.seed
            sampler.generator = self.generator if self._settings.options.seed is None else None
        vars(self)["sampler"] = sampler
        if self.batch_sampler is not None:
            vars(self.batch_sampler)["sampler"] = sampler

    def __setattr__(self, name: str, value: UserData) -> None:
        """An option takes effect with the next pass. One that cannot is refused."""
        is_option = self._has_options_as_attributes and name in (*NAMES, "shuffle")
        if "_tracker" in vars(self) and (is_option or name == "timeout"):
            self._change_option(name, value)
            timeout = value if name == "timeout" else self.timeout
            vars(self)[name] = value
            self._set_timeout(timeout)
        else:
            super().__setattr__(name, value)

    def _set_timeout(self, timeout: float) -> None:
        vars(self)["timeout"] = self._with_settings(timeout, self._tracker, self.dataset)

    def _change_option(self, name: str, value: UserData) -> None:
        options = self._settings.options
        if name == "shuffle":
            is_refused = bool(value) != isinstance(self.sampler, Shuffled)
        else:
            is_refused = name in ("memory_budget", "cache") and value != getattr(options, name)
        if is_refused:
            raise ValueError(f"{name} cannot be changed after the loader is made. Make a new one")
        if name in NAMES:
            self._settings = replace(self._settings, options=replace(options, **{name: value}))
        if name == "buckets":
            self._settings = replace(self._settings, buckets=as_buckets(value))
        if name == "seed":
            self._change_seed(Seed(value))

    def _change_seed(self, seed: Seed) -> None:
        self._settings = replace(self._settings, seed=seed)
        self._tracker.seed = seed
        for sampler in Order(self._config()).samplers:
            if isinstance(sampler, Shuffled):
                sampler.seed = seed
                if sampler.generator is self.generator and seed.value is not None:
                    sampler.generator = None

    def _config(self) -> PassConfig:
        """The settings as they are now."""
        options = self._settings.options
        options.check()
        device = None if options.device is None else sys.modules["torch"].device(options.device)
        return PassConfig(
            dataset=self.dataset,
            is_iterable=bool(self._dataset_kind),
            batch_size=self.batch_size,
            drop_last=self.drop_last,
            sampler=self.sampler,
            batch_sampler=self.batch_sampler,
            generator=self.generator,
            has_seed=options.seed is not None,
            rank=options.rank,
            world_size=options.world_size,
            exact=options.exact,
            num_workers=self.num_workers,
            workers=options.workers,
            worker_init_fn=self.worker_init_fn,
            persistent_workers=self.persistent_workers,
            share_dataset=options.share_dataset,
            prefetch_factor=min(max(self.prefetch_factor or 2, 1), _MAX_PREFETCH),
            timeout=float(self.timeout),
            in_order=self.in_order,
            isolate=options.isolate,
            isolate_timeout=options.isolate_timeout,
            on_error=options.on_error,
            max_errors=options.max_errors,
            collate_fn=self.collate_fn,
            unequal=options.unequal,
            buckets=self._settings.buckets,
            mix=options.mix,
            output=choose_output(options.output),
            pin_memory=self.pin_memory,
            device=device,
            memory_budget=self._settings.budget,
            cache=self._settings.cache,
            held_batches=self._held_batches,
            watch_memory=options.watch_memory,
        )

    def _start_afresh(self) -> None:
        """With no threads, no totals and no pass under way."""
        self._tracker = self._tracker.without_pass()
        self._set_timeout(self.timeout)
        self._forget_activity()

    def _forget_activity(self) -> None:
        self._own_activity = Activity()
        self._starting = threading.RLock()
        self._passes: weakref.WeakSet[Batches] = weakref.WeakSet()

    def _activity(self) -> Activity:
        """A forked child has none of its parent's."""
        if self._own_activity.process != os.getpid():
            self._start_afresh()
        return self._own_activity

    def __iter__(self) -> Batches:  # type: ignore[override]
        return self._get_iterator()

    def _get_iterator(self) -> Batches:  # type: ignore[override]
        self._activity()
        batches = Batches(functools.partial(self._start_pass, calling_framework()), self.__len__)
        self._passes.add(batches)
        return batches

    def _start_pass(self, framework: Framework | None, owner: Owner) -> StartedPass:
        self._activity()
        distributed.state_world_size()
        with self._starting:
            self._tracker.framework = framework
            frameworks.tell_dataset_its_epoch(framework, self.batch_sampler, self.dataset)
            return self._open_pass(owner)

    def _open_pass(self, owner: Owner) -> StartedPass:
        config, activity = self._config(), self._activity()
        if not activity.resources.fit(config):
            self._close_started_passes("num_workers has been changed")
            activity.close_resources(config.budget)
        opened = start_pass(
            config,
            activity.resources,
            self._tracker,
            owner,
            lambda: self._close_started_passes(
                "with persistent_workers, a new pass ends the one before"
            ),
        )
        return StartedPass(opened, activity)

    def _close_started_passes(self, reason: str) -> None:
        for batches in list(self._passes):
            if batches._started:
                batches._close(reason)

    def check_worker_number_rationality(self) -> None:
        """Threads that outnumber the cores cost nothing, so torch's warning is left out."""

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass, here and on the sampler. An earlier epoch is replayed."""
        self._tracker.set_epoch(epoch, Order(self._config()))

    def state_dict(self) -> Json:
        """Where the latest pass is, by the batches that it has delivered.

        It is JSON-safe, unless it holds an iterable dataset's own state and that is not.
        """
        self._activity()
        saved = state.save(self._tracker, self._config())
        return saved | frameworks.keys_expected_by(calling_framework())

    def load_state_dict(self, state_dict: Mapping[str, UserData]) -> None:
        """Makes the next pass go on from there, unless it is set to another epoch.

        A state from other data, another seed or another order raises ``ValueError``. So does the
        pass, if a sampler or an iterable dataset does not give the same batches again.
        """
        state.load(self._tracker, self._config(), state_dict)

    def __len__(self) -> int:
        order = Order(self._config())
        if order.share.world_size > 1 or order.config.buckets:
            return order.schedule(order.skipped).steps()
        return super().__len__()

    @property
    def errors(self) -> list[SampleError]:
        """The samples that were skipped or replaced: each once, and at most 1,000."""
        return self._activity().errors()

    def stats(self) -> Json:
        """Totals since the loader was made, and the state of its budget, which others may share."""
        return self._activity().stats(as_budget(self._settings.budget))

    def explain(self) -> str:
        """Says what runs natively, what in Python and why, the memory plan, and what sets the pace."""
        return explain(self._config(), self._activity())

    @contextlib.contextmanager
    def trace(self, path: StrPath) -> Iterator[None]:
        """Writes a trace of the loading inside the ``with``, for Perfetto or ``chrome://tracing``."""
        monitor = self._activity().resources.monitor
        monitor.trace_to(path)
        try:
            yield
        finally:
            monitor.trace_to(None)

    def close(self) -> None:
        """Ends every pass, stops the threads and frees the buffers. A new pass starts them again."""
        activity = self._activity()
        for batches in list(self._passes):
            batches._close("the loader has been closed")
        activity.close_resources(as_budget(self._settings.budget))

    def __enter__(self) -> DataLoader[T_co]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        activity = None if is_exiting() else vars(self).get("_own_activity")
        if activity and activity.resources.workers:
            activity.resources.workers.stop()

    def __getstate__(self) -> dict[str, object]:
        kept = vars(self) | {"_tracker": self._tracker.without_pass()}
        del kept["_own_activity"], kept["_passes"], kept["_starting"]
        return kept

    def __setstate__(self, kept: dict[str, object]) -> None:
        vars(self).update(kept)
        self._start_afresh()


# doctest does not find a class that names another module as its own.
__test__ = {"DataLoader": DataLoader.__doc__}
