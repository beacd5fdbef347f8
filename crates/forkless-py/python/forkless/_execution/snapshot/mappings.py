"""Tells memory that is shared with other processes on purpose, and finds the file behind it.

That covers memory maps, ``multiprocessing``'s values and arrays, and ``share_memory_()``.
"""

from __future__ import annotations

import ctypes
import mmap
import os

import numpy as np

from forkless._base.mappings import FileMapping, Mappings


class SharedMappings(Mappings):
    def __init__(self) -> None:
        super().__init__(only_shared=True)

    def of_array(self, array: np.ndarray) -> FileMapping | None:
        owner: object = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return None if owner is None or not array.size else self.at(array.ctypes.data)


def is_ctypes_data(kind: type) -> bool:
    return issubclass(kind, ctypes._SimpleCData | ctypes.Array | ctypes.Structure)


def map_shared(descriptor: int, offset: int, length: int, is_writable: bool) -> mmap.mmap:
    """A mapping ends at a page's end, which may be past that of its file."""
    length = min(length, os.fstat(descriptor).st_size - offset)
    access = mmap.ACCESS_WRITE if is_writable else mmap.ACCESS_READ
    return mmap.mmap(descriptor, length, access=access, offset=offset)
