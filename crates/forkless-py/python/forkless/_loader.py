"""The loader."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

from forkless import _explain, _order, _progress, _start
from forkless._budget import Budget
from forkless._cache import Cache
from forkless._errors import SampleError
from forkless._iterator import Batches
from forkless._run import PythonWork, Run, Runtime, Source
from forkless._settings import DEFAULTS, Settings, Timeout, noting_keywords
from forkless._tasks import Order
from forkless._torch_base import BaseLoader
from forkless._workers import stop_and_join

T_co = TypeVar("T_co", covariant=True)


class DataLoader(BaseLoader[T_co]):
    """torch's ``DataLoader``, on threads and within a memory budget.

    It takes torch's arguments. ``num_workers`` counts threads; at 0 your Python code runs on the
    calling thread, and native work still gets every core of this rank.

    Args:
        memory_budget: Bytes, text such as ``"1GiB"``, or a :class:`Budget` shared by loaders. By
            default the process's loaders share a quarter of the available memory.
        seed: Fixes the order and the native augmentation. By default it follows
            ``torch.manual_seed``.
        on_error: ``"raise"``, ``"skip"`` or ``"replace"`` a sample that cannot be loaded.
        max_errors: The most samples that one pass may skip or replace.
        device: Deliver batches on this device, copied ahead of use.
        output: ``"torch"``, the default where it is installed, or ``"numpy"``.
        share_dataset: Let all threads use the one dataset object, which must be thread-safe, in
            place of a copy each.
        isolate: Decode in helper processes, so that a file which crashes or hangs one of
            forkless's decoders is only a :class:`SampleError`.
        isolate_timeout: The seconds for which a helper may make no progress.
        unequal: For samples whose shapes differ: ``"raise"``, ``"pad"`` them to the batch's
            largest, or give a ``"list"``. A ``collate_fn`` of your own decides this itself.
        mix: MixUp, CutMix or a random choice of them, for each batch: forkless's, torchvision's
            or timm's.
        cache: A size or a :class:`Cache`, which is part of the budget.
        rank: This process's number, for dividing each epoch among ``world_size`` ranks.
        world_size: Their number. If one of the two is left out or ``"auto"``, it is torch's.
        exact: Give the ranks each sample once, without padding their last batches.
        watch_memory: Give a :class:`MemoryGrowthWarning` if memory keeps growing outside the
            loader. With ``"tensors"`` it names the tensors and arrays that grow.

    >>> [batch.tolist() for batch in DataLoader(range(5), batch_size=2, num_workers=2)]
    [[0, 1], [2, 3], [4]]
    """

    __module__ = "forkless"
    # What `install` has made the defaults.
    _installed: ClassVar[dict[str, Any]] = {}
    # A `for` loop holds one batch while it asks for the next.
    _held_batches = 1
    # Where a loaded state has its epoch begin.
    _resume: _progress.Start | None = None

    @noting_keywords
    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        memory_budget: int | float | str | Budget | None = None,
        seed: int | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        device: Any = None,
        output: str | None = None,
        share_dataset: bool = False,
        isolate: bool = False,
        isolate_timeout: float = 30.0,
        unequal: str = "raise",
        mix: Callable[..., Any] | None = None,
        cache: int | float | str | Cache | None = None,
        rank: int | str | None = None,
        world_size: int | str | None = None,
        exact: bool = False,
        watch_memory: bool | str = True,
    ) -> None:
        keywords = vars(self).pop("_keywords") & DEFAULTS.keys()
        given = {name: value for name, value in locals().items() if name in keywords}
        inherited = timeout.settings if isinstance(timeout, Timeout) else None
        arguments = DEFAULTS | (inherited.arguments if inherited else self._installed) | given
        self._settings = (
            inherited if inherited and inherited.arguments == arguments else Settings(arguments)
        )
        # Lightning rebuilds a loader from the attributes that are named as its arguments.
        vars(self).update(arguments)
        carrier = Timeout(timeout)
        carrier.settings = self._settings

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
            carrier,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            **({} if in_order and _start.TORCH_PREDATES_IN_ORDER else {"in_order": in_order}),
        )
        if sampler is None and batch_sampler is None and not self._dataset_kind:
            self._use_own_sampler(bool(shuffle))
        self._epochs = _order.Epochs()
        self._reset()

    def _use_own_sampler(self, shuffle: bool) -> None:
        dataset: Any = self.dataset
        sampler = (_order.Shuffled if shuffle else _order.InOrder)(dataset)
        if isinstance(sampler, _order.Shuffled):
            sampler.seed = self._settings.seed
            sampler.generator = self.generator if self._settings.arguments["seed"] is None else None
        vars(self)["sampler"] = sampler
        if self.batch_sampler is not None:
            vars(self.batch_sampler)["sampler"] = sampler

    def _reset(self) -> None:
        vars(self).update(_state=Runtime(), _passes=weakref.WeakSet())

    @property
    def _runtime(self) -> Runtime:
        """A forked child starts with no threads and no totals."""
        if vars(self)["_state"].process != os.getpid():
            self._reset()
        runtime: Runtime = vars(self)["_state"]
        return runtime

    def __iter__(self) -> Batches:  # type: ignore[override]
        return self._get_iterator()

    def _get_iterator(self) -> Batches:  # type: ignore[override]
        self._runtime  # noqa: B018
        batches = Batches(self)
        vars(self)["_passes"].add(batches)
        return batches

    def _start_pass(self) -> tuple[Run, Source]:
        return _start.start(self)

    def _close_passes(self, reason: str, *, only_started: bool = False) -> None:
        for batches in list(vars(self)["_passes"]):
            if batches._started or not only_started:
                batches._close(reason)

    def check_worker_number_rationality(self) -> None:
        """Threads that outnumber the cores cost nothing, so torch's warning is left out."""

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass, here and on the sampler. It otherwise counts up."""
        self._epochs.set(epoch, Order(self).samplers)
        if (latest := self._runtime.progress) and latest.start.epoch != epoch:
            latest.has_ended = True

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass is, by the batches that it has delivered. It is JSON-safe."""
        return _progress.save(self)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there, unless it is set to another epoch.

        A state from other data, another seed or another order raises ``ValueError``.
        """
        _progress.load(self, state_dict)

    def __len__(self) -> int:
        order = Order(self)
        return order.schedule(0).steps() if order.share.world_size > 1 else super().__len__()

    @property
    def errors(self) -> list[SampleError]:
        """The samples that were skipped or replaced: each once, and at most 1,000."""
        runtime = self._runtime
        for error in runtime.engine.errors() if runtime.engine else ():
            runtime.list_error(error)
        return list(runtime.errors.values())

    def stats(self) -> dict[str, Any]:
        """Totals since the loader was made, and the state of its budget, which others may share."""
        return _explain.stats(self._runtime, self._settings.budget)

    def explain(self) -> str:
        """Says what runs natively, what in Python and why, the memory plan, and what binds the pace."""
        return _explain.explain(self)

    @contextlib.contextmanager
    def trace(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Writes a trace of the loading inside the ``with``, for Perfetto or ``chrome://tracing``."""
        monitor = self._runtime.monitor
        monitor.trace_to(path)
        try:
            yield
        finally:
            monitor.trace_to(None)

    def close(self) -> None:
        """Ends every pass, stops the threads and frees the buffers. A new pass starts them again."""
        runtime = self._runtime
        self._close_passes("the loader has been closed")
        stop_and_join([runtime.crew] if runtime.crew else [])
        if runtime.pinning:
            runtime.pinning.drain()
        runtime.errors = {repr(error.index): error for error in self.errors}
        stats = self.stats()
        runtime.error_count = stats["errors"]
        runtime.closed_figures = _explain.figures(runtime, self._settings.budget)
        runtime.cache_counts = stats["cache_hits"], stats["cache_misses"]
        runtime.engine = runtime.crew = runtime.helpers = runtime.cache = runtime.reader = None
        runtime.charges, runtime.python = [], PythonWork()

    def __enter__(self) -> DataLoader[T_co]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        runtime = None if is_exiting() else vars(self).get("_state")
        if runtime and runtime.crew:
            runtime.crew.stop()

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_state", "_passes")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset()


# doctest does not find a class that names another module as its own.
__test__ = {"DataLoader": DataLoader.__doc__}
