"""Datasets that load without the GIL: what they have in common, and those of images."""

from __future__ import annotations

import functools
import json
import operator
import os
from collections.abc import Callable
from typing import Any

from forkless import _arrays, _chain, _context, _native, _structure
from forkless._errors import SampleError, give_native_warnings
from forkless._functions import image_options

StrPath = str | os.PathLike[str]
# The arguments that read an index.
Source = tuple[str, bool, str | None, str]


def is_url(path: StrPath) -> bool:
    return isinstance(path, str) and path.startswith(("s3://", "http://", "https://"))


def absolute(path: StrPath, folder: str | None = None) -> str:
    return (
        str(path) if is_url(path) else os.path.join(folder or os.getcwd(), os.path.expanduser(path))
    )


def folder_source(root: StrPath, **options: Any) -> Source:
    return absolute(root), False, None, json.dumps(options)


def manifest_source(manifest: StrPath, root: StrPath | None, **options: Any) -> Source:
    if not isinstance(root, str | os.PathLike | None):
        raise TypeError(f"root is {root!r:.100}, but must be a folder. Give the rest by name")
    return absolute(manifest), True, None if root is None else absolute(root), json.dumps(options)


class Native:
    """A native index or native columns, and a transform."""

    transform: Callable[[Any], Any] | None
    _index: Any

    def _read_index(self) -> Any:
        raise NotImplementedError

    def _split(self) -> _chain.Chain:
        raise NotImplementedError

    def _bind(self, chain: _chain.Chain) -> _native.Dataset:
        return chain.native.with_index(self._index)

    def _frames_rules(self) -> list[Any]:
        """That of each field of videos."""
        return []

    def _choosers(self) -> list[Any]:
        return []

    def _item(
        self,
        groups: list[_structure.Group],
        fields: list[_native.Array],
        tail: _chain.Tail,
        output: _arrays.Output,
        *,
        first_row: bool,
    ) -> Any:
        return labelled_item(groups, fields, tail, output, first_row=first_row)

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> Any:
        index, chain = range(len(self))[operator.index(index)], self._split()
        dataset = self._bind(chain)
        try:
            fields = dataset.load(index, self._choosers(), _context.for_native())
            groups = _structure.groups_of(dataset)
            return self._item(groups, fields, chain.tail, _context.output(), first_row=False)
        except SampleError as error:
            error.index = index
            raise

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_index": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._index = self._read_index()

    def __copy__(self) -> Native:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied


def labelled_item(
    groups: list[_structure.Group],
    fields: list[_native.Array],
    tail: _chain.Tail,
    output: _arrays.Output,
    *,
    first_row: bool,
    info_from: str | None = None,
) -> tuple[Any, ...]:
    """The image or clip after the Python part of its chain, the label, and any frame indices."""
    pixels, *rest = _structure.item(groups, fields).values()
    run = functools.partial(tail.run, output=output, first_row=first_row, info_from=info_from)
    has_clips = len(groups[0].nesting) > tail.takes_views
    pictures = tuple(map(run, pixels)) if has_clips else run(pixels)
    return pictures, *(_structure.value(field, output, first_row=first_row) for field in rest)


class Labelled(Native):
    """Files with labels. An item is ``(image, label)``."""

    classes: list[str]
    class_to_idx: dict[str, int]

    def __init__(
        self,
        source: Source,
        transform: Callable[[Any], Any] | None,
        options: dict[str, Any],
    ) -> None:
        self.transform, self._source, self._options = transform, source, options
        self._split()
        self._index = self._read_index()
        give_native_warnings()
        self.classes = self._index.classes()
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def _read_index(self) -> _native.Index:
        return _native.Index.read(*self._source)

    def _split(self) -> _chain.Chain:
        return _chain.split(self.transform, from_pillow=False, **self._options)

    @functools.cached_property
    def targets(self) -> tuple[int, ...]:
        """Every sample's label."""
        return tuple(self._index.labels())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_native.without_secrets(self._source[0])!r}, {len(self)} samples)"


class ImageFolder(Labelled):
    """A folder with a subfolder for each class, with torchvision's classes and order.

    Args:
        root: The folder.
        transform: forkless's or torchvision's transforms, or any function. Images are RGB uint8
            ``[C, H, W]`` until it says otherwise.
        channels: ``"rgb"`` or ``"gray"``.
        exif: Turn images upright by their EXIF orientation first.
        dtype: ``"float16"`` or ``"bfloat16"`` in place of float32.
        layout: ``"CHW"`` or ``"HWC"``.
        max_pixels: A larger image is a :class:`SampleError`. The default is 2**28.
        reduced_decode: Decode a JPEG at a half, a quarter or an eighth of its size where a resize
            allows. It is faster on large photos, and changes their pixels a little.

    >>> dataset = ImageFolder("photos")
    >>> image, label = dataset[0]
    >>> tuple(image.shape), dataset.classes[label]
    ((3, 40, 60), 'cats')
    """

    __module__ = "forkless"

    def __init__(
        self,
        root: StrPath,
        transform: Callable[[Any], Any] | None = None,
        *,
        channels: str = "rgb",
        exif: bool = False,
        dtype: Any = None,
        layout: str = "CHW",
        max_pixels: int | None = None,
        reduced_decode: bool = False,
    ) -> None:
        self.root = root
        options = image_options(
            channels=channels,
            exif=exif,
            dtype=dtype,
            layout=layout,
            max_pixels=max_pixels,
            reduced_decode=reduced_decode,
        )
        super().__init__(folder_source(root), transform, options)


class ImageList(Labelled):
    """The images that a text file lists, one ``path label`` a line.

    Args:
        manifest: The file. Its delimiter, header and encoding are detected.
        root: Where relative paths start. The default is the manifest's folder.
        transform: As for :class:`ImageFolder`, like ``channels`` and what follows it.
        path_column: A heading, or a number from 1, if detection is not enough.
        label_column: Likewise, or ``""`` for no labels, which makes them -1.
        class_names: Take every label as a name, even one that looks like a number.

    >>> ImageList("photos.txt").targets
    (0, 0, 1, 1)
    """

    __module__ = "forkless"

    def __init__(
        self,
        manifest: StrPath,
        root: StrPath | None = None,
        transform: Callable[[Any], Any] | None = None,
        *,
        path_column: str | int | None = None,
        label_column: str | int | None = None,
        class_names: bool = False,
        channels: str = "rgb",
        exif: bool = False,
        dtype: Any = None,
        layout: str = "CHW",
        max_pixels: int | None = None,
        reduced_decode: bool = False,
    ) -> None:
        self.manifest, self.root = manifest, root
        source = manifest_source(
            manifest,
            root,
            path_column=path_column,
            label_column=label_column,
            class_names=class_names,
        )
        options = image_options(
            channels=channels,
            exif=exif,
            dtype=dtype,
            layout=layout,
            max_pixels=max_pixels,
            reduced_decode=reduced_decode,
        )
        super().__init__(source, transform, options)
