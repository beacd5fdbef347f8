"""Pickles tensors as NumPy arrays.

torch's own pickle of a tensor holds its whole storage, and that of ``torch.multiprocessing`` moves
the storage into shared memory.
"""

from __future__ import annotations

import sys

import numpy as np

from forkless._base.types import UserData


def is_plain(value: UserData) -> bool:
    """Whether it is a tensor that an array and a class describe in full."""
    torch = sys.modules.get("torch")
    if torch is None or not issubclass(type(value), torch.Tensor):
        return False
    if type(value).__reduce_ex__ is not torch.Tensor.__reduce_ex__:
        return False
    with torch._C.DisableTorchFunction():
        is_special = value.requires_grad or value.is_nested or value.is_quantized
        return bool(value.is_cpu and value.layout is torch.strided and not is_special)


def as_array(tensor: UserData) -> np.ndarray:
    """Its memory. A type that NumPy lacks is viewed as whole numbers."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        plain = tensor.as_subclass(torch.Tensor).resolve_conj().resolve_neg()
        try:
            array: np.ndarray = plain.numpy()
        except TypeError:
            array = plain.view(getattr(torch, f"int{8 * plain.element_size()}")).numpy()
    return array


def reduce(value: UserData) -> tuple[object, ...] | None:
    """None for anything but a plain tensor."""
    if not is_plain(value):
        return None
    return (
        of_array,
        (as_array(value), value.dtype, type(value)),
        vars(value) or None,
        None,
        None,
        _set_attributes,
    )


def of_array(array: np.ndarray, dtype: UserData, kind: type) -> UserData:
    import torch

    tensor = torch.from_numpy(array)
    tensor = tensor if tensor.dtype is dtype else tensor.view(dtype)
    return tensor if kind is torch.Tensor else tensor.as_subclass(kind)


def _set_attributes(tensor: object, attributes: dict[str, object]) -> None:
    vars(tensor).update(attributes)
