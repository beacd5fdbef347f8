"""The default ways to make a batch of samples that Python code has given."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from forkless._base import arrays
from forkless._base.rows import BatchRows
from forkless._base.types import UserData

# Less would waste too much of its last page.
_LEAST_MAPPED = 16 << 10
# Smaller tensors are left to torch, which gives them memory that can be resized.
_LEAST_MAPPED_TENSOR = 4 << 20


def like_sample(sample: UserData, columns: list[UserData]) -> UserData:
    """A named tuple stays one, as in torch."""
    return type(sample)(*columns) if hasattr(sample, "_fields") else columns


def numpy_convert(sample: UserData) -> UserData:
    return arrays.map_leaves(
        lambda value: value.numpy() if arrays.is_tensor(value) else value, sample
    )


def numpy_collate(samples: list[UserData]) -> UserData:
    """torch's ``default_collate``, giving arrays."""
    first = samples[0]
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, Mapping):
        return {key: numpy_collate([sample[key] for sample in samples]) for key in first}
    if isinstance(first, list | tuple):
        columns = [numpy_collate(list(column)) for column in zip(*samples, strict=True)]
        return like_sample(first, columns)
    rows = [np.asarray(sample) for sample in samples]
    first, size = rows[0], len(rows) * rows[0].nbytes
    is_plain = first.dtype.kind in "biufc" and first.dtype.isnative and first.flags.c_contiguous
    if size < _LEAST_MAPPED or not is_plain or any(row.dtype != first.dtype for row in rows):
        return np.stack(rows)
    return np.stack(rows, out=arrays.mapped(size).view(first.dtype).reshape(-1, *first.shape))


def mapped_copy(values: np.ndarray) -> np.ndarray:
    """Of bytes."""
    if values.nbytes < _LEAST_MAPPED_TENSOR:
        return values.copy()
    copy = arrays.mapped(values.nbytes)
    copy[:] = values
    return copy


def torch_collate(samples: list[UserData], rows: BatchRows | None = None) -> UserData:
    """``default_collate``, with large tensors stacked into mapped memory."""
    import torch
    from torch.utils.data._utils.collate import collate, default_collate_fn_map

    def stack(tensors: list[UserData], **options: UserData) -> UserData:
        if rows and (batch := rows.stacked(tensors)) is not None:
            return batch
        first = tensors[0]
        is_plain = type(first) is torch.Tensor and first.is_cpu and first.layout is torch.strided
        size = len(tensors) * arrays.size_of(first) if is_plain and not first.is_nested else 0
        if (
            size < _LEAST_MAPPED_TENSOR
            or not first.is_contiguous()
            or not all(_is_like(first, t) for t in tensors)
        ):
            return default_collate_fn_map[torch.Tensor](tensors, **options)
        memory = torch.from_numpy(arrays.mapped(size)).view(first.dtype)
        return torch.stack(tensors, out=memory.view(len(tensors), *first.shape))

    return collate(samples, collate_fn_map={**default_collate_fn_map, torch.Tensor: stack})


def _is_like(first: UserData, other: UserData) -> bool:
    is_same_kind = type(other) is type(first) and other.dtype == first.dtype
    return bool(is_same_kind and other.shape == first.shape and not other.requires_grad)
