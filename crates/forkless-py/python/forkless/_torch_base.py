"""The classes that the loader extends: torch's, so that frameworks know it, or else stand-ins."""

from __future__ import annotations

from typing import TYPE_CHECKING

from forkless._arrays import has_torch

if TYPE_CHECKING or has_torch():
    from torch.utils.data import (
        BatchSampler,
        RandomSampler,
        SequentialSampler,
        default_collate,
        default_convert,
    )
    from torch.utils.data import DataLoader as BaseLoader
else:
    from forkless._collate import numpy_collate as default_collate
    from forkless._collate import numpy_convert as default_convert
    from forkless._without_torch import BaseLoader, BatchSampler, RandomSampler, SequentialSampler

__all__ = [
    "BaseLoader",
    "BatchSampler",
    "RandomSampler",
    "SequentialSampler",
    "default_collate",
    "default_convert",
]
