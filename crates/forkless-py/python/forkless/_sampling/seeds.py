"""A loader's seed, and the key from which a pass's order and random streams come."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from forkless import _native
from forkless._base.types import Json
from forkless._sampling.agreement import agree_on_seed
from forkless._torch import generators

# A seed, and the number of the pass among those of that seed.
Key: TypeAlias = tuple[int, int]
# How many earlier passes can be repeated by seeding torch as it was for them.
_REMEMBERED_PASSES = 1024
_Name = TypeVar("_Name")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class _Pass:
    key: Key
    # Whether the seed was drawn for it. A repeat must draw too, to leave a sampler the same numbers.
    has_drawn: bool


class Seed:
    """The one that was given, or else one that follows torch's global generator.

    torch's loader draws each pass from that generator. We draw one seed and count passes, so that a
    saved state also fixes later epochs. To repeat what torch would repeat, we note the generator's
    state at each pass, and draw a new seed when the program has seeded it again.
    """

    def __init__(self, value: int | None) -> None:
        self.value = None if value is None else operator.index(value) % 2**64
        self._forget_passes()

    def _forget_passes(self) -> None:
        # The epoch of the first pass with `value`.
        self._first_epoch = 0
        # The same for earlier values.
        self._first_epochs: dict[int, int] = {}
        # The seeds of torch's that are no news. The first is that of the latest pass.
        self._torch_seeds: list[int] = []
        # The digests of the states in which the latest pass found and left torch's generator.
        self._began_at: str | None = None
        self._left_at: str | None = None
        self._by_state: dict[str, _Pass] = {}
        self._by_epoch: dict[int, Key] = {}
        # The digest of the state that the latest pass began with, if an earlier one did too.
        self._repeated: str | None = None

    def get(self, shared_as: str | None = None) -> int:
        """With ``shared_as``, the name by which ranks know the loader, all ranks get the same."""
        if self.value is None:
            drawn = generators.draw_seed()
            self.value = drawn if shared_as is None else agree_on_seed(drawn, shared_as)
        return self.value

    def key(self, epoch: int, shared_as: str | None = None) -> Key:
        return self.get(shared_as), (epoch - self._first_epoch) % 2**64

    def key_following_torch(self, epoch: int, is_asked_for: bool) -> Key:
        """``is_asked_for`` says that the loader's own ``set_epoch`` has chosen the epoch."""
        if (now := generators.global_state()) is None:
            return self.key(epoch)
        self._began_at, self._repeated = now.digest, None
        if is_asked_for and epoch in self._by_epoch:
            return self._by_epoch[epoch]
        if not is_asked_for and (found := self._by_state.get(now.digest)):
            self._repeated = now.digest
            if found.has_drawn:
                generators.draw_seed()
        elif self._has_been_seeded_again(now):
            found = _Pass(self._draw_again(epoch, is_asked_for), has_drawn=True)
        else:
            has_drawn = self.value is None
            found = _Pass(self.key(epoch), has_drawn)
        _remember(self._by_state, now.digest, found)
        _remember(self._by_epoch, epoch, found.key)
        return found.key

    def _draw_again(self, epoch: int, is_asked_for: bool) -> Key:
        if self.value is not None:
            _remember(self._first_epochs, self.value, self._first_epoch)
        self.value = generators.draw_seed()
        # The passes that follow must not repeat those that have followed this seed before.
        self._first_epoch = self._first_epochs.get(self.value, 0 if is_asked_for else epoch)
        return self.value, epoch if is_asked_for else 0

    def _has_been_seeded_again(self, now: generators.GlobalState) -> bool:
        if self._torch_seeds and now.seed not in self._torch_seeds:
            return True
        return now.is_newly_seeded and self._left_at not in (None, now.digest)

    def note_start(self) -> None:
        """For when a pass has begun. It moves torch's generator on, if nothing else has."""
        now = generators.global_state()
        # A resumed pass draws nothing, as the program may have restored the generator. But from a
        # newly seeded one it must, or we could not see it being given the same seed again.
        if now and (now.digest == self._began_at or (now.is_newly_seeded and self._torch_seeds)):
            generators.draw_seed()
            now = generators.global_state()
        if now:
            self._torch_seeds, self._left_at = [now.seed], now.digest

    def save(self) -> Json:
        saved: Json = {}
        if self._first_epoch:
            saved["first_epoch"] = self._first_epoch
        if self._torch_seeds:
            saved["torch_seed"] = str(self._torch_seeds[0])
        # Only a program that repeats passes wants that. Any restarted one may reach the same state.
        if self._repeated in self._by_state:
            found = self._by_state[self._repeated]
            saved["repeated"] = [self._repeated, *map(str, found.key), found.has_drawn]
        return saved

    def load(self, value: int, saved: Json) -> None:
        self._forget_passes()
        self.value, self._first_epoch = value, saved.get("first_epoch", 0)
        if "torch_seed" in saved and (now := generators.global_state()):
            self._torch_seeds = [int(saved["torch_seed"]), now.seed]
        if "repeated" in saved:
            digest, seed, number, has_drawn = saved["repeated"]
            self._repeated = digest
            self._by_state[digest] = _Pass((int(seed), int(number)), has_drawn)

    def is_usual(self, key: Key, epoch: int) -> bool:
        """Whether `key` would give it."""
        return self.value is not None and key == self.key(epoch)


def _remember(passes: dict[_Name, _Value], name: _Name, value: _Value) -> None:
    passes.pop(name, None)
    passes[name] = value
    if len(passes) > _REMEMBERED_PASSES:
        del passes[next(iter(passes))]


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
