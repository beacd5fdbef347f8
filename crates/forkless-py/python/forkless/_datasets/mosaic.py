"""`Mosaic`: records that are each joined with three others."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence

import numpy as np

from forkless import _native
from forkless._base import context
from forkless._base.inspection import library_class, name_of
from forkless._base.types import Function, Output, UserData, public
from forkless._datasets import structure
from forkless._datasets.base import NativeDataset
from forkless._datasets.records import Records
from forkless._torch.padding import Place, Rule
from forkless._transforms import detection
from forkless._transforms.chain import Chain, Tail
from forkless._transforms.containers import Compose

# A sample that is loaded by itself has its three partners drawn among so many of a subset.
_CANDIDATES = 64


def _of_the_step(name: str) -> property:
    return property(
        lambda self: getattr(self._step, name), lambda self, value: setattr(self._step, name, value)
    )


@public("forkless")
class Mosaic(NativeDataset[_native.Columns]):
    """Each sample of ``records`` with three others, which meet at a random point of one picture.

    Masks are joined as the images are, and a sample has the boxes of all four. Its other fields are
    those of its own record. In a loader, the others are drawn among what the sampler may give.

    Args:
        records: :class:`Records`, or a ``Subset`` of them. Their transforms apply to each picture.
        size: That of the result. Each picture is resized to fit it, so a part of each shows.
        p: The probability. Otherwise the sample is alone, in the middle.
        transform: As for :class:`Records`. It applies to the whole.
        scale: The least and the greatest zoom about the middle.

    >>> from forkless import Images
    >>> tuple(Mosaic(Records({"image": Images("photos")}), 32)[0]["image"].shape)
    (3, 32, 32)
    """

    size, p, scale = map(_of_the_step, ("size", "p", "scale"))

    def __init__(
        self,
        records: UserData,
        size: int | Sequence[int],
        p: float = 1.0,
        transform: Function | None = None,
        *,
        scale: Sequence[float] = (1.0, 1.0),
    ) -> None:
        while type(records) is library_class("torch.utils.data", "Subset"):
            chosen = np.arange(len(records.dataset))[np.asarray(records.indices, np.int64)]
            self._selection = chosen if self._selection is None else chosen[self._selection]
            records = records.dataset
        if not isinstance(records, Records) or type(records).__module__ != "forkless":
            raise TypeError(f"Mosaic takes Records, or a Subset of them, not {records!r:.100}")
        if (own := records._selection) is not None:
            self._selection = own if self._selection is None else own[self._selection]
        self.records, self.transform = records, transform
        self._step = detection.Mosaic(size=size, p=p, scale=scale)
        self._lower()

    def _read_index(self) -> _native.Columns:
        return self.records._index

    def _watched(self) -> list[object]:
        return [self.records.transform, self._step, self.transform]

    def _split(self) -> Chain:
        steps = [step for step in (self.records.transform, self._step, self.transform) if step]
        chain = self.records._split_transform(Compose(steps))
        if any(step is self._step for step in chain.tail.given_steps):
            raise ValueError(
                f"the records' transforms must be native, but {name_of(chain.tail.given_steps[0])} "
                "is not. Give it to Mosaic as its transform"
            )
        return chain

    def _bind(self, chain: Chain) -> _native.Dataset:
        return self.records._bind(chain)

    def _template_of(self, groups: list[structure.Group]) -> structure.Template:
        return self.records._template_of(groups)

    def _target_keys(self) -> list[Hashable]:
        return self.records._target_keys()

    def _path_fields(self) -> list[str]:
        return self.records._path_fields()

    def _collation_rules(self) -> dict[Place, Rule]:
        return self.records._collation_rules()

    def _item(
        self,
        groups: list[structure.Group],
        fields: list[_native.Array],
        tail: Tail,
        output: Output,
        *,
        first_row: bool,
    ) -> UserData:
        return self.records._item(groups, fields, tail, output, first_row=first_row)

    def _place_and_partners(self, index: int) -> tuple[int, list[int]]:
        place = index if self._selection is None else operator.index(self._selection[index])
        # What the sampler may give is not known here, so the sample is joined with itself.
        if (sample := context.current.sample) and sample.is_replacement:
            return place, [place]
        if self._selection is None:
            return place, []
        rng = np.random.default_rng(context.stream().draw())
        return place, rng.choice(self._selection, _CANDIDATES).tolist()

    def __len__(self) -> int:
        return len(self.records if self._selection is None else self._selection)

    def __repr__(self) -> str:
        return f"Mosaic({self.records!r}, {self.size})"
