"""Sends a worker process's prints, warnings and log records to the trainer, which shows them.

A notebook, a logger's handlers and ``pytest.warns`` see only what happens in the trainer's process.
"""

from __future__ import annotations

import contextlib
import io
import logging
import sys
import warnings
from collections.abc import Callable

from forkless._base.types import UserData

Send = Callable[[tuple[UserData, ...]], None]


def start(send: Send) -> None:
    """In the worker."""
    for descriptor, name in [(1, "stdout"), (2, "stderr")]:
        raw = io.BufferedWriter(_Stream(send, name, descriptor))
        setattr(sys, name, io.TextIOWrapper(raw, "utf-8", "backslashreplace", line_buffering=True))

    def send_warning(message: object, category: type, file: str, line: int, *_: object) -> None:
        names = [(kind.__module__, kind.__name__) for kind in category.__mro__]
        send(("warning", str(message), names, file, line))

    def send_record(logger: logging.Logger, record: logging.LogRecord) -> None:
        fields = {key: v for key, v in vars(record).items() if type(v) in (str, int, float, bool)}
        if record.exc_info:
            fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
        send(("log", fields | {"msg": record.getMessage()}))

    warnings.showwarning = send_warning  # type: ignore[assignment]
    # The trainer's handlers stand for those that importing a module has added here.
    logging.Logger.callHandlers = send_record  # type: ignore[method-assign,assignment]


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(ValueError, AttributeError):
            stream.flush()


class _Stream(io.RawIOBase):
    def __init__(self, send: Send, name: str, descriptor: int) -> None:
        self._send, self.name, self._descriptor = send, name, descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: UserData) -> int:
        self._send(("print", self.name, bytes(data).decode(errors="replace")))
        return len(data)


# So that a warning which all the workers give is shown once.
_shown: dict[object, object] = {}


def show(kind: str, *details: UserData) -> None:
    """In the trainer."""
    if kind == "print":
        if stream := getattr(sys, details[0]):
            stream.write(details[1])
            stream.flush()
    elif kind == "log":
        record = logging.makeLogRecord(details[0])
        logging.getLogger(record.name).handle(record)
    else:
        message, names, file, line = details
        known = (getattr(sys.modules.get(module), name, None) for module, name in names)
        category = next(filter(None, known))
        warnings.warn_explicit(message, category, file, line, registry=_shown)  # type: ignore[arg-type]
