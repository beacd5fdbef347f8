"""Samples of named fields."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from forkless import _arrays, _chain, _columns, _context, _native, _record_steps, _structure
from forkless._datasets import Native
from forkless._errors import give_native_warnings
from forkless._fields import Boxes, Depths, Flows, Info, Keypoints, Masks, Videos
from forkless._functions import image_options
from forkless._inspection import library_class
from forkless._videos import chooser, frames_table


class Records(Native):
    """Samples of named fields, which one draw of the transforms moves together.

    Args:
        fields: A dict of :class:`Images`, :class:`Masks` and the like, and of lists of numbers or
            of text. Dicts and lists may be nested; samples and batches have the same structure.
        transform: As for :class:`ImageFolder`. A Python function gets the whole record.
        skip_unpaired: Leave out a file that lacks a partner in another folder.
        channels: As for :class:`ImageFolder`, like what follows it, for every image and clip.

    >>> Records({"word": ["one", "two"], "number": [1, 2]})[1]
    {'word': 'two', 'number': 2}
    """

    __module__ = "forkless"
    _shards: Sequence[str] = ()

    def __init__(
        self,
        fields: Mapping[Any, Any] | Sequence[Any],
        transform: Callable[[Any], Any] | None = None,
        *,
        skip_unpaired: bool = False,
        channels: str = "rgb",
        exif: bool = False,
        dtype: Any = None,
        layout: str = "CHW",
        max_pixels: int | None = None,
        reduced_decode: bool = False,
    ) -> None:
        self.transform, self._template = transform, _columns.template(fields)
        if isinstance(self._template, str):
            raise TypeError(
                f'Records takes a dict such as {{"image": Images(paths)}}, not {fields!r:.100}'
            )
        self._leaves = list(_columns.leaves(fields))
        self._folder, self._skips_unpaired = os.getcwd(), bool(skip_unpaired)
        self._options = image_options(
            channels=channels,
            exif=exif,
            dtype=dtype,
            layout=layout,
            max_pixels=max_pixels,
            reduced_decode=reduced_decode,
        )
        if self._frames_rules():
            self._options["frames"] = frames_table(None)
        self._index = self._read_index()
        give_native_warnings()
        self._length = len(self._bind(self._split()))

    def _read_index(self) -> _native.Columns:
        return _columns.open_columns(
            self._leaves, self._folder, self._shards, skip_unpaired=self._skips_unpaired
        )

    def _frames_rules(self) -> list[Any]:
        return [leaf.field.frames for leaf in self._leaves if isinstance(leaf.field, Videos)]

    def _target_keys(self) -> list[Any]:
        kinds = Masks | Depths | Flows | Boxes | Keypoints
        return [leaf.place[0] for leaf in self._leaves if isinstance(leaf.field, kinds)]

    def _split(self) -> _chain.Chain:
        chain = _chain.split(self.transform, from_pillow=False, is_record=True, **self._options)
        chain.tail.steps = [_record_steps.adapt(step, self._leaves) for step in chain.tail.steps]
        return chain

    def _bind(self, chain: _chain.Chain) -> _native.Dataset:
        return chain.native.with_columns(self._index)

    def __len__(self) -> int:
        return self._length

    def _choosers(self) -> list[Any]:
        return [chooser(frames) for frames in self._frames_rules()]

    def _item(
        self,
        groups: list[_structure.Group],
        fields: list[_native.Array],
        tail: _chain.Tail,
        output: _arrays.Output,
        *,
        first_row: bool,
    ) -> Any:
        arrays, kind = _structure.item(groups, fields), tail.input_kind(output)
        values = {
            g.name: _structure.value(arrays[g.name], kind, first_row=first_row, is_text=g.is_text)
            for g in groups
        }
        return tail.apply(_structure.fill(self._template, values))

    def with_one_draw(self, *indices: int) -> list[Any]:
        """These samples, all with the same random choices, as for a pair that must stay aligned."""
        seed, samples = _context.stream().draw(), []
        for index in indices:
            with _context.drawing_from(seed):
                samples.append(self[index])
        return samples

    def __repr__(self) -> str:
        return f"{type(self).__name__}({[leaf.name for leaf in self._leaves]}, {len(self)} samples)"


def collation_exceptions(dataset: Any) -> dict[tuple[Any, ...], str | int]:
    """The fields that a batch of unequal samples does not simply list, or pad with zeros."""
    wrappers = [library_class("torch.utils.data", name) for name in ("Subset", "ConcatDataset")]
    while type(dataset) in wrappers:
        dataset = dataset.dataset if hasattr(dataset, "dataset") else dataset.datasets[0]
    if not isinstance(dataset, Records):
        return {(2,): "raise"} if isinstance(dataset, Native) else {}
    groups = _structure.groups_of(dataset._bind(dataset._split()))
    lists = {group.name for group in groups if group.is_list}
    exceptions: dict[tuple[Any, ...], str | int] = {}
    for leaf in dataset._leaves:
        if leaf.name in lists or isinstance(leaf.field, Info | Keypoints):
            exceptions[leaf.place] = "list" if leaf.name in lists else "raise"
        elif isinstance(leaf.field, Masks):
            exceptions[leaf.place] = leaf.field.fill
    return exceptions
