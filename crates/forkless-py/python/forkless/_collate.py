"""Makes batches of the samples that Python code has given."""

from __future__ import annotations

import contextlib
import mmap
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from forkless import _arrays

# Less would waste too much of its last page.
_LEAST_MAPPED = 16 << 10
# Smaller tensors are left to torch, which gives them memory that can be resized.
_LEAST_MAPPED_TENSOR = 4 << 20


@dataclass
class Unequal:
    """Collates samples whose shapes differ, as the engine does."""

    stack: Callable[[list[Any]], Any]
    # The loader's: "raise", "pad" or "list".
    setting: str
    # By a field's keys: "list" or "raise" whatever the setting, or the number to pad it with.
    exceptions: dict[tuple[Any, ...], str | int]

    def __call__(self, samples: list[Any], place: tuple[Any, ...] = (), rule: str | int = 0) -> Any:
        first, rule = samples[0], self.exceptions.get(place, rule)
        if isinstance(first, Mapping):
            return {key: self([s[key] for s in samples], (*place, key), rule) for key in first}
        if isinstance(first, list | tuple):
            columns = enumerate(zip(*samples, strict=True))
            return _like(first, [self(list(column), (*place, at), rule) for at, column in columns])
        way = rule if isinstance(rule, str) else self.setting
        if way == "raise" or not getattr(first, "ndim", 0):
            return self.stack(samples)
        if way == "list":
            return [self.stack([sample])[0] for sample in samples]
        shapes = [tuple(np.shape(sample)) for sample in samples]
        if other := [shape for shape in shapes if len(shape) != first.ndim]:
            field = "sample" + "".join(f"[{key!r}]" for key in place)
            raise ValueError(
                f"cannot pad {field}: it has the shapes {shapes[0]} and {other[0]}, which differ in "
                'their number of axes. Reshape it, also when it is empty, or set unequal to "list"'
            )
        shape = [len(samples), *map(max, zip(*shapes, strict=True))]
        # Of the type that stacking them all would give.
        like = self.stack([sample[:0].reshape(0) for sample in samples])
        if _arrays.is_tensor(like):
            batch, convert = like.new_full(shape, rule), sys.modules["torch"].as_tensor
        else:
            batch, convert = np.full(shape, rule, like.dtype), np.asarray
        for row, sample in zip(batch, samples, strict=True):
            row[tuple(map(slice, sample.shape))] = convert(sample)
        return batch


def _like(sample: Any, columns: list[Any]) -> Any:
    """A named tuple stays one, as in torch."""
    return type(sample)(*columns) if hasattr(sample, "_fields") else columns


def numpy_convert(sample: Any) -> Any:
    return _arrays.map_leaves(
        lambda value: value.numpy() if _arrays.is_tensor(value) else value, sample
    )


def numpy_collate(samples: list[Any]) -> Any:
    """torch's ``default_collate``, giving arrays."""
    first = samples[0]
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, Mapping):
        return {key: numpy_collate([sample[key] for sample in samples]) for key in first}
    if isinstance(first, list | tuple):
        columns = [numpy_collate(list(column)) for column in zip(*samples, strict=True)]
        return _like(first, columns)
    arrays = [np.asarray(sample) for sample in samples]
    first, size = arrays[0], len(arrays) * arrays[0].nbytes
    is_plain = first.dtype.kind in "biufc" and first.dtype.isnative and first.flags.c_contiguous
    if size < _LEAST_MAPPED or not is_plain or any(array.dtype != first.dtype for array in arrays):
        return np.stack(arrays)
    return np.stack(arrays, out=_mapped(size).view(first.dtype).reshape(-1, *first.shape))


def _mapped(size: int) -> Any:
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


def torch_collate(samples: list[Any]) -> Any:
    """``default_collate``, with large tensors stacked into mapped memory."""
    import torch
    from torch.utils.data._utils.collate import collate, default_collate_fn_map

    def stack(tensors: list[Any], **options: Any) -> Any:
        first = tensors[0]
        is_plain = type(first) is torch.Tensor and first.is_cpu and first.layout is torch.strided
        size = len(tensors) * _arrays.size_of(first) if is_plain and not first.is_nested else 0
        if (
            size < _LEAST_MAPPED_TENSOR
            or not first.is_contiguous()
            or not all(_is_like(first, t) for t in tensors)
        ):
            return default_collate_fn_map[torch.Tensor](tensors, **options)
        memory = torch.from_numpy(_mapped(size)).view(first.dtype)
        return torch.stack(tensors, out=memory.view(len(tensors), *first.shape))

    return collate(samples, collate_fn_map={**default_collate_fn_map, torch.Tensor: stack})


def _is_like(first: Any, other: Any) -> bool:
    is_same_kind = type(other) is type(first) and other.dtype == first.dtype
    return bool(is_same_kind and other.shape == first.shape and not other.requires_grad)
