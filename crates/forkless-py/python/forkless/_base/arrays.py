"""Tells arrays, tensors and images apart without importing torch, and walks the batches that hold them."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib.util
import mmap
import sys
from collections.abc import Callable, Mapping, MutableMapping

import numpy as np

from forkless import _native
from forkless._base.types import Function, Output, UserData


@functools.cache
def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def choose_output(output: str | None) -> Output:
    if output == "numpy" or (output is None and not has_torch()):
        return "numpy"
    if output not in (None, "torch"):
        raise ValueError(f'output is {output!r}, but must be "torch" or "numpy"')
    if not has_torch():
        raise ValueError(
            'output is "torch", but torch is not installed. Install it, or use "numpy"'
        )
    return "torch"


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_pil_image(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def from_numpy(array: np.ndarray, output: Output) -> UserData:
    if output == "numpy":
        return array
    import torch

    return torch.from_numpy(array)


def view(array: _native.Array, output: Output, *, first_row: bool = False) -> UserData:
    """The native array's own memory, which lives as long as any view of it.

    With ``first_row`` the array is a batch of one sample, and the result is that sample.
    """
    values = np.asarray(array)
    if first_row:
        values = values.reshape(array.list_shapes[0]) if array.list_shapes else values[0, ...]
    result = from_numpy(values, output)
    if array.dtype != "bfloat16":
        return result
    if output == "numpy":
        raise ValueError('NumPy has no bfloat16. Use float16, or output="torch"')
    return result.view(sys.modules["torch"].bfloat16)


def mapped(size: int) -> np.ndarray:
    """Bytes that go back to the kernel with their last view. Freed to the heap, batches would stay
    in the arena of each thread that has made some."""
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError:
        # A process may have only so many mappings.
        return np.empty(size, np.uint8)
    # Huge pages, where the kernel has them, save a fault for every 4 KiB.
    with contextlib.suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def map_leaves(
    change: Function, value: UserData, is_leaf: Callable[[object], bool] | None = None
) -> UserData:
    """Rebuilds lists, tuples and mappings around their changed contents."""
    if is_leaf and is_leaf(value):
        return change(value)
    if isinstance(value, MutableMapping):
        changed = copy.copy(value)
        changed.update({key: map_leaves(change, item, is_leaf) for key, item in value.items()})
        return changed
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(map_leaves(change, item, is_leaf) for item in value))
    if type(value) in (list, tuple):
        return type(value)(map_leaves(change, item, is_leaf) for item in value)
    return change(value)


def size_of(value: UserData, depth: int = 8, most_items: int = 256) -> int:
    """About how many bytes it keeps alive. A long list is estimated from ``most_items``."""
    if is_tensor(value):
        return int(value.numel() * value.element_size())
    if isinstance(value, np.ndarray):
        return value.nbytes
    if is_pil_image(value):
        return int(4 * value.width * value.height)
    if isinstance(value, Mapping):
        value = list(value.values())
    elif not isinstance(value, list | tuple) and hasattr(value, "__dict__"):
        value = list(vars(value).values())
    if not isinstance(value, list | tuple) or not value or depth == 0:
        return sys.getsizeof(value)
    measured = value[:: len(value) // most_items + 1]
    sizes = (size_of(item, depth - 1, most_items) for item in measured)
    return sys.getsizeof(value) + sum(sizes) * len(value) // len(measured)


def are_equal(first: UserData, second: UserData) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return are_equal(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    try:
        return bool(first.equal(second) if is_tensor(first) else np.array_equal(first, second))
    except Exception:
        return False
