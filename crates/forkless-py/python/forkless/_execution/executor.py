"""The interface of every place where a pass's batches are made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from forkless._base.errors import SampleError
from forkless._base.types import UserData


@dataclass
class Loaded:
    batch: UserData
    samples: int
    # That of its task.
    step: int
    # Of the samples that were skipped or replaced.
    errors: list[SampleError] = field(default_factory=list)
    # All of its samples were skipped, so there is no batch to deliver.
    is_skipped: bool = False


class Executor(Protocol):
    """It is given a pass's tasks when it is made, and only the consumer's thread calls it."""

    def take(self) -> Loaded | None:
        """The next batch, or None after the last. An exception stands for one batch."""

    def is_ready(self) -> bool:
        """Whether ``take`` would not have to wait."""

    def close(self) -> None:
        """Cancels the work that is left."""


class Cancelled(BaseException):
    """Unwinds a worker whose batch nobody wants any more."""


def timed_out(seconds: float) -> RuntimeError:
    return RuntimeError(f"DataLoader timed out after {seconds:g} seconds")
