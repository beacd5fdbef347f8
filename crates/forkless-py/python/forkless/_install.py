"""Makes libraries that build torch's loader get forkless's."""

from __future__ import annotations

import functools
import sys
from typing import Any

from forkless._arrays import has_torch
from forkless._budget import as_budget
from forkless._cache import as_cache
from forkless._errors import Error, warn
from forkless._loader import DataLoader
from forkless._settings import DEFAULTS, Settings
from forkless._torch_base import BaseLoader


def install(**defaults: Any) -> None:
    """From now on, whoever calls ``torch.utils.data.DataLoader(...)`` gets forkless's loader.

    That covers ``accelerator.prepare``, timm's ``create_loader`` and the transformers ``Trainer``,
    whenever they were imported. ``defaults`` are forkless's own arguments, such as
    ``memory_budget``, for loaders that do not give them. Those loaders share that one budget and cache.
    """
    if not has_torch():
        raise Error("install() replaces torch's DataLoader, but torch is not installed")
    if unknown := defaults.keys() - DEFAULTS.keys():
        raise TypeError(
            f"install() takes {', '.join(DEFAULTS)}, but not {', '.join(sorted(unknown))}"
        )
    if defaults.get("memory_budget") is not None:
        defaults["memory_budget"] = as_budget(defaults["memory_budget"])
    defaults["cache"] = as_cache(defaults.get("cache"))
    DataLoader._installed = Settings(DEFAULTS | defaults).arguments
    # The class itself stays, so that `isinstance` and names imported earlier keep working.
    setattr(BaseLoader, "__new__", staticmethod(_new))  # noqa: B010


def _new(cls: Any, *args: Any, **kwargs: Any) -> Any:
    # With no arguments it is pickle that calls, and the state to come is torch's.
    if cls is not BaseLoader or not (args or kwargs):
        if not issubclass(cls, DataLoader) and (args or kwargs):
            _warn_of_subclass(cls)
        return object.__new__(cls)
    loader = object.__new__(DataLoader)
    if sys._getframe(1).f_globals.get("__name__", "").startswith("accelerate."):
        # It fetches one batch further than the loop has got.
        loader._held_batches = 2
    return loader


@functools.cache
def _warn_of_subclass(cls: type) -> None:
    warn(
        f"{cls.__name__} extends torch's DataLoader, so it still forks. Have it extend forkless.DataLoader"
    )
