"""Reads the files and labels of timm's ``ImageDataset`` of a folder, for `route`."""

from __future__ import annotations

from forkless._base.inspection import is_unchanged, library_class
from forkless._base.types import LibraryObject
from forkless._transforms.steps import NotLowered


def is_lowerable(dataset: object) -> bool:
    return type(dataset) is library_class("timm.data.dataset", "ImageDataset")


def samples_of(dataset: LibraryObject) -> object:
    reader = library_class("timm.data.readers.reader_image_folder", "ReaderImageFolder")
    if type(dataset.reader) is not reader or not is_unchanged(dataset.reader):
        raise NotLowered("timm's ImageDataset does not read a folder")
    has_more = getattr(dataset, "additional_features", None) is not None
    if dataset.load_bytes or dataset.input_img_mode != "RGB" or has_more:
        raise NotLowered("timm's ImageDataset gives more than an RGB image and its label")
    return dataset.reader.samples
