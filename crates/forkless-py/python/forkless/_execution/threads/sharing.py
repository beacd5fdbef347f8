"""Tells the objects that threads may share from those that each needs a copy of."""

from __future__ import annotations

import enum
import itertools
import numbers
import os
import random
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from forkless._base import arrays

_IMMUTABLE = (
    str,
    bytes,
    numbers.Number,
    np.generic,
    np.dtype,
    range,
    slice,
    frozenset,
    os.PathLike,
    enum.Enum,
    type,
    types.ModuleType,
    types.CodeType,
    types.EllipsisType,
)
# Their objects are immutable, safe among threads, or exist in order to be shared.
_SHARED_PACKAGES = {
    *("_thread", "threading", "queue", "_queue", "multiprocessing", "concurrent", "logging"),
    *("re", "typing", "weakref", "tempfile", "unittest", "ctypes"),
    *("pyarrow", "pandas", "polars", "h5py", "zarr", "fsspec", "botocore", "lmdb"),
}
CONTAINERS = (list, dict, set, deque)


def is_a_standard_stream(value: Any) -> bool:
    return any(value is stream for stream in (sys.stdin, sys.stdout, sys.stderr))


def is_shared(value: Any) -> bool:
    if value is None or isinstance(value, _IMMUTABLE) or is_a_standard_stream(value):
        return True
    kind, torch = type(value), sys.modules.get("torch")
    package = kind.__module__.split(".")[0]
    if (
        package in _SHARED_PACKAGES
        or kind.__module__ in ("forkless._native", "torch._ops")
        or kind is object
    ):
        return True
    if kind.__name__ in (
        "Budget",
        "Cache",
        "Environment",
        "_lru_cache_wrapper",
        "_ArrayFunctionDispatcher",
        "ufunc",
    ):
        return package in ("forkless", "builtins", "functools", "numpy")
    if torch and (
        isinstance(value, torch.dtype | torch.device) or value is torch.default_generator
    ):
        return True
    return value is vars(random)["_inst"] or value is vars(np.random.mtrand)["_rand"]


def is_plain(value: Any, depth: int = 4) -> bool:
    """Whether the first few items are data. None is not: it may be a place for an open file."""
    if isinstance(value, (*_IMMUTABLE, np.ndarray)) or arrays.is_tensor(value):
        return True
    if depth == 0 or value is None:
        return False
    if isinstance(value, Mapping):
        value = value.values()
    elif not isinstance(value, (*CONTAINERS, tuple)):
        if not is_written_in_python(type(value)):
            return False
        value = getattr(value, "__dict__", {}).values()
    return all(is_plain(item, depth - 1) for item in itertools.islice(value, 16))


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return array is not None and not arrays.is_tensor(array)


def is_written_in_python(kind: type) -> bool:
    """Whether an object's whole state is in its attributes, so that it has no room for more."""
    pointers = len(list(slots(kind))) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    has_no_more = (
        kind.__basicsize__ <= object.__basicsize__ + 8 * pointers and not kind.__itemsize__
    )
    constructors = (vars(base).get("__new__") for base in kind.__mro__[:-1])
    return has_no_more and not any(
        isinstance(new, types.BuiltinFunctionType) for new in constructors
    )


def slots(kind: type) -> Iterator[Any]:
    for base in (base for base in kind.__mro__ if "__slots__" in vars(base)):
        yield from (v for v in vars(base).values() if isinstance(v, types.MemberDescriptorType))
