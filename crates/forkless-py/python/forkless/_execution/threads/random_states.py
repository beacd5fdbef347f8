"""Lends the process's global generators to one worker at a time.

Code written for forked workers may seed them and expect nobody else to draw. So a worker that is
about to do that waits until its batch is the one wanted and no other worker is running. The trainer
is then blocked in ``next``, and gets its own states back before it goes on.
"""

from __future__ import annotations

import os
import random
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

# Also announces finished batches.
changed = threading.Condition()
running: set[Any] = set()
holder: Any = None


def _reset_after_fork() -> None:
    global changed, holder
    changed, holder = threading.Condition(), None
    running.clear()


os.register_at_fork(after_in_child=_reset_after_fork)

States = tuple[Any, Any, Any]


def get_states() -> States:
    torch = sys.modules.get("torch")
    return random.getstate(), np.random.get_state(), torch and torch.default_generator.get_state()


def set_states(states: States) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    if states[2] is not None:
        sys.modules["torch"].default_generator.set_state(states[2])


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


class Loan:
    """One worker's own states, and its turns with the global generators."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.states: States | None = None
        self._lender: States | None = None

    @property
    def is_held(self) -> bool:
        return holder is self

    def begin_sharing(self) -> None:
        with changed:
            changed.wait_for(lambda: holder is None)
            running.add(self)

    def borrow(self, may_begin: Callable[[], bool]) -> None:
        """``may_begin`` says whether the trainer is waiting. It raises to give up."""
        global holder
        with changed:
            running.discard(self)
            changed.notify_all()
            while not (may_begin() and holder is None):
                changed.wait(0.5)
            holder = self
        self._lender = get_states()
        if self.states is None:
            seed_all(self.seed)
        else:
            set_states(self.states)

    def end(self) -> None:
        global holder
        if self._lender is not None:
            self.states = get_states()
            set_states(self._lender)
            self._lender = None
        with changed:
            running.discard(self)
            holder = None if self.is_held else holder
            changed.notify_all()
