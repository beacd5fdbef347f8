"""Page-locked batches, and copying them to a device ahead of use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from forkless import _arrays, _native
from forkless._run import Loaded, Source

DRIVER = "libcuda.so.1"


def has_accelerator() -> bool:
    import torch

    accelerator = getattr(torch, "accelerator", torch.cuda)
    return bool(accelerator.is_available()) and not torch.backends.mps.is_available()


def pin_with_torch(device: Any) -> Callable[[Any], Any]:
    """For what Python code allocates. A worker must not pin for another device than the caller's."""
    import torch
    from torch.utils.data._utils.pin_memory import pin_memory

    if not torch.cuda.is_available():
        return pin_memory
    index = torch.cuda.current_device() if device is None or device.index is None else device.index

    def pin(batch: Any) -> Any:
        with torch.cuda.device(index):
            return pin_memory(batch)

    return pin


def native_pinning(pin: Callable[[Any], Any]) -> _native.Pinning | None:
    """None unless the accelerator is NVIDIA's."""
    import torch

    if not torch.cuda.is_available() or torch.version.hip:
        return None
    # Makes torch start the device's context, in which pages are then locked.
    pin(torch.zeros(1))
    return _native.Pinning(DRIVER)


class OnDevice:
    """Copies the next batch on a side stream while the caller works on this one."""

    def __init__(self, source: Source, device: Any) -> None:
        import torch

        self._source, self._device = source, device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._ahead: Callable[[], Loaded | None] | None = None

    def take(self) -> Loaded | None:
        finish, self._ahead = self._ahead or self._start(), None
        loaded = finish()
        if self._stream and self._source.is_ready():
            try:
                self._ahead = self._start()
            except Exception as error:
                self._ahead = functools.partial(_raise, error)
        return loaded

    def is_ready(self) -> bool:
        return self._ahead is not None

    def close(self) -> None:
        self._ahead = None
        self._source.close()

    def _start(self) -> Callable[[], Loaded | None]:
        """Queues the copy, and returns what makes the caller's stream wait for it."""
        import torch

        loaded, stream = self._source.take(), self._stream
        if loaded is None:
            return lambda: None
        copies: list[Any] = []

        def copy_ahead(value: Any) -> Any:
            # The memory of anything else cannot be tied to the caller's stream, so it moves there.
            if not _arrays.is_tensor(value) or value.layout is not torch.strided or value.is_nested:
                return value
            copies.append(value.to(self._device, non_blocking=True))
            return copies[-1]

        def move_the_rest() -> Loaded:
            loaded.batch = _map_movable(lambda value: value.to(self._device), loaded.batch)
            return loaded

        if stream is None:
            return move_the_rest
        with torch.cuda.stream(stream):
            loaded.batch = _map_movable(copy_ahead, loaded.batch)
            copied = stream.record_event()

        def finish() -> Loaded:
            callers = torch.cuda.current_stream(self._device)
            callers.wait_event(copied)
            for tensor in copies:
                # Or the allocator could give its memory to the side stream while it is in use.
                tensor.record_stream(callers)
            return move_the_rest()

        return finish


def _map_movable(change: Callable[[Any], Any], batch: Any) -> Any:
    def can_move(value: Any) -> bool:
        return callable(getattr(value, "to", None))

    # A PackedSequence is a tuple, of which one tensor must stay on the CPU.
    return _arrays.map_leaves(
        lambda value: change(value) if can_move(value) else value,
        batch,
        is_leaf=lambda value: isinstance(value, tuple) and can_move(value),
    )


def _raise(error: Exception) -> None:
    raise error
