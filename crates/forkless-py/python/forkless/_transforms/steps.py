"""Steps: the native form of transforms, as a config's `transforms` has them."""

from __future__ import annotations

import contextlib
import enum
import functools
import json
from collections.abc import Iterator
from typing import TypeAlias

from forkless import _native
from forkless._base.types import Json, LibraryObject

Step: TypeAlias = Json
# A filter's name, or a constant of ours, torchvision's or Pillow's.
Interpolation: TypeAlias = str | int | enum.Enum
TO_TENSOR: Step = {"type": "ToTensor"}

_FILTERS_BY_NUMBER: dict[object, str] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


class Form(enum.Enum):
    """What an image is between two transforms."""

    PIL = enum.auto()
    BYTES = enum.auto()
    FLOATS = enum.auto()


class NotLowered(Exception):
    """Says why a transform or a dataset stays in Python."""


@contextlib.contextmanager
def reading_a_librarys_object() -> Iterator[None]:
    """Another version of the library may have other attributes. Its object then stays in Python."""
    try:
        yield
    except AttributeError as error:
        raise NotLowered(f"forkless does not know this version of it: {error}") from None


def filter_name(interpolation: Interpolation) -> str:
    value = getattr(interpolation, "value", interpolation)
    name = _FILTERS_BY_NUMBER.get(value, str(value).lower())
    # On Pillow's images torchvision's two are the same.
    return "nearest" if name == "nearest-exact" else name


def _as_list(value: LibraryObject) -> object:
    if not hasattr(value, "tolist"):
        raise ValueError(f"{value!r} is not a number or a list of numbers")
    return value.tolist()


to_json = json.JSONEncoder(default=_as_list).encode
_parse = functools.lru_cache(maxsize=256)(_native.Chain)


def native_chain(steps: list[Step], **options: object) -> _native.Chain:
    """Raises ValueError if the steps cannot work. ``options`` are keys of a config's dataset."""
    return _parse(to_json({"transforms": steps, **options}))
