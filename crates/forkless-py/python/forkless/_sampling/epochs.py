"""Which epoch the next pass is of.

Each pass is of a later epoch than the one before, unless the loader's own ``set_epoch`` or a loaded
state says otherwise. An epoch that a sampler is told can only move the count forwards, since
frameworks state one epoch for several passes, and start from 0 in a resumed run.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from forkless._base.types import UserData
from forkless._sampling.samplers import KnowsEpoch, check_epoch


def stated_epoch(samplers: list[UserData]) -> int | None:
    """That of the outermost sampler that knows one."""
    for sampler in samplers:
        stated = getattr(sampler, "epoch", None)
        if type(stated) is int and stated >= 0:
            return stated
    return None


def tell(samplers: list[UserData], epoch: int) -> None:
    for sampler in samplers:
        if callable(getattr(sampler, "set_epoch", None)):
            sampler.set_epoch(epoch)


def put_back(samplers: list[UserData], epoch: int) -> None:
    """As `tell`, and also for a sampler that counts its passes itself."""
    tell(samplers, epoch)
    for sampler in samplers:
        if stated_epoch([sampler]) is not None and not hasattr(sampler, "set_epoch"):
            with contextlib.suppress(AttributeError):
                sampler.epoch = epoch


@dataclass(frozen=True)
class NextEpoch:
    epoch: int
    # What the samplers must be at.
    sampler_epoch: int | None
    # Whether it is the one that `Epochs.set` was given.
    is_as_set: bool = False


class Epochs:
    def __init__(self) -> None:
        self._next = 0
        # The samplers' epoch that goes with `_next`, from `set` until the next pass.
        self._set_with: int | None = None
        # The latest count of a wrapper that counts passes, and the samplers' epoch that it stood for.
        self._counted: tuple[int, int] | None = None

    def peek(self, samplers: list[UserData], is_counted: bool) -> NextEpoch:
        """``is_counted`` says that the samplers' epoch is a wrapper's count of its own passes."""
        stated = stated_epoch(samplers)
        if self._set_with is not None:
            if stated is not None and is_counted:
                return NextEpoch(self._next, self._set_with, is_as_set=True)
            if stated is None or stated <= self._set_with:
                return NextEpoch(self._next, stated, is_as_set=True)
        elif stated is not None and is_counted and self._counted:
            count, meant = self._counted
            if stated - count in (0, 1):
                stated += meant - count
        passed = [sampler.next_epoch for sampler in samplers if isinstance(sampler, KnowsEpoch)]
        return NextEpoch(max(self._next, stated or 0, *passed), stated)

    def peek_between_passes(self, samplers: list[UserData]) -> NextEpoch:
        """A wrapper that counts passes has not yet stated the next."""
        following = self.peek(samplers, is_counted=False)
        if self._counted is None or following.sampler_epoch != self._counted[1]:
            return following
        return NextEpoch(following.epoch, self._counted[1] + 1)

    def take(self, epoch: NextEpoch, samplers: list[UserData], is_counted: bool) -> None:
        stated, meant = stated_epoch(samplers), epoch.sampler_epoch
        self._move_to(epoch.epoch + 1, samplers)
        if stated is not None and meant is not None:
            self._counted = (stated, meant) if is_counted else None
            if stated != meant:
                put_back(samplers, meant)

    def set(self, epoch: int, samplers: list[UserData], sampler_epoch: int | None = None) -> None:
        """The samplers are set to ``sampler_epoch``, or else to the same."""
        self._move_to(check_epoch(epoch), samplers)
        self._counted = None
        self._set_with = self._next if sampler_epoch is None else sampler_epoch
        if sampler_epoch is not None:
            put_back(samplers, sampler_epoch)
            return
        tell(samplers, epoch)
        if isinstance(samplers[-1], KnowsEpoch):
            samplers[-1].epoch = None

    def pass_over(self, epoch: int, samplers: list[UserData]) -> None:
        """Makes the next pass one of a later epoch, if it is not yet."""
        if self._next <= epoch:
            self._move_to(epoch + 1, samplers)

    def _move_to(self, epoch: int, samplers: list[UserData]) -> None:
        self._next, self._set_with = epoch, None
        if isinstance(samplers[-1], KnowsEpoch):
            samplers[-1].next_epoch = epoch
