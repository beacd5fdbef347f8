"""Lets albumentations' ``Compose`` decode only its crop of a file that ``cv2.imread`` was given.

An array cannot put off its pixels, since C code reads them unasked. So ``imread`` gives an object
that is no array, and a sample that does anything else with it is loaded again with a real one. That
is tried only for code that catches no exception and keeps nothing, and so cannot tell.
"""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.errors import Error
from forkless._base.redirecting import Hook, redirect_attributes
from forkless._base.types import LibraryObject

_IMREAD_COLOR, _IMREAD_COLOR_RGB = 1, 256
# Both BGR2RGB and RGB2BGR.
_SWAP_RED_AND_BLUE = 4
_ALL = slice(None)
_REVERSED = slice(None, None, -1)


class Unread:
    """An image file, in place of its array."""

    __slots__ = ("__weakref__", "file", "is_bgr")
    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, file: _native.Encoded, is_bgr: bool) -> None:
        self.file, self.is_bgr = file, is_bgr
        if (unread := _unread_files()) is not None:
            unread.append(weakref.ref(self))

    @property
    def shape(self) -> tuple[int, int, int]:
        width, height = self.file.header()[2]
        return height, width, 3

    def __getitem__(self, key: object) -> Unread:
        is_of_slices = type(key) is tuple and all(type(one) in (slice, type(...)) for one in key)
        if is_of_slices and key in ((_ALL, _ALL, _REVERSED), (..., _REVERSED)):
            return Unread(self.file, not self.is_bgr)
        self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        # It stays alive, so the sample is loaded again even if a library catches this.
        if (unread := _unread_files()) is not None:
            unread.append(lambda: self)
        raise Error("an image from cv2.imread has been kept beyond its sample. Keep a copy of it")

    __getattr__ = __eq__ = __hash__ = __bool__ = __repr__ = __iter__ = _refuse
    # `isinstance` asks for this.
    __class__ = property(_refuse)


def as_array(image: LibraryObject) -> LibraryObject:
    if type(image) is not Unread:
        return image
    flags = _IMREAD_COLOR if image.is_bgr else _IMREAD_COLOR_RGB
    return sys.modules["cv2"].imdecode(np.frombuffer(image.file.contents(), np.uint8), flags)


def install() -> None:
    cv2 = sys.modules["cv2"]
    hooks = {"imread": _read, "cvtColor": _convert}
    own = {name: vars(cv2)[name] for name in hooks}
    if all(type(function) is type(len) for function in own.values()):
        redirect_attributes(
            cv2,
            {name: functools.partial(hook, own[name]) for name, hook in hooks.items()},
            lambda: _unread_files() is not None,
        )


def _unread_files() -> list[Callable[[], object]] | None:
    """This sample's files whose decoding is put off, or ``None`` if none may be."""
    calls = context.calls()
    return calls.unread if calls else None


def _read(original: Hook, *arguments: LibraryObject, **options: object) -> LibraryObject:
    flags = arguments[1:] or (_IMREAD_COLOR,)
    is_plain = arguments and not options and flags in ((_IMREAD_COLOR,), (_IMREAD_COLOR_RGB,))
    is_allowed = _unread_files() is not None
    if is_plain and is_allowed and isinstance(arguments[0], str | os.PathLike):
        file = _native.Encoded.of_file(os.fsdecode(arguments[0]))
        if file and file.orientation() == 1:
            return Unread(file, is_bgr=flags == (_IMREAD_COLOR,))
    return original(*arguments, **options)


def _convert(original: Hook, *arguments: LibraryObject, **options: object) -> LibraryObject:
    is_unread = len(arguments) == 2 and type(arguments[0]) is Unread
    if is_unread and arguments[1] == _SWAP_RED_AND_BLUE and not options:
        return Unread(arguments[0].file, not arguments[0].is_bgr)
    return original(*map(as_array, arguments), **options)
