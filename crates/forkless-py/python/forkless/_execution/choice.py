"""Chooses where a pass's batches are made: in the engine, on Python threads or on the calling one."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from forkless._execution import native
from forkless._execution.calling_thread import CallingThreadExecutor
from forkless._execution.executor import Executor
from forkless._execution.running import RunningPass
from forkless._execution.threads import hooks
from forkless._execution.threads.copying import contents
from forkless._execution.threads.executor import ThreadExecutor
from forkless._execution.threads.globals import CannotCopy, check_globals
from forkless._execution.threads.workers import WorkerPool
from forkless._execution.users_code import UsersObjects
from forkless._sampling.order import Task


def choose_executor(
    run: RunningPass, tasks: Iterator[Task], end_others: Callable[[], None]
) -> Executor:
    config = run.config
    if native.can_run(config, run.route):
        return native.NativeExecutor(run, tasks)
    objects = UsersObjects.of(config, run.route)
    hooks.install()
    if not config.num_workers:
        return CallingThreadExecutor(run, objects, tasks)
    try:
        pool = _pool(run, objects, end_others)
        return ThreadExecutor(run, pool, tasks, keeps_pool=config.persistent_workers)
    except CannotCopy as problem:
        run.resources.notes.warn_once(
            "copying",
            f"the dataset runs on the calling thread, because {problem}. Keep such things in "
            "attributes that are set at first use, or if threads can share them, pass "
            "share_dataset=True",
        )
    if not config.worker_init_fn:
        return CallingThreadExecutor(run, objects, tasks)
    pool = WorkerPool(1, objects, run.worker_seed, is_iterable=config.is_iterable, share=True)
    pool.workers[0].runs_alone = True
    return ThreadExecutor(run, pool, tasks, keeps_pool=False)


def _pool(run: RunningPass, objects: UsersObjects, end_others: Callable[[], None]) -> WorkerPool:
    config, earlier = run.config, run.resources.workers
    origin = [config.num_workers, config.worker_init_fn, *[part.index for part in run.route.parts]]
    if config.persistent_workers:
        origin += contents([config.dataset, config.collate_fn, config.mix])
    if config.persistent_workers and isinstance(earlier, WorkerPool):
        end_others()
        is_same = list(map(id, earlier.origin)) == list(map(id, origin))
        if is_same and earlier.stopped_at is None:
            return earlier
        earlier.stop()
    if not config.share_dataset:
        check_globals(config.worker_init_fn)
    pool = WorkerPool(
        config.num_workers,
        objects,
        run.worker_seed,
        is_iterable=config.is_iterable,
        share=config.share_dataset,
    )
    pool.origin = origin
    run.resources.workers = pool
    return pool
