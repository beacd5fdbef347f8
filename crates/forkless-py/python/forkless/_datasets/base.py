"""What forkless's own datasets have in common: native files or columns, and a transform."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.errors import SampleError
from forkless._base.types import Function, Output, UserData
from forkless._datasets import copies, structure
from forkless._torch.padding import Place, Rule
from forkless._transforms.chain import Chain, Tail
from forkless._transforms.reuse import LastLowered

# What native code calls with a video's frame count and rate, in place of a rule.
NativeChooser: TypeAlias = Callable[[int, float | None], list[int]]
IndexT = TypeVar("IndexT", _native.Index, _native.Columns)


@dataclass(frozen=True)
class Lowered:
    """A dataset with its transform as it is now."""

    chain: Chain
    native: _native.Dataset
    groups: list[structure.Group]


class NativeDataset(Generic[IndexT]):
    transform: Function | None
    # Its samples' places in its native dataset, unless it has all of them.
    _selection: np.ndarray | None = None

    @functools.cached_property
    def _index(self) -> IndexT:
        """A constructor sets it. A pickle's copy gets it here, when it is first needed."""
        if (described := vars(self).get("_described_index")) is None:
            return self._read_index()
        index = copies.restore(described, self._read_index, type(self).__name__)
        del vars(self)["_described_index"]
        return index

    def _read_index(self) -> IndexT:
        raise NotImplementedError

    def _split(self) -> Chain:
        raise NotImplementedError

    def _bind(self, chain: Chain) -> _native.Dataset:
        """The native dataset that loads these files by the native part of a chain."""
        raise NotImplementedError

    def _item(
        self,
        groups: list[structure.Group],
        fields: list[_native.Array],
        tail: Tail,
        output: Output,
        *,
        first_row: bool,
    ) -> UserData:
        """Makes a sample of its native fields, and runs the Python part of the chain."""
        raise NotImplementedError

    def _template_of(self, groups: list[structure.Group]) -> structure.Template:
        return [group.name for group in groups]

    def _frames_rules(self) -> list[object]:
        """The rule or the function of each field of videos."""
        return []

    def _choosers(self) -> list[NativeChooser | None]:
        return []

    def _path_fields(self) -> list[str]:
        return []

    def _target_keys(self) -> list[Hashable]:
        """The keys of masks, flow and boxes, which cannot be mixed."""
        return []

    def _collation_rules(self) -> dict[Place, Rule]:
        """The fields that a batch of unequal samples does not simply list, or pad with zeros."""
        raise NotImplementedError

    def _watched(self) -> list[object]:
        """What it is lowered again for, when that changes."""
        return [self.transform, *self._frames_rules()]

    def _place_and_partners(self, index: int) -> tuple[int, list[int]]:
        """A sample's place in the native dataset, and those that may join it. With none, all may."""
        return index, []

    def _lower(self) -> Lowered:
        def lower() -> Lowered:
            chain = self._split()
            native = self._bind(chain)
            return Lowered(chain, native, structure.groups_of(native, self._path_fields()))

        last: LastLowered[Lowered] = vars(self).setdefault("_last_lowered", LastLowered())
        return last.get(self._watched(), lower)

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> UserData:
        index = range(len(self))[operator.index(index)]
        lowered = self._lower()
        place, partners = self._place_and_partners(index)
        batch = partners, context.current.sample.bucket if context.current.sample else None
        try:
            fields = lowered.native.load(place, self._choosers(), batch, context.for_native())
            tail = lowered.chain.tail
            return self._item(lowered.groups, fields, tail, context.output(), first_row=False)
        except SampleError as error:
            error.index = index
            raise

    def _attributes(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_last_lowered"}

    def __getstate__(self) -> dict[str, object]:
        state = self._attributes()
        if "_index" in state:
            state["_described_index"] = copies.describe(self._index)
            del state["_index"]
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "_index"})
        # The original's index is shared only if it is taken while that lives.
        self._index  # noqa: B018

    def __copy__(self) -> NativeDataset[IndexT]:
        copied = object.__new__(type(self))
        vars(copied).update(self._attributes())
        return copied
