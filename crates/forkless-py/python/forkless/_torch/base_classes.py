"""The classes that the loader extends: torch's, so that frameworks know it, or else stand-ins."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING

from forkless._base.arrays import has_torch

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
    from forkless._torch.collation import numpy_collate as default_collate
    from forkless._torch.collation import numpy_convert as default_convert
    from forkless._torch.stand_ins import BaseLoader, BatchSampler, RandomSampler, SequentialSampler

__all__ = [
    "BaseLoader",
    "BatchSampler",
    "RandomSampler",
    "SequentialSampler",
    "default_collate",
    "default_convert",
]

# torch has had the argument since 2.6.
TAKES_IN_ORDER = "in_order" in inspect.signature(BaseLoader.__init__).parameters
