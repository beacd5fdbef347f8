"""Copies the small views in a sample, which would keep whole pictures alive while their batch waits."""

from __future__ import annotations

import numpy as np

from forkless._base import arrays
from forkless._base.types import UserData

# A view may keep so many bytes alive besides four times its own.
_HARMLESS_BYTES = 256 << 10


def compact(sample: UserData, whole: object = None) -> UserData:
    """``whole`` is known to be no view. Asking a tensor takes microseconds."""
    return arrays.map_leaves(_own_copy, sample) if _has_small_view(sample, whole, 4) else sample


def _has_small_view(value: UserData, whole: object, depth: int) -> bool:
    kind = type(value)
    if kind not in (tuple, list, dict):
        return _is_small_view(value)
    # A long list holds tokens or boxes, and would take long to search.
    if depth and len(value) <= 64:
        for item in value.values() if kind is dict else value:
            is_plain = item is whole or type(item) is int
            if not is_plain and _has_small_view(item, whole, depth - 1):
                return True
    return False


def _is_small_view(value: UserData) -> bool:
    if type(value) is np.ndarray:
        whole = getattr(value.base, "nbytes", 0)
    elif arrays.is_tensor(value) and value._base is not None:
        whole = value._base.nbytes
    else:
        return False
    return bool(whole > 4 * value.nbytes + _HARMLESS_BYTES)


def _own_copy(value: UserData) -> UserData:
    if not _is_small_view(value):
        return value
    return value.clone() if arrays.is_tensor(value) else value.copy(order="K")
