"""Gives warnings, both the package's own and those of native code."""

from __future__ import annotations

import sys
import warnings

from forkless import _native


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns from the nearest frame of the user's own code."""
    _warn(f"forkless: {message}", category)


def warn_in_torchs_words(message: str) -> None:
    """Without our prefix, so that filters written for torch's warning keep working."""
    _warn(message, UserWarning)


def _warn(message: str, category: type[Warning]) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "forkless":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def give_native_warnings() -> None:
    for message in _native.take_warnings():
        warn(message)


class Notes:
    """One loader's warnings. Each subject is warned of once, and `explain()` repeats it."""

    def __init__(self) -> None:
        self.by_subject: dict[str, str] = {}

    def warn_once(self, subject: str, message: str, category: type[Warning] = UserWarning) -> None:
        if subject not in self.by_subject:
            self.by_subject[subject] = message
            warn(message, category)
