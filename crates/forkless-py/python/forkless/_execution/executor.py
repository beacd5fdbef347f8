"""The interface of every place where a pass's batches are made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from forkless._base.errors import SampleError
from forkless._base.types import UserData
from forkless._sampling.task import Task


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


# Where a sample's Python runs, as ``stats()["workers"]`` says it.
Place: TypeAlias = Literal["native", "threads", "processes", "calling thread"]


class Executor(Protocol):
    """It is given a pass's tasks when it is made, and only the consumer's thread calls it."""

    def take(self) -> Loaded | None:
        """The next batch, or None after the last. An exception stands for one batch."""

    def is_ready(self) -> bool:
        """Whether ``take`` would not have to wait."""

    def close(self) -> None:
        """Cancels the work that is left."""


class Movable(Executor, Protocol):
    """An executor whose pass another can take over."""

    def has_a_task(self) -> bool:
        """Whether it has drawn a task whose batch it has not delivered."""

    def hand_back(self) -> Iterator[Task]:
        """Closes it, and gives every task whose batch it has not delivered."""


class Unfit(BaseException):
    """A place cannot give right samples for this dataset, so the pass moves to the next one.

    It is no ``Exception``, so that the dataset's own handlers let it through.
    """

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason, advice)
        self.reason, self.advice = reason, advice


class NoRoom(Unfit):
    """It is for lack of memory, of which a later pass may have more."""


class Cancelled(BaseException):
    """Unwinds a worker whose batch nobody wants any more."""


def is_an_interrupt(error: BaseException) -> bool:
    """Whether it has come from outside the pass, as from a signal's handler, and not from a batch."""
    return not isinstance(error, Exception) or hasattr(error, "_left_executor_whole")


def mark_interrupt(error: BaseException, *, left_executor_whole: bool) -> None:
    """For an exception that has been raised while an executor was only waiting."""
    vars(error)["_left_executor_whole"] = left_executor_whole


def has_left_executor_whole(interrupt: BaseException) -> bool:
    return bool(vars(interrupt).pop("_left_executor_whole", False))


def timed_out(seconds: float) -> RuntimeError:
    return RuntimeError(f"DataLoader timed out after {seconds:g} seconds")
