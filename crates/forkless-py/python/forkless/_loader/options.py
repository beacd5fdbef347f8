"""The arguments that forkless's loader has beyond torch's: their defaults, and their checks."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, TypeVar, cast

from forkless import _native
from forkless._base.arrays import choose_output
from forkless._base.budget import Budget, as_budget
from forkless._base.cache import Cache, as_cache
from forkless._base.config import BucketShapes
from forkless._base.flags import as_flag
from forkless._base.types import Size, UserData
from forkless._sampling import ranks
from forkless._sampling.seeds import Seed

if TYPE_CHECKING:
    import torch

Constructor = TypeVar("Constructor", bound=Callable[..., None])


@dataclass(frozen=True)
class Options:
    """As the user has given them. `DataLoader` describes each."""

    memory_budget: Size | Budget | None = None
    seed: int | None = None
    on_error: str = "raise"
    max_errors: int | None = None
    device: torch.device | str | int | None = None
    output: str | None = None
    workers: str = "auto"
    share_dataset: bool = False
    isolate: bool | None = None
    isolate_timeout: float = 30.0
    unequal: str = "raise"
    buckets: Sequence[Sequence[int]] | None = None
    mix: Callable[..., UserData] | None = None
    cache: Size | Cache | None = None
    rank: int | str | None = None
    world_size: int | str | None = None
    exact: bool = False
    watch_memory: bool | str = True

    def check(self) -> None:
        for name in ("share_dataset", "isolate", "exact"):
            as_flag(name, getattr(self, name))
        _check_choice("on_error", self.on_error, "raise", "skip", "replace")
        _check_choice("workers", self.workers, "auto", "threads", "processes")
        if self.share_dataset and self.workers == "processes":
            raise ValueError('share_dataset is for threads, but workers is "processes"')
        _check_choice("unequal", self.unequal, "raise", "pad", "list")
        _check_choice("watch_memory", self.watch_memory, True, False, "tensors")
        if self.max_errors is not None and (
            type(self.max_errors) is not int or self.max_errors < 0
        ):
            raise ValueError(
                f"max_errors is {self.max_errors!r}, but must be None, or a whole number from 0"
            )
        if self.mix is not None and (not callable(self.mix) or isinstance(self.mix, type)):
            raise TypeError(f"mix is {self.mix!r}, but must be such as MixUp(num_classes=1000)")
        if self.mix is not None and self.unequal == "list":
            raise ValueError("samples in a list cannot be mixed; pad them, or give them one size")
        ranks.check(self.rank, self.world_size)
        limit = self.isolate_timeout
        if not (isinstance(limit, int | float) and 0 < limit < 1e9):
            raise ValueError(
                f"isolate_timeout is {limit!r}, but must be a number of seconds above 0"
            )
        if choose_output(self.output) == "numpy" and self.device is not None:
            raise ValueError('device needs tensors, but the output is "numpy"')


NAMES = tuple(option.name for option in fields(Options))


def _check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        *others, last = (f'"{one}"' if isinstance(one, str) else str(one) for one in choices)
        raise ValueError(f"{name} is {value!r}, but must be {', '.join(others)} or {last}")


@dataclass(frozen=True)
class Settings:
    """Options with the objects made of them, which a loader shares with one rebuilt from it."""

    options: Options
    seed: Seed
    # None stands for the default budget.
    budget: Budget | None
    cache: Cache | None
    buckets: BucketShapes | None

    @staticmethod
    def of(options: Options) -> Settings:
        options.check()
        budget = None if options.memory_budget is None else as_budget(options.memory_budget)
        return Settings(
            options,
            Seed(options.seed),
            budget,
            as_cache(options.cache),
            as_buckets(options.buckets),
        )


def as_buckets(given: Sequence[Sequence[int]] | None) -> BucketShapes | None:
    if given is None:
        return None
    try:
        shapes = [(operator.index(height), operator.index(width)) for height, width in given]
        _native.Buckets.check(shapes)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            f"buckets is {given!r:.200}, but must be from 1 to 256 pairs of a height and a width, "
            "such as [(512, 512), (384, 640)]"
        ) from None
    return BucketShapes(shapes)


def noting_keywords(constructor: Constructor) -> Constructor:
    """Lets a loader tell an option that equals its default from one that was left out."""

    @functools.wraps(constructor)
    def noted(self: object, *args: object, **kwargs: object) -> None:
        given = {name: kwargs[name] for name in NAMES if kwargs.get(name) is not None}
        vars(self)["_given_options"] = given
        constructor(self, *args, **kwargs)

    return cast(Constructor, noted)
