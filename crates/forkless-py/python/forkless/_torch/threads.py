"""How many cores torch's operations use on each thread."""

from __future__ import annotations

import contextlib
import ctypes
import sys


def settle_thread_count() -> None:
    """torch reads a thread's count from the process's default at first use. This is that use."""
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()


def use_one_core() -> None:
    """For this thread alone. ``torch.set_num_threads`` would also change the process's default."""
    if torch := sys.modules.get("torch"):
        settle_thread_count()
        for name in ("omp_set_num_threads", "MKL_Set_Num_Threads_Local"):
            with contextlib.suppress(OSError, AttributeError):
                getattr(ctypes.CDLL(torch._C.__file__), name)(1)


def restore_default() -> None:
    """Makes this thread's count the default for new threads again, after a worker has set it."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(torch.get_num_threads())
