"""`Records`: samples of named fields."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence

from forkless import _native
from forkless._base import context
from forkless._base.flags import as_flag
from forkless._base.types import Function, Output, StrPath, UserData, public
from forkless._base.warnings import give_native_warnings
from forkless._datasets import columns, record_steps, structure
from forkless._datasets.base import NativeChooser, NativeDataset
from forkless._datasets.fields import Boxes, Info, Keypoints, Masks, Videos
from forkless._datasets.frame_choice import chooser, frames_table
from forkless._datasets.paths import absolute
from forkless._torch.padding import Place, Rule
from forkless._transforms.chain import Chain, Tail, split
from forkless._transforms.decoding import image_options
from forkless._transforms.lowering import RecordFields


@public("forkless")
class Records(NativeDataset[_native.Columns]):
    """Samples of named fields, which one draw of the transforms moves together.

    Args:
        fields: A dict of :class:`Images`, :class:`Masks` and the like, and of lists of numbers or
            of text. Dicts and lists may be nested; samples and batches have the same structure.
        transform: As for :class:`ImageFolder`. A Python function gets the whole record.
        names: Take from the folders only the files of these stems, in this order: a list, or a file
            with one on each line.
        skip_unpaired: Leave out a file that lacks a partner in another folder.
        channels: As for :class:`ImageFolder`, like what follows it, for every image and clip.

    >>> Records({"word": ["one", "two"], "number": [1, 2]})[1]
    {'word': 'two', 'number': 2}
    """

    _shards: Sequence[str] = ()
    _names: str | list[str] | None = None

    def __init__(
        self,
        fields: Mapping[UserData, UserData] | Sequence[UserData],
        transform: Function | None = None,
        *,
        names: StrPath | Iterable[str] | None = None,
        skip_unpaired: bool = False,
        channels: str = "rgb",
        exif: bool = False,
        dtype: object = None,
        layout: str = "CHW",
        max_pixels: int | None = None,
        reduced_decode: bool = False,
    ) -> None:
        self.transform, self._template = transform, columns.template(fields)
        if isinstance(self._template, str):
            raise TypeError(
                f'Records takes a dict such as {{"image": Images(paths)}}, not {fields!r:.100}'
            )
        self._leaves = list(columns.leaves(fields))
        self._folder, self._skips_unpaired = os.getcwd(), as_flag("skip_unpaired", skip_unpaired)
        self._names = _stems(names)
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
        self._length = len(self._lower().native)

    def _read_index(self) -> _native.Columns:
        return columns.open_columns(
            self._leaves,
            self._folder,
            self._shards,
            skip_unpaired=self._skips_unpaired,
            names=self._names,
        )

    def _frames_rules(self) -> list[object]:
        return [leaf.field.frames for leaf in self._leaves if isinstance(leaf.field, Videos)]

    def _target_keys(self) -> list[Hashable]:
        return [leaf.place[0] for leaf in self._leaves if leaf.is_target]

    def _path_fields(self) -> list[str]:
        infos = (leaf for leaf in self._leaves if isinstance(leaf.field, Info))
        return [leaf.name for leaf in infos if leaf.field.what == "path"]

    def _template_of(self, groups: list[structure.Group]) -> structure.Template:
        return self._template

    def _collation_rules(self) -> dict[Place, Rule]:
        lists = {
            group.name for group in self._lower().groups if group.is_list and not group.is_text
        }
        rules: dict[Place, Rule] = {}
        for leaf in self._leaves:
            if leaf.name in lists:
                rules[leaf.place] = "list"
            elif isinstance(leaf.field, Info | Keypoints):
                rules[leaf.place] = "raise"
            elif isinstance(leaf.field, Masks):
                rules[leaf.place] = leaf.field.fill or 0
        return rules

    def _split(self) -> Chain:
        return self._split_transform(self.transform)

    def _split_transform(self, transform: Function | None) -> Chain:
        masks = [leaf.field for leaf in self._leaves if isinstance(leaf.field, Masks)]
        boxes = [leaf.field for leaf in self._leaves if isinstance(leaf.field, Boxes)]
        record = RecordFields(
            fills_masks=any(mask.fill is None for mask in masks),
            box_formats=tuple(field._delivered_format() for field in boxes),
            has_videos=bool(self._frames_rules()),
        )
        chain = split(transform, self._options, from_pillow=False, record=record)
        chain.tail.steps = [record_steps.adapt(step, self._leaves) for step in chain.tail.steps]
        return chain

    def _bind(self, chain: Chain) -> _native.Dataset:
        return chain.native.with_columns(self._index, chain.mask_fill)

    def __len__(self) -> int:
        return self._length

    def _choosers(self) -> list[NativeChooser | None]:
        videos = (leaf.field for leaf in self._leaves if isinstance(leaf.field, Videos))
        return [chooser(field.frames) for field in videos]

    def _item(
        self,
        groups: list[structure.Group],
        fields: list[_native.Array],
        tail: Tail,
        output: Output,
        *,
        first_row: bool,
    ) -> UserData:
        by_name, kind = structure.item(groups, fields), tail.input_kind(output)
        values = {
            g.name: structure.value(by_name[g.name], kind, first_row=first_row, group=g)
            for g in groups
        }
        return tail.apply(structure.fill(self._template, values))

    def with_one_draw(self, *indices: int) -> list[UserData]:
        """These samples, all with the same random choices, as for a pair that must stay aligned."""
        seed, samples = context.stream().draw(), []
        for index in indices:
            with context.drawing_from(seed):
                samples.append(self[index])
        return samples

    def __repr__(self) -> str:
        return f"{type(self).__name__}({[leaf.name for leaf in self._leaves]}, {len(self)} samples)"


def _stems(names: StrPath | Iterable[str] | None) -> str | list[str] | None:
    if names is None:
        return None
    if isinstance(names, str | os.PathLike):
        return absolute(names)
    stems = list(names)
    if isinstance(names, set | frozenset) or not all(isinstance(stem, str) for stem in stems):
        raise TypeError(f"names is {names!r:.100}, but must be a list of texts, or a file's path")
    return stems
