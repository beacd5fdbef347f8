"""Takes whole batches from the native engine, where no Python has to touch a sample."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator

import numpy as np

from forkless._base.config import PassConfig
from forkless._base.errors import SampleError
from forkless._datasets import structure
from forkless._datasets.route import Route
from forkless._execution.calling_thread import CallingThreadExecutor
from forkless._execution.executor import Loaded
from forkless._execution.feed import Feed
from forkless._execution.running import RunningPass
from forkless._sampling.task import Task
from forkless._torch import pinning
from forkless._torch.base_classes import default_collate
from forkless._transforms import mix_lowering
from forkless._transforms.steps import to_json


def can_run(config: PassConfig, route: Route) -> bool:
    """Whether the engine can also collate and mix the batches."""
    mixes_natively = config.mix is None or mix_lowering.lower(config.mix) is not None
    collates = config.is_batched and config.collate_fn is default_collate
    return route.is_native and collates and mixes_natively


class NativeExecutor:
    def __init__(self, run: RunningPass, tasks: Iterator[Task]) -> None:
        config, pillow = run.config, sys.modules.get("PIL.ImageFile")
        accepts_cut_files = getattr(pillow, "LOAD_TRUNCATED_IMAGES", False)
        # Then a batch with a bad file is made again, and Pillow is asked about that file.
        self._asks_pillow = run.route.is_provisional or (
            run.route.from_pillow and (config.on_error == "raise" or accepts_cut_files)
        )
        options = {
            "prefetch_batches": config.prefetch_factor,
            "held_batches": config.held_batches,
            "on_error": "raise" if self._asks_pillow else config.on_error,
            "max_errors": config.max_errors,
            "unequal": config.unequal,
            # The engine orders nothing here, so this only says whether other ranks wait.
            "world_size": 2 if run.keeps_step else 1,
        }
        run.resources.pinning = pinning.native_pinning(run.pin) if run.pin else None
        mixed = None
        if config.mix is not None:
            mixed = run.route.mixed(to_json(mix_lowering.lower(config.mix)))
        self._run = run
        self._feed = Feed(
            run,
            tasks,
            options,
            capacity=config.batch_size or 1,
            pinning=run.resources.pinning,
            samples=mixed,
        )

    def take(self) -> Loaded | None:
        task = self._feed.peek()
        if task is None:
            return None
        run, part = self._run, self._run.route.parts[0]
        try:
            fields = self._feed.take(run.config.timeout, run.owner.is_closed)
        except SampleError:
            if not self._asks_pillow:
                raise
        else:
            if not fields:
                return Loaded(None, 0, task.step, is_skipped=True)
            values = structure.batch(part.groups, fields, run.config.output, run.pin)
            count = len(fields[0].list_shapes or np.asarray(fields[0]))
            return Loaded(structure.fill(part.template, values), count, task.step)
        if run.route.is_provisional:
            run = dataclasses.replace(run, route=Route())
        return CallingThreadExecutor(run, iter(()), reads_ahead=False).load(task)

    def is_ready(self) -> bool:
        return self._feed.is_ready()

    def has_a_task(self) -> bool:
        return self._feed.peek() is not None

    def hand_back(self) -> Iterator[Task]:
        return self._feed.hand_back()

    def close(self) -> None:
        self._feed.close()
