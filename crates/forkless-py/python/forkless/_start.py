"""Starts a pass: reads the loader as it is now, and chooses how its batches will be made."""

from __future__ import annotations

import inspect
import itertools
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from forkless import _arrays, _collate, _gpu, _hooks, _mixing, _native, _order, _steps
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


def index_sampler(loader: DataLoader[Any]) -> Any:
    return loader.sampler if loader.batch_sampler is None else loader.batch_sampler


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
    output, sampler = _arrays.choose_output(own["output"]), index_sampler(loader)
    device = None if own["device"] is None else sys.modules["torch"].device(own["device"])
    epoch, worker_seed = _epoch(loader, sampler)
    runtime, route = loader._runtime, route_of(loader)
    if route.parts and runtime.engine is None:
        runtime.engine = _native.Engine(loader._settings.budget._native, loader.num_workers)
    if not own["isolate"]:
        runtime.helpers = None
    elif runtime.helpers is None:
        budget = loader._settings.budget._native
        runtime.helpers = _native.Helpers(helper_command(), budget, own["isolate_timeout"])
    run = Run(
        runtime=runtime,
        engine=runtime.engine,
        helpers=runtime.helpers,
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

    tasks: Iterator[_order.Task] = _order.tasks(sampler, run.is_batched)
    if run.is_iterable:
        tasks = (_order.Task(at, []) for at in itertools.count(0, run.batch_size or 1))
    source = _source(loader, run, tasks, worker_seed)
    return run, source if device is None else _gpu.OnDevice(source, device)


def _epoch(loader: DataLoader[Any], sampler: Any) -> tuple[_native.Epoch, int]:
    """The key of the pass's random streams, and the first of its workers' seeds."""
    follows_generator = loader.generator is not None and loader._settings.arguments["seed"] is None
    number = loader._epochs.take(sampler)
    # A generator's state alone must decide, so that seeding it again repeats the pass.
    seed, number = (
        (_order.draw_seed(loader.generator), 0)
        if follows_generator
        else (loader._settings.seed.get(), number)
    )
    epoch = _native.Epoch(seed, number, _order.rank())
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
    loader: DataLoader[Any], run: Run, tasks: Iterator[_order.Task], worker_seed: int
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
