"""Starts a pass: prepares the resources, begins the order, and chooses the executor."""

from __future__ import annotations

from collections.abc import Callable

from forkless._base.config import PassConfig
from forkless._datasets.route import route_of
from forkless._execution.choice import choose_executor
from forkless._execution.executor import Executor
from forkless._execution.on_device import OnDevice
from forkless._execution.resources import Resources
from forkless._execution.running import RunningPass
from forkless._sampling.order import Order
from forkless._sampling.progress import Progress, Tracker
from forkless._torch import distributed, pinning
from forkless._torch.devices import DeviceCopier


def start_pass(
    config: PassConfig, resources: Resources, tracker: Tracker, end_others: Callable[[], None]
) -> tuple[Executor, Progress]:
    """``end_others`` ends the loader's earlier passes, if this one takes over their workers."""
    order, route, notes = Order(config), route_of(config), resources.notes
    if config.exact and order.sampler_ranks > 1:
        notes.warn_once(
            "exact", "exact has no effect, as the sampler divides the epoch. Leave that out"
        )
    reader, pin = resources.prepare(config, route), pinning.pin_function(config)
    progress, keys, tasks = tracker.begin(order)
    worker_seed = keys.worker_seed + order.share.rank * config.num_workers
    run = RunningPass(
        config, resources, route, reader, keys.epoch, worker_seed, pin, _keeps_step(order)
    )
    executor = choose_executor(run, tasks, end_others)

    skipped = progress.start.position
    if config.is_iterable and skipped and not hasattr(config.dataset, "load_state_dict"):
        notes.warn_once("resuming", f"to resume, an iterable dataset reads {skipped} batches again")
        for _ in range(skipped):
            if executor.take() is None:
                break
    if config.device is not None:
        executor = OnDevice(executor, DeviceCopier(config.device))
    return executor, progress


def _keeps_step(order: Order) -> bool:
    if order.share.world_size > 1:
        return not order.share.exact
    return order.sampler_ranks > 1 or distributed.rank_and_world_size()[1] > 1
