"""Chooses where a pass's batches are made: in the engine, on Python threads or on the calling one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from forkless import (
    _collate,
    _gpu,
    _hooks,
    _mix_lowering,
    _steps,
    _tasks,
)
from forkless._copying import contents
from forkless._fetch import UsersObjects
from forkless._globals import CannotCopy, check_globals
from forkless._records import Records, collation_exceptions
from forkless._route import Route
from forkless._run import Run, Source
from forkless._sources import CallingThreadSource, NativeSource
from forkless._threaded import ThreadedSource
from forkless._torch_base import default_collate, default_convert
from forkless._workers import Crew

if TYPE_CHECKING:
    from forkless._loader import DataLoader


def collates_natively(loader: DataLoader[Any], route: Route) -> bool:
    return (
        route.is_native
        and loader.batch_sampler is not None
        and loader.collate_fn is default_collate
        and (vars(loader)["mix"] is None or _mix_lowering.lower(vars(loader)["mix"]) is not None)
    )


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
    records = [part.dataset for part in run.route.parts if isinstance(part.dataset, Records)]
    targets = {key for dataset in records for key in dataset._target_keys()}
    return collate_fn if mix is None else _mix_lowering.MixAfter(collate_fn, mix, targets)


def choose_source(
    loader: DataLoader[Any], run: Run, tasks: Iterator[_tasks.Task], worker_seed: int
) -> Source:
    parts = [(part.dataset, part.chain.tail, part.target_transform) for part in run.route.parts]
    objects = UsersObjects(loader.dataset, _collate_fn(loader, run), parts)
    if collates_natively(loader, run.route):
        run.runtime.pinning = _gpu.native_pinning(run.pin) if run.pin else None
        mix, unequal = vars(loader)["mix"], vars(loader)["unequal"]
        samples = None if mix is None else run.route.mixed(_steps.encode(_mix_lowering.lower(mix)))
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
