"""Copies batches to a device. On CUDA a copy runs on a side stream, beside the caller's work."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from forkless._base import arrays
from forkless._base.types import Function, UserData

if TYPE_CHECKING:
    import torch


class DeviceCopier:
    def __init__(self, device: torch.device) -> None:
        import torch

        self._device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    @property
    def copies_ahead(self) -> bool:
        return self._stream is not None

    def start(self, batch: UserData) -> Callable[[], UserData]:
        """Queues the copy. The result makes the caller's stream wait for it, and gives the batch."""
        import torch

        stream = self._stream
        if stream is None:
            return lambda: self._move(batch)
        copies: list[torch.Tensor] = []

        def copy_ahead(value: UserData) -> UserData:
            # The memory of anything else cannot be tied to the caller's stream, so it moves there.
            if not arrays.is_tensor(value) or value.layout is not torch.strided or value.is_nested:
                return value
            copies.append(value.to(self._device, non_blocking=True))
            return copies[-1]

        # Leaving a stream selects the device that was current, which would start a context on it.
        with torch.cuda.device(stream.device), torch.cuda.stream(stream):
            batch = _map_movable(copy_ahead, batch)
            copied = stream.record_event()

        def finish() -> UserData:
            callers = torch.cuda.current_stream(self._device)
            callers.wait_event(copied)
            for tensor in copies:
                # Or the allocator could give its memory to the side stream while it is in use.
                tensor.record_stream(callers)
            return self._move(batch)

        return finish

    def _move(self, batch: UserData) -> UserData:
        return _map_movable(lambda value: value.to(self._device), batch)


def _map_movable(change: Function, batch: UserData) -> UserData:
    def can_move(value: object) -> bool:
        return callable(getattr(value, "to", None))

    # A PackedSequence is a tuple, of which one tensor must stay on the CPU.
    return arrays.map_leaves(
        lambda value: change(value) if can_move(value) else value,
        batch,
        is_leaf=lambda value: isinstance(value, tuple) and can_move(value),
    )
