"""Starts a pass: reads the loader as it is now, and gathers what the pass will need."""

from __future__ import annotations

import inspect
import operator
import sys
import warnings
from typing import TYPE_CHECKING, Any

from forkless import (
    _arrays,
    _generators,
    _gpu,
    _native,
    _order,
    _progress,
    _ranks,
    _tasks,
)
from forkless._choice import choose_source
from forkless._isolation import helper_command
from forkless._route import Route, find_route
from forkless._run import Run, Source
from forkless._settings import DEFAULTS, check
from forkless._torch_base import BaseLoader

if TYPE_CHECKING:
    from forkless._loader import DataLoader

TORCH_PREDATES_IN_ORDER = "in_order" not in inspect.signature(BaseLoader.__init__).parameters


def route_of(loader: DataLoader[Any]) -> Route:
    if loader._dataset_kind:
        return Route(obstacle="it is an iterable dataset")
    return find_route(loader.dataset, loader.worker_init_fn if loader.num_workers else None)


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
    source = choose_source(loader, run, tasks, worker_seed + order.share.rank * loader.num_workers)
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
        return epoch, _worker_seed(epoch)
    follows_generator = loader.generator is not None and loader._settings.arguments["seed"] is None
    # A generator's state alone must decide, so that seeding it again repeats the pass.
    seed, number = (
        (_order.draw_seed(loader.generator), 0)
        if follows_generator
        else (loader._settings.seed.get(), number)
    )
    epoch = _native.Epoch(seed, number, 0 if order.is_divided else _ranks.of_process()[0])
    return epoch, seed if follows_generator else _worker_seed(epoch)


def _worker_seed(epoch: _native.Epoch) -> int:
    """From a position that no sample has, and small enough to add each worker's number to."""
    return epoch.stream(2**64 - 1, 0).draw() >> 2


def _pins(loader: DataLoader[Any], device: Any) -> bool:
    if not loader.pin_memory and (device is None or device.type != "cuda"):
        return False
    if not _gpu.has_accelerator() and loader.pin_memory:
        # torch's words, so that filters written for its warning keep working.
        warnings.warn(
            "'pin_memory' argument is set as true but no accelerator is found", stacklevel=5
        )
    return _gpu.has_accelerator()
