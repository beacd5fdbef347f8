"""One worker process as the kernel sees it: starting it, measuring it, and ending it."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from forkless import _native

_MAIN = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from forkless._execution.processes.child import main; del sys; main()"
)


class Process:
    """It gets SIGKILL when the thread that has made this ends, and so also with the trainer."""

    def __init__(self) -> None:
        self.connection, theirs = socket.socketpair()
        self.connection.setblocking(True)
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        paths = [path for path in sys.path if isinstance(path, str)]
        # Forks all hash text alike, and code may divide its samples by that.
        environment = {"PYTHONHASHSEED": "1", **os.environ}
        with theirs:
            # Its own group keeps Ctrl-C from it, and lets its children be ended with it.
            self.pid = os.posix_spawn(
                sys.executable,
                [sys.executable, *flags, "-c", _MAIN, *paths],
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
                setpgroup=0,
            )
        self._status: int | None = None

    def anonymous_bytes(self) -> int:
        return _native.anonymous_bytes(self.pid) or 0

    def activity(self) -> object:
        """It changes while the process computes or reads, or has a child that may."""
        try:
            if Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text():
                return time.monotonic()
        except OSError:
            pass
        try:
            # The times of its main thread, since libraries keep others ticking.
            times = Path(f"/proc/{self.pid}/task/{self.pid}/stat").read_text().rpartition(")")[2]
            return times.split()[11:13], Path(f"/proc/{self.pid}/io").read_text().split()[1]
        except (OSError, IndexError):
            return None

    def has_ended(self) -> bool:
        if self._status is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                self._status = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:
                # The program has collected it, or ignores SIGCHLD.
                self._status = 0
        return self._status is not None

    def wait_briefly(self) -> None:
        deadline = time.monotonic() + 2
        while not self.has_ended() and time.monotonic() < deadline:
            time.sleep(0.002)

    def how_it_ended(self) -> str:
        self.wait_briefly()
        if self._status is not None and self._status < 0:
            return f"crashed ({signal.Signals(-self._status).name})"
        return f"exited with status {self._status}" if self._status else "was lost"

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait_briefly()
        self.connection.close()
