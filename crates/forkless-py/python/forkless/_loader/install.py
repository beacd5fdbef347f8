"""Makes libraries that build torch's loader get forkless's."""

from __future__ import annotations

from forkless._base.arrays import has_torch
from forkless._base.budget import as_budget
from forkless._base.cache import as_cache
from forkless._base.errors import Error
from forkless._base.types import UserData
from forkless._loader.loader import DataLoader
from forkless._loader.options import NAMES, Options, Settings
from forkless._torch.rebuilding import redirect_torchs_loader


def install(**defaults: UserData) -> None:
    """From now on, whoever calls ``torch.utils.data.DataLoader(...)`` gets forkless's loader.

    That covers ``accelerator.prepare``, timm's ``create_loader`` and the transformers ``Trainer``,
    and libraries' subclasses of torch's loader, whenever they were imported. ``defaults`` are
    forkless's own arguments, such as ``memory_budget``, for loaders that do not give them. Those
    loaders share that one budget and cache.
    """
    if not has_torch():
        raise Error("install() replaces torch's DataLoader, but torch is not installed")
    if unknown := defaults.keys() - NAMES:
        raise TypeError(f"install() takes {', '.join(NAMES)}, but not {', '.join(sorted(unknown))}")
    if defaults.get("memory_budget") is not None:
        defaults["memory_budget"] = as_budget(defaults["memory_budget"])
    defaults["cache"] = as_cache(defaults.get("cache"))
    DataLoader._default_options = Settings.of(Options(**defaults)).options
    redirect_torchs_loader(DataLoader, _make_empty)


def _make_empty(kind: type, held_batches: int) -> DataLoader[UserData]:
    loader: DataLoader[UserData] = object.__new__(kind)
    loader._held_batches = held_batches
    return loader
