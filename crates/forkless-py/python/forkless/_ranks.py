"""This process's place among the ranks, and the part of each epoch that is its own."""

from __future__ import annotations

import json
import operator
import os
import sys
from dataclasses import asdict, dataclass
from typing import Any

from forkless import _native
from forkless._errors import Error


@dataclass(frozen=True)
class Share:
    rank: int = 0
    world_size: int = 1
    exact: bool = False

    def schedule(self, length: int, start: int, size: int, drop_last: bool) -> _native.Schedule:
        options = {**asdict(self), "batch_size": size, "drop_last": bool(drop_last)}
        return _native.Schedule(json.dumps(options), length, start)


def check(rank: Any, world_size: Any) -> None:
    for name, value, least in [("rank", rank, 0), ("world_size", world_size, 1)]:
        if value not in (None, "auto") and not (hasattr(value, "__index__") and value >= least):
            raise ValueError(f'{name} is {value!r}, but must be "auto" or a number from {least}')
    if hasattr(rank, "__index__") and hasattr(world_size, "__index__") and rank >= world_size:
        raise ValueError(f"rank is {rank}, but must be below the world_size of {world_size}")


def share(rank: Any, world_size: Any, exact: bool) -> Share:
    """Whichever is left out comes from torch, unless all are."""
    if rank is None and world_size is None and not exact:
        return Share()
    own_rank, own_size = of_process()
    size = own_size if world_size in (None, "auto") else operator.index(world_size)
    if rank in (None, "auto") and size not in (1, own_size):
        raise ValueError(f"world_size is {size}, but torch has {own_size} ranks. Give rank too")
    rank = own_rank % size if rank in (None, "auto") else operator.index(rank)
    check(rank, size)
    return Share(rank, size, bool(exact))


def _distributed() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def of_process() -> tuple[int, int]:
    """The rank and the number of ranks: those of torch.distributed, or else of its launcher."""
    if distributed := _distributed():
        return distributed.get_rank(), distributed.get_world_size()
    rank, size = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
    return int(rank) if rank.isdecimal() else 0, int(size) if size.isdecimal() else 1


def agree(seed: int, loader: str) -> int:
    """The first seed that rank 0 has drawn for a loader so described, or 0 if ranks cannot talk.

    It goes through the store, since a collective could be matched with one of the program's own.
    """
    if not (distributed := _distributed()):
        return 0
    key = f"forkless/seed/{loader}"
    store = distributed.distributed_c10d._get_default_store()
    try:
        is_first = distributed.get_rank() == 0
        return int(store.compare_set(key, "", str(seed)) if is_first else store.get(key))
    except RuntimeError as error:
        raise Error(
            "rank 0 has not started this loader, so its seed is unknown. Give all ranks one seed"
        ) from error


def announce(loader: str, order: str) -> None:
    """Rank 0 tells the others how its latest pass of a loader so described begins."""
    if (distributed := _distributed()) and distributed.get_rank() == 0:
        distributed.distributed_c10d._get_default_store().set(f"forkless/order/{loader}", order)


def differs(loader: str, order: str) -> bool:
    """Whether rank 0 has announced another. It never waits."""
    if not (distributed := _distributed()) or distributed.get_rank() == 0:
        return False
    store, key = distributed.distributed_c10d._get_default_store(), f"forkless/order/{loader}"
    return bool(store.check([key]) and store.get(key).decode() != order)
