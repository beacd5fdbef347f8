"""Makes a native index of a library's list of paths and labels, and keeps it between passes."""

from __future__ import annotations

import weakref

from forkless import _native
from forkless._base.types import UserData
from forkless._transforms.steps import NotLowered

# Each dataset's index, with a copy of the list that it was made from, which scripts like to edit.
_indexes: weakref.WeakKeyDictionary[object, tuple[list[object], _native.Index]]
_indexes = weakref.WeakKeyDictionary()


def index_of(dataset: object, samples: UserData) -> _native.Index:
    problem = NotLowered("the ImageFolder's samples are not a list of (path, whole number)")
    if type(samples) is not list:
        raise problem
    known = _indexes.get(dataset)
    try:
        if known and known[0] == samples:
            return known[1]
        if any(type(sample) is not tuple or type(sample[1]) is not int for sample in samples):
            raise problem
        index = _native.Index.of_samples(samples)
    except (TypeError, ValueError, OverflowError, IndexError, RuntimeError):
        raise problem from None
    _indexes[dataset] = (samples.copy(), index)
    return index
