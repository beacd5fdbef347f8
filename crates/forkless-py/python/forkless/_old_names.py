"""Lets pickles of earlier releases open. They name the private modules of their classes."""

from __future__ import annotations

import sys
from importlib import import_module

# Each old module, and the one that has its classes now.
_MOVED = {
    "forkless._augment": "forkless.transforms",
    "forkless._containers": "forkless.transforms",
    "forkless._mixing": "forkless.transforms",
    "forkless._fields": "forkless._datasets.fields",
    "forkless._columns": "forkless._datasets.columns",
    "forkless._budget": "forkless._base.budget",
}


def register() -> None:
    sys.modules.update({old: import_module(new) for old, new in _MOVED.items()})
