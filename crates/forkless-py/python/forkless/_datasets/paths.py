"""Paths as datasets keep them: absolute, so that a later change of directory moves nothing."""

from __future__ import annotations

import os

from forkless import _native
from forkless._base.types import StrPath


def absolute(path: StrPath, folder: str | None = None) -> str:
    """An address stays as it is, also one that native code will refuse."""
    text = os.fspath(path)
    if isinstance(text, str) and ":" in text and _native.is_address(text):
        return text
    return os.path.join(folder or os.getcwd(), os.path.expanduser(text))
