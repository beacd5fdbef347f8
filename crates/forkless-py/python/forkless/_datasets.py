"""Datasets that load without the GIL: what they have in common, and those of images."""

from __future__ import annotations

import functools
import json
import operator
import os
from collections.abc import Callable
from typing import Any

from forkless import _chain, _context, _native, _steps
from forkless._errors import SampleError, give_native_warnings
from forkless._functions import image_options

StrPath = str | os.PathLike[str]
# The arguments that read an index.
Source = tuple[str, bool, str | None, str]


def _absolute(path: StrPath) -> str:
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def folder_source(root: StrPath, **options: Any) -> Source:
    return _absolute(root), False, None, json.dumps(options)


def manifest_source(manifest: StrPath, root: StrPath | None, **options: Any) -> Source:
    return _absolute(manifest), True, None if root is None else _absolute(root), json.dumps(options)


class Labelled:
    """Files with labels. An item is ``(image, label)``."""

    transform: Callable[[Any], Any] | None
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
        self._index = _native.Index.read(*source)
        give_native_warnings()
        self.classes = self._index.classes()
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def _split(self) -> _chain.Chain:
        return _chain.split(self.transform, from_pillow=False, **self._options)

    @functools.cached_property
    def targets(self) -> tuple[int, ...]:
        """Every sample's label."""
        return tuple(self._index.labels())

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = range(len(self))[operator.index(index)]
        try:
            return self._load(*self._index[index])
        except SampleError as error:
            error.index = index
            raise

    def _load(self, path: str, label: int) -> tuple[Any, ...]:
        chain = self._split()
        return chain.tail.run(_steps.decode(chain.native, path), _context.output()), label

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_index": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _index=_native.Index.read(*state["_source"]))

    def __copy__(self) -> Labelled:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._source[0]!r}, {len(self)} samples)"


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
    ) -> None:
        self.root = root
        options = image_options(
            channels=channels, exif=exif, dtype=dtype, layout=layout, max_pixels=max_pixels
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
            channels=channels, exif=exif, dtype=dtype, layout=layout, max_pixels=max_pixels
        )
        super().__init__(source, transform, options)
