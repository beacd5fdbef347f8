"""A loader's seed, and the key from which a pass's random streams come."""

from __future__ import annotations

import operator
from dataclasses import dataclass

from forkless import _native
from forkless._torch import distributed, generators


class Seed:
    """Drawn at first use if none is given, so that it follows ``torch.manual_seed``."""

    def __init__(self, value: int | None) -> None:
        self.value = None if value is None else operator.index(value) % 2**64

    def get(self, shared_as: str | None = None) -> int:
        """With ``shared_as``, the name by which ranks know the loader, all ranks get the same."""
        if self.value is None:
            drawn = generators.draw_seed()
            self.value = drawn if shared_as is None else distributed.agree_on_seed(drawn, shared_as)
        return self.value


@dataclass(frozen=True)
class PassKeys:
    # The seed, the epoch and the rank of a `_native.Epoch`.
    key: tuple[int, int, int]
    # Worker n of rank 0 has this plus n, as in torch.
    worker_seed: int

    @staticmethod
    def of(seed: int, epoch: int, rank: int) -> PassKeys:
        key = seed, epoch, rank
        # From a position that no sample has, and small enough to add each worker's number to.
        return PassKeys(key, _native.Epoch(*key).stream(2**64 - 1, 0).draw() >> 2)
