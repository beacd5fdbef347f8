"""Decides which part of a dataset's work runs natively. It is asked afresh for every pass."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from forkless import _chain, _native, _structure
from forkless._coco import Coco
from forkless._datasets import ImageFolder, ImageList
from forkless._inspection import (
    forwarded_to,
    is_unchanged,
    library_class,
    names_in,
    users_functions,
)
from forkless._records import Records
from forkless._shards import TarShards
from forkless._torchvision import NotLowered
from forkless._videos import VideoFolder, VideoList

_FOLDER = "torchvision.datasets.folder"


@dataclass
class Part:
    """One dataset of files inside what the loader was given."""

    dataset: Any
    index: Any
    chain: _chain.Chain
    native: _native.Dataset
    target_transform: Callable[[Any], Any] | None = None
    # It is torchvision's or timm's, so whatever Pillow can read must load.
    from_pillow: bool = False
    groups: list[_structure.Group] = field(init=False)
    # A batch, with the names of its fields in place of their values.
    template: Any = field(init=False)

    def __post_init__(self) -> None:
        self.groups = _structure.groups_of(self.native)
        names = [group.name for group in self.groups]
        self.template = self.dataset._template if isinstance(self.dataset, Records) else names


@dataclass
class Route:
    """With no ``samples``, all of the dataset runs in Python, because of ``obstacle``."""

    samples: _native.Samples | None = None
    parts: list[Part] = field(default_factory=list)
    obstacle: str = ""
    selection: bytes | None = None

    @property
    def is_native(self) -> bool:
        """Whether no Python has to touch a sample."""
        first = self.parts and (self.parts[0].groups, self.parts[0].template)
        return bool(self.parts) and all(
            p.chain.is_native and p.target_transform is None and (p.groups, p.template) == first
            for p in self.parts
        )

    @property
    def from_pillow(self) -> bool:
        return any(part.from_pillow for part in self.parts)

    def mixed(self, options: str) -> _native.Samples:
        """Its samples, with a config's ``mix``."""
        return _native.Samples([part.native.mixed(options) for part in self.parts], self.selection)


def find_route(dataset: Any, worker_init_fn: Any) -> Route:
    parts: list[Part] = []
    try:
        selection = _collect(dataset, parts, 0)
        if any("dataset" in names_in(function) for function in users_functions(worker_init_fn)):
            raise NotLowered("worker_init_fn may change the dataset")
    except NotLowered as problem:
        return Route(obstacle=str(problem))
    chosen = None if selection is None else selection.astype(np.uint64).tobytes()
    samples = _native.Samples([part.native for part in parts], chosen)
    return Route(samples, parts, selection=chosen)


def _collect(dataset: Any, parts: list[Part], depth: int) -> Any:
    """Adds the dataset's parts. Returns its samples' numbers among all parts so far, or None if
    it is all of the new ones in turn."""
    kind, start = type(dataset), _count(parts)

    def numbers(inner: Any) -> Any:
        first = _count(parts)
        selection = _collect(inner, parts, depth + 1)
        return np.arange(first, _count(parts)) if selection is None else selection

    if kind in (ImageFolder, ImageList, VideoFolder, VideoList, Records, TarShards, Coco):
        if any(map(callable, dataset._frames_rules())):
            raise NotLowered("a Python function chooses its frames; the decoding is still native")
        chain = dataset._split()
        parts.append(Part(dataset, dataset._index, chain, dataset._bind(chain)))
        return None
    known = [
        library_class("torch.utils.data", "Subset"),
        library_class("torch.utils.data", "ConcatDataset"),
        library_class(_FOLDER, "ImageFolder"),
        library_class("timm.data.dataset", "ImageDataset"),
    ]
    if kind not in known:
        is_plain = depth < 32 and not hasattr(dataset, "__getitems__")
        inner = forwarded_to(dataset, "__getitem__") if is_plain else None
        if inner is None:
            raise NotLowered(f"{kind.__name__} is not a dataset that forkless can see into")
        return _collect(inner, parts, depth + 1)
    if not is_unchanged(dataset):
        raise NotLowered(f"a method of {kind.__name__} has been replaced")
    if kind is known[0]:
        indices = np.asarray(dataset.indices)
        try:
            return numbers(dataset.dataset)[
                indices.astype(np.int64, casting="same_kind") if indices.size else []
            ]
        except (IndexError, TypeError):
            raise NotLowered("the Subset's indices are not all places in its dataset") from None
    if kind is known[1]:
        pieces = [numbers(inner) for inner in dataset.datasets]
        if list(np.cumsum([len(piece) for piece in pieces])) != list(dataset.cumulative_sizes):
            raise NotLowered("a dataset has changed its length inside the ConcatDataset")
        joined = np.concatenate(pieces)
        return None if np.array_equal(joined, np.arange(start, _count(parts))) else joined
    samples = _torchvision_samples(dataset) if kind is known[2] else _timm_samples(dataset)
    chain, index = _chain.split(dataset.transform, from_pillow=True), _index_of(dataset, samples)
    native = chain.native.with_index(index)
    parts.append(Part(dataset, index, chain, native, dataset.target_transform, from_pillow=True))
    return None


def _count(parts: list[Part]) -> int:
    return sum(len(part.native) for part in parts)


def _torchvision_samples(dataset: Any) -> Any:
    folder = sys.modules[_FOLDER]
    is_default = all(f.__module__ == _FOLDER for f in (folder.default_loader, folder.pil_loader))
    if not is_default or dataset.loader not in (folder.default_loader, folder.pil_loader):
        raise NotLowered("the ImageFolder has a loader of its own")
    if sys.modules["torchvision"].get_image_backend() != "PIL":
        raise NotLowered("torchvision's image backend is not PIL")
    return dataset.samples


def _timm_samples(dataset: Any) -> Any:
    reader = library_class("timm.data.readers.reader_image_folder", "ReaderImageFolder")
    if type(dataset.reader) is not reader or not is_unchanged(dataset.reader):
        raise NotLowered("timm's ImageDataset does not read a folder")
    has_more = getattr(dataset, "additional_features", None) is not None
    if dataset.load_bytes or dataset.input_img_mode != "RGB" or has_more:
        raise NotLowered("timm's ImageDataset gives more than an RGB image and its label")
    return dataset.reader.samples


# Each dataset's index, with the list that it was made from, which scripts like to edit.
_indexes: weakref.WeakKeyDictionary[Any, tuple[list[Any], _native.Index]] = (
    weakref.WeakKeyDictionary()
)


def _index_of(dataset: Any, samples: Any) -> _native.Index:
    known = _indexes.get(dataset)
    problem = NotLowered("the ImageFolder's samples are not a list of (path, whole number)")
    try:
        if type(samples) is list and known and known[0] == samples:
            return known[1]
        if type(samples) is not list or any(
            type(s) is not tuple or type(s[1]) is not int for s in samples
        ):
            raise problem
        index = _native.Index.of_samples(samples)
    except (TypeError, ValueError, OverflowError, IndexError, RuntimeError):
        raise problem from None
    _indexes[dataset] = (samples.copy(), index)
    return index
