"""Gives a copy or a pickle of a dataset the samples of its original, whatever its files have become."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Callable
from typing import TypeAlias, TypeVar, cast

import numpy as np

from forkless import _native
from forkless._base.errors import Error
from forkless._base.types import Json

AnyIndex: TypeAlias = _native.Index | _native.Columns | _native.Cells
IndexT = TypeVar("IndexT", bound=AnyIndex)

_VERSION = 1
# An index never changes, so copies in this process share it.
_tokens: weakref.WeakKeyDictionary[AnyIndex, str] = weakref.WeakKeyDictionary()
_by_token: weakref.WeakValueDictionary[str, AnyIndex] = weakref.WeakValueDictionary()


def describe(index: AnyIndex) -> Json:
    """Plain data from which `restore` gets it back."""
    token = _tokens.setdefault(index, uuid.uuid4().hex)
    _by_token[token] = index
    described = {"version": _VERSION, "token": token, "identity": _identity(index)}
    if isinstance(index, _native.Index) and (contents := index.contents()):
        root, rows, *rest = contents
        # Worker processes share an array, where each would copy bytes.
        described["contents"] = root, np.frombuffer(rows, np.uint8), *rest
    return described


def restore(described: Json, read: Callable[[], IndexT], name: str) -> IndexT:
    """An index that was not carried whole is read again, and must be what it was."""
    if described["version"] != _VERSION:
        raise Error(f"this {name} was pickled by a later version of forkless. Upgrade forkless")
    if (alive := _by_token.get(described["token"])) is not None:
        return cast(IndexT, alive)
    if "contents" in described:
        root, rows, *rest = described["contents"]
        return cast(IndexT, _native.Index.of_contents(root, rows.tobytes(), *rest))
    index = read()
    if _identity(index) != described["identity"]:
        raise Error(
            f"the files of this {name} have changed since it was made, so its copy would have "
            "other samples or labels. Put them back, or make the dataset again"
        )
    return index


def _identity(index: AnyIndex) -> tuple[object, ...]:
    return index.fingerprints(), index.classes()
