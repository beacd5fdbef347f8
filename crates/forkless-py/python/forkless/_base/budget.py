"""The memory budget as Python sees it. The counting is done by native code."""

from __future__ import annotations

import math
import numbers
import os
import weakref

from forkless import _native
from forkless._base.types import Size, public
from forkless._native import Columns, Index, Reservation


def as_bytes(size: Size, what: str) -> int:
    if isinstance(size, str):
        size = _native.parse_size(size)
    if isinstance(size, bool) or not isinstance(size, numbers.Real) or not 0 < size < 2**60:
        raise ValueError(f'{what} is {size!r}, but must be a positive size, such as "512MiB"')
    return math.ceil(size)


@public("forkless")
class Budget:
    """A hard limit on memory, which several loaders can share.

    ``size`` is a number of bytes, or text such as ``"512MiB"`` or ``"2 GB"``.

    >>> Budget("2 GB").limit_bytes
    2000000000
    """

    _is_default = False

    def __init__(self, size: Size) -> None:
        self._open(as_bytes(size, "the memory budget"))

    def _open(self, limit: int | None) -> None:
        self._process = os.getpid()
        self._ledger = _native.Budget(limit, self._is_default)
        self._limit = self._ledger.usage()[0]
        self._indexes: weakref.WeakValueDictionary[object, _native.Reservation]
        self._indexes = weakref.WeakValueDictionary()

    @property
    def _native(self) -> _native.Budget:
        """A forked child gets a ledger of its own."""
        if self._process != os.getpid():
            self._open(self._limit)
        return self._ledger

    def _charge(self, index: Index | Columns) -> Reservation:
        """Charges an index for as long as the result is kept, once for all who share it."""
        ledger = self._native
        reservation = self._indexes.get(index) or ledger.reserve_index(index.size_bytes())
        self._indexes[index] = reservation
        return reservation

    @property
    def limit_bytes(self) -> int:
        """The limit."""
        return self._limit

    @property
    def used_bytes(self) -> int:
        """The bytes charged now."""
        return self._native.usage()[1]

    @property
    def peak_bytes(self) -> int:
        """The most that has been charged at once."""
        return self._native.usage()[2]

    def __repr__(self) -> str:
        return f"Budget({self._limit})"

    def __reduce__(self) -> tuple[object, ...]:
        return (default_budget, ()) if self._is_default else (Budget, (self._limit,))

    def __deepcopy__(self, memo: object) -> Budget:
        return self


_default: list[Budget] = []


def default_budget() -> Budget:
    """The one that a process's loaders share when they are given none. It refuses nothing."""
    if not _default:
        budget = Budget.__new__(Budget)
        budget._is_default = True
        budget._open(None)
        _default.append(budget)
    return _default[0]


def as_budget(size: Size | Budget | None) -> Budget:
    if size is None:
        return default_budget()
    return size if isinstance(size, Budget) else Budget(size)
