"""Reads the images and labels of torchvision's datasets that hold an array, for `route`."""

from __future__ import annotations

import numpy as np

from forkless import _native
from forkless._base import arrays
from forkless._base.inspection import library_class
from forkless._base.types import LibraryObject
from forkless._transforms.steps import NotLowered

# Each one's attribute of labels, and its array's axes after the first.
_LAYOUTS = {
    **dict.fromkeys(("CIFAR10", "CIFAR100"), ("targets", "HWC")),
    **dict.fromkeys(("MNIST", "FashionMNIST", "KMNIST", "EMNIST", "USPS"), ("targets", "HW")),
    **dict.fromkeys(("SVHN", "STL10"), ("labels", "CHW")),
}


def is_lowerable(dataset: object) -> bool:
    name = type(dataset).__name__
    return name in _LAYOUTS and type(dataset) is library_class("torchvision.datasets", name)


def columns_of(dataset: LibraryObject) -> tuple[_native.Columns, str]:
    """With their channels. The array is not copied."""
    name = type(dataset).__name__
    attribute, axes = _LAYOUTS[name]
    problem = NotLowered(f"the {name}'s data are not 8-bit images with a whole number each")
    data, labels = dataset.data, getattr(dataset, attribute)
    # Only what the dataset's own code can load.
    is_tensor = arrays.is_tensor(data) and data.is_cpu and not data.requires_grad
    if not (is_tensor if "MNIST" in name else type(data) is np.ndarray):
        raise problem
    try:
        images, numbers = np.asarray(data), np.asarray(labels)
    except (TypeError, ValueError, RuntimeError):
        raise problem from None
    if images.dtype != np.uint8 or images.ndim != 1 + len(axes):
        raise problem
    images = images[..., None] if axes == "HW" else np.moveaxis(images, 1 + axes.index("C"), -1)
    # CIFAR gives each label as it is, so that its type decides the batch's.
    is_whole = numbers.dtype == np.int64 if "CIFAR" in name else numbers.dtype.kind in "iu"
    has_channels = images.shape[3] == (1 if axes == "HW" else 3)
    if not (is_whole and has_channels and numbers.shape == images.shape[:1]):
        raise problem
    if "CIFAR" in name and dataset.target_transform and type(labels) is not list:
        raise problem
    try:
        return _native.Columns.of_pixels(
            images, numbers.tolist()
        ), "gray" if axes == "HW" else "rgb"
    except (ValueError, OverflowError):
        raise problem from None
