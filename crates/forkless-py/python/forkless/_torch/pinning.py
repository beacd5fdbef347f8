"""Page-locks batches, so that they can be copied to a GPU while the CPU goes on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from forkless import _native
from forkless._base.config import PassConfig
from forkless._base.types import Function, UserData
from forkless._base.warnings import warn_in_torchs_words

if TYPE_CHECKING:
    import torch

DRIVER = "libcuda.so.1"


def has_accelerator() -> bool:
    import torch

    accelerator = getattr(torch, "accelerator", torch.cuda)
    return bool(accelerator.is_available()) and not torch.backends.mps.is_available()


def pin_function(config: PassConfig) -> Function | None:
    """What page-locks a batch, if the pass is to do so."""
    goes_to_cuda = config.device is not None and config.device.type == "cuda"
    if config.output != "torch" or not (config.pin_memory or goes_to_cuda):
        return None
    if has_accelerator():
        return pin_with_torch(config.device)
    if config.pin_memory:
        warn_in_torchs_words("'pin_memory' argument is set as true but no accelerator is found")
    return None


def pin_with_torch(device: torch.device | None) -> Function:
    """For what Python code allocates. A worker must not pin for another device than the caller's."""
    import torch
    from torch.utils.data._utils.pin_memory import pin_memory

    if not torch.cuda.is_available():
        return pin_memory
    index = torch.cuda.current_device() if device is None or device.index is None else device.index

    def pin(batch: UserData) -> UserData:
        with torch.cuda.device(index):
            return pin_memory(batch)

    return pin


def native_pinning(pin: Function) -> _native.Pinning | None:
    """None unless the accelerator is NVIDIA's."""
    import torch

    if not torch.cuda.is_available() or torch.version.hip:
        return None
    # Makes torch start the device's context, in which pages are then locked.
    pin(torch.zeros(1))
    return _native.Pinning(DRIVER)
