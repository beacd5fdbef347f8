"""Names for the kinds of value that pass through every layer."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar

# A user's dataset, or an index, an image, a sample or a batch of one. It can be anything.
UserData: TypeAlias = Any
# A class or an object of a library that forkless does not import, so its type cannot be named.
LibraryObject: TypeAlias = Any
# A table of a config or a saved state, which native code reads as JSON.
Json: TypeAlias = dict[str, Any]

# A transform or a collate function.
Function: TypeAlias = Callable[[UserData], UserData]
Output: TypeAlias = Literal["torch", "numpy"]
StrPath: TypeAlias = str | os.PathLike[str]
Size: TypeAlias = int | float | str

_Class = TypeVar("_Class", bound=type)


def public(module: str) -> Callable[[_Class], _Class]:
    """Names the public module of a class, so that pickles and tracebacks show no private one."""

    def rename(kind: _Class) -> _Class:
        kind.__module__ = module
        return kind

    return rename
