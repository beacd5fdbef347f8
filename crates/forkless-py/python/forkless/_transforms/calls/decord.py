"""Serves ``get_batch`` of decord's readers from our decoder, where that gives the same pixels.

decord still opens the file, so its length, its rate and its errors are decord's own.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.inspection import is_of_package
from forkless._base.redirecting import Hook, redirect
from forkless._base.types import LibraryObject
from forkless._transforms.deferred import NATIVE_FAILURES
from forkless._transforms.steps import to_json

_PATH, _OWED = "_forkless_path", "_forkless_owed"
# Whether the two decoders have agreed on a frame of each kind of video. They use two FFmpegs.
_is_same: dict[str, bool] = {}


def install() -> None:
    reader = sys.modules["decord"].VideoReader
    hooks: dict[str, Hook] = {"__init__": _open, "get_batch": _get_batch}
    hooks |= dict.fromkeys(("next", "skip_frames"), _from_its_place)
    hooks |= dict.fromkeys(("seek", "seek_accurate"), _to_a_place)
    if all(is_of_package(getattr(reader, name), "decord") for name in hooks):
        for name, hook in hooks.items():
            redirect(getattr(reader, name), hook)


def _open(original: Hook, reader: object, *arguments: object, **options: LibraryObject) -> None:
    original(reader, *arguments, **options)
    given = dict(zip(("uri", "ctx", "width", "height"), arguments, strict=False)) | options
    is_on_cpu = getattr(given.get("ctx"), "device_type", 1) == 1
    is_whole = (given.get("width", -1), given.get("height", -1)) == (-1, -1)
    path = given["uri"]
    if context.calls() and is_on_cpu and is_whole and type(path) is str and os.path.isfile(path):
        vars(reader)[_PATH] = os.path.abspath(path)


def _get_batch(original: Hook, reader: LibraryObject, indices: LibraryObject) -> LibraryObject:
    reader.__dict__.pop(_OWED, None)
    if (path := vars(reader).get(_PATH)) and context.calls():
        indices = reader._validate_indices(indices)
        with contextlib.suppress(*NATIVE_FAILURES):
            if indices.ndim == 1 and indices.size and _may_serve(original, reader, path):
                frames = sys.modules["decord.ndarray"].array(_decode(path, indices.tolist()))
                reader.__dict__[_OWED] = functools.partial(original, indices=indices[-1:])
                return sys.modules["decord.bridge"].bridge_out(frames)
    return original(reader, indices)


def _may_serve(get_batch: Hook, reader: LibraryObject, path: str) -> bool:
    found = _native.plain_video(path, *_context()[1:])
    if found is None or found[0] != len(reader):
        return False
    if found[1] not in _is_same:
        theirs = get_batch(reader, [0])
        theirs = theirs.asnumpy() if hasattr(theirs, "asnumpy") else np.asarray(theirs)
        _is_same[found[1]] = np.array_equal(theirs, _decode(path, [0]))
    return _is_same[found[1]]


def _decode(path: str, indices: list[int]) -> np.ndarray:
    options = {"frames": {"type": "Indices", "indices": indices}, "layout": "THWC"}
    return np.asarray(_native.Chain(to_json(options)).on_source(path, _context())[0])


def _context() -> context.NativeCall:
    """decord has read the file in this process, so helpers are used only if they were asked for."""
    calls = context.calls()
    reader = context.reader() if calls and calls.rules.isolates else None
    return _native.Stream(0), context.budget()._native, reader


def _from_its_place(
    original: Hook, reader: object, *arguments: object, **options: object
) -> object:
    """decord must first get to where the batch that we have served would have left it."""
    if catch_up := vars(reader).pop(_OWED, None):
        catch_up(reader)
    return original(reader, *arguments, **options)


def _to_a_place(original: Hook, reader: object, *arguments: object, **options: object) -> object:
    vars(reader).pop(_OWED, None)
    return original(reader, *arguments, **options)
