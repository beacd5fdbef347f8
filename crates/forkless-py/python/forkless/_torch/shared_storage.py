"""Gives a worker process a tensor that has had ``share_memory_()``, as one that torch knows to be shared.

A mere view of the same memory would be copied by the next such call, and then no longer follow the
trainer's. The streams of ``datasets`` make that call on their epoch, whenever they are unpickled.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

from forkless._base.types import UserData
from forkless._torch import tensors


def storage_of(value: UserData) -> UserData:
    """None for anything but a bare tensor in shared memory."""
    torch = sys.modules.get("torch")
    is_bare = torch and type(value) is torch.Tensor and tensors.is_plain(value) and not vars(value)
    if not (is_bare and value.is_shared() and value.numel()) or value.is_conj() or value.is_neg():
        return None
    return value.untyped_storage()


def by_descriptor(descriptor: int, size: int) -> UserData:
    import torch

    return torch.UntypedStorage._new_shared_fd_cpu(descriptor, size)  # type: ignore[attr-defined]


def name_of(storage: UserData) -> tuple[object, ...]:
    """Only for one that was shared under the strategy ``file_system``: any other would be moved."""
    return tuple(storage._share_filename_cpu_())


def by_name(*name: UserData) -> UserData:
    import torch.multiprocessing

    set_strategy: Callable[[str], None] = torch.multiprocessing.set_sharing_strategy
    set_strategy("file_system")
    return torch.UntypedStorage._new_shared_filename_cpu(*name)


def layout_of(tensor: UserData) -> tuple[object, ...]:
    return tensor.dtype, tensor.storage_offset(), tuple(tensor.shape), tensor.stride()


def tensor_in(storage: UserData, dtype: UserData, *layout: UserData) -> UserData:
    import torch

    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, *layout)
