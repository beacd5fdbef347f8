"""Which epoch the next pass is of."""

from __future__ import annotations

from forkless._base.types import UserData
from forkless._sampling.samplers import OwnSampler, check_epoch


def stated_epoch(samplers: list[UserData]) -> tuple[object, int | None]:
    """The outermost sampler that knows the epoch, and that epoch."""
    for sampler in samplers:
        stated = getattr(sampler, "epoch", None)
        if type(stated) is int and stated >= 0:
            return sampler, stated
    return None, None


class Epochs:
    """Counts passes, and follows ``set_epoch`` on the loader or on any of its samplers."""

    def __init__(self) -> None:
        self._next = 0
        self._samplers_last: int | None = None

    def peek(self, samplers: list[UserData]) -> int:
        sampler, stated = stated_epoch(samplers)
        # A user's sampler that is never told the epoch must not freeze the augmentation.
        is_new = isinstance(sampler, OwnSampler) or stated != self._samplers_last
        return stated if stated is not None and is_new else self._next

    def take(self, samplers: list[UserData]) -> int:
        epoch = self.peek(samplers)
        self._next = epoch + 1
        self._samplers_last = stated_epoch(samplers)[1]
        return epoch

    def set(self, epoch: int, samplers: list[UserData], samplers_epoch: int | None = None) -> None:
        """The samplers are set to ``samplers_epoch``, or else to the same."""
        self._next = check_epoch(epoch)
        for sampler in samplers:
            if callable(getattr(sampler, "set_epoch", None)):
                sampler.set_epoch(epoch if samplers_epoch is None else samplers_epoch)
        self._samplers_last = stated_epoch(samplers)[1]
