"""Wraps another executor, and copies the next batch to a device while the caller works on this one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from forkless._execution.executor import Executor, Loaded
from forkless._torch.devices import DeviceCopier


class OnDevice:
    def __init__(self, inner: Executor, copier: DeviceCopier) -> None:
        self._inner, self._copier = inner, copier
        # Finishes the copy that has been started ahead.
        self._ahead: Callable[[], Loaded | None] | None = None

    def take(self) -> Loaded | None:
        finish = self._ahead or self._start()
        self._ahead = None
        loaded = finish()
        if self._copier.copies_ahead and self._inner.is_ready():
            try:
                self._ahead = self._start()
            except Exception as error:
                self._ahead = functools.partial(_raise, error)
        return loaded

    def is_ready(self) -> bool:
        return self._ahead is not None

    def close(self) -> None:
        self._ahead = None
        self._inner.close()

    def _start(self) -> Callable[[], Loaded | None]:
        loaded = self._inner.take()
        if loaded is None:
            return lambda: None
        finish = self._copier.start(loaded.batch)
        # The batch in host memory must not outlive the start of its copy.
        without_batch = replace(loaded, batch=None)
        return lambda: replace(without_batch, batch=finish())


def _raise(error: Exception) -> None:
    raise error
