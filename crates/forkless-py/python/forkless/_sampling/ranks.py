"""The part of each epoch that is this rank's own."""

from __future__ import annotations

import json
import operator
from dataclasses import asdict, dataclass

from forkless import _native
from forkless._base.types import UserData
from forkless._torch import distributed


@dataclass(frozen=True)
class Share:
    rank: int = 0
    world_size: int = 1
    exact: bool = False

    def schedule(self, length: int, start: int, size: int, drop_last: bool) -> _native.Schedule:
        options = {**asdict(self), "batch_size": size, "drop_last": bool(drop_last)}
        return _native.Schedule(json.dumps(options), length, start)


def check(rank: UserData, world_size: UserData) -> None:
    for name, value, least in [("rank", rank, 0), ("world_size", world_size, 1)]:
        if value not in (None, "auto") and not (hasattr(value, "__index__") and value >= least):
            raise ValueError(f'{name} is {value!r}, but must be "auto" or a number from {least}')
    if hasattr(rank, "__index__") and hasattr(world_size, "__index__") and rank >= world_size:
        raise ValueError(f"rank is {rank}, but must be below the world_size of {world_size}")


def share(rank: UserData, world_size: UserData, exact: bool) -> Share:
    """One that is left out comes from the job. With none of the three, the epoch is not divided."""
    if rank is None and world_size is None and not exact:
        return Share()
    own_rank, own_size = distributed.rank_and_world_size()
    size = own_size if world_size in (None, "auto") else operator.index(world_size)
    if rank in (None, "auto") and size not in (1, own_size):
        raise ValueError(f"world_size is {size}, but the job has {own_size} ranks. Give rank too")
    rank = own_rank % size if rank in (None, "auto") else operator.index(rank)
    check(rank, size)
    return Share(rank, size, bool(exact))


def check_is_known(rank: UserData, world_size: UserData, exact: bool) -> None:
    """For the start of a pass. Before that, a framework may not have set up its ranks yet."""
    is_given = rank not in (None, "auto") and world_size not in (None, "auto")
    if is_given or world_size == 1 or (rank is None and world_size is None and not exact):
        return
    if doubt := distributed.doubt_about_rank():
        raise ValueError(
            f"cannot divide the epoch among ranks: {doubt}. Give rank and world_size, or call "
            "torch.distributed.init_process_group first"
        )
