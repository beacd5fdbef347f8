"""Makes Pillow's functions give deferred images in a worker."""

from __future__ import annotations

import builtins
import functools
import importlib
import io
import os
import sys
import tarfile
import zipfile

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.inspection import is_of_package
from forkless._base.redirecting import Hook, redirect
from forkless._base.types import LibraryObject
from forkless._transforms import deferred
from forkless._transforms.image_plans import ImagePlan, Source

# Reading one of these to its end has no effect but that.
_PLAIN_FILES = (io.BytesIO, io.BufferedReader, io.FileIO, tarfile.ExFileObject, zipfile.ZipExtFile)
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PN")
# It is read without a look at its kind first, since each call hands the GIL over.
_SMALL_FILE_BYTES = 1 << 20
_NOTED_METHODS = ("convert", "crop", "resize", "transpose", "copy", "load", "tobytes")


def install() -> None:
    image, operations = sys.modules["PIL.Image"], importlib.import_module("PIL.ImageOps")
    hooks: dict[LibraryObject, Hook] = {
        image.open: _open,
        image.fromarray: _from_array,
        operations.exif_transpose: _exif_transpose,
    }
    for function, hook in hooks.items():
        if is_of_package(function, "PIL"):
            redirect(function, hook)


def may_defer(calls: context.Calls | None) -> bool:
    """Not if the script has replaced a method that a deferred image would pass over."""
    if calls is None or not calls.rules.defers_images or "PIL" not in context.LOWERED_LIBRARIES:
        return False
    if calls.is_pillow_unchanged is None:
        methods = (getattr(sys.modules["PIL.Image"].Image, name) for name in _NOTED_METHODS)
        calls.is_pillow_unchanged = all(is_of_package(method, "PIL") for method in methods)
    return calls.is_pillow_unchanged


def _open(original: Hook, *arguments: LibraryObject, **options: object) -> LibraryObject:
    is_plain = len(arguments) == 1 or (len(arguments) == 2 and arguments[1] == "r")
    if is_plain and not options and may_defer(context.calls()):
        is_path = isinstance(arguments[0], str | bytes | os.PathLike)
        file = _read_path(arguments[0]) if is_path else _read_file(arguments[0])
        if file and (image := _opened(original, file, os.fspath(arguments[0]) if is_path else "")):
            return image
    return original(*arguments, **options)


def _read_path(path: LibraryObject) -> _native.Encoded | None:
    # A script may have taught `open` other kinds of path.
    return _native.Encoded.of_file(os.fsdecode(path)) if builtins.open is io.open else None


def _read_file(file: LibraryObject) -> _native.Encoded | None:
    if type(file) not in _PLAIN_FILES or not file.seekable():
        return None
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size > _SMALL_FILE_BYTES:
        if size > _native.MAX_ENCODED_BYTES or not file.read(3).startswith(_SIGNATURES):
            return None
        file.seek(0)
    return _native.Encoded.of_bytes(file.read(size))


def _opened(original: Hook, file: _native.Encoded, name: str | bytes) -> LibraryObject:
    is_jpeg, mode, size = file.header()
    limit = sys.modules["PIL.Image"].MAX_IMAGE_PIXELS
    if limit is not None and size[0] * size[1] > limit:
        return None

    def by_pillow() -> LibraryObject:
        image = original(io.BytesIO(file.contents()))
        image.filename, image._exclusive_fp = name, True
        return image

    # A PNG may have more metadata after its pixels.
    source = Source(file, mode, size, lambda: by_pillow().info, has_exact_info=is_jpeg)
    return deferred.new(ImagePlan(source, by_pillow), _class_for(is_jpeg))


@functools.cache
def _class_for(is_jpeg: bool) -> type:
    name = "Jpeg" if is_jpeg else "Png"
    kind: type = getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    return kind


def _from_array(original: Hook, obj: LibraryObject, mode: str | None = None) -> LibraryObject:
    """Pillow shares the memory of a grey array, so only a colour one is copied here."""
    is_rgb = type(obj) is np.ndarray and obj.ndim == 3 and obj.shape[2] == 3 and obj.size
    if is_rgb and obj.dtype.char == "B" and mode in (None, "RGB") and may_defer(context.calls()):
        return deferred.new(ImagePlan(Source(obj.tobytes(), "RGB", obj.shape[1::-1])))
    return original(obj, mode)


def _exif_transpose(original: Hook, image: LibraryObject, *, in_place: bool = False) -> object:
    upright = None if in_place else deferred.turned_upright(image, original)
    return upright or original(image, in_place=in_place)
