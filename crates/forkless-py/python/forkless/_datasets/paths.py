"""Paths as datasets keep them: absolute, so that a later change of directory moves nothing."""

from __future__ import annotations

import os

from forkless._base.types import StrPath


def is_url(path: StrPath) -> bool:
    return isinstance(path, str) and path.startswith(("s3://", "http://", "https://"))


def absolute(path: StrPath, folder: str | None = None) -> str:
    if is_url(path):
        return str(path)
    return os.path.join(folder or os.getcwd(), os.path.expanduser(path))
