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


def thread_count() -> int | None:
    torch = sys.modules.get("torch")
    return None if torch is None else int(torch.get_num_threads())


def restore_default(count: int | None) -> None:
    """For a worker's thread, after code that may have set the default for new threads."""
    if count is not None:
        sys.modules["torch"].set_num_threads(count)
        use_one_core()
