"""forkless's own arguments, and how they survive a framework that rebuilds the loader."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from forkless import _ranks
from forkless._arrays import choose_output
from forkless._budget import Budget, as_budget
from forkless._cache import Cache, as_cache
from forkless._errors import warn
from forkless._order import Seed

Constructor = TypeVar("Constructor", bound=Callable[..., None])

DEFAULTS: dict[str, Any] = {
    "memory_budget": None,
    "seed": None,
    "on_error": "raise",
    "max_errors": None,
    "device": None,
    "output": None,
    "share_dataset": False,
    "isolate": False,
    "isolate_timeout": 30.0,
    "unequal": "raise",
    "mix": None,
    "cache": None,
    "rank": None,
    "world_size": None,
    "exact": False,
    "watch_memory": True,
}


def noting_keywords(constructor: Constructor) -> Constructor:
    """Lets a loader tell an argument that equals its default from one that was left out."""

    @functools.wraps(constructor)
    def noted(self: Any, *args: Any, **kwargs: Any) -> None:
        self._keywords = {name for name, value in kwargs.items() if value is not None}
        constructor(self, *args, **kwargs)

    return cast(Constructor, noted)


def check(arguments: dict[str, Any]) -> None:
    on_error, max_errors = arguments["on_error"], arguments["max_errors"]
    if on_error not in ("raise", "skip", "replace"):
        raise ValueError(f'on_error is {on_error!r}, but must be "raise", "skip" or "replace"')
    if max_errors is not None and (type(max_errors) is not int or max_errors < 0):
        raise ValueError(
            f"max_errors is {max_errors!r}, but must be None, or a whole number from 0"
        )
    unequal, mix = arguments["unequal"], arguments["mix"]
    if unequal not in ("raise", "pad", "list"):
        raise ValueError(f'unequal is {unequal!r}, but must be "raise", "pad" or "list"')
    if mix is not None and (not callable(mix) or isinstance(mix, type)):
        raise TypeError(f"mix is {mix!r}, but must be such as MixUp(num_classes=1000)")
    if mix is not None and unequal == "list":
        raise ValueError("samples in a list cannot be mixed; pad them, or give them one size")
    if (watch := arguments["watch_memory"]) not in (True, False, "tensors"):
        raise ValueError(f'watch_memory is {watch!r}, but must be True, False or "tensors"')
    _ranks.check(arguments["rank"], arguments["world_size"])
    limit = arguments["isolate_timeout"]
    if not (isinstance(limit, int | float) and 0 < limit < 1e9):
        raise ValueError(f"isolate_timeout is {limit!r}, but must be a number of seconds above 0")
    if choose_output(arguments["output"]) == "numpy" and arguments["device"] is not None:
        raise ValueError('device needs tensors, but the output is "numpy"')


@dataclass
class Settings:
    arguments: dict[str, Any]
    seed: Seed = field(init=False)
    cache: Cache | None = field(init=False)
    _budget: Budget | None = field(init=False)

    def __post_init__(self) -> None:
        check(self.arguments)
        size, self.cache = self.arguments["memory_budget"], as_cache(self.arguments["cache"])
        self.seed, self._budget = (
            Seed(self.arguments["seed"]),
            None if size is None else as_budget(size),
        )

    @property
    def budget(self) -> Budget:
        """The default one is sized at first use, when launchers have set their variables."""
        return as_budget(self._budget)


class Timeout(float):
    """A loader's ``timeout``, carrying its settings.

    Accelerate builds a new loader from the attributes that torch's has, and no others. This is the
    one among them that can carry more without being in anyone's way.
    """

    settings: Settings

    def __lt__(self, other: float) -> bool:
        # torch's constructor checks that its timeout is not negative.
        caller = sys._getframe(1)
        if caller.f_code.co_name == "__init__" and not hasattr(
            caller.f_locals.get("self"), "explain"
        ):
            warn(
                "this loader is being rebuilt as torch's DataLoader, as accelerator.prepare does, so "
                "forkless will not run. Call forkless.install() first"
            )
        return super().__lt__(other)
