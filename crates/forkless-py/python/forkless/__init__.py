"""A data loader for training vision and video models. It never forks, and keeps to a memory budget.

Change one import and leave the rest of the script as it is::

    from forkless import DataLoader  # in place of torch.utils.data.DataLoader
"""

from importlib import import_module
from typing import TYPE_CHECKING

from forkless import _old_names, frames, transforms
from forkless._base.budget import Budget
from forkless._base.cache import Cache
from forkless._base.context import sample_rng
from forkless._base.errors import (
    BudgetError,
    Error,
    ManifestError,
    MemoryGrowthWarning,
    SampleError,
)
from forkless._datasets.coco import Coco
from forkless._datasets.decode_video import decode_video
from forkless._datasets.fields import (
    Arrays,
    Boxes,
    Depths,
    Flows,
    Images,
    Info,
    Keypoints,
    Masks,
    PerBox,
    Texts,
    Videos,
)
from forkless._datasets.images import ImageFolder, ImageList
from forkless._datasets.mosaic import Mosaic
from forkless._datasets.records import Records
from forkless._datasets.robot_episodes import LeRobot
from forkless._datasets.shards import TarShards
from forkless._datasets.table import Table
from forkless._datasets.videos import VideoFolder, VideoList
from forkless._datasets.windows import VideoWindows
from forkless._native import VERSION
from forkless._transforms.decoding import decode_image, probe

if TYPE_CHECKING:
    from forkless._loader.install import install
    from forkless._loader.loader import DataLoader

_old_names.register()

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
    "LeRobot",
    "ManifestError",
    "Masks",
    "MemoryGrowthWarning",
    "Mosaic",
    "PerBox",
    "Records",
    "SampleError",
    "Table",
    "TarShards",
    "Texts",
    "VideoFolder",
    "VideoList",
    "VideoWindows",
    "Videos",
    "decode_image",
    "decode_video",
    "frames",
    "install",
    "probe",
    "sample_rng",
    "transforms",
]

# These import torch, which takes seconds that the command should not spend.
_IMPORTED_ON_USE = {"DataLoader": "forkless._loader.loader", "install": "forkless._loader.install"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module 'forkless' has no attribute {name!r}")
        return getattr(import_module(_IMPORTED_ON_USE[name]), name)
