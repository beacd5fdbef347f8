"""Decides which part of a dataset's work runs natively. It is asked afresh for every pass."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.inspection import (
    forwarded_to,
    is_unchanged,
    library_class,
    names_in,
    users_functions,
)
from forkless._base.types import Function, LibraryObject, UserData
from forkless._datasets import (
    hugging_face,
    in_memory,
    lerobot,
    sample_lists,
    structure,
    timm,
    torchvision,
)
from forkless._datasets.base import NativeDataset
from forkless._torch.padding import Place, Rule
from forkless._transforms.chain import Chain, split
from forkless._transforms.steps import NotLowered, reading_a_librarys_object

# The modules that each lower one library's datasets of files.
_LIBRARIES = (torchvision, timm)
_MAX_DEPTH = 32


@dataclass
class Part:
    """One dataset of files inside what the loader was given."""

    dataset: UserData
    index: _native.Index | _native.Columns
    chain: Chain
    native: _native.Dataset
    groups: list[structure.Group]
    template: structure.Template
    target_transform: Function | None = None
    # It is torchvision's or timm's, so whatever Pillow can read must load.
    from_pillow: bool = False


@dataclass
class Route:
    """With no ``samples``, all of the dataset runs in Python, because of ``obstacle``."""

    samples: _native.Samples | None = None
    parts: list[Part] = field(default_factory=list)
    obstacle: str = ""
    # 64-bit numbers of samples among all the parts, unless it is all of them in order.
    selection: bytes | None = None
    # Every dataset that was looked into, wrappers included.
    datasets: list[object] = field(default_factory=list)
    # Whether it holds only for default batches without a sample error. The dataset makes any other.
    is_provisional: bool = False
    # What workers run in place of the dataset, if a library's object in it has been replaced.
    stand_in: UserData = None

    @property
    def is_native(self) -> bool:
        """Whether no Python has to touch a sample."""
        for part in self.parts:
            is_alike = (part.groups, part.template) == (
                self.parts[0].groups,
                self.parts[0].template,
            )
            if not (is_alike and part.chain.is_native and part.target_transform is None):
                return False
        return bool(self.parts)

    @property
    def from_pillow(self) -> bool:
        return any(part.from_pillow for part in self.parts)

    def target_keys(self) -> set[Hashable]:
        """The keys of masks, flow and boxes in its samples."""
        own = (part.dataset for part in self.parts if not part.from_pillow)
        return {key for dataset in own for key in dataset._target_keys()}

    def mixed(self, options: str) -> _native.Samples:
        """Its samples, with a config's ``mix``."""
        return _native.Samples([part.native.mixed(options) for part in self.parts], self.selection)


def route_of(config: PassConfig) -> Route:
    if config.is_iterable:
        return Route(obstacle="it is an iterable dataset")
    route = find_route(config.dataset)
    # Workers import this module, and must not import torch unless the dataset does.
    is_default = config.collate_fn is library_class("torch.utils.data", "default_collate")
    collates = config.is_batched and is_default and config.mix is None
    if route.is_provisional and not (route.is_native and collates):
        route = Route(obstacle="its batches are not made in the default way")
    if config.num_workers and not route.is_provisional:
        functions = users_functions(config.worker_init_fn)
        if any("dataset" in names_in(function) for function in functions):
            return Route(obstacle=route.obstacle or "worker_init_fn may change the dataset")
        if (stand_in := _stand_in(config.dataset)) is not config.dataset:
            route.stand_in = stand_in
    return route


def _stand_in(dataset: UserData, depth: int = 0) -> UserData:
    """The dataset itself, unless it is or holds an object whose rows can be read natively."""
    with contextlib.suppress(NotLowered):
        if hugging_face.is_lowerable(dataset):
            return hugging_face.stand_in(dataset)
        if lerobot.is_lowerable(dataset):
            return lerobot.as_own(dataset)
    is_subset = _is_torchs(dataset, "Subset")
    is_wrapper = is_subset or _is_torchs(dataset, "ConcatDataset")
    if not (is_wrapper and depth < _MAX_DEPTH and is_unchanged(dataset)):
        return dataset
    inner = [dataset.dataset] if is_subset else dataset.datasets
    replaced = [_stand_in(one, depth + 1) for one in inner]
    if all(new is old for new, old in zip(replaced, inner, strict=True)):
        return dataset
    wrapper = copy.copy(dataset)
    vars(wrapper).update({"dataset": replaced[0]} if is_subset else {"datasets": replaced})
    return wrapper


def find_route(dataset: UserData) -> Route:
    collector = _Collector()
    try:
        selection = collector.add(dataset, 0)
    except NotLowered as problem:
        return Route(obstacle=str(problem))
    chosen = None if selection is None else selection.astype(np.uint64).tobytes()
    samples = _native.Samples([part.native for part in collector.parts], chosen)
    route = Route(samples, collector.parts, selection=chosen, datasets=collector.datasets)
    route.is_provisional = any(map(hugging_face.is_lowerable, route.datasets))
    return route


def collation_rules(dataset: UserData) -> dict[Place, Rule]:
    """Those of one of forkless's datasets, also inside a ``Subset`` or a ``ConcatDataset``."""
    while _is_torchs(dataset, "Subset") or _is_torchs(dataset, "ConcatDataset"):
        dataset = dataset.dataset if hasattr(dataset, "dataset") else dataset.datasets[0]
    return dataset._collation_rules() if isinstance(dataset, NativeDataset) else {}


def loads_whole_batches(dataset: UserData) -> bool:
    """Whether it has a ``__getitems__`` of its own. That of a ``Subset`` only passes the call on."""
    while _is_torchs(dataset, "Subset"):
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def _is_torchs(dataset: object, name: str) -> bool:
    return type(dataset) is library_class("torch.utils.data", name)


class _Collector:
    """Finds the parts of a dataset. Samples are numbered through all the parts found so far."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.datasets: list[object] = []
        # The samples of all the parts.
        self._count = 0

    def add(self, dataset: UserData, depth: int) -> np.ndarray | None:
        """Gives the numbers of its samples, or None if they are all the new ones in order."""
        name = type(dataset).__name__
        self.datasets.append(dataset)
        if isinstance(dataset, NativeDataset) and type(dataset).__module__ == "forkless":
            first = self._count
            self._add_own(dataset)
            return None if dataset._selection is None else first + dataset._selection
        if hugging_face.is_lowerable(dataset):
            return self.add(hugging_face.as_table(dataset), depth + 1)
        if lerobot.is_lowerable(dataset):
            return self.add(lerobot.as_own(dataset), depth + 1)
        library = next((one for one in _LIBRARIES if one.is_lowerable(dataset)), None)
        is_wrapper = _is_torchs(dataset, "Subset") or _is_torchs(dataset, "ConcatDataset")
        if not (library or is_wrapper or in_memory.is_lowerable(dataset)):
            may_forward = depth < _MAX_DEPTH and not hasattr(dataset, "__getitems__")
            inner = forwarded_to(dataset, "__getitem__") if may_forward else None
            if inner is None:
                raise NotLowered(f"{name} is not a dataset that forkless can see into")
            return self.add(inner, depth + 1)
        if not is_unchanged(dataset):
            raise NotLowered(f"a method of {name} has been replaced")
        if library:
            with reading_a_librarys_object():
                samples = library.samples_of(dataset)
            self._add_folder(dataset, samples)
            return None
        if not is_wrapper:
            self._add_array(dataset)
            return None
        if _is_torchs(dataset, "Subset"):
            return self._add_subset(dataset, depth)
        return self._add_joined(dataset, depth)

    def _add_part(self, part: Part) -> None:
        self.parts.append(part)
        self._count += len(part.native)

    def _numbers(self, dataset: UserData, depth: int) -> np.ndarray:
        first = self._count
        selection = self.add(dataset, depth + 1)
        return np.arange(first, self._count) if selection is None else selection

    def _add_own(self, dataset: UserData) -> None:
        if any(map(callable, dataset._frames_rules())):
            raise NotLowered("a Python function chooses its frames; the decoding is still native")
        lowered = dataset._lower()
        template = dataset._template_of(lowered.groups)
        self._add_part(
            Part(dataset, dataset._index, lowered.chain, lowered.native, lowered.groups, template)
        )

    def _add_folder(self, dataset: LibraryObject, samples: object) -> None:
        chain = split(dataset.transform, {}, from_pillow=True)
        index = sample_lists.index_of(dataset, samples)
        self._add_librarys(dataset, index, chain, chain.native.with_index(index))

    def _add_array(self, dataset: LibraryObject) -> None:
        columns, channels = in_memory.columns_of(dataset)
        chain = split(dataset.transform, {"channels": channels}, from_pillow=True)
        self._add_librarys(dataset, columns, chain, chain.native.with_columns(columns, 0))

    def _add_librarys(
        self,
        dataset: LibraryObject,
        index: _native.Index | _native.Columns,
        chain: Chain,
        native: _native.Dataset,
    ) -> None:
        groups = structure.groups_of(native)
        part = Part(dataset, index, chain, native, groups, [group.name for group in groups])
        part.target_transform, part.from_pillow = dataset.target_transform, True
        self._add_part(part)

    def _add_subset(self, subset: LibraryObject, depth: int) -> np.ndarray:
        indices = np.asarray(subset.indices)
        try:
            numbers = self._numbers(subset.dataset, depth)
            if not indices.size:
                return numbers[:0]
            return np.asarray(numbers[indices.astype(np.int64, casting="same_kind")])
        except (IndexError, TypeError):
            raise NotLowered("the Subset's indices are not all places in its dataset") from None

    def _add_joined(self, joined: LibraryObject, depth: int) -> np.ndarray | None:
        first = self._count
        pieces = [self._numbers(inner, depth) for inner in joined.datasets]
        if list(np.cumsum([len(piece) for piece in pieces])) != list(joined.cumulative_sizes):
            raise NotLowered("a dataset has changed its length inside the ConcatDataset")
        numbers = np.concatenate(pieces)
        return None if np.array_equal(numbers, np.arange(first, self._count)) else numbers
