"""Checksums of a pass's batches, by which a resumed pass knows that it has replayed the same ones."""

from __future__ import annotations

import array
import numbers
import sys
import zlib
from collections import deque
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from forkless._base.types import UserData

# About so many of an array's values are read, so that a batch of any size takes microseconds.
_MOST_VALUES = 256
# And so many of a list's items, such as the tokens of a text.
_MOST_ITEMS = 64


class Digests:
    """The checksum of the first n batches, for each n that the consumer has not passed."""

    def __init__(self, count: int = 0, digest: int = 0) -> None:
        self._first, self._digests = count, deque([digest])

    def add(self, batch_digest: int) -> None:
        self._digests.append(zlib.crc32(batch_digest.to_bytes(4, "little"), self._digests[-1]))

    def forget_before(self, count: int) -> None:
        while self._first < count and len(self._digests) > 1:
            self._digests.popleft()
            self._first += 1

    def after(self, count: int) -> int | None:
        """None if there have not been so many."""
        at = count - self._first
        return self._digests[at] if 0 <= at < len(self._digests) else None


def of_indices(indices: list[UserData]) -> int:
    try:
        return zlib.crc32(array.array("q", indices))
    except (TypeError, OverflowError):
        return of_batch(indices)


def of_batch(value: UserData, digest: int = 0) -> int:
    """Objects of unknown classes add nothing, as their text may differ from run to run."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value[:: len(value) // _MOST_ITEMS + 1]:
            digest = of_batch(item, digest)
        return digest
    if isinstance(value, str | bytes | numbers.Number):
        part = value[:_MOST_VALUES] if isinstance(value, str | bytes) else value
        return zlib.crc32(ascii(part).encode(), digest)
    return zlib.crc32(_some_values(value), digest)


def _some_values(value: UserData) -> bytes:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # Reading from a GPU would wait for it.
        is_plain = value.layout == torch.strided and not (value.is_nested or value.is_quantized)
        if not (is_plain and value.is_cpu):
            return b""
        return str(torch.take(value, torch.from_numpy(_spread(value.numel()))).tolist()).encode()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.flat[_spread(value.size)].tobytes()
    return b""


def _spread(size: int) -> NDArray[np.int64]:
    # An odd stride does not stay in one column of the images.
    return np.arange(0, size, size // _MOST_VALUES | 1, dtype=np.int64)
