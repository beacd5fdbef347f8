"""This process's rank, and the small values that ranks tell each other.

They go through the process group's store, since a collective could be matched with one of the
program's own.
"""

from __future__ import annotations

import os
import sys
import time
import weakref
from dataclasses import dataclass

from forkless import _native
from forkless._base.types import LibraryObject

# The variables with the rank and the number of ranks. A launcher comes before those that may have
# started it. Slurm's SLURM_NTASKS is not here, as a batch script has it without being a rank.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_channels: weakref.WeakKeyDictionary[object, dict[str, Channel]] = weakref.WeakKeyDictionary()


def _group() -> LibraryObject:
    """``torch.distributed``, or None if it has no process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def _store() -> LibraryObject:
    return _group().distributed_c10d._get_default_store()


def rank_and_world_size() -> tuple[int, int]:
    """Those of torch.distributed, or else of the launcher."""
    if group := _group():
        return group.get_rank(), group.get_world_size()
    return _from_launcher() or (_number("RANK") or 0, _number("WORLD_SIZE") or 1)


def state_world_size() -> None:
    """``mp.spawn`` sets no variables, so only the group tells that ranks share the machine."""
    if group := _group():
        _native.set_world_size(group.get_world_size())


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _from_launcher() -> tuple[int, int] | None:
    for variables in _LAUNCHERS:
        rank, size = map(_number, variables)
        if rank is not None and size is not None:
            return rank, size
    return None


def doubt_about_rank() -> str | None:
    """Why `rank_and_world_size` may be wrong: the environment shows a job, but not this place in it."""
    if _group() or _from_launcher():
        return None
    for variable in ("WORLD_SIZE", "SLURM_NTASKS"):
        if (_number(variable) or 1) > 1:
            return (
                f"{variable} is {_number(variable)}, but no launcher has given this process a rank"
            )
    for variable in ("RANK", "PMIX_RANK", "SLURM_PROCID"):
        if _number(variable):
            return f"{variable} is {_number(variable)}, but no launcher has said how many ranks there are"
    return None


def collectives() -> int:
    """How many this rank has issued. It tells which of rank 0's messages are from an earlier time."""
    try:
        return int(_group().group.WORLD._get_sequence_number_for_group())
    except (AttributeError, RuntimeError):
        return 0


@dataclass(frozen=True)
class Message:
    text: str
    # Rank 0's count when it sent this.
    collectives: int


class Channel:
    """Messages from rank 0, which each of the others reads in order."""

    def __init__(self, subject: str) -> None:
        self.is_sender = _group().get_rank() == 0
        self._subject, self._count = subject, 0
        # Counts the messages. Before torch 2.2, a store cannot say whether it has a key.
        self._sent_key = f"forkless/{subject}/sent"
        # What this rank expects rank 0 to send, oldest first.
        self.expected: list[str] = []

    def _key(self) -> str:
        return f"forkless/{self._subject}/{self._count}"

    def send(self, text: str) -> None:
        _store().set(self._key(), f"{collectives()} {text}")
        _store().add(self._sent_key, 1)
        self._count += 1

    def receive(self, seconds: float | None) -> Message | None:
        """The next, if it comes in that time. None waits for as long as the store does."""
        deadline = time.monotonic() + (seconds or 0)
        while seconds is not None and _store().add(self._sent_key, 0) <= self._count:
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.01)
        count, text = _store().get(self._key()).decode().split(" ", 1)
        self._count += 1
        return Message(text, int(count))


def channel(subject: str) -> Channel | None:
    """None if there is no process group."""
    if not (group := _group()):
        return None
    channels = _channels.setdefault(group.group.WORLD, {})
    if subject not in channels:
        # A launcher's store outlives the processes that it restarts.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        channels[subject] = Channel(f"{attempt}/{subject}")
    return channels[subject]


def place_in_group() -> tuple[int, int] | None:
    """The rank and the number of ranks, if there is a process group."""
    return rank_and_world_size() if _group() else None


def imitate(place: tuple[int, int] | None) -> None:
    """Gives a worker process a group that cannot talk, but tells its trainer's place as a fork's does."""
    module: LibraryObject = sys.modules["torch.distributed"]
    if place != place_in_group():
        group = place and module.ProcessGroup(module.HashStore(), *place)
        module.distributed_c10d._world.default_pg = group
