"""Starts a pass: prepares the resources, begins the order, and chooses the executor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from forkless._base.config import PassConfig
from forkless._datasets.route import Route, route_of
from forkless._execution import native
from forkless._execution.calling_thread import CallingThreadExecutor
from forkless._execution.executor import Executor, Movable
from forkless._execution.following import FollowingChanges
from forkless._execution.on_device import OnDevice
from forkless._execution.open_pass import OpenPass
from forkless._execution.placement import PlacedExecutor
from forkless._execution.pool.pool import end_an_idle_worker
from forkless._execution.resources import Resources
from forkless._execution.resumable import ResumableIterable
from forkless._execution.running import Owner, RunningPass
from forkless._execution.users_code import collate_fn_of
from forkless._execution.worker import global_generators
from forkless._sampling.order import Order
from forkless._sampling.task import Task
from forkless._sampling.tracker import Tracker
from forkless._torch import data_pipes, pinning
from forkless._torch.devices import DeviceCopier


def start_pass(
    config: PassConfig,
    resources: Resources,
    tracker: Tracker,
    owner: Owner,
    end_others: Callable[[], None],
) -> OpenPass:
    """``end_others`` ends the loader's earlier passes, if this one takes over their workers."""
    order, route, notes = Order(config), route_of(config), resources.notes
    if config.exact and order.sampler_ranks > 1:
        notes.warn_once(
            "exact", "exact has no effect, as the sampler divides the epoch. Leave that out"
        )
    if route.parts or config.isolate:
        _make_room_for_native_work(config)
    reader, pin = resources.prepare(config, route), pinning.pin_function(config)
    if config.persistent_workers and not native.can_run(config, route):
        end_others()
    progress, keys, tasks = tracker.begin(order, owner)
    run = RunningPass(
        owner=owner,
        config=config,
        resources=resources,
        route=route,
        reader=reader,
        key=keys.key,
        worker_seed=keys.worker_seed + order.share.rank * config.num_workers,
        pipe=tracker.place_of_pipe(order) if data_pipes.is_a_pipe(config.dataset) else None,
        collate=collate_fn_of(config, route),
        pin=pin,
        keeps_step=order.keeps_step,
    )

    def make_executor(tasks: Iterator[Task]) -> Executor:
        executor = _choose_executor(run, order, tasks, is_again=progress.is_interrupted)
        if config.is_iterable:
            executor = ResumableIterable(executor, progress, tracker, notes)
        if config.device is not None:
            executor = OnDevice(executor, DeviceCopier(config.device))
        return executor

    return OpenPass(progress, tasks, lambda: tracker.draw_again(progress), make_executor)


def _make_room_for_native_work(config: PassConfig) -> None:
    """The engine cannot evict the worker processes of a loader that is between passes."""
    budget = config.budget
    while budget.used_bytes > budget.limit_bytes // 2 and end_an_idle_worker(budget):
        pass


def _choose_executor(
    run: RunningPass, order: Order, tasks: Iterator[Task], *, is_again: bool
) -> Executor:
    config = run.config
    if config.num_workers and not native.can_run(config, run.route):
        global_generators.install()
        return PlacedExecutor(run, tasks)
    if config.num_workers:
        return _without_workers(run, tasks, reads_ahead=True)
    if run.pipe:
        rank, ranks, seed = run.pipe
        data_pipes.prepare(config.dataset, ranks, rank, seed)
    if not run.route.parts:
        return _without_workers(run, tasks, reads_ahead=False)
    runs = [run]

    def start(tasks: Iterator[Task]) -> tuple[Movable, Route]:
        now = runs.pop() if runs and not is_again else _lowered_again(run)
        return _without_workers(now, tasks, reads_ahead=order.is_fixed), now.route

    return FollowingChanges(start, tasks, reads_ahead=order.is_fixed)


def _lowered_again(run: RunningPass) -> RunningPass:
    route = route_of(run.config)
    reader = run.resources.prepare(run.config, route)
    return replace(run, route=route, reader=reader, collate=collate_fn_of(run.config, route))


def _without_workers(run: RunningPass, tasks: Iterator[Task], *, reads_ahead: bool) -> Movable:
    if native.can_run(run.config, run.route):
        run.resources.place = "native"
        return native.NativeExecutor(run, tasks)
    global_generators.install()
    run.resources.place = "calling thread"
    return CallingThreadExecutor(run, tasks, reads_ahead=reads_ahead)
