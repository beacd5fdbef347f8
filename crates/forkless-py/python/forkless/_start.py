"""Starts a pass: reads the loader as it is now, and chooses how its batches will be made."""

from __future__ import annotations

import inspect
import operator
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from forkless import (
    _arrays,
    _collate,
    _generators,
    _gpu,
    _hooks,
    _mixing,
    _native,
    _order,
    _progress,
    _ranks,
    _steps,
    _tasks,
)
from forkless._copying import CannotCopy, check_globals, contents
from forkless._fetch import UsersObjects
from forkless._isolation import helper_command
from forkless._records import collation_exceptions
from forkless._route import Route, find_route
from forkless._run import Run, Source
from forkless._settings import DEFAULTS, check
from forkless._sources import CallingThreadSource, NativeSource
from forkless._threaded import ThreadedSource
from forkless._torch_base import BaseLoader, default_collate, default_convert
from forkless._workers import Crew

if TYPE_CHECKING:
    from forkless._loader import DataLoader

TORCH_PREDATES_IN_ORDER = "in_order" not in inspect.signature(BaseLoader.__init__).parameters


def route_of(loader: DataLoader[Any]) -> Route:
    if loader._dataset_kind:
        return Route(obstacle="it is an iterable dataset")
    return find_route(loader.dataset, loader.worker_init_fn if loader.num_workers else None)


def collates_natively(loader: DataLoader[Any], route: Route) -> bool:
    return (
        route.is_native
        and loader.batch_sampler is not None
        and loader.collate_fn is default_collate
        and (vars(loader)["mix"] is None or _mixing.lower(vars(loader)["mix"]) is not None)
    )


def start(loader: DataLoader[Any]) -> tuple[Run, Source]:
    own = {name: getattr(loader, name) for name in DEFAULTS}
    check(own)
    output, order, runtime = (
        _arrays.choose_output(own["output"]),
        _tasks.Order(loader),
        loader._runtime,
    )
    device = None if own["device"] is None else sys.modules["torch"].device(own["device"])
    begin = _progress.start_now(loader, order, loader._epochs.take(order.samplers))
    loader._resume, runtime.data, runtime.progress = None, None, _progress.Progress(begin, order)
    (epoch, worker_seed), route = _epoch(loader, order, begin.epoch), route_of(loader)
    if route.parts and runtime.engine is None:
        runtime.engine = _native.Engine(
            loader._settings.budget._native, loader.num_workers, runtime.monitor
        )
    runtime.monitor.watch_memory(bool(own["watch_memory"]))
    if own["exact"] and order.sampler_ranks > 1:
        runtime.note(
            "exact", "exact has no effect, as the sampler divides the epoch. Leave that out"
        )
    run = Run(
        runtime=runtime,
        engine=runtime.engine,
        reader=_reader(loader),
        progress=runtime.progress,
        route=route,
        epoch=epoch,
        budget=loader._settings.budget,
        output=output,
        is_batched=loader.batch_sampler is not None,
        is_iterable=bool(loader._dataset_kind),
        batch_size=loader.batch_size,
        drop_last=loader.drop_last,
        workers=loader.num_workers,
        prefetch=min(max(loader.prefetch_factor or 2, 1), 4096),
        timeout=float(loader.timeout),
        in_order=getattr(loader, "in_order", True),
        on_error=own["on_error"],
        max_errors=own["max_errors"],
        held_batches=loader._held_batches,
        pin=_gpu.pin_with_torch(device) if output == "torch" and _pins(loader, device) else None,
    )
    ledger, indexes = run.budget._native, [run.budget._charge(part.index) for part in route.parts]
    runtime.charges = [
        *indexes,
        ledger.reserve_index(len(route.selection or b"")),
        ledger.use_pool(),
    ]

    # Ranks that divide a sampler's batches must all see the same ones.
    drawn_from = begin.global_generator or (worker_seed if order.share.world_size > 1 else None)
    with _generators.global_one_at(None if order.own is not None else drawn_from) as used:
        tasks = order.tasks(begin.epoch, begin.position)
    begin.global_generator = next(iter(used), None)
    if order.share.world_size > 1:
        _ranks.announce(_progress.name_of(loader, order), order.beginning)
    source = _source(loader, run, tasks, worker_seed + order.share.rank * loader.num_workers)
    if run.is_iterable and begin.position and not hasattr(loader.dataset, "load_state_dict"):
        runtime.note(
            "resuming", f"to resume, an iterable dataset reads {begin.position} batches again"
        )
        all(source.take() for _ in range(begin.position))
    return run, source if device is None else _gpu.OnDevice(source, device)


def _reader(loader: DataLoader[Any]) -> _native.Reader:
    runtime, own, (budget, cache) = (
        loader._runtime,
        vars(loader),
        (loader._settings.budget, loader._settings.cache),
    )
    if own["isolate"] and runtime.helpers is None:
        runtime.helpers = _native.Helpers(helper_command(), budget._native, own["isolate_timeout"])
        runtime.reader = None
    elif runtime.helpers and not own["isolate"]:
        runtime.helpers = runtime.reader = None
    if cache and runtime.cache is None:
        runtime.cache = cache._open(budget, operator.xor(*_progress.data_of(loader)))
    runtime.reader = runtime.reader or _native.Reader(
        budget._native, runtime.helpers, runtime.cache
    )
    return runtime.reader


def _epoch(loader: DataLoader[Any], order: _tasks.Order, number: int) -> tuple[_native.Epoch, int]:
    """The key of the pass's random streams, and the first of its workers' seeds."""
    if order.share.world_size > 1:
        seed = loader._settings.seed.get(_progress.name_of(loader, order))
        # Positions count through all ranks, so a sample's stream is the same on any number of them.
        epoch = _native.Epoch(seed, number, 0)
        return epoch, epoch.stream(2**64 - 1, 0).draw() >> 2
    follows_generator = loader.generator is not None and loader._settings.arguments["seed"] is None
    # A generator's state alone must decide, so that seeding it again repeats the pass.
    seed, number = (
        (_order.draw_seed(loader.generator), 0)
        if follows_generator
        else (loader._settings.seed.get(), number)
    )
    epoch = _native.Epoch(seed, number, 0 if order.is_divided else _ranks.of_process()[0])
    return epoch, seed if follows_generator else epoch.stream(2**64 - 1, 0).draw() >> 2


def _pins(loader: DataLoader[Any], device: Any) -> bool:
    if not loader.pin_memory and (device is None or device.type != "cuda"):
        return False
    if not _gpu.has_accelerator() and loader.pin_memory:
        # torch's words, so that filters written for its warning keep working.
        warnings.warn(
            "'pin_memory' argument is set as true but no accelerator is found", stacklevel=5
        )
    return _gpu.has_accelerator()


def _collate_fn(loader: DataLoader[Any], run: Run) -> Any:
    collate_fn: Any = loader.collate_fn
    mix, unequal = vars(loader)["mix"], vars(loader)["unequal"]
    if collate_fn is default_convert and run.output == "numpy":
        collate_fn = _collate.numpy_convert
    elif collate_fn is default_collate:
        collate_fn = _collate.numpy_collate if run.output == "numpy" else _collate.torch_collate
        exceptions = collation_exceptions(loader.dataset)
        if unequal != "raise" or "list" in exceptions.values():
            collate_fn = _collate.Unequal(collate_fn, unequal, exceptions)
    return collate_fn if mix is None else _mixing.MixAfter(collate_fn, mix)


def _source(
    loader: DataLoader[Any], run: Run, tasks: Iterator[_tasks.Task], worker_seed: int
) -> Source:
    parts = [(part.dataset, part.chain.tail, part.target_transform) for part in run.route.parts]
    objects = UsersObjects(loader.dataset, _collate_fn(loader, run), parts)
    if collates_natively(loader, run.route):
        run.runtime.pinning = _gpu.native_pinning(run.pin) if run.pin else None
        mix, unequal = vars(loader)["mix"], vars(loader)["unequal"]
        samples = None if mix is None else run.route.mixed(_steps.encode(_mixing.lower(mix)))
        return NativeSource(run, objects, tasks, samples, unequal)

    _hooks.install()
    if run.workers:
        try:
            crew = _crew(loader, run, objects, worker_seed)
            return ThreadedSource(
                run, crew, tasks, loader.worker_init_fn, keeps_crew=loader.persistent_workers
            )
        except CannotCopy as problem:
            run.runtime.note(
                "copying",
                f"the dataset runs on the calling thread, because {problem}. Keep such things in "
                "attributes that are set at first use, or if threads can share them, pass "
                "share_dataset=True",
            )
            if loader.worker_init_fn:
                crew = Crew(1, objects, worker_seed, is_iterable=run.is_iterable, share=True)
                crew.workers[0].runs_alone = True
                return ThreadedSource(run, crew, tasks, loader.worker_init_fn, keeps_crew=False)
    return CallingThreadSource(run, objects, tasks)


def _crew(loader: DataLoader[Any], run: Run, objects: UsersObjects, worker_seed: int) -> Crew:
    runtime, share = run.runtime, vars(loader)["share_dataset"]
    origin = [run.workers, loader.worker_init_fn, *[part.index for part in run.route.parts]]
    origin += (
        contents([loader.dataset, loader.collate_fn, vars(loader)["mix"]])
        if loader.persistent_workers
        else []
    )
    if loader.persistent_workers and runtime.crew:
        loader._close_passes(
            "with persistent_workers, a new pass ends the one before", only_started=True
        )
        known = runtime.crew.origin
        is_same = len(known) == len(origin) and all(
            a is b for a, b in zip(known, origin, strict=True)
        )
        if is_same and runtime.crew.stopped_at is None:
            return runtime.crew
        runtime.crew.stop()
    if not share:
        check_globals(loader.worker_init_fn)
    runtime.crew = Crew(run.workers, objects, worker_seed, is_iterable=run.is_iterable, share=share)
    runtime.crew.origin = origin
    return runtime.crew
