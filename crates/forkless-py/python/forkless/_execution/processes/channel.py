"""Messages between the trainer and a worker process, over a socket that also carries descriptors."""

from __future__ import annotations

import pickle
import select
import socket
import struct
import threading
from collections.abc import Callable, Sequence

from forkless._base.types import UserData

_HEADER = struct.Struct("QQ")
# The kernel takes at most 253 at a time.
_MOST_DESCRIPTORS = 200
TICK_SECONDS = 0.02


class Channel:
    """Reading raises EOFError once the other side has gone, and writing an OSError."""

    def __init__(
        self, connection: socket.socket, on_tick: Callable[[], None] | None = None
    ) -> None:
        """``on_tick`` is called while it waits, and may raise."""
        self.connection, self._on_tick = connection, on_tick
        self._sending = threading.RLock()

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        data = pickle.dumps(message, 5)
        with self._sending:
            self._write(_HEADER.pack(len(data), len(descriptors)) + data)
            for start in range(0, len(descriptors), _MOST_DESCRIPTORS):
                self._wait_for(select.POLLOUT)
                some = descriptors[start : start + _MOST_DESCRIPTORS]
                socket.send_fds(self.connection, [b"."], some)

    def receive(self) -> tuple[UserData, list[int]]:
        length, count = _HEADER.unpack(self._read(_HEADER.size))
        data = self._read(length)
        descriptors: list[int] = []
        while len(descriptors) < count:
            self._wait_for(select.POLLIN)
            _, some, _, _ = socket.recv_fds(self.connection, 1, _MOST_DESCRIPTORS)
            if not some:
                raise EOFError
            descriptors += some
        return pickle.loads(data), descriptors

    def _write(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            try:
                left = left[self.connection.send(left, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                self._wait_for(select.POLLOUT)

    def _read(self, length: int) -> bytearray:
        left = memoryview(data := bytearray(length))
        while left:
            try:
                count = self.connection.recv_into(left, 0, socket.MSG_DONTWAIT)
            except BlockingIOError:
                self._wait_for(select.POLLIN)
                continue
            if not count:
                raise EOFError
            left = left[count:]
        return data

    def _wait_for(self, event: int) -> None:
        poll = select.poll()
        poll.register(self.connection, event)
        while not poll.poll(1000 * TICK_SECONDS if self._on_tick else None):
            assert self._on_tick is not None
            self._on_tick()
