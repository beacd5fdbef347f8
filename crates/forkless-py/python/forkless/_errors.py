"""Exceptions and warnings."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import Any

from forkless import _native


class Error(RuntimeError):
    """The base of forkless's errors."""

    __module__ = "forkless"


class SampleError(Error):
    """A sample could not be loaded. ``path`` is its file and ``index`` its place, where known.

    >>> import forkless
    >>> try:
    ...     forkless.decode_image("photos.txt")
    ... except forkless.SampleError as error:
    ...     print(error.path)
    photos.txt
    """

    __module__ = "forkless"
    _ended_a_helper = False

    def __init__(self, message: str, path: str | None = None, index: Any = None) -> None:
        Exception.__init__(self, message)
        self.path, self.index = path, index

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleError, (str(self), self.path, self.index)


class BudgetError(Error):
    """Something cannot fit. ``required_bytes`` is the smallest budget in which it would.

    >>> import forkless
    >>> try:
    ...     list(forkless.DataLoader(forkless.ImageFolder("photos"), memory_budget="64KiB"))
    ... except forkless.BudgetError as error:
    ...     print(error.required_bytes > 64 * 1024)
    True
    """

    __module__ = "forkless"
    _can_retry = False

    def __init__(self, message: str, required_bytes: int = 0) -> None:
        super().__init__(message)
        self.required_bytes = required_bytes


class ManifestError(Error):
    """A manifest or a folder cannot be read. ``path`` names it, and ``line`` may say where."""

    __module__ = "forkless"

    def __init__(self, message: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.path, self.line = path, line


class MemoryGrowthWarning(UserWarning):
    """The process's memory keeps growing, and not by anything that a loader holds."""

    __module__ = "forkless"


def also_of_type(error: SampleError, other: Exception) -> SampleError:
    """``error``, made so that an ``except`` clause written for ``other`` catches it too."""
    kind: Any = type(other)
    try:
        return _joined(kind)(str(error), error.path, error.index)
    except TypeError:
        return error


@functools.cache
def _joined(other: type) -> type[SampleError]:
    return type("SampleError", (SampleError, other), {"__module__": "forkless"})


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns from the nearest frame of the user's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "forkless":
        frame, level = frame.f_back, level + 1
    warnings.warn(f"forkless: {message}", category, stacklevel=level)


def give_native_warnings() -> None:
    for message in _native.take_warnings():
        warn(message)
