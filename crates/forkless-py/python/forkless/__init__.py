"""A data loader for training vision models: one process, threads, and a hard memory budget.

Change one import and leave the rest of the script as it is::

    from forkless import DataLoader  # in place of torch.utils.data.DataLoader
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forkless import frames, transforms
from forkless._budget import Budget
from forkless._cache import Cache
from forkless._coco import Coco
from forkless._datasets import ImageFolder, ImageList
from forkless._errors import BudgetError, Error, ManifestError, MemoryGrowthWarning, SampleError
from forkless._fields import (
    Arrays,
    Boxes,
    Depths,
    Flows,
    Images,
    Info,
    Keypoints,
    Masks,
    PerBox,
    Videos,
)
from forkless._functions import decode_image, probe, sample_rng
from forkless._native import VERSION
from forkless._records import Records
from forkless._shards import TarShards
from forkless._videos import VideoFolder, VideoList

if TYPE_CHECKING:
    from forkless._install import install
    from forkless._loader import DataLoader

__version__ = VERSION
__all__ = [
    "Arrays",
    "Boxes",
    "Budget",
    "BudgetError",
    "Cache",
    "Coco",
    "DataLoader",
    "Depths",
    "Error",
    "Flows",
    "ImageFolder",
    "ImageList",
    "Images",
    "Info",
    "Keypoints",
    "ManifestError",
    "Masks",
    "MemoryGrowthWarning",
    "PerBox",
    "Records",
    "SampleError",
    "TarShards",
    "VideoFolder",
    "VideoList",
    "Videos",
    "decode_image",
    "frames",
    "install",
    "probe",
    "sample_rng",
    "transforms",
]

# These import torch, which takes seconds that the command should not spend.
_IMPORTED_ON_USE = {"DataLoader": "forkless._loader", "install": "forkless._install"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module 'forkless' has no attribute {name!r}")
        return getattr(import_module(_IMPORTED_ON_USE[name]), name)
