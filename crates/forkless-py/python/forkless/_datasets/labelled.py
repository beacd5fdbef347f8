"""The base of the datasets of files with labels, which a folder or a manifest lists."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from forkless import _native
from forkless._base.flags import as_flag
from forkless._base.types import Function, Json, Output, StrPath, UserData
from forkless._base.warnings import give_native_warnings
from forkless._datasets import structure
from forkless._datasets.base import NativeDataset
from forkless._datasets.paths import absolute
from forkless._torch.padding import Place, Rule
from forkless._transforms.chain import Chain, Tail, split
from forkless._transforms.steps import to_json

# The arguments of `_native.Index.read`.
IndexSource: TypeAlias = tuple[str, bool, str | None, str]
Classes: TypeAlias = Iterable[str] | Literal["own"] | None


def folder_source(root: StrPath, classes: Classes, **options: object) -> IndexSource:
    return absolute(root), False, None, to_json({"classes": _class_list(classes), **options})


def manifest_source(
    manifest: StrPath, root: StrPath | None, classes: Classes, class_names: bool, **options: object
) -> IndexSource:
    if not isinstance(root, str | os.PathLike | None):
        raise TypeError(f"root is {root!r:.100}, but must be a folder. Give the rest by name")
    options |= {"classes": _class_list(classes), "class_names": as_flag("class_names", class_names)}
    return absolute(manifest), True, None if root is None else absolute(root), to_json(options)


def _class_list(classes: Classes) -> list[str] | str | None:
    if classes is None or isinstance(classes, str):
        return classes
    if isinstance(classes, Mapping | set | frozenset) or not isinstance(classes, Iterable):
        raise TypeError(
            f"classes is {classes!r:.100}, but must be a list of names in the order of their "
            'labels, such as train.classes, or "own"'
        )
    return list(classes)


def labelled_item(
    groups: list[structure.Group],
    fields: list[_native.Array],
    tail: Tail,
    output: Output,
    *,
    first_row: bool,
    info_from: str | None = None,
) -> tuple[UserData, ...]:
    """The image or clip after the Python part of its chain, the label, and any frame indices."""
    pixels, *rest = structure.item(groups, fields).values()
    run = functools.partial(tail.run, output=output, first_row=first_row, info_from=info_from)
    has_clips = len(groups[0].nesting) > tail.takes_views
    pictures = tuple(map(run, pixels)) if has_clips else run(pixels)
    return pictures, *(structure.value(field, output, first_row=first_row) for field in rest)


class Labelled(NativeDataset[_native.Index]):
    """Files with labels. An item is ``(image, label)``."""

    classes: list[str]
    class_to_idx: dict[str, int]

    def __init__(
        self,
        source: IndexSource,
        transform: Function | None,
        options: Json,
    ) -> None:
        self.transform, self._source, self._options = transform, source, options
        self._split()
        self._index = self._read_index()
        give_native_warnings()
        self.classes = self._index.classes()
        # A copy reads the files again, in any process, and must number them as this one has.
        reading = json.loads(source[3])
        if reading["classes"] is None:
            self._source = (*source[:3], to_json(reading | {"classes": "own"}))
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def _read_index(self) -> _native.Index:
        return _native.Index.read(*self._source)

    def _split(self) -> Chain:
        return split(self.transform, self._options, from_pillow=False)

    def _bind(self, chain: Chain) -> _native.Dataset:
        return chain.native.with_index(self._index)

    def _item(
        self,
        groups: list[structure.Group],
        fields: list[_native.Array],
        tail: Tail,
        output: Output,
        *,
        first_row: bool,
    ) -> UserData:
        return labelled_item(groups, fields, tail, output, first_row=first_row)

    def _collation_rules(self) -> dict[Place, Rule]:
        # Frame indices are never padded.
        return {(2,): "raise"}

    def __len__(self) -> int:
        return len(self._index)

    @functools.cached_property
    def targets(self) -> tuple[int, ...]:
        """Every sample's label."""
        return tuple(self._index.labels())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_native.without_secrets(self._source[0])!r}, {len(self)} samples)"
