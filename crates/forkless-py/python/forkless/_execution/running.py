"""All that an executor is told of its pass."""

from __future__ import annotations

from dataclasses import dataclass

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.types import Function
from forkless._datasets.route import Route
from forkless._execution.resources import Resources


@dataclass(frozen=True)
class RunningPass:
    config: PassConfig
    resources: Resources
    route: Route
    reader: _native.Reader
    epoch: _native.Epoch
    # That of this rank's first worker.
    worker_seed: int
    # Page-locks what Python code has made.
    pin: Function | None
    # Other ranks wait for this one at every step, so a batch that `skip` empties is refilled.
    keeps_step: bool
