"""The exceptions and warning categories that users catch. Native code raises them by name."""

from __future__ import annotations

import functools

from forkless._base.types import UserData, public


@public("forkless")
class Error(RuntimeError):
    """The base of forkless's errors."""


@public("forkless")
class SampleError(Error):
    """A sample could not be loaded. ``path`` is its file and ``index`` its place, where known.

    >>> import forkless
    >>> try:
    ...     forkless.decode_image("photos.txt")
    ... except forkless.SampleError as error:
    ...     print(error.path)
    photos.txt
    """

    # Whether the file crashed or hung a helper process, so that Pillow must not be given it.
    _ended_a_helper = False

    def __init__(self, message: str, path: str | None = None, index: UserData = None) -> None:
        Exception.__init__(self, message)
        self.path, self.index = path, index

    def __reduce__(self) -> tuple[object, ...]:
        return SampleError, (str(self), self.path, self.index)


@public("forkless")
class BudgetError(Error):
    """Something cannot fit. ``required_bytes`` is the smallest budget in which it would.

    >>> import forkless
    >>> try:
    ...     list(forkless.DataLoader(forkless.ImageFolder("photos"), memory_budget="64KiB"))
    ... except forkless.BudgetError as error:
    ...     print(error.required_bytes > 64 * 1024)
    True
    """

    # Whether the batch is still next, as it is when held batches leave no room for it.
    _can_retry = False

    def __init__(self, message: str, required_bytes: int = 0) -> None:
        super().__init__(message)
        self.required_bytes = required_bytes


@public("forkless")
class ManifestError(Error):
    """A manifest or a folder cannot be read. ``path`` names it, and ``line`` may say where."""

    def __init__(self, message: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.path, self.line = path, line


@public("forkless")
class MemoryGrowthWarning(UserWarning):
    """The process's memory keeps growing, and not by anything that a loader holds."""


def also_of_type(error: SampleError, other: Exception) -> SampleError:
    """``error``, made so that an ``except`` clause written for ``other`` catches it too."""
    kind: type = type(other)
    try:
        return sample_error_and(kind)(str(error), error.path, error.index)
    except TypeError:
        return error


@functools.cache
def sample_error_and(other: type) -> type[SampleError]:
    return type("SampleError", (SampleError, other), {"__module__": "forkless"})


def describe(error: BaseException) -> str:
    """Its type and its message. The ``repr`` of an ``OSError`` leaves out the file."""
    return f"{type(error).__name__}: {error}"
