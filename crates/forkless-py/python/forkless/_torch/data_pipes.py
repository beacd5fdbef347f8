"""Gives one of torch's DataPipes its share of the samples and its shuffle's seed, as torch's loader does."""

from __future__ import annotations

import sys

from forkless._base.inspection import library_class
from forkless._base.types import UserData


def is_a_pipe(dataset: object) -> bool:
    kinds = (library_class("torch.utils.data", name) for name in ("IterDataPipe", "MapDataPipe"))
    return any(kind and isinstance(dataset, kind) for kind in kinds)


def prepare(pipe: UserData, shares: int, share: int, seed: int) -> None:
    """``seed`` is the same in every worker of every rank."""
    from torch.utils.data import IterDataPipe, graph_settings

    if isinstance(pipe, IterDataPipe):
        graph_settings.apply_random_seed(pipe, sys.modules["torch"].Generator().manual_seed(seed))
    graph_settings.apply_sharding(pipe, shares, share)
