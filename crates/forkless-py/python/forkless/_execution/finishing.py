"""What the trainer's process does to samples that Python code has made: collating and pinning."""

from __future__ import annotations

from forkless._execution.executor import Loaded
from forkless._execution.running import RunningPass
from forkless._execution.worker import unequal
from forkless._execution.worker.fetch import Gathered
from forkless._sampling.task import Task


def finish(run: RunningPass, task: Task, gathered: Gathered) -> Loaded:
    if gathered.errors and not gathered.samples:
        return Loaded(None, 0, task.step, gathered.errors, is_skipped=True)
    batch = gathered.value
    if not gathered.is_collated:
        batch = unequal.collate(
            run.collate, batch, task.indices if gathered.indices is None else gathered.indices
        )
    return Loaded(
        run.pin(batch) if run.pin else batch, gathered.samples, task.step, gathered.errors
    )
