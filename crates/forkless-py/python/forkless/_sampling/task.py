"""The unit of work that executors are given. Worker processes import this without torch."""

from __future__ import annotations

from dataclasses import dataclass, field

from forkless._base.types import UserData


@dataclass
class Task:
    """One batch to load, or the exception that the sampler raised in its place."""

    # That of its first sample, counting through the epoch. It keys the samples' random streams.
    position: int
    indices: list[UserData]
    error: Exception | None = None
    # Its number in this pass.
    step: int = 0
    # The indices that may replace a bad sample or join a mosaic. With none, all of the dataset's may.
    candidates: list[UserData] = field(default_factory=list)
    # The height and width that its pictures are fitted to.
    bucket: tuple[int, int] | None = None
