"""The file in memory that holds a snapshot's large data for all worker processes.

It has no name, so it is not in /dev/shm and ends with its last user. Each worker maps it
copy-on-write, which makes a write private, as after a fork.
"""

from __future__ import annotations

import io
import mmap
import os
from collections.abc import Callable

import numpy as np

from forkless import _native

_ALIGNMENT = 64
_PIECE_BYTES = 4 << 20


class OwnedFile(io.FileIO):
    """It is meant to be closed with its last reference, so that gives no ResourceWarning."""

    def __del__(self) -> None:
        self.close()


class SharedFile:
    def __init__(self, reserve: Callable[[int], None]) -> None:
        """``reserve`` is told of bytes before they are written, and raises if they do not fit."""
        self.file = OwnedFile(_native.memory_file("forkless-dataset"), "r+")
        self.size = 0
        self._reserve = reserve

    def align(self) -> int:
        """Starts a new entry, and gives its offset."""
        self.size += -self.size % _ALIGNMENT
        return self.size

    def write(self, data: bytes) -> None:
        self._reserve(len(data))
        self._write(memoryview(data))

    def write_array(self, array: np.ndarray) -> int:
        """Writes its elements in C's order, without a whole copy on the way. Gives the offset."""
        self._reserve(array.nbytes)
        offset = self.align()
        if array.flags.c_contiguous:
            self._write(array.reshape(-1).view(np.uint8).data)
            return offset
        rows = max(_PIECE_BYTES * len(array) // array.nbytes, 1)
        for start in range(0, len(array), rows):
            piece = np.ascontiguousarray(array[start : start + rows])
            self._write(piece.reshape(-1).view(np.uint8).data)
        return offset

    def _write(self, data: memoryview) -> None:
        while data:
            written = os.pwrite(self.file.fileno(), data, self.size)
            self.size += written
            data = data[written:]


def map_privately(descriptor: int) -> memoryview:
    return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))


def bytes_in(mapped: memoryview, offset: int, length: int) -> memoryview:
    return mapped[offset : offset + length]


def array_in(
    memory: memoryview | mmap.mmap,
    offset: int,
    dtype: np.dtype[np.generic],
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None = None,
) -> np.ndarray:
    return np.ndarray(shape, dtype, memory, offset, strides)
