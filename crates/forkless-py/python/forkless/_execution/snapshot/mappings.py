"""Tells memory that is shared with other processes on purpose, and finds the file behind it.

That covers memory maps, ``multiprocessing``'s values and arrays, and ``share_memory_()``.
"""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import functools
import mmap
import os
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    is_writable: bool
    offset: int
    inode: int
    path: str

    def open(self) -> int:
        """A new descriptor of its file, which may have no name any more. Raises OSError."""
        flags = os.O_RDWR if self.is_writable else os.O_RDONLY
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                link = f"/proc/self/fd/{name}"
                if os.readlink(link) == self.path and os.stat(link).st_ino == self.inode:
                    return os.open(link, flags)
        if os.stat(self.path).st_ino != self.inode:
            raise OSError(f"{self.path} has been replaced")
        return os.open(self.path, flags)


class SharedMappings:
    """Those of this process, as they are at first use."""

    @functools.cached_property
    def _all(self) -> list[Mapping]:
        found = []
        with open("/proc/self/maps", errors="surrogateescape") as lines:
            for line in lines:
                addresses, rights, offset, _, inode, *path = line.rstrip("\n").split(None, 5)
                if rights.endswith("s"):
                    start, end = (int(address, 16) for address in addresses.split("-"))
                    is_writable = "w" in rights
                    found.append(
                        Mapping(start, end, is_writable, int(offset, 16), int(inode), "".join(path))
                    )
        return found

    def at(self, address: int) -> Mapping | None:
        after = bisect.bisect_right(self._all, address, key=lambda mapping: mapping.start)
        return self._all[after - 1] if after and address < self._all[after - 1].end else None

    def of_array(self, array: np.ndarray) -> Mapping | None:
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
