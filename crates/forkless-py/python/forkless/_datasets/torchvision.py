"""Reads the files and labels of torchvision's ``ImageFolder`` and ``ImageNet``, for `route`."""

from __future__ import annotations

import sys

from forkless._base.inspection import library_class
from forkless._base.types import LibraryObject
from forkless._transforms.steps import NotLowered

_FOLDER = "torchvision.datasets.folder"


def is_lowerable(dataset: object) -> bool:
    names = ("ImageFolder", "ImageNet")
    return type(dataset) in [library_class("torchvision.datasets", name) for name in names]


def samples_of(dataset: LibraryObject) -> object:
    folder = sys.modules[_FOLDER]
    is_default = all(f.__module__ == _FOLDER for f in (folder.default_loader, folder.pil_loader))
    if not is_default or dataset.loader not in (folder.default_loader, folder.pil_loader):
        raise NotLowered("the ImageFolder has a loader of its own")
    if sys.modules["torchvision"].get_image_backend() != "PIL":
        raise NotLowered("torchvision's image backend is not PIL")
    return dataset.samples
