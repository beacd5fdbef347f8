"""The command of the helper processes that `isolate` decodes in: Python with only the native module."""

from __future__ import annotations

import os
import sys

from forkless import _native

_SERVE = "import sys; sys.path[0] = sys.argv[1]; import _native; _native.serve()"


def helper_command() -> list[str]:
    return [sys.executable, "-S", "-c", _SERVE, os.path.dirname(_native.__file__)]
