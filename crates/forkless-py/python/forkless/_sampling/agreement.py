"""Gives the ranks of a process group one seed, and stops them if their orders differ."""

from __future__ import annotations

import time

from forkless._base.errors import Error
from forkless._torch import distributed

# How long a rank waits for a message that rank 0 may never send.
_PATIENCE_SECONDS = 3.0
# A shorter pass may be a look at the data that only one rank takes.
_STEPS_OF_A_REAL_PASS = 3


def agree_on_seed(seed: int, loader_name: str) -> int:
    """That of rank 0's matching loader, or 0 if ranks cannot talk."""
    if (channel := distributed.channel(f"seed/{loader_name}")) is None:
        return 0
    if channel.is_sender:
        channel.send(str(seed))
        return seed
    try:
        message = channel.receive(None)
    except RuntimeError as error:
        raise Error(
            "rank 0 has not started this loader, so its seed is unknown. Give all ranks one seed"
        ) from error
    assert message is not None
    # A seed from before the latest collective may be that of a loader which rank 0 ran alone.
    while message.collectives < distributed.collectives():
        if (later := channel.receive(_PATIENCE_SECONDS)) is None:
            break
        message = later
    return int(message.text)


class OrderCheck:
    """Compares how one pass begins with how rank 0's does."""

    def __init__(self, loader_name: str, beginning: str) -> None:
        self._channel = distributed.channel(f"order/{loader_name}")
        self._beginning, self._began_at = beginning, distributed.collectives()
        self._is_expected = False

    @property
    def is_done(self) -> bool:
        return self._channel is None

    def step(self, steps: int, is_last: bool) -> None:
        """Raises if the orders differ. It waits for rank 0 only before that, and at the last step."""
        channel = self._channel
        if channel is None or not (is_last or steps >= _STEPS_OF_A_REAL_PASS):
            return
        if channel.is_sender:
            channel.send(self._beginning)
        else:
            if not self._is_expected:
                channel.expected.append(self._beginning)
                self._is_expected = True
            self._read(channel, _PATIENCE_SECONDS if is_last else 0)
        if self._beginning not in channel.expected:
            self._channel = None

    def _read(self, channel: distributed.Channel, seconds: float) -> None:
        deadline, differs = time.monotonic() + seconds, False
        while self._beginning in channel.expected:
            if (message := channel.receive(max(deadline - time.monotonic(), 0))) is None:
                break
            is_recent = message.collectives >= self._began_at
            if message.text in channel.expected and (is_recent or message.text != self._beginning):
                channel.expected.remove(message.text)
            elif is_recent and not differs:
                # It may be of a pass that rank 0 ran alone, with the matching one still to come.
                deadline, differs = time.monotonic() + _PATIENCE_SECONDS, True
        if differs and self._beginning in channel.expected:
            self._channel = None
            channel.expected.remove(self._beginning)
            raise Error(
                "this rank's order differs from rank 0's, so samples would be lost and repeated. "
                "Give all ranks the same files, seed and sampler, and call loader.set_epoch on all "
                "of them before each pass"
            )
