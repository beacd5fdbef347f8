"""This process's rank, and the small values that ranks tell each other.

They go through the process group's store, since a collective could be matched with one of the
program's own.
"""

from __future__ import annotations

import os
import sys

from forkless._base.errors import Error
from forkless._base.types import LibraryObject


def _group() -> LibraryObject:
    """``torch.distributed``, or None if it has no process group."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def _store() -> LibraryObject:
    return _group().distributed_c10d._get_default_store()


def rank_and_world_size() -> tuple[int, int]:
    """Those of torch.distributed, or else of its launcher."""
    if group := _group():
        return group.get_rank(), group.get_world_size()
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return int(rank) if rank.isdecimal() else 0, int(size) if size.isdecimal() else 1


def agree_on_seed(seed: int, loader_name: str) -> int:
    """The first seed that rank 0 has drawn for a loader of this name, or 0 if ranks cannot talk."""
    if not (group := _group()):
        return 0
    key, store = f"forkless/seed/{loader_name}", _store()
    try:
        if group.get_rank() == 0:
            return int(store.compare_set(key, "", str(seed)))
        return int(store.get(key))
    except RuntimeError as error:
        raise Error(
            "rank 0 has not started this loader, so its seed is unknown. Give all ranks one seed"
        ) from error


def announce_order(loader_name: str, first_indices: str) -> None:
    """Rank 0 tells the others how its latest pass of a loader of this name begins."""
    if (group := _group()) and group.get_rank() == 0:
        _store().set(f"forkless/order/{loader_name}", first_indices)


def order_differs(loader_name: str, first_indices: str) -> bool:
    """Whether rank 0 has announced other indices. It never waits."""
    if not (group := _group()) or group.get_rank() == 0:
        return False
    key, store = f"forkless/order/{loader_name}", _store()
    return bool(store.check([key]) and store.get(key).decode() != first_indices)


def place_in_group() -> tuple[int, int] | None:
    """The rank and the number of ranks, if there is a process group."""
    return rank_and_world_size() if _group() else None


def imitate(place: tuple[int, int] | None) -> None:
    """Gives a worker process a group that cannot talk, but tells its trainer's place as a fork's does."""
    module: LibraryObject = sys.modules["torch.distributed"]
    if place != place_in_group():
        group = place and module.ProcessGroup(module.HashStore(), *place)
        module.distributed_c10d._world.default_pg = group
