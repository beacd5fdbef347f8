"""The settings of one pass. The loader makes them, and they are all that lower layers see of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from forkless import _native
from forkless._base.budget import Budget, default_budget
from forkless._base.cache import Cache
from forkless._base.types import Function, Output, UserData

if TYPE_CHECKING:
    import torch


@dataclass
class BucketShapes:
    """A loader's ``buckets``, with the bucket of each sample once that has been worked out."""

    shapes: list[tuple[int, int]]
    # With what tells the dataset from others.
    latest: tuple[object, _native.Buckets] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return BucketShapes, (self.shapes,)


@dataclass(frozen=True, eq=False)
class PassConfig:
    """Each field is the loader's argument of the same name, already checked, unless it says more."""

    dataset: UserData
    is_iterable: bool

    batch_size: int | None
    drop_last: bool
    sampler: Iterable[UserData]
    batch_sampler: Iterable[list[UserData]] | None
    generator: torch.Generator | None
    # Whether `seed` was given, and so counts for more than `generator`.
    has_seed: bool
    rank: int | str | None
    world_size: int | str | None
    exact: bool

    num_workers: int
    workers: str
    worker_init_fn: Callable[[int], None] | None
    persistent_workers: bool
    share_dataset: bool
    prefetch_factor: int
    timeout: float
    in_order: bool
    isolate: bool | None
    isolate_timeout: float
    on_error: str
    max_errors: int | None

    collate_fn: Function
    unequal: str
    buckets: BucketShapes | None
    mix: Callable[..., UserData] | None
    output: Output
    pin_memory: bool
    device: torch.device | None

    memory_budget: Budget | None
    cache: Cache | None
    # How many batches the training loop holds while it asks for the next.
    held_batches: int
    watch_memory: bool | str

    @property
    def is_batched(self) -> bool:
        return self.batch_sampler is not None

    @property
    def budget(self) -> Budget:
        """The default one is sized at first use, when launchers have set their variables."""
        return self.memory_budget or default_budget()
