"""Finds the file behind an address of this process's memory."""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
from dataclasses import dataclass


@dataclass(frozen=True)
class FileMapping:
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


class Mappings:
    """Those of this process, as they are at first use."""

    def __init__(self, *, only_shared: bool) -> None:
        self._only_shared = only_shared

    @functools.cached_property
    def _all(self) -> list[FileMapping]:
        found = []
        with open("/proc/self/maps", errors="surrogateescape") as lines:
            for line in lines:
                addresses, rights, offset, _, inode, *path = line.rstrip("\n").split(None, 5)
                if rights.endswith("s") or not self._only_shared:
                    start, end = (int(address, 16) for address in addresses.split("-"))
                    is_writable = "w" in rights
                    found.append(
                        FileMapping(
                            start, end, is_writable, int(offset, 16), int(inode), "".join(path)
                        )
                    )
        return found

    def at(self, address: int) -> FileMapping | None:
        after = bisect.bisect_right(self._all, address, key=lambda mapping: mapping.start)
        return self._all[after - 1] if after and address < self._all[after - 1].end else None
