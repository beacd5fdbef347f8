"""Checks the arguments that are either on or off."""

from __future__ import annotations


def as_flag(name: str, value: object) -> bool:
    """Text is refused, since ``"False"`` from a command line or a config would count as true."""
    if isinstance(value, str | bytes):
        raise ValueError(f"{name} is the text {value!r:.100}, but must be True or False")
    return bool(value)
